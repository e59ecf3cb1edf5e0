//! Pods with one container, `app`, under the real recommender and updater decisions.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use plimsoll_core::{
    Amounts, Autoscaler, Container, ContainerRecommendation, ContainerState, Options, Pod,
    PodIdentity, PodSpec, Quantities, Recommendation, Requirements, UpdateMode,
    learn::{
        ContainerHistory, Coupling, EstimatorKind, HistorySettings, PressureReport, PressureSample,
        RecommendInput, Sample, SavedHistory, WorkloadHistory, recommend,
    },
    update::assess,
};

pub(crate) const MI: i64 = 1 << 20;
pub(crate) const HOUR: i64 = 60;
pub(crate) const DAY: i64 = 24 * HOUR;

#[derive(Clone)]
pub(crate) struct Scene {
    pub(crate) autoscaler: Autoscaler,
    pub(crate) pods: Vec<Pod>,
    pub(crate) coupling: Option<Coupling>,
    /// What the pod with an index reports at its limits, beside its usage.
    pub(crate) pressure: fn(usize, Amounts) -> PressureSample,
    pub(crate) reports: Vec<PressureReport>,
    /// Between passes, in minutes.
    pub(crate) step: i64,
    pub(crate) sample_minutes: u64,
    /// How often a pod was changed.
    pub(crate) changes: usize,
    history: WorkloadHistory,
    published: Recommendation,
    now: Timestamp,
}

pub(crate) fn using(cpu: i64, mebibytes: i64) -> Amounts {
    Amounts { cpu: Some(cpu), memory: Some(mebibytes * MI) }
}

impl Scene {
    /// Pods that request a core and a GiB, and have no limits.
    pub(crate) fn new(replicas: usize) -> Self {
        Self::limited(replicas, Amounts::default())
    }

    pub(crate) fn limited(replicas: usize, limits: Amounts) -> Self {
        let now = "2026-01-01T07:00:00Z".parse().unwrap();
        let [requests, limits] = [using(1000, 1024), limits]
            .map(|amounts| Quantities::from_fn(|each| Some(each.quantity(amounts[each]?))));
        let resources = Requirements { requests, limits };
        let containers = vec![Container { name: "app".into(), resources, ..Container::default() }];
        let submitted = PodSpec { containers, ..PodSpec::default() };
        let mut pod =
            Pod { submitted: submitted.clone().into(), started_at: Some(now), ..Pod::default() };
        put_in_force(&mut pod, submitted);
        let options = Options { estimator: EstimatorKind::Adaptive, ..Options::default() }.into();
        Self {
            autoscaler: Autoscaler { mode: UpdateMode::InPlace, options, ..Autoscaler::default() },
            pods: vec![pod; replicas],
            coupling: None,
            pressure: |_, _| PressureSample::default(),
            reports: Vec::new(),
            step: 5,
            sample_minutes: 1,
            changes: 0,
            history: WorkloadHistory::default(),
            published: Recommendation::default(),
            now,
        }
    }

    /// After two days at `usage`, with no change counted yet.
    pub(crate) fn settled(mut self, usage: Amounts) -> Self {
        self.run(2 * DAY, usage);
        Self { changes: 0, ..self }
    }

    pub(crate) fn run(&mut self, minutes: i64, usage: Amounts) {
        (0..minutes / self.step).for_each(|_| self.pass(|_| usage));
    }

    /// Each pod uses what `demand` gives for its index, as far as its CPU limit lets it.
    pub(crate) fn pass(&mut self, mut demand: impl FnMut(usize) -> Amounts) {
        self.now += SignedDuration::from_mins(self.step);
        let (settings, now) = (self.settings(), self.now);
        for (index, pod) in self.pods.iter().enumerate() {
            let (mut usage, limit) = (demand(index), pod.containers[0].limits.amounts().cpu);
            usage.cpu = usage.cpu.map(|cpu| cpu.min(limit.unwrap_or(cpu)));
            let sample = Sample { time: now, usage };
            let pressure = (self.pressure)(index, pod.containers[0].limits.amounts());
            self.history.with_group(group(&self.autoscaler, index).as_deref(), |history| {
                history.add_sample(&index.to_string(), "app", sample, &settings, now);
                history.add_pressure(&index.to_string(), pod, "app", &pressure, now);
            });
        }
        self.publish();
    }

    /// An OOM kill of the first pod that is seen `minutes` late.
    pub(crate) fn oom_kill(&mut self, used: i64, minutes: i64) {
        let (time, settings) = (self.now - SignedDuration::from_mins(minutes), self.settings());
        self.history.with_group(group(&self.autoscaler, 0).as_deref(), |history| {
            history.add_oom_once("0", "app", time, used, &settings, self.now)
        });
        self.publish();
    }

    /// Of the recommender, from what it saved.
    pub(crate) fn restart(&mut self) {
        self.restart_with(|_| {});
    }

    pub(crate) fn restart_with(&mut self, damage: impl Fn(&mut SavedHistory)) {
        let mut saved = std::mem::take(&mut self.history).save("app", self.now).unwrap();
        damage(&mut saved);
        let restored = ContainerHistory::restore(&saved, &self.settings(), self.now);
        self.history.adopt("app", restored.unwrap());
        self.history.hold_unknown_groups(&self.autoscaler, &self.settings(), self.now);
    }

    pub(crate) fn status(&self) -> &ContainerRecommendation {
        self.published.container("app").unwrap()
    }

    /// The first pod's, in millicores.
    pub(crate) fn cpu(&self) -> i64 {
        self.pods[0].containers[0].requests.amounts().cpu.unwrap()
    }

    /// The first pod's, in MiB.
    pub(crate) fn memory(&self) -> i64 {
        self.pods[0].containers[0].requests.amounts().memory.unwrap() / MI
    }

    pub(crate) fn requests(&self) -> Vec<Amounts> {
        self.pods.iter().map(|pod| pod.containers[0].requests.amounts()).collect()
    }

    pub(crate) fn limits(&self) -> Amounts {
        self.pods[0].containers[0].limits.amounts()
    }

    fn settings(&self) -> HistorySettings {
        let settings =
            HistorySettings { sample_minutes: self.sample_minutes, ..Default::default() };
        settings.for_container(&self.autoscaler, "app")
    }

    fn publish(&mut self) {
        let names =
            Vec::from_iter((0..self.pods.len()).map(|index| group(&self.autoscaler, index)));
        let groups = names
            .iter()
            .zip(&self.pods)
            .filter_map(|(name, pod)| Some((name.as_deref()?, vec![pod])));
        let input = RecommendInput {
            groups: BTreeMap::from_iter(groups),
            published: &self.published,
            pods: self.pods.iter().collect(),
            running: BTreeSet::from(["app"]),
            coupling: self.coupling.clone(),
            ..RecommendInput::new(&self.autoscaler, self.now)
        };
        let result = recommend(&mut self.history, &input);
        (self.published, self.autoscaler.limit_floors) =
            (result.recommendation, result.limit_floors);
        (self.reports, self.autoscaler.group_sizes) = (result.pressure, result.groups.into());
        self.update();
    }

    fn update(&mut self) {
        let Self { pods, published, autoscaler, changes, now, .. } = self;
        for (index, pod) in pods.iter_mut().enumerate() {
            let assessment = assess(
                pod,
                &pod.submitted,
                autoscaler.recommendation_of(group(autoscaler, index).as_deref(), published),
                autoscaler,
                &Default::default(),
                &Default::default(),
                *now,
            );
            if assessment.trigger.is_some() {
                put_in_force(pod, assessment.replacement.applied_to(&pod.submitted));
                *changes += 1;
            }
        }
    }
}

/// Each pod is a DaemonSet's, on a node of its own.
fn group(autoscaler: &Autoscaler, index: usize) -> Option<String> {
    let node = index.to_string();
    autoscaler.group_of(
        PodIdentity { name: "", controller_kind: "DaemonSet", node: Some(&node) },
        |_, _| None,
    )
}

fn put_in_force(pod: &mut Pod, spec: PodSpec) {
    let Requirements { requests, limits } = spec.containers[0].resources;
    pod.containers =
        vec![ContainerState { name: "app".into(), requests, limits, ..Default::default() }].into();
    pod.spec = spec.into();
}

#[track_caller]
pub(crate) fn assert_within(amount: i64, range: std::ops::RangeInclusive<i64>) {
    assert!(range.contains(&amount), "{amount} is outside {range:?}");
}
