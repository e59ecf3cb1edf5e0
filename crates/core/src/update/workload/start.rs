//! What a snapshot shows before any step is taken.

use std::iter::zip;

use jiff::Timestamp;

use super::{PodPlan, WorkloadPlan, batch::live_pods};
use crate::{
    breaker::BreakerState,
    trial::{self, TrialEvent, TrialInput, TrialPod, TrialState},
    update::{
        ControllerKind, DisruptionBudget, KeepReason, Nodes, PodSnapshot, UpdateSettings, Verdict,
        WorkloadSnapshot, WorkloadState, assess::assessed_alike, room::Siblings,
    },
};

/// How many of the pods before it are tried for an equal, before a pod is assessed by itself.
const MAX_LOOK_BACK: usize = 4;

impl<'a> WorkloadPlan<'a> {
    pub(in crate::update) fn new(
        mut snapshot: WorkloadSnapshot<'a>,
        nodes: &Nodes,
        settings: UpdateSettings,
        now: Timestamp,
    ) -> Self {
        let unsaved = judge_trials(&mut snapshot, nodes, &settings, now);
        let budgets = snapshot.controllers.iter();
        let budgets: Vec<_> = budgets
            .map(|controller| DisruptionBudget::new(controller.counts, settings.eviction_tolerance))
            .collect();
        let state = workload_state(&snapshot, &budgets, &settings, now);
        let pods = Vec::with_capacity(snapshot.pods.len());
        let mut plan = Self {
            snapshot,
            settings,
            now,
            state,
            budgets,
            pods,
            replaced: Vec::new(),
            siblings: Siblings::default(),
            lowered_one: false,
            batch_saved: false,
            unsaved,
            save_error: None,
        };
        plan.assess_pods();

        let WorkloadSnapshot { breaker, pods, target, .. } = &mut plan.snapshot;
        let live = live_pods(pods, &plan.pods);
        let adds_nodes = nodes.index.on_demand.is_some();
        plan.state.breaker =
            breaker.update(&live, target.desired, adds_nodes, &settings.breaker, now);
        for index in 0..plan.pods.len() {
            plan.decide(index, None, nodes);
        }
        if plan.due().next().is_some() {
            plan.siblings = Siblings::new(&plan.snapshot.pods);
        }
        plan
    }

    /// Most siblings are alike, and share one assessment.
    fn assess_pods(&mut self) {
        let WorkloadSnapshot { autoscaler, pods, .. } = &self.snapshot;
        for pod in pods {
            let mut earlier = zip(pods, &self.pods).rev().take(MAX_LOOK_BACK);
            let alike = earlier.find(|(other, _)| {
                (&other.constraints, &other.group) == (&pod.constraints, &pod.group)
                    && assessed_alike(other.state, pod.state, &self.settings, self.now)
            });
            let assessment = match alike {
                Some((_, plan)) => plan.assessment.clone(),
                None => {
                    let model = autoscaler.model.in_group(pod.group.as_deref());
                    self.input(autoscaler, &model, pod).assess().into()
                }
            };
            let verdict = Verdict::Keep(KeepReason::Outdated);
            self.pods.push(PodPlan { assessment, verdict, pending: None });
        }
    }
}

/// The state and its Events, if it differs from the one that is stored.
fn judge_trials(
    snapshot: &mut WorkloadSnapshot<'_>,
    nodes: &Nodes,
    settings: &UpdateSettings,
    now: Timestamp,
) -> Option<Box<(TrialState, Vec<TrialEvent>)>> {
    let pods = snapshot.pods.iter().chain(&snapshot.failed_pods).filter(|pod| !pod.ignored);
    let pods = pods.map(|pod @ &PodSnapshot { name, uid, revision, state, .. }| TrialPod {
        name,
        uid,
        revision,
        group: pod.group.as_deref(),
        state,
    });
    let input = TrialInput {
        autoscaler: snapshot.autoscaler.model,
        recommendation: snapshot.autoscaler.recommendation,
        pods: &pods.collect::<Vec<_>>(),
        guard: snapshot.guard,
        under_pressure: snapshot.autoscaler.under_pressure,
        paused: snapshot.autoscaler.paused,
        adds_nodes: nodes.index.on_demand.is_some(),
        settings: &settings.breaker,
        now,
    };
    let (state, events) = trial::judge(&input, &mut snapshot.observations);
    (state != input.autoscaler.trials).then(|| Box::new((state, events)))
}

fn workload_state(
    snapshot: &WorkloadSnapshot<'_>,
    budgets: &[DisruptionBudget],
    settings: &UpdateSettings,
    now: Timestamp,
) -> WorkloadState {
    use ControllerKind::{DaemonSet, ReplicaSet, StatefulSet};
    let WorkloadSnapshot { autoscaler, target, controllers, pods, .. } = snapshot;
    let kinds = || controllers.iter().map(|controller| controller.kind);
    let all_healthy = controllers.iter().all(|each| each.counts.healthy >= each.counts.desired);
    let tolerated = budgets.first().map_or(0, |budget| budget.max_unavailable);
    WorkloadState {
        paused: autoscaler.paused,
        scaling: autoscaler.is_scaling(settings.scaling_cooldown, now),
        // A custom kind does not say that it is rolling out, but its ReplicaSets do.
        rolling_out: target.rolling_out || kinds().filter(|&kind| kind == ReplicaSet).count() > 1,
        replaces_at_once: !kinds().all(|kind| matches!(kind, StatefulSet | DaemonSet)),
        waits_for_a_pod: target.ordered_ready && !all_healthy,
        has_unschedulable_pod: pods.iter().any(|pod| pod.state.unschedulable_since.is_some()),
        cannot_surge: target.check_surge(tolerated).err(),
        breaker: BreakerState::default(),
    }
}
