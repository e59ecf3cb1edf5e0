//! The pods that should be replaced, most urgent first.

use std::{collections::HashMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use plimsoll_api::{
    autoscaler::StoredAutoscaler,
    pod::{KnownPod, is_ignored},
    workload::BuiltinKind,
};
use plimsoll_cluster::cache::{Constraints, PodGroup};
use plimsoll_core::{
    Phase, UpdateMode,
    update::{Allowance, Assessment, Headcount, Trigger, UpdateSettings, assess},
};

use crate::{evictions::Evictions, skip::Skip};

#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub(crate) settings: UpdateSettings,
    pub(crate) min_replicas: u32,
    pub(crate) tolerance: f64,
    pub(crate) rest_after_scaling: SignedDuration,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) candidates: Vec<Candidate>,
    /// One for each controller.
    allowances: Vec<Allowance>,
    /// By autoscaler UID.
    pub(crate) tallies: HashMap<String, Tally>,
}

pub(crate) struct Candidate {
    pub(crate) pod: Arc<KnownPod>,
    pub(crate) autoscaler: Arc<StoredAutoscaler>,
    pub(crate) trigger: Trigger,
    /// How many pods its controller wants.
    pub(crate) desired: u32,
    assessment: Assessment,
    mode: UpdateMode,
    min_replicas: u32,
    allowance: usize,
    scaling: bool,
}

/// One autoscaler's pods in one pass.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub(crate) mode: UpdateMode,
    pub(crate) controlled: usize,
    pub(crate) evictable: usize,
    pub(crate) evicted: usize,
}

impl Plan {
    pub(crate) fn new(
        groups: &[PodGroup],
        evictions: &Evictions,
        constraints: &Constraints,
        rules: &Rules,
        now: Timestamp,
    ) -> Self {
        let mut plan = Self::default();
        for group in groups {
            let live: Vec<_> =
                group.pods.iter().filter(|pod| is_live(pod) && !evictions.contains(pod)).collect();
            let Some(first) = live.first() else { continue };
            let surroundings = constraints.of(&first.namespace);
            let in_phase =
                |phase| live.iter().filter(|pod| pod.state.phase == phase).count() as u32;
            let (running, pending) = (in_phase(Phase::Running), in_phase(Phase::Pending));
            // A controller that names no count, or whose count is only cached, wants at least the pods it has.
            let builtin =
                first.controller.iter().any(|owner| BuiltinKind::of(&owner.workload).is_some());
            let desired = match group.claims.desired {
                Some(desired) if builtin => desired,
                cached => cached
                    .unwrap_or(0)
                    .max(group.pods.len() as u32)
                    .max(evictions.size_before(first)),
            };
            plan.allowances
                .push(Allowance::new(Headcount { desired, running, pending }, rules.tolerance));

            for pod in live {
                let governing = group.claims.governing(&pod.labels);
                let Some((stored, model)) =
                    governing.filter(|(_, model)| model.mode.changes_running_pods())
                else {
                    continue;
                };
                let tally = plan
                    .tallies
                    .entry(stored.uid.clone())
                    .or_insert(Tally { mode: model.mode, ..Tally::default() });
                tally.controlled += 1;
                let assessment = assess(
                    &pod.state,
                    stored.in_force(),
                    model,
                    &surroundings,
                    &rules.settings,
                    now,
                );
                plan.candidates.extend(assessment.trigger.map(|trigger| Candidate {
                    pod: Arc::clone(pod),
                    autoscaler: Arc::clone(stored),
                    trigger,
                    desired,
                    assessment,
                    mode: model.mode,
                    min_replicas: model.min_replicas.unwrap_or(rules.min_replicas),
                    allowance: plan.allowances.len() - 1,
                    scaling: is_scaling(stored, rules, now),
                }));
            }
        }
        plan.candidates.sort_by(|left, right| {
            left.assessment
                .by_urgency(&right.assessment)
                .then_with(|| left.pod.name.cmp(&right.pod.name))
        });
        for index in 0..plan.candidates.len() {
            let evictable = plan.check(&plan.candidates[index]).is_ok();
            if let Some(tally) = plan.tallies.get_mut(&plan.candidates[index].autoscaler.uid) {
                tally.evictable += usize::from(evictable);
            }
        }
        plan
    }

    /// Whether the candidate may be evicted, after those that already were.
    pub(crate) fn check(&self, candidate: &Candidate) -> Result<(), Skip> {
        if is_ignored(&candidate.pod.labels) {
            return Err(Skip::Ignored);
        }
        if matches!(candidate.mode, UpdateMode::InPlace | UpdateMode::InPlaceOrRecreate) {
            return Err(Skip::InPlaceMode(candidate.mode.name()));
        }
        if candidate.scaling {
            return Err(Skip::Scaling);
        }
        if !candidate.assessment.meets_eviction_requirements {
            return Err(Skip::EvictionRequirements);
        }
        Ok(self.allowances[candidate.allowance]
            .check(candidate.pod.state.phase, candidate.min_replicas)?)
    }

    /// Counts the candidate as down, whoever took it down.
    pub(crate) fn note_absence(&mut self, candidate: &Candidate) {
        self.allowances[candidate.allowance].spend(candidate.pod.state.phase);
    }

    pub(crate) fn note_eviction(&mut self, candidate: &Candidate) {
        self.note_absence(candidate);
        if let Some(tally) = self.tallies.get_mut(&candidate.autoscaler.uid) {
            tally.evicted += 1;
        }
    }

    pub(crate) fn tally(&self, candidate: &Candidate) -> Tally {
        self.tallies.get(&candidate.autoscaler.uid).copied().unwrap_or_default()
    }
}

pub(crate) fn is_live(pod: &KnownPod) -> bool {
    pod.node.is_some() && matches!(pod.state.phase, Phase::Pending | Phase::Running)
}

/// Whether the autoscaler's replicas are about to change, or just have.
pub(crate) fn is_scaling(stored: &StoredAutoscaler, rules: &Rules, now: Timestamp) -> bool {
    stored.replicas.as_ref().is_some_and(|replicas| {
        let recent = |time| now.duration_since(time) < rules.rest_after_scaling;
        replicas.desired != replicas.current || replicas.last_scale_time.is_some_and(recent)
    })
}
