//! The updater's metrics.

use std::collections::{HashMap, HashSet};

use plimsoll_api::autoscaler::Kind;
use plimsoll_cluster::{
    cache::Cache,
    metrics::{Family, Steps, size_label},
    plan::WorkloadPlan,
};
use plimsoll_core::{
    ResizeState, UpdateMode,
    update::{Action, Hold},
};
use prometheus::{IntCounterVec, IntGaugeVec, Registry};

use crate::calls::Outcome;

const SIZE: &str = "vpa_size_log2";
const MODE: &str = "update_mode";
const NAME: &str = "vpa_name";
const NAMESPACE: &str = "vpa_namespace";
const REASON: &str = "reason";

/// One autoscaler's pods in one pass.
#[derive(Clone, Copy, Default)]
struct Tally {
    mode: UpdateMode,
    controlled: usize,
    evictable: usize,
    evicted: usize,
    resizable: usize,
    resized: usize,
}

/// A gauge's name, its help, its labels, and what one autoscaler adds to it.
type GaugeSpec = (&'static str, &'static str, &'static [&'static str], fn(&Tally) -> usize);

#[rustfmt::skip]
const GAUGES: [GaugeSpec; 7] = [
    ("controlled_pods_total", "Pods whose autoscaler may change them", &[SIZE, MODE], |it| it.controlled),
    ("evictable_pods_total", "Pods that should and may be evicted", &[SIZE, MODE], |it| it.evictable),
    ("vpas_with_evictable_pods_total", "Autoscalers with such pods", &[SIZE, MODE], |it| it.evictable.min(1)),
    ("vpas_with_evicted_pods_total", "Autoscalers that had a pod evicted in the last pass", &[SIZE, MODE], |it| it.evicted.min(1)),
    ("in_place_updatable_pods_total", "Pods that should and may be resized", &[SIZE], |it| it.resizable),
    ("vpas_with_in_place_updatable_pods_total", "Autoscalers with such pods", &[SIZE], |it| it.resizable.min(1)),
    ("vpas_with_in_place_updated_pods_total", "Autoscalers that had a pod resized in the last pass", &[SIZE], |it| it.resized.min(1)),
];

/// An index into `COUNTERS`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Counter {
    Evicted,
    FailedEviction,
    Resized,
    FailedResize,
    Infeasible,
}

#[rustfmt::skip]
const COUNTERS: [(&str, &str, &[&str]); 5] = [
    ("evicted_pods_total", "Pods evicted", &[NAMESPACE, NAME, SIZE, MODE]),
    ("failed_eviction_attempts_total", "Evictions that failed or were refused", &[NAMESPACE, NAME, SIZE, MODE, REASON]),
    ("in_place_updated_pods_total", "Pods resized in place", &[NAMESPACE, NAME, SIZE]),
    ("failed_in_place_update_attempts_total", "Resizes that failed or were refused", &[NAMESPACE, NAME, SIZE, REASON]),
    ("in_place_infeasible_skip_pods_total", "Resizes not asked for again, being infeasible", &[NAMESPACE, NAME, SIZE]),
];

pub(crate) struct Metrics {
    pub(crate) steps: Steps,
    gauges: Vec<IntGaugeVec>,
    counters: Vec<IntCounterVec>,
    /// By autoscaler UID.
    tallies: HashMap<String, Tally>,
    /// The label values in use, so that gauges fall to zero and a deleted autoscaler's series go.
    gauge_labels: HashSet<[String; 2]>,
    counter_labels: HashSet<(Counter, Vec<String>)>,
}

impl Metrics {
    pub(crate) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let family = Family::new(registry, "vpa_updater");
        let gauges = GAUGES.iter().map(|(name, help, labels, _)| family.gauge(name, help, labels));
        let counters =
            COUNTERS.iter().map(|(name, help, labels)| family.counter(name, help, labels));
        Ok(Self {
            steps: family.steps()?,
            gauges: gauges.collect::<Result<_, _>>()?,
            counters: counters.collect::<Result<_, _>>()?,
            tallies: HashMap::new(),
            gauge_labels: HashSet::from([Tally::default().labels()]),
            counter_labels: HashSet::new(),
        })
    }

    /// Begins a pass.
    pub(crate) fn take_stock(&mut self, plans: &[WorkloadPlan]) {
        let tallies = plans.iter().map(|plan| (plan.autoscaler.uid.clone(), Tally::of(plan)));
        self.tallies = tallies.filter(|(_, it)| it.mode.changes_running_pods()).collect();
    }

    pub(crate) fn count(&mut self, plan: &WorkloadPlan, action: &Action, outcome: &Outcome) {
        let done = matches!(outcome, Outcome::Done | Outcome::Deleted);
        let (counter, reason) = match (action, outcome) {
            (Action::Surge, _) | (_, Outcome::Gone) => return,
            (Action::Evict { .. }, _) if done => (Counter::Evicted, ""),
            (Action::Evict { .. }, _) => (Counter::FailedEviction, "EvictionError"),
            (Action::Resize(_), _) if done => (Counter::Resized, ""),
            (Action::Resize(_), Outcome::Infeasible(_)) => (Counter::Infeasible, ""),
            (Action::Resize(_), _) => (Counter::FailedResize, "InPlaceUpdateError"),
        };
        if let Some(tally) = self.tallies.get_mut(&plan.autoscaler.uid) {
            tally.evicted += usize::from(counter == Counter::Evicted);
            tally.resized += usize::from(counter == Counter::Resized);
        }
        self.add(counter, plan, reason);
    }

    pub(crate) fn count_hold(&mut self, plan: &WorkloadPlan, hold: &Hold) {
        if *hold == Hold::Resizing(ResizeState::Infeasible) {
            self.add(Counter::Infeasible, plan, "");
        }
    }

    pub(crate) fn count_wait_in_vain(&mut self, plan: &WorkloadPlan, action: &Action) {
        match action {
            Action::Resize(_) => {
                self.add(Counter::FailedResize, plan, "InPlaceUpdateRateLimiterWaitFailed")
            }
            _ => self.add(Counter::FailedEviction, plan, "EvictionRateLimiterWaitFailed"),
        }
    }

    fn add(&mut self, counter: Counter, plan: &WorkloadPlan, reason: &str) {
        let tally = self.tallies.entry(plan.autoscaler.uid.clone());
        let [size, mode] = tally.or_insert_with(|| Tally::of(plan)).labels();
        let values = COUNTERS[counter as usize].2.iter().map(|&label| match label {
            NAMESPACE => &plan.autoscaler.namespace,
            NAME => &plan.autoscaler.name,
            SIZE => &size,
            MODE => &mode,
            _ => reason,
        });
        let values: Vec<String> = values.map(str::to_owned).collect();
        self.counters[counter as usize].with_label_values(&values).inc();
        self.counter_labels.insert((counter, values));
    }

    pub(crate) fn report(&mut self, cache: &Cache) {
        let tallies: Vec<_> = self.tallies.values().map(|tally| (tally.labels(), tally)).collect();
        self.gauge_labels.extend(tallies.iter().map(|(labels, _)| labels.clone()));
        for labels in &self.gauge_labels {
            for (gauge, (_, _, names, share)) in self.gauges.iter().zip(GAUGES) {
                let labels = &labels[..names.len()];
                let alike = tallies.iter().filter(|(theirs, _)| theirs.starts_with(labels));
                gauge.with_label_values(labels).set(alike.map(|(_, it)| share(it) as i64).sum());
            }
        }
        self.counter_labels.retain(|(counter, labels)| {
            let [namespace, name, ..] = labels.as_slice() else { return false };
            Kind::ALL.iter().any(|&kind| cache.autoscalers().get(kind, namespace, name).is_some())
                || self.counters[*counter as usize].remove_label_values(labels).is_err()
        });
    }
}

impl Tally {
    fn of(plan: &WorkloadPlan) -> Self {
        let mode = plan.autoscaler.model.as_ref().map_or(UpdateMode::Off, |model| model.mode);
        let mut tally = Self { mode, ..Self::default() };
        for (index, it) in plan.pods.iter().enumerate().filter(|(_, it)| it.pod.node.is_some()) {
            let first = it.decision.as_ref().and_then(|it| it.steps.as_ref().ok()?.first());
            let action = first.filter(|step| plan.check(index, step).is_ok()).map(|it| &it.action);
            tally.controlled += 1;
            tally.evictable += usize::from(matches!(action, Some(Action::Evict { .. })));
            tally.resizable += usize::from(matches!(action, Some(Action::Resize(_))));
        }
        tally
    }

    fn labels(&self) -> [String; 2] {
        [size_label(self.controlled), self.mode.name().to_owned()]
    }
}
