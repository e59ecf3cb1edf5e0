//! Where usage samples come from.

mod batch;
mod ca_file;
mod clusters;
mod external;
mod impossible;
mod items;
mod kubelet;
mod memory_probe;
mod metrics_api;
#[cfg(test)]
#[path = "../tests/parsers/mutation.rs"]
mod mutation;
mod pressure;
pub mod prometheus;
pub mod replica_metrics;
mod request;

use std::{collections::BTreeSet, time::Duration};

use clap::{Args, ValueEnum};
use plimsoll_cluster::{Process, describe, status_code};
use tokio::time::timeout;
use tracing::info;

pub use batch::{ContainerPressure, PodUsage, is_trusted_about, merge_samples};
use batch::{READ_TIMEOUT, TOO_SLOW};
use external::{ExternalFlags, ExternalMetrics};
pub use impossible::Impossible;
use impossible::ImpossibleCounter;
use kubelet::{KubeletFlags, Kubelets, Rates, Scraper};
pub use memory_probe::MemoryProbe;
pub use metrics_api::MetricsApi;
use pressure::{PressureSource, PressureSourceKind};
use prometheus::{Prometheus, PrometheusFlags, WorkloadPods};

const METRICS_API: &str = "the metrics API";
const KUBELETS: &str = "the kubelets";

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Usage")]
pub struct UsageFlags {
    /// Where usage comes from: auto, metrics-api, kubelet, prometheus or external. auto takes the kubelets only if the cluster has no metrics API
    #[arg(long, value_name = "SOURCE", default_value = "auto", value_parser = SourceKind::parse)]
    usage_source: SourceKind,

    /// Where throttling and pressure stall information come from. auto takes the kubelets if usage does, else Prometheus if it is in use, else the kubelets if it may read them
    #[arg(long, value_name = "SOURCE", default_value = "auto")]
    pressure_source: PressureSourceKind,

    #[command(flatten)]
    kubelet: KubeletFlags,

    #[command(flatten)]
    external: ExternalFlags,
}

impl UsageFlags {
    pub fn reads_prometheus(&self) -> bool {
        self.usage_source == SourceKind::Prometheus
            || self.pressure_source == PressureSourceKind::Prometheus
    }

    /// Checks what no single flag shows.
    pub fn check(&self) -> Result<(), String> {
        if self.external.use_external_metrics && self.kind() != SourceKind::External {
            return Err("--use-external-metrics and this --usage-source exclude each other".into());
        }
        if self.kind() == SourceKind::External && self.external.metrics().is_empty() {
            return Err("external metrics need --external-metrics-cpu-metric, \
                        --external-metrics-memory-metric or both"
                .into());
        }
        Ok(())
    }

    fn kind(&self) -> SourceKind {
        match self.usage_source {
            SourceKind::Auto if self.external.use_external_metrics => SourceKind::External,
            kind => kind,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum SourceKind {
    Auto,
    MetricsApi,
    Kubelet,
    Prometheus,
    External,
}

impl SourceKind {
    fn parse(text: &str) -> Result<Self, &'static str> {
        Self::from_str(text, false)
            .map_err(|_| "must be auto, metrics-api, kubelet, prometheus or external")
    }
}

/// Receives usage pod by pod, since a large cluster's is too much to keep in memory.
pub trait UsageSink {
    /// The workloads, for the sources that are asked about each.
    fn workloads(&self) -> Vec<WorkloadPods>;
    /// The nodes that their pods run on.
    fn nodes(&self) -> BTreeSet<String>;
    /// Those of them whose pressure a decision is waiting for.
    fn nodes_awaiting_pressure(&self) -> BTreeSet<String>;
    fn record(&mut self, usage: PodUsage);
    fn record_pressure(&mut self, pressure: ContainerPressure);
}

pub struct UsageSource {
    kind: SourceKind,
    metrics_api: MetricsApi,
    kubelets: Scraper<Rates, 3>,
    external: ExternalMetrics,
    /// Only if it is the usage source.
    prometheus: Option<Prometheus>,
    pressure: PressureSource,
    interval: Duration,
    impossible: ImpossibleCounter,
    /// What was last read, in the words of the log.
    using: &'static str,
}

impl UsageSource {
    /// `interval` is the time between passes. `prometheus` is needed if the flags read from it.
    pub fn new(
        flags: &UsageFlags,
        prometheus_flags: &PrometheusFlags,
        prometheus: Option<&Prometheus>,
        process: &Process,
        interval: Duration,
    ) -> anyhow::Result<Self> {
        let (client, kubelets) =
            (&process.client, Kubelets::new(&flags.kubelet, process, interval)?);
        Ok(Self {
            kind: flags.kind(),
            metrics_api: MetricsApi::new(client.clone(), process.scope.namespace()),
            kubelets: Scraper::new(kubelets.clone()),
            external: ExternalMetrics {
                client: client.clone(),
                metrics: flags.external.metrics(),
                container_label: prometheus_flags.container_name_label.clone(),
            },
            prometheus: prometheus.cloned().filter(|_| flags.kind() == SourceKind::Prometheus),
            pressure: PressureSource::new(
                flags.pressure_source,
                client.clone(),
                kubelets,
                prometheus.cloned(),
                interval,
            ),
            interval,
            impossible: ImpossibleCounter::new(&process.registry, "live")?,
            using: "",
        })
    }

    /// Hands over each pod's current usage, and returns why some or all is missing.
    pub async fn read(&mut self, sink: &mut impl UsageSink) -> Option<String> {
        let mut dropped = Impossible::default();
        let error = if let Some(client) = self.prometheus.clone() {
            self.log_source("Prometheus");
            let workloads = sink.workloads();
            prometheus::live::read(&client, &workloads, self.interval, recorder(sink, &mut dropped))
                .await
        } else if self.kind == SourceKind::External {
            self.log_source("the external metrics API");
            self.external.read(&sink.workloads(), recorder(sink, &mut dropped)).await
        } else if let Some(outcome) = self.read_metrics_api(sink, &mut dropped).await {
            self.log_source(METRICS_API);
            outcome.err()
        } else {
            self.log_source(KUBELETS);
            self.kubelets.read(&sink.nodes(), |_, _| true, recorder(sink, &mut dropped)).await
        };
        self.impossible.record(&dropped);
        error
    }

    /// Call it after [`Self::read`], whose source it may share.
    pub async fn read_pressure(&mut self, sink: &mut impl UsageSink) {
        self.pressure.read(sink, self.using == KUBELETS).await;
    }

    /// Whether the last reading came from `metrics.k8s.io`.
    pub fn is_metrics_api(&self) -> bool {
        self.using == METRICS_API
    }

    /// `None` hands over to the kubelets. A metrics API that is registered but down does not.
    async fn read_metrics_api(
        &self,
        sink: &mut impl UsageSink,
        dropped: &mut Impossible,
    ) -> Option<Result<(), String>> {
        if self.kind == SourceKind::Kubelet {
            return None;
        }
        let read = self.metrics_api.stream(recorder(sink, dropped));
        let error = match timeout(READ_TIMEOUT, read).await {
            Ok(Ok(())) => return Some(Ok(())),
            Ok(Err(error)) => {
                let may_fall_back =
                    self.kind == SourceKind::Auto && matches!(status_code(&error), Some(403 | 404));
                if may_fall_back && self.metrics_api.is_unregistered().await {
                    return None;
                }
                describe(&error)
            }
            Err(_) => TOO_SLOW.to_owned(),
        };
        Some(Err(format!("the metrics API failed: {error}")))
    }

    fn log_source(&mut self, source: &'static str) {
        if std::mem::replace(&mut self.using, source) != source {
            info!("reading usage from {source}");
        }
    }
}

/// Passes on the readings that are possible.
fn recorder(sink: &mut impl UsageSink, dropped: &mut Impossible) -> impl FnMut(PodUsage) {
    move |mut pod| {
        pod.drop_impossible(dropped);
        sink.record(pod);
    }
}
