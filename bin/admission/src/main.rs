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
mod siblings;
mod tls;
#[cfg(test)]
mod vectors;
mod webhook;

use std::{convert::Infallible, process::ExitCode, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{ServiceExt, body::Body, http::Request};
use axum_server::{Handle, accept::NoDelayAcceptor};
use plimsoll_cluster::{Process, cache::Watches, listen};

use endpoint::Endpoint;
use flags::Flags;
use metrics::Metrics;
use presence::Presence;
use tls::Tls;
use webhook::Webhook;

/// For the requests that are under way when the process is told to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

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

    let (handle, served) = (Handle::new(), Arc::clone(&endpoint));
    let service = tower::service_fn(move |request: Request<_>| {
        let endpoint = Arc::clone(&served);
        async move { Ok::<_, Infallible>(endpoint.serve(request.map(Body::new)).await) }
    });
    let server = axum_server::from_tcp_rustls(listener.into_std()?, tls.server_config())?
        .map(|tls| tls.acceptor(NoDelayAcceptor::new()))
        .handle(handle.clone());
    let mut server = tokio::spawn(server.serve(service.into_make_service()));
    let present = async {
        watches.synced().await;
        let mut presence = Presence::new(&flags, &process, tls, punctuality);
        presence.announce().await;
        process.set_ready(true);
        presence.keep_up().await;
    };
    tokio::select! {
        _ = process.unless_stopped(present) => {}
        ended = &mut server => return ended?.context("the webhook server failed"),
    }

    process.set_ready(false);
    endpoint.stop_keeping_connections();
    tokio::time::sleep(flags.shutdown_delay).await;
    handle.graceful_shutdown(Some(DRAIN_TIMEOUT));
    Ok(server.await??)
}
