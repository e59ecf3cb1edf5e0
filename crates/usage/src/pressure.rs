//! Where throttling and pressure stall information come from. It need not be where usage does.

use std::time::{Duration, Instant};

use clap::ValueEnum;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use kube::{Api, Client, api::PostParams};
use tokio::time::timeout;
use tracing::{info, warn};

use crate::{
    TOO_SLOW, UsageSink,
    kubelet::{Kubelets, PressureCounters, Scraper},
    prometheus::Prometheus,
};

/// A right may be granted without a restart.
const ACCESS_TTL: Duration = Duration::from_secs(10 * 60);
/// cAdvisor's answer has megabytes, and its counters lose nothing by waiting. So a node on which no
/// decision waits for them is read in one of so many passes,
const MAX_TURNS: u64 = 5;
/// or as often as this, if that is sooner.
const MAX_SCRAPE_GAP: Duration = Duration::from_secs(5 * 60);
const ACCESS_TIMEOUT: Duration = Duration::from_secs(2);
/// Usage may be at hand while Prometheus hangs, and a pass can do without pressure.
const PROMETHEUS_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum PressureSourceKind {
    Auto,
    Kubelet,
    Prometheus,
    None,
}

pub(crate) struct PressureSource {
    kind: PressureSourceKind,
    client: Client,
    kubelets: Scraper<PressureCounters, 4>,
    prometheus: Option<Prometheus>,
    turns: usize,
    /// The nodes' turn in the last pass.
    turn: usize,
    /// Whether the kubelets may be read, and when that was asked.
    access: Option<(bool, Instant)>,
    /// What was last logged: the source, and whether it failed.
    logged: (PressureSourceKind, bool),
}

impl PressureSource {
    pub(crate) fn new(
        kind: PressureSourceKind,
        client: Client,
        kubelets: Kubelets,
        prometheus: Option<Prometheus>,
        interval: Duration,
    ) -> Self {
        let turns = (MAX_SCRAPE_GAP.div_duration_f64(interval) as u64).clamp(1, MAX_TURNS) as usize;
        let (kubelets, logged) = (Scraper::new(kubelets), (PressureSourceKind::None, false));
        Self { kind, client, kubelets, prometheus, turns, turn: 0, access: None, logged }
    }

    /// A signal that is missing changes nothing, so a failure is only logged.
    pub(crate) async fn read(&mut self, sink: &mut impl UsageSink, usage_is_of_kubelets: bool) {
        let kind = if self.kind != PressureSourceKind::Auto {
            self.kind
        } else if self.prometheus.is_some() && !usage_is_of_kubelets {
            PressureSourceKind::Prometheus
        } else if usage_is_of_kubelets || self.may_read_kubelets().await {
            PressureSourceKind::Kubelet
        } else {
            PressureSourceKind::None
        };
        let (source, error) = match (kind, &self.prometheus) {
            (PressureSourceKind::Kubelet, _) => {
                self.turn = (self.turn + 1) % self.turns;
                let (nodes, awaiting) = (sink.nodes(), sink.nodes_awaiting_pressure());
                let is_due =
                    |index, node: &str| index % self.turns == self.turn || awaiting.contains(node);
                let error = self.kubelets.read(&nodes, is_due, |it| sink.record_pressure(it)).await;
                ("the kubelets", error)
            }
            (PressureSourceKind::Prometheus, Some(prometheus)) => {
                let workloads = sink.workloads();
                let record = |report| sink.record_pressure(report);
                let read =
                    timeout(PROMETHEUS_TIMEOUT, prometheus.current_pressure(&workloads, record));
                ("Prometheus", read.await.unwrap_or_else(|_| Some(TOO_SLOW.into())))
            }
            _ => return,
        };
        if std::mem::replace(&mut self.logged, (kind, error.is_some())) != self.logged {
            match error {
                Some(error) => warn!("cannot read all pressure from {source}: {error}"),
                None => info!("reading pressure from {source}"),
            }
        }
    }

    async fn may_read_kubelets(&mut self) -> bool {
        if let Some((is_allowed, _)) = self.access.filter(|(_, at)| at.elapsed() < ACCESS_TTL) {
            return is_allowed;
        }
        let mut review = SelfSubjectAccessReview::default();
        review.spec.resource_attributes = Some(ResourceAttributes {
            verb: Some("get".into()),
            resource: Some("nodes".into()),
            subresource: Some("metrics".into()),
            ..ResourceAttributes::default()
        });
        let reviews = Api::<SelfSubjectAccessReview>::all(self.client.clone());
        let is_allowed =
            match timeout(ACCESS_TIMEOUT, reviews.create(&PostParams::default(), &review)).await {
                Ok(Ok(answer)) => answer.status.is_some_and(|status| status.allowed),
                _ => self.access.is_some_and(|(was_allowed, _)| was_allowed),
            };
        self.access = Some((is_allowed, Instant::now()));
        is_allowed
    }
}
