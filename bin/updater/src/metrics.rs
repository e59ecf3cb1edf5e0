//! The updater's metrics.

use std::collections::HashSet;

use plimsoll_api::autoscaler::Kind;
use plimsoll_cluster::{
    cache::Cache,
    metrics::{Family, Steps, size_label},
};
use prometheus::{IntCounterVec, IntGaugeVec, Registry};

use crate::plan::{Candidate, Plan, Tally};

/// A gauge's name, its help, and what one autoscaler adds to it.
type GaugeSpec = (&'static str, &'static str, fn(&Tally) -> usize);

const GAUGES: [GaugeSpec; 4] = [
    ("controlled_pods_total", "Pods whose autoscaler may change them", |tally| tally.controlled),
    ("evictable_pods_total", "Pods that should and may be evicted", |tally| tally.evictable),
    ("vpas_with_evictable_pods_total", "Autoscalers with such pods", |tally| {
        tally.evictable.min(1)
    }),
    (
        "vpas_with_evicted_pods_total",
        "Autoscalers that had a pod evicted in the last pass",
        |tally| tally.evicted.min(1),
    ),
];

pub(crate) struct Metrics {
    pub(crate) steps: Steps,
    gauges: Vec<IntGaugeVec>,
    evictions: IntCounterVec,
    failures: IntCounterVec,
    /// The label values in use, so that those of a deleted autoscaler can be dropped.
    gauge_labels: HashSet<[String; 2]>,
    counter_labels: HashSet<Vec<String>>,
}

impl Metrics {
    pub(crate) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let family = Family::new(registry, "vpa_updater");
        let labels = ["vpa_size_log2", "update_mode", "vpa_name", "vpa_namespace", "reason"];
        let gauges = GAUGES.iter().map(|(name, help, _)| family.gauge(name, help, &labels[..2]));
        Ok(Self {
            steps: family.steps()?,
            gauges: gauges.collect::<Result<_, _>>()?,
            evictions: family.counter("evicted_pods_total", "Pods evicted", &labels[..4])?,
            failures: family.counter(
                "failed_eviction_attempts_total",
                "Evictions that failed or were refused",
                &labels,
            )?,
            gauge_labels: HashSet::from([[size_label(0), Tally::default().mode.name().to_owned()]]),
            counter_labels: HashSet::new(),
        })
    }

    pub(crate) fn count_eviction(&mut self, candidate: &Candidate, tally: Tally) {
        let labels = self.counter_labels(candidate, tally, None);
        self.evictions.with_label_values(&labels).inc();
    }

    pub(crate) fn count_failure(&mut self, candidate: &Candidate, tally: Tally, reason: &str) {
        let labels = self.counter_labels(candidate, tally, Some(reason));
        self.failures.with_label_values(&labels).inc();
    }

    fn counter_labels(
        &mut self,
        Candidate { autoscaler, .. }: &Candidate,
        tally: Tally,
        reason: Option<&str>,
    ) -> Vec<String> {
        let identity = [autoscaler.name.as_str(), &autoscaler.namespace].into_iter().chain(reason);
        let labels: Vec<String> =
            gauge_labels(&tally).into_iter().chain(identity.map(str::to_owned)).collect();
        self.counter_labels.insert(labels.clone());
        labels
    }

    pub(crate) fn report(&mut self, plan: &Plan, cache: &Cache) {
        let tallies: Vec<_> =
            plan.tallies.values().map(|tally| (gauge_labels(tally), tally)).collect();
        self.gauge_labels.extend(tallies.iter().map(|(labels, _)| labels.clone()));
        for labels in &self.gauge_labels {
            let alike =
                || tallies.iter().filter(|(theirs, _)| theirs == labels).map(|(_, tally)| *tally);
            for (gauge, (_, _, share)) in self.gauges.iter().zip(GAUGES) {
                gauge.with_label_values(labels).set(alike().map(share).sum::<usize>() as i64);
            }
        }
        self.counter_labels.retain(|labels| {
            let [_, _, name, namespace, reason @ ..] = labels.as_slice() else { return false };
            let counter = if reason.is_empty() { &self.evictions } else { &self.failures };
            Kind::ALL.iter().any(|&kind| cache.autoscalers().get(kind, namespace, name).is_some())
                || counter.remove_label_values(labels).is_err()
        });
    }
}

fn gauge_labels(tally: &Tally) -> [String; 2] {
    [size_label(tally.controlled), tally.mode.name().to_owned()]
}
