//! The admission webhook: sizes pods as they are created, and validates autoscalers.

mod flags;
mod metrics;
mod patch;
mod presence;
mod punctuality;
mod registration;
mod review;
mod siblings;
mod tls;
#[cfg(test)]
mod vectors;
mod webhook;

use std::{process::ExitCode, sync::Arc, time::Duration};

use anyhow::Context;
use axum_server::Handle;
use plimsoll_cluster::{Process, cache::Watches, listen};
use tokio::runtime::Builder;

use flags::Flags;
use presence::Presence;
use tls::Tls;
use webhook::Webhook;

/// For the requests that are under way when the process is told to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// A review takes microseconds, and each thread costs memory.
const THREADS: usize = 2;

fn main() -> ExitCode {
    let mut runtime = Builder::new_multi_thread();
    runtime.worker_threads(THREADS);
    plimsoll_cluster::main(runtime, run)
}

async fn run(flags: Flags, process: Process) -> anyhow::Result<()> {
    let Some(tls) = process.unless_stopped(Tls::load(&flags, &process)).await.transpose()? else {
        return Ok(());
    };
    let address = flags.listen_address();
    let listener =
        listen(&address).await.with_context(|| format!("--port: cannot listen on {address}"))?;
    let watches = Watches::new(&process);
    let webhook = Webhook::start(&flags, &process, &watches)?;

    let handle = Handle::new();
    let server = axum_server::from_tcp_rustls(listener.into_std()?, tls.server_config())?
        .handle(handle.clone());
    let mut server = tokio::spawn(server.serve(webhook.routes().into_make_service()));
    let present = async {
        watches.synced().await;
        let mut presence = Presence::new(&flags, &process, tls, Arc::clone(&webhook.punctuality));
        presence.announce().await;
        process.set_ready(true);
        presence.keep_up().await;
    };
    tokio::select! {
        _ = process.unless_stopped(present) => {}
        ended = &mut server => return ended?.context("the webhook server failed"),
    }

    process.set_ready(false);
    webhook.stop_keeping_connections();
    tokio::time::sleep(flags.shutdown_delay).await;
    handle.graceful_shutdown(Some(DRAIN_TIMEOUT));
    Ok(server.await??)
}
