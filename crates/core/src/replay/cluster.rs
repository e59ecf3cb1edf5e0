//! One pod with one container, and the three components acting on it without delay.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{Mode, Setup};
use crate::{
    Amounts, Autoscaler, Container, ContainerRecommendation, ContainerState, Phase, Pod, PodSpec,
    Quantities, Recommendation, Requirements, UpdateMode,
    fit::{Surroundings, fit},
    learn::{
        EstimatorKind, HistorySettings, Sample, Situation, WorkloadFacts, WorkloadHistory,
        recommend,
    },
    update::assess,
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
    pub(super) fn new(setup: &Setup, step: SignedDuration) -> Self {
        let mode = match setup.mode {
            Mode::Recreate => UpdateMode::Recreate,
            Mode::InPlace => UpdateMode::InPlace,
        };
        let sample_minutes = step.as_mins().max(1).unsigned_abs();
        let adaptive = setup.estimator == EstimatorKind::Adaptive;
        Self {
            setup: Setup {
                history: HistorySettings { adaptive, sample_minutes, ..setup.history },
                ..*setup
            },
            autoscaler: Autoscaler { mode, ..Autoscaler::default() },
            history: WorkloadHistory::default(),
            published: Recommendation::default(),
            pod: running_pod(quantities(setup.initial)),
        }
    }

    pub(super) fn requests(&self) -> Amounts {
        self.pod.containers[0].requests.amounts()
    }

    pub(super) fn pass(&mut self, sample: Sample) {
        self.pod.started_at.get_or_insert(sample.time);
        self.run_recommender(sample);
        self.run_updater(sample.time);
    }

    pub(super) fn into_recommendation(mut self) -> Option<ContainerRecommendation> {
        self.published.containers.pop()
    }

    fn run_recommender(&mut self, sample: Sample) {
        let now = sample.time;
        self.history.add_sample(POD, CONTAINER, sample, &self.setup.history, now);
        self.history.end_round();
        let situation = Situation {
            autoscaler: &self.autoscaler,
            history: &self.history,
            running: &BTreeSet::from([CONTAINER]),
            published: &self.published,
            workload: &WorkloadFacts { pods: vec![&self.pod], ..WorkloadFacts::default() },
            now,
        };
        let advice = recommend(&situation, &self.setup.estimation);
        self.history.remember(&advice);
        self.published = advice.recommendation;
    }

    fn run_updater(&mut self, now: Timestamp) {
        let Self { pod, published, autoscaler, setup, .. } = &*self;
        let surroundings = &Surroundings::default();
        if assess(pod, published, autoscaler, surroundings, &setup.update, now).trigger.is_none() {
            return;
        }
        let sizing = &fit(&pod.submitted, published, autoscaler, surroundings).containers[0];
        let requests = Amounts::from_fn(|each| sizing[each].request.or(setup.initial[each]));
        self.pod.containers[0].requests = quantities(requests);
        if self.setup.mode == Mode::Recreate {
            self.pod.started_at = Some(now);
        }
    }
}

fn quantities(amounts: Amounts) -> Quantities {
    Quantities::from_fn(|resource| amounts[resource].map(|amount| resource.quantity(amount)))
}

fn running_pod(requests: Quantities) -> Pod {
    let resources = Requirements { requests, ..Requirements::default() };
    Pod {
        submitted: PodSpec {
            containers: vec![Container { name: CONTAINER.into(), resources }],
            ..PodSpec::default()
        },
        containers: vec![ContainerState {
            name: CONTAINER.into(),
            requests,
            memory_limit: None,
            last_oom: None,
            failing: false,
        }],
        phase: Phase::Running,
        started_at: None,
        ready: None,
    }
}
