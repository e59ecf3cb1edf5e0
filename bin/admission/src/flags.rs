//! The admission component's command line.

use std::{net::IpAddr, time::Duration};

use clap::Parser;
use plimsoll_cluster::{
    flags::{BoostFlags, CommonFlags, ComponentFlags, NodeFlags, value},
    lease::Heartbeat,
};

use crate::{registration::RegistrationFlags, tls::TlsFlags};

/// Applies recommendations to pods as they are created, and validates autoscalers.
#[derive(Parser, Clone, Debug)]
#[command(name = "plimsoll-admission", version)]
pub(crate) struct Flags {
    /// Where to serve /metrics, /health-check and /readyz
    #[arg(long, value_name = "HOST:PORT", default_value = ":8944", value_parser = value::address)]
    address: String,

    /// The port of the webhook
    #[arg(long, default_value_t = 8000)]
    port: u16,

    /// The IP address that the webhook listens on [default: all]
    #[arg(long, value_name = "IP")]
    bind_address: Option<IpAddr>,

    /// The Lease that tells the updater that the webhook is up
    #[arg(long, value_name = "NAME", default_value = Heartbeat::DEFAULT_NAME, value_parser = value::required_name)]
    pub(crate) status_lease_name: String,

    /// That Lease's namespace [default: $NAMESPACE, or else kube-system]
    #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true, value_parser = value::name)]
    pub(crate) status_lease_namespace: String,

    /// The time between renewals of that Lease
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = value::interval)]
    pub(crate) status_lease_update_interval: Duration,

    /// How long to go on serving after SIGTERM, while the Service stops sending requests here
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = value::duration)]
    pub(crate) shutdown_delay: Duration,

    #[command(flatten)]
    pub(crate) boost: BoostFlags,

    #[command(flatten)]
    pub(crate) nodes: NodeFlags,

    #[command(flatten)]
    pub(crate) tls: TlsFlags,

    #[command(flatten)]
    pub(crate) registration: RegistrationFlags,

    #[command(flatten)]
    common: CommonFlags,
}

impl ComponentFlags for Flags {
    fn common(&self) -> &CommonFlags {
        &self.common
    }

    fn address(&self) -> &str {
        &self.address
    }

    fn check(&self) -> Result<(), String> {
        self.registration.check()
    }
}

impl Flags {
    pub(crate) fn listen_address(&self) -> String {
        match self.bind_address {
            Some(ip) => std::net::SocketAddr::new(ip, self.port).to_string(),
            None => format!(":{}", self.port),
        }
    }
}
