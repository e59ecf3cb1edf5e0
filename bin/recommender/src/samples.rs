//! Routes each pod's usage and pressure to the histories of its autoscalers.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use plimsoll_api::pod::KnownPod;
use plimsoll_core::{
    Amounts, ContainerState, Phase,
    learn::{HistorySettings, Sample, is_ahead},
};
use plimsoll_usage::{
    ContainerPressure, PodUsage, UsageSink, is_trusted_about, merge_samples,
    prometheus::WorkloadPods,
};

use crate::{
    metrics::Metrics,
    state::{AutoscalerState, ClusterState},
};

/// An index into the router's pods, and one into that pod's containers. Names take more room.
type ContainerIndex = (usize, usize);

pub(crate) struct SampleRouter<'a> {
    autoscalers: Vec<&'a mut AutoscalerState>,
    /// In order of namespace and name, each with the index of an autoscaler that learns from it.
    pods: Vec<(Arc<KnownPod>, usize)>,
    settings: &'a HistorySettings,
    metrics: &'a Metrics,
    now: Timestamp,
    /// Kept until all are in, since any pod may be reported again.
    samples: Vec<(ContainerIndex, Sample)>,
    /// If set, it collects the reports too, also those of pods that no autoscaler learns from.
    pub(crate) reports: Option<Vec<PodUsage>>,
}

impl<'a> SampleRouter<'a> {
    pub(crate) fn new(
        state: &'a mut ClusterState,
        settings: &'a HistorySettings,
        metrics: &'a Metrics,
    ) -> Self {
        let mut autoscalers: Vec<_> = state.iter_mut().collect();
        let mut pods = Vec::new();
        for (index, autoscaler) in autoscalers.iter_mut().enumerate() {
            autoscaler.used = Amounts::default();
            if autoscaler.history_status().accepts_samples && !autoscaler.ignores_usage() {
                pods.extend(autoscaler.pods.iter().map(|pod| (Arc::clone(pod), index)));
            }
        }
        pods.sort_by(|(left, _), (right, _)| key(left).cmp(&key(right)));
        Self {
            autoscalers,
            pods,
            settings,
            metrics,
            now: Timestamp::now(),
            samples: Vec::new(),
            reports: None,
        }
    }

    /// Adds the usage that was recorded to the histories.
    pub(crate) fn learn_all(&mut self) {
        let mut samples = std::mem::take(&mut self.samples);
        merge_samples(&mut samples);
        for of_pod in samples.chunk_by(|((one, _), _), ((next, _), _)| one == next) {
            self.learn(of_pod);
        }
    }

    /// Takes the samples of one pod.
    fn learn(&mut self, samples: &[(ContainerIndex, Sample)]) {
        let Some(&((index, _), _)) = samples.first() else { return };
        let (pod, autoscaler) = &self.pods[index];
        let AutoscalerState {
            stored, groups, history, surplus, clock_skew, used, forecast, ..
        } = &mut *self.autoscalers[*autoscaler];
        let Ok(model) = &stored.model else { return };
        if pod.state.phase == Phase::Running {
            add_usage(used, pod, samples, None);
        }
        if let Some(forecast) = forecast {
            let mut own = Amounts::default();
            add_usage(&mut own, pod, samples, forecast.forecaster.history().container());
            if let Some(millicores) = own.cpu {
                forecast.load.add(&pod.state, millicores, self.now);
            }
        }
        let group = groups.get(&pod.name).map(String::as_str);
        for &((_, index), sample) in samples {
            let ContainerState { name, role, .. } = &pod.state.containers[index];
            if !model.sizes(*role) || surplus.contains(name) {
                continue;
            }
            if is_ahead(sample.time, self.now) {
                clock_skew.note_sample(pod);
            }
            let settings = self.settings.for_container(model, name);
            let taken = history.with_group(group, |history| {
                history.add_sample(&pod.name, name, sample, &settings, self.now)
            });
            for (resource, amount) in taken.present() {
                self.metrics.quality.observe_usage(stored, name, resource, amount, false);
            }
        }
    }
}

impl UsageSink for SampleRouter<'_> {
    fn workloads(&self) -> Vec<WorkloadPods> {
        self.autoscalers.iter().filter_map(|autoscaler| autoscaler.workload_pods()).collect()
    }

    fn nodes(&self) -> BTreeSet<String> {
        let mut nodes = BTreeSet::new();
        for autoscaler in &self.autoscalers {
            nodes.extend(autoscaler.pods.iter().filter_map(|pod| pod.node.as_deref()));
        }
        nodes.into_iter().map(str::to_owned).collect()
    }

    /// Before a first size, during a canary, and while a container is growing out of pressure.
    fn nodes_awaiting_pressure(&self) -> BTreeSet<String> {
        let mut nodes = BTreeSet::new();
        for autoscaler @ AutoscalerState { stored, pods, history, .. } in
            self.autoscalers.iter().map(|it| &**it)
        {
            let Some(model) = autoscaler.model().filter(|it| it.options.follows_pressure()) else {
                continue;
            };
            let awaits_all = stored.effective_recommendation().containers.is_empty()
                || model.trials.canary().is_some();
            let awaited = pods.iter().filter(|pod| {
                awaits_all
                    || history.containers().any(|(_, each)| each.has_shown_pressure(&pod.name))
            });
            nodes.extend(awaited.filter_map(|pod| pod.node.as_deref()));
        }
        nodes.into_iter().map(str::to_owned).collect()
    }

    fn record(&mut self, report: PodUsage) {
        let wanted = (&*report.namespace, &*report.pod);
        for index in indices_of(&self.pods, wanted, report.reported_by.as_deref()) {
            let containers = &self.pods[index].0.state.containers;
            for (name, sample) in &report.containers {
                if let Some(container) = containers.iter().position(|each| each.name == *name) {
                    self.samples.push(((index, container), *sample));
                }
            }
        }
        if let Some(reports) = &mut self.reports {
            reports.push(report);
        }
    }

    fn record_pressure(&mut self, report: ContainerPressure) {
        let ContainerPressure { namespace, pod, container, reported_by, sample } = &report;
        for index in indices_of(&self.pods, (namespace, pod), reported_by.as_deref()) {
            let (pod, autoscaler) = &self.pods[index];
            let AutoscalerState { groups, history, .. } = &mut *self.autoscalers[*autoscaler];
            history.with_group(groups.get(&pod.name).map(String::as_str), |history| {
                history.add_pressure(&pod.name, &pod.state, container, sample, self.now);
            });
        }
    }
}

/// Of all containers, or `only` one. A container may have several samples, of which the latest counts.
fn add_usage(
    total: &mut Amounts,
    pod: &KnownPod,
    samples: &[(ContainerIndex, Sample)],
    only: Option<&str>,
) {
    let by_container = samples.chunk_by(|(one, _), (next, _)| one == next);
    let counts = |(_, index): ContainerIndex| {
        only.is_none_or(|only| only == pod.state.containers[index].name)
    };
    for samples in by_container.filter(|samples| counts(samples[0].0)) {
        let latest =
            Amounts::from_fn(|each| samples.iter().rev().find_map(|(_, it)| it.usage[each]));
        for (resource, amount) in latest.present() {
            total[resource] = Some(total[resource].unwrap_or(0).saturating_add(amount));
        }
    }
}

/// Once for each autoscaler that learns from the pod.
fn indices_of(
    pods: &[(Arc<KnownPod>, usize)],
    wanted: (&str, &str),
    reported_by: Option<&str>,
) -> impl Iterator<Item = usize> {
    let from = pods.partition_point(|(pod, _)| key(pod) < wanted);
    let named = (from..pods.len()).take_while(move |&index| key(&pods[index].0) == wanted);
    named.filter(move |&index| is_trusted_about(&pods[index].0, reported_by))
}

fn key(pod: &KnownPod) -> (&str, &str) {
    (&pod.namespace, &pod.name)
}
