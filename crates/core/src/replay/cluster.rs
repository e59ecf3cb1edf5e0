//! One pod with one container, and the three components acting on it without delay.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{Mode, Setup};
use crate::{
    Amounts, Autoscaler, Container, ContainerRecommendation, ContainerState, Options, Pod, PodSpec,
    Quantities, Recommendation, Requirements, UpdateMode,
    learn::{RecommendInput, Sample, WorkloadHistory, recommend},
    update::{Nodes, Plan, PodSnapshot, Verdict, WorkloadSnapshot},
};

/// A replacement keeps the name, as in a StatefulSet: the recording is of one unbroken life.
const POD: &str = "app-0";
const CONTAINER: &str = "app";

pub(super) struct Cluster {
    setup: Setup,
    autoscaler: Autoscaler,
    history: WorkloadHistory,
    published: Recommendation,
    pod: Pod,
}

impl Cluster {
    pub(super) fn new(setup: &Setup) -> Self {
        let mode = match setup.mode {
            Mode::Recreate => UpdateMode::Recreate,
            Mode::InPlace => UpdateMode::InPlaceOrRecreate,
        };
        let options = Options { estimator: setup.estimator, ..Options::default() }.into();
        let autoscaler =
            Autoscaler { mode, options, min_replicas: Some(1), ..Autoscaler::default() };
        let history = setup.history.for_container(&autoscaler, CONTAINER);
        Self {
            setup: Setup { history, ..*setup },
            autoscaler,
            history: WorkloadHistory::default(),
            published: Recommendation::default(),
            pod: running_pod(quantities(setup.initial)),
        }
    }

    pub(super) fn requests(&self) -> Amounts {
        self.pod.containers[0].requests.amounts()
    }

    pub(super) fn pass(&mut self, sample: Sample, step: SignedDuration) {
        self.setup.history.sample_minutes = step.as_mins().max(1).unsigned_abs();
        self.pod.started_at.get_or_insert(sample.time);
        self.run_recommender(sample);
        // A pod at its target is never changed, and asking the updater takes time.
        if self.published.container(CONTAINER).is_some_and(|entry| entry.target != self.requests())
        {
            self.run_updater(sample.time);
        }
    }

    pub(super) fn into_recommendation(mut self) -> Option<ContainerRecommendation> {
        self.published.containers.pop()
    }

    fn run_recommender(&mut self, sample: Sample) {
        let now = sample.time;
        self.history.add_sample(POD, CONTAINER, sample, &self.setup.history, now);
        let input = RecommendInput {
            published: &self.published,
            pods: vec![&self.pod],
            running: BTreeSet::from([CONTAINER]),
            history_settings: self.setup.history,
            estimation: self.setup.estimation,
            ..RecommendInput::new(&self.autoscaler, now)
        };
        self.published = recommend(&mut self.history, &input).recommendation;
    }

    /// The recording shows how the pod fared, so the circuit breaker has nothing to judge.
    fn run_updater(&mut self, now: Timestamp) {
        let pods = vec![PodSnapshot::new(POD, &self.pod)];
        let snapshot = WorkloadSnapshot::new(&self.autoscaler, &self.published, pods);
        let mut plan = Plan::new([snapshot], Nodes::default(), self.setup.update, now);
        plan.simulate();
        let Verdict::Updated(update) = plan.workloads()[0].verdict(0).clone() else { return };
        if update.action.replaces() {
            self.pod.started_at = Some(now);
        }
        self.pod.containers[0].requests = update.containers[0].resources.requests;
        self.pod.spec.containers = update.containers;
    }
}

fn quantities(amounts: Amounts) -> Quantities {
    Quantities::from_fn(|resource| amounts[resource].map(|amount| resource.quantity(amount)))
}

fn running_pod(requests: Quantities) -> Pod {
    let (name, resources) =
        (CONTAINER.to_owned(), Requirements { requests, ..Requirements::default() });
    let container = Container { name: name.clone(), resources, ..Container::default() };
    let spec = PodSpec { containers: vec![container], ..PodSpec::default() };
    let containers = vec![ContainerState { name, requests, ..ContainerState::default() }];
    Pod {
        submitted: spec.clone().into(),
        spec: spec.into(),
        containers: containers.into(),
        ..Pod::default()
    }
}
