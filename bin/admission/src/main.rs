//! The admission webhook: sizes pods as they are created, and validates autoscalers.

mod additions;
mod endpoint;
mod flags;
mod metrics;
mod patch;
mod presence;
mod punctuality;
mod registration;
mod review;
mod server;
mod siblings;
mod tls;
#[cfg(test)]
mod vectors;
mod webhook;

use std::{process::ExitCode, sync::Arc};

use anyhow::Context;
use plimsoll_cluster::{Process, cache::Watches, listen};

use endpoint::Endpoint;
use flags::Flags;
use metrics::Metrics;
use presence::Presence;
use tls::Tls;
use webhook::Webhook;

fn main() -> ExitCode {
    plimsoll_cluster::main(run)
}

async fn run(flags: Flags, process: Process) -> anyhow::Result<()> {
    let Some(tls) = process.unless_stopped(Tls::load(&flags, &process)).await.transpose()? else {
        return Ok(());
    };
    let address = flags.listen_address();
    let listener =
        listen(&address).await.with_context(|| format!("--port: cannot listen on {address}"))?;
    let watches = Watches::new(&process);
    let webhook = Webhook::start(&flags, &process, &watches);
    let punctuality = Arc::clone(&webhook.punctuality);
    let endpoint = Arc::new(Endpoint::new(webhook, Metrics::new(&process.registry)?));

    let certificates = tls.server_config();
    let present = async {
        watches.synced().await;
        let mut presence = Presence::new(&flags, &process, tls, punctuality, watches.clone());
        presence.announce().await;
        process.set_ready(true);
        presence.keep_up().await;
    };
    let lifetime = async {
        process.unless_stopped(present).await;
        process.set_ready(false);
        endpoint.stop_keeping_connections();
        tokio::time::sleep(flags.shutdown_delay).await;
    };
    server::serve(listener, certificates, Arc::clone(&endpoint), lifetime).await;
    Ok(())
}
