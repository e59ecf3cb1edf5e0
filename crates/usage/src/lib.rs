//! Where usage samples come from.

mod authority;
mod kubelet;
mod metrics_api;
pub mod prometheus;

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use clap::{Args, ValueEnum};
use plimsoll_cluster::{Process, describe, status_code};
use plimsoll_core::learn::Sample;
use tokio::time::timeout;
use tracing::info;

use kubelet::{AddressType, Kubelets};
use metrics_api::MetricsApi;

const METRICS_API_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Usage")]
pub struct UsageFlags {
    /// Where usage comes from: auto, metrics-api or kubelet. auto takes the kubelets only if the cluster has no metrics API
    #[arg(long, value_name = "SOURCE", default_value = "auto", value_parser = Choice::parse)]
    usage_source: Choice,

    /// Do not verify the kubelets' certificates
    #[arg(long)]
    kubelet_insecure_tls: bool,

    /// The CA that signed the kubelets' certificates, if not the cluster's
    #[arg(long, value_name = "FILE")]
    kubelet_certificate_authority: Option<PathBuf>,

    /// Which of a node's addresses to reach its kubelet at, best first
    #[arg(long, value_name = "TYPES", default_value = "InternalIP,ExternalIP,Hostname", value_delimiter = ',', action = clap::ArgAction::Set)]
    kubelet_preferred_address_types: Vec<AddressType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Choice {
    Auto,
    MetricsApi,
    Kubelet,
}

impl Choice {
    fn parse(text: &str) -> Result<Self, &'static str> {
        Self::from_str(text, false).map_err(|_| match text {
            "prometheus" | "external" => "not supported: Plimsoll does not have that source",
            _ => "must be auto, metrics-api or kubelet",
        })
    }
}

/// What the containers of one pod use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodUsage {
    pub namespace: String,
    pub pod: String,
    /// The node whose kubelet said so. It is believed only about its own pods.
    pub reported_by: Option<String>,
    pub containers: Vec<(String, Sample)>,
}

/// The samples of one pass.
#[derive(Debug, Default)]
pub struct Reading {
    pub pods: Vec<PodUsage>,
    /// Why some or all samples are missing.
    pub problem: Option<String>,
}

pub struct UsageSource {
    choice: Choice,
    metrics_api: MetricsApi,
    kubelets: Kubelets,
    /// What `Auto` last turned out to mean.
    using: Option<Choice>,
}

impl UsageSource {
    /// `interval` is the time between passes.
    pub fn new(flags: &UsageFlags, process: &Process, interval: Duration) -> anyhow::Result<Self> {
        Ok(Self {
            choice: flags.usage_source,
            metrics_api: MetricsApi::new(process),
            kubelets: Kubelets::new(flags, process, interval)?,
            using: None,
        })
    }

    /// Current usage. `nodes` are those that run the pods of interest.
    pub async fn read(&mut self, nodes: &BTreeSet<&str>) -> Reading {
        if self.choice != Choice::Kubelet
            && let Some(reading) = self.read_metrics_api().await
        {
            self.note(Choice::MetricsApi);
            return reading;
        }
        self.note(Choice::Kubelet);
        self.kubelets.read(nodes).await
    }

    /// `None` hands over to the kubelets. A metrics API that is registered but down does not.
    async fn read_metrics_api(&self) -> Option<Reading> {
        let problem = match timeout(METRICS_API_TIMEOUT, self.metrics_api.read()).await {
            Ok(Ok(pods)) => return Some(Reading { pods, problem: None }),
            Ok(Err(error)) => {
                let refused = matches!(status_code(&error), Some(403 | 404));
                if refused
                    && self.choice == Choice::Auto
                    && self.metrics_api.is_unregistered().await
                {
                    return None;
                }
                describe(&error)
            }
            Err(_) => "no answer in time".to_owned(),
        };
        Some(Reading {
            pods: Vec::new(),
            problem: Some(format!("the metrics API failed: {problem}")),
        })
    }

    fn note(&mut self, source: Choice) {
        if self.using.replace(source) != Some(source) {
            let source = if source == Choice::Kubelet { "the kubelets" } else { "the metrics API" };
            info!("reading usage from {source}");
        }
    }
}
