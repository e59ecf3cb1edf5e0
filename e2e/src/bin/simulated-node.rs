//! Runs a simulated node, for the demo on machines where no containers can run.

use std::path::PathBuf;

use clap::Parser;
use kube::{Client, config::Kubeconfig};
use plimsoll_e2e::node::SimulatedNode;

/// Plays the kubelet of one node, without running anything.
#[derive(Parser)]
struct Flags {
    #[arg(long)]
    kubeconfig: PathBuf,
    #[arg(long)]
    tls_cert_file: PathBuf,
    #[arg(long)]
    tls_private_key: PathBuf,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    let client = Client::try_from(Kubeconfig::read_from(flags.kubeconfig)?)?;
    SimulatedNode::start(client, "simulated", &flags.tls_cert_file, &flags.tls_private_key)
        .await?
        .run()
        .await;
    Ok(())
}
