//! The recommendation that the installed product has for a workload, or would come to.

use jiff::{SignedDuration, Timestamp};
use plimsoll_core::{
    Amounts, Autoscaler, Options, PerResource, Pod, QosClass, Recommendation, Requirements,
    Resource,
    learn::{
        EstimationSettings, EstimatorKind, HistorySettings, PressureSample, RecommendInput, Sample,
        WorkloadHistory, limit_floor, new_oom_kills, recommend,
    },
    replay::{Setup, WARM_UP, replay},
};

use crate::{
    cluster::{inventory::Workload, tuning::Tuning},
    past::Usage,
};

#[derive(Clone, Copy)]
pub(crate) struct Advisor {
    history: HistorySettings,
    pub(super) estimation: EstimationSettings,
    /// In place of each workload's own.
    estimator: Option<EstimatorKind>,
    /// Whether other settings are asked about than those behind the published recommendations.
    is_what_if: bool,
    pub(super) now: Timestamp,
}

pub(crate) struct Advice {
    pub(crate) recommendation: Recommendation,
    /// Whether it is the autoscaler's own.
    pub(crate) is_published: bool,
}

impl Advisor {
    /// `step` is the time between samples.
    pub(crate) fn new(
        tuning: &Tuning,
        estimator: Option<EstimatorKind>,
        step: SignedDuration,
        now: Timestamp,
    ) -> Self {
        let estimation = tuning.learning.estimation();
        Self {
            history: tuning.learning.history(),
            estimation: EstimationSettings {
                stale_after: estimation.stale_after.max(step * 2),
                ..estimation
            },
            estimator,
            is_what_if: tuning.is_overridden || estimator.is_some(),
            now,
        }
    }

    /// An autoscaler knows of OOM kills that no pod shows any more, so its word counts. While it has
    /// under a day of history, longer usage may raise that.
    pub(crate) fn advise(&self, workload: &Workload, usage: &Usage) -> Advice {
        let autoscaler = workload.autoscaler.as_ref().filter(|_| !self.is_what_if);
        let published =
            autoscaler.map_or(Recommendation::NONE, |it| it.stored.effective_recommendation());
        let is_young = autoscaler.is_some_and(|it| it.true_condition("LowConfidence").is_some());
        let mut recommendation = published.clone();
        if published.containers.is_empty() || is_young {
            for estimate in self.estimate(workload, usage).containers {
                match recommendation.containers.iter_mut().find(|it| it.name == estimate.name) {
                    Some(it) => {
                        it.target =
                            Amounts::from_fn(|each| it.target[each].max(estimate.target[each]))
                    }
                    None => recommendation.containers.push(estimate),
                }
            }
        }
        Advice {
            is_published: !published.containers.is_empty() && recommendation == *published,
            recommendation,
        }
    }

    /// What the recommender would publish after loading this usage.
    fn estimate(&self, workload: &Workload, usage: &Usage) -> Recommendation {
        let mut model = workload.model.clone();
        let estimator = self.estimator.unwrap_or(std::mem::take(&mut model.options.estimator));
        let options = Options { estimator, ..Options::clone(&model.options) };
        model.options.follow_pressure = Some(options.follows_pressure());
        let containers = workload.running_containers(usage);
        let sized = containers.iter().filter(|container| workload.sizes(container));
        let sized: Vec<&str> = sized.map(|container| container.name.as_str()).collect();
        // Between the runs of a CronJob, its template says what is submitted.
        let stand_in = Pod { submitted: workload.submitted().into(), ..Pod::default() };
        let mut pods: Vec<&Pod> = workload.live_pods().map(|pod| &pod.state).collect();
        if pods.is_empty() {
            pods.push(&stand_in);
        }
        let template =
            containers.iter().map(|it| (it.name.clone(), it.resources.requests.amounts()));
        let template = Vec::from_iter(template);
        let input = RecommendInput {
            pods,
            running: sized.iter().copied().collect(),
            template: &template,
            coupling: workload.coupling(),
            history_settings: self.history,
            estimation: self.estimation,
            ..RecommendInput::new(&model, self.now)
        };
        let mut result = recommend(&mut self.learn(workload, &model, &sized, usage), &input);
        if estimator == EstimatorKind::Percentile {
            return result.recommendation;
        }
        let submitted = &stand_in.submitted;
        for entry in &mut result.recommendation.containers {
            let Some(container) = containers.iter().find(|it| it.name == entry.name) else {
                continue;
            };
            let samples = usage.of_busiest_pod(&entry.name);
            let limits = submitted.container(&entry.name).map(|it| it.resources.limits);
            let present =
                Requirements { limits: limits.unwrap_or_default(), ..container.resources };
            let mut mean = self.adaptive_mean(&model, &samples, present, sized.len());
            if workload.was_oom_killed(&entry.name) {
                mean.memory = mean.memory.max(entry.target.memory);
            }
            if workload.pods.iter().any(|pod| pod.state.spec.qos_class() == QosClass::Guaranteed) {
                mean.memory = mean.memory.max(self.guaranteed_floor(&samples));
            }
            for report in result.pressure.iter().filter(|report| report.container == entry.name) {
                let resource = report.pressure.resource;
                mean[resource] = mean[resource].max(entry.target[resource]);
            }
            for (resource, amount) in mean.present() {
                if !result
                    .coupled
                    .iter()
                    .any(|(name, it, _)| *name == entry.name && *it == resource)
                {
                    let capped = self.estimation.cap(model.policy(&entry.name), resource, amount);
                    entry.target[resource] = entry.target[resource].and(Some(capped));
                }
            }
        }
        result.recommendation
    }

    fn learn(
        &self,
        workload: &Workload,
        model: &Autoscaler,
        sized: &[&str],
        usage: &Usage,
    ) -> WorkloadHistory {
        let mut history = WorkloadHistory::default();
        for &container in sized {
            let settings = self.history.for_container(model, container);
            for (pod, samples) in usage.containers.get(container).into_iter().flatten() {
                history.add_past(pod, container, samples.iter().copied(), &settings);
            }
        }
        for pod in &workload.pods {
            for &container in sized {
                if let Some(mean) = usage.pressure.get(&(container.to_owned(), pod.name.clone())) {
                    // A day's mean counts as the two current readings that confirm pressure.
                    let sample = PressureSample { since: self.now, ..*mean };
                    for _ in 0..2 {
                        history.add_pressure(&pod.name, &pod.state, container, &sample, self.now);
                    }
                }
            }
            for kill in new_oom_kills(&pod.state, None, self.now) {
                let Some(size) = kill.size(model) else { continue };
                let settings = self.history.for_container(model, &kill.container);
                history.add_oom_once(
                    &pod.name,
                    &kill.container,
                    kill.time,
                    size,
                    &settings,
                    self.now,
                );
            }
        }
        history
    }

    /// The target of the moment would depend on the time of day at which one scans.
    fn adaptive_mean(
        &self,
        model: &Autoscaler,
        samples: &[Sample],
        present: Requirements,
        containers: usize,
    ) -> Amounts {
        let mut estimation = self.estimation.with_options(&model.options);
        estimation.pod_floor = PerResource::from_fn(|each| {
            // The advice takes its limit along, and the adaptive floors are not for limits.
            let floors_of = match present.limits[each] {
                Some(_) => EstimatorKind::Percentile,
                None => EstimatorKind::Adaptive,
            };
            Some(estimation.pod_floor_of(floors_of)[each] / containers.max(1) as i64)
        });
        let setup = Setup {
            initial: present.requests.amounts(),
            history: self.history,
            estimation,
            ..Setup::new(EstimatorKind::Adaptive)
        };
        let replay = replay(samples, &setup);
        let last = replay.recommendation.as_ref().map(|last| last.target).unwrap_or_default();
        let Some(score) = replay.totals(WARM_UP).map(|totals| totals.score()) else { return last };
        Amounts {
            cpu: last.cpu.map(|_| (score.cores * 1e3).round() as i64),
            memory: last.memory.map(|_| score.bytes.round() as i64),
        }
    }

    /// In a Guaranteed pod the request is the limit, which `adaptive` keeps above the peak.
    fn guaranteed_floor(&self, samples: &[Sample]) -> Option<i64> {
        let peak = samples.iter().filter_map(|sample| sample.usage[Resource::Memory]).max()?;
        limit_floor(peak as f64, self.estimation.margin_fraction)
    }
}
