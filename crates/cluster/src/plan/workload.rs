//! The plan for one autoscaler's pods, and what is left of it as steps are taken.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use plimsoll_api::{
    Owner,
    autoscaler::StoredAutoscaler,
    pod::{KnownPod, is_ignored},
    workload::{BuiltinKind, ManagedPods, Workload},
};
use plimsoll_core::{
    Autoscaler, Resource, Shared,
    fit::{Footprint, MemoryInUse, Reason, Surroundings},
    update::{
        Action, Allowance, Assessment, Breaker, Case, Decision, Gate, Hold, Member, NoSurge, Step,
        WorkloadState, assessed_alike,
    },
};

use super::{Planner, Survey};
use crate::cache::Applicant;

/// How many of the pods before it are tried, before a pod is assessed by itself.
const TWINS_SOUGHT: usize = 4;

/// The pods of one controller.
#[derive(Clone)]
pub(super) struct Group {
    pub(super) controller: Shared<Owner>,
    /// The autoscaler's target, which that controller is or belongs to.
    pub(super) target: Option<Arc<Workload>>,
    pub(super) desired: u32,
    pub(super) missing: u32,
    pub(super) allowance: Allowance,
}

pub(super) struct Governed {
    pub(super) pod: Arc<KnownPod>,
    pub(super) group: usize,
}

pub struct WorkloadPlan {
    pub autoscaler: Arc<StoredAutoscaler>,
    pub pods: Vec<PodPlan>,
    /// With the verdict on the pods that there are.
    pub breaker: Breaker,
    /// The names of the quotas that count its pods.
    pub quotas: BTreeSet<String>,
    state: WorkloadState,
    groups: Vec<Group>,
    /// The pods that have been replaced in this pass, by index.
    replaced: Vec<usize>,
}

pub struct PodPlan {
    pub pod: Arc<KnownPod>,
    pub assessment: Shared<Assessment>,
    /// `None` if the pod is as it should be.
    pub decision: Option<Decision>,
    surroundings: Shared<Surroundings>,
    group: usize,
}

impl WorkloadPlan {
    pub(super) fn new(survey: Survey, planner: &Planner, now: Timestamp) -> Self {
        let Survey { autoscaler: stored, pods, groups } = survey;
        let mut plan = Self {
            breaker: planner.recent.breaker(&stored).clone(),
            state: state_of(&groups),
            autoscaler: Arc::clone(&stored),
            pods: Vec::new(),
            quotas: BTreeSet::new(),
            groups,
            replaced: Vec::new(),
        };
        let Ok(model) = &stored.model else { return plan };
        plan.pods.reserve_exact(pods.len());
        for Governed { pod, group } in pods {
            let twin = plan.pods.iter().rev().take(TWINS_SOUGHT).find(|it| {
                (it.group, &it.pod.scheduling) == (group, &pod.scheduling)
                    && assessed_alike(
                        &it.pod.state,
                        &pod.state,
                        &planner.policy.rules.settings,
                        now,
                    )
            });
            let (assessment, surroundings) = match twin {
                Some(twin) => (twin.assessment.clone(), twin.surroundings.clone()),
                None => {
                    let surroundings = plan.surroundings(planner, &pod, group);
                    plan.quotas.extend(surroundings.quotas.iter().map(|quota| quota.name.clone()));
                    let case = case(planner, &pod, (&stored, model), &surroundings, now);
                    (case.assess().into(), surroundings.into())
                }
            };
            plan.pods.push(PodPlan { pod, assessment, decision: None, surroundings, group });
        }

        let wanted = plan.groups.first().and_then(|group| group.managed()?.desired);
        let wanted = wanted.filter(|_| BuiltinKind::of(&model.target).is_some());
        plan.state.gate =
            plan.breaker.review(&members(&plan.pods), wanted, &planner.policy.breaker, now);
        plan.state.scaling = is_scaling(&stored, planner, now);
        for it in &mut plan.pods {
            let case = case(planner, &it.pod, (&stored, model), &it.surroundings, now);
            it.decision =
                decide(&it.pod, case, &it.assessment, &plan.state, &stored.notes.memory_in_use);
        }
        plan
    }

    /// The decision on a pod as it and its autoscaler are now, with `in_use` known besides.
    pub fn decide_again(
        &self,
        planner: &Planner,
        (index, pod): (usize, &KnownPod),
        in_use: &MemoryInUse,
        now: Timestamp,
    ) -> Option<Decision> {
        let stored = planner.cache.autoscalers().latest(&self.autoscaler)?;
        let surroundings = self.surroundings(planner, pod, self.pods[index].group);
        let case = case(planner, pod, (&stored, stored.model.as_ref().ok()?), &surroundings, now);
        let state =
            WorkloadState { scaling: is_scaling(&stored, planner, now), ..self.state.clone() };
        let mut known = stored.notes.memory_in_use.clone();
        known.extend(in_use.clone());
        decide(pod, case, &case.assess(), &state, &known)
    }

    /// Whether a step on a pod may be taken, after those that have been.
    pub fn check(&self, index: usize, step: &Step) -> Result<(), Hold> {
        let replaces = !matches!(step.action, Action::Resize(_));
        if replaces && self.state.gate == Gate::Ajar && !self.replaced.is_empty() {
            return Err(Hold::Awaiting);
        }
        Ok(self.groups[self.pods[index].group].allowance.check(step.cost, step.min_replicas)?)
    }

    /// The next of `steps` that may be taken, and why the first may not, if it is another.
    /// A resize that has to wait is no reason to replace the pod.
    pub fn choose(
        &self,
        index: usize,
        steps: &mut impl Iterator<Item = Step>,
    ) -> (Option<Step>, Option<Hold>) {
        let mut passed_over = None;
        for step in steps {
            let Err(hold) = self.check(index, &step) else { return (Some(step), passed_over) };
            passed_over.get_or_insert(hold);
            if matches!(step.action, Action::Resize(_)) {
                break;
            }
        }
        (None, passed_over)
    }

    /// Counts a step against the allowance, also when the pod has gone by itself.
    pub fn spend(&mut self, index: usize, step: &Step) {
        self.groups[self.pods[index].group].allowance.spend(step.cost);
    }

    /// Notes a step that has been taken.
    pub fn note(&mut self, index: usize, step: &Step) {
        self.spend(index, step);
        self.state.rolling_out |= step.action == Action::Surge;
        if !matches!(step.action, Action::Resize(_)) {
            self.replaced.push(index);
        }
    }

    /// Puts this pass's replacements on trial.
    pub fn close(&mut self, now: Timestamp) {
        let replaced: Vec<_> = self.replaced.iter().map(|&it| &self.pods[it].pod.state).collect();
        if !replaced.is_empty() {
            self.breaker.begin_trial(&members(&self.pods), &replaced, now);
        }
    }

    /// How many pods the controller of this one wants.
    pub fn desired_beside(&self, index: usize) -> u32 {
        self.groups[self.pods[index].group].desired
    }

    /// Each container and resource that some pod's replacement would have held back, and by what.
    pub fn caps(&self) -> BTreeSet<(&str, Resource, Reason)> {
        let distinct = self.pods.chunk_by(|left, right| left.assessment == right.assessment);
        let sizings =
            distinct.flat_map(|it| it[0].assessment.replacement.each(&it[0].pod.state.submitted));
        let reasons = sizings.flat_map(|(container, resource, sizing)| {
            sizing.reasons.iter().map(move |&reason| (container, resource, reason))
        });
        reasons.filter(|(.., reason)| reason.is_outside_cap()).collect()
    }

    /// What constrains the replacement of the pod at this index, while the pod still exists.
    pub fn surroundings_of(&self, planner: &Planner, index: usize) -> Surroundings {
        self.surroundings(planner, &self.pods[index].pod, self.pods[index].group)
    }

    fn surroundings(&self, planner: &Planner, pod: &KnownPod, group: usize) -> Surroundings {
        let group = &self.groups[group];
        planner.constraints.of(&Applicant {
            namespace: &pod.namespace,
            controller: &group.controller,
            scheduling: &pod.scheduling,
            node: group.managed().and_then(|target| target.node.as_deref()),
            missing: group.missing,
            injected: Footprint::of_injected(&pod.state.spec, &pod.state.submitted),
        })
    }
}

impl Group {
    fn managed(&self) -> Option<&ManagedPods> {
        self.target.as_ref()?.pods.as_ref()
    }

    fn kind(&self) -> Option<BuiltinKind> {
        BuiltinKind::of(&self.controller.workload)
    }
}

fn state_of(groups: &[Group]) -> WorkloadState {
    let target = groups.first().and_then(Group::managed);
    let replica_sets = groups.iter().filter(|group| group.kind() == Some(BuiltinKind::ReplicaSet));
    let waits = |group: &Group| {
        matches!(group.kind(), Some(BuiltinKind::StatefulSet | BuiltinKind::DaemonSet))
    };
    WorkloadState {
        // A custom kind does not say that it is rolling out, but its ReplicaSets do.
        rolling_out: target.is_some_and(|target| target.rolling_out) || replica_sets.count() > 1,
        replaces_at_once: !groups.iter().all(waits),
        no_surge: target.map_or(Some(NoSurge::Kind), |target| target.no_surge),
        ..WorkloadState::default()
    }
}

fn case<'a>(
    planner: &'a Planner,
    pod: &'a KnownPod,
    (stored, autoscaler): (&'a StoredAutoscaler, &'a Autoscaler),
    surroundings: &'a Surroundings,
    now: Timestamp,
) -> Case<'a> {
    let (recommendation, rules) = (stored.in_force(), &planner.policy.rules);
    Case { pod: &pod.state, recommendation, autoscaler, surroundings, rules, now }
}

fn decide(
    pod: &KnownPod,
    case: Case<'_>,
    assessment: &Assessment,
    state: &WorkloadState,
    in_use: &MemoryInUse,
) -> Option<Decision> {
    // Of the pods without a node, only one that admission made too large for any is worth replacing.
    let oversized =
        pod.state.unschedulable_since.is_some() && pod.state.sized && !assessment.scale_up;
    if pod.node.is_none() && !oversized {
        return None;
    }
    let decision = case.decide(assessment, state, in_use)?;
    Some(match is_ignored(&pod.labels) {
        true => Decision { steps: Err(Hold::Ignored), wants_usage: false, ..decision },
        false => decision,
    })
}

fn members(pods: &[PodPlan]) -> Vec<Member<'_>> {
    let members = pods.iter().map(|PodPlan { pod, assessment, .. }| Member {
        uid: &pod.uid,
        created_at: pod.created_at.unwrap_or_default(),
        pod: &pod.state,
        picked: assessment.trigger.is_some() && !is_ignored(&pod.labels),
    });
    members.collect()
}

/// Whether the autoscaler's replicas are about to change, or just have.
fn is_scaling(stored: &StoredAutoscaler, planner: &Planner, now: Timestamp) -> bool {
    stored.replicas.as_ref().is_some_and(|replicas| {
        let recent = |time| now.duration_since(time) < planner.policy.rest_after_scaling;
        replicas.desired != replicas.current || replicas.last_scale_time.is_some_and(recent)
    })
}
