//! What to do about one pod, or why to do nothing.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};

use super::{
    Action, Assessment, Cost, Gate, Hold, NoSurge, Resize, Step, Trigger, UpdateSettings, assess,
    assess::assess_as,
};
use crate::{
    Autoscaler, Phase, Pod, Recommendation, ResizeState, Resizing, UpdateMode,
    fit::{Fit, MemoryInUse, Reason, Surroundings, Unresizable, end_boost, refit, standing},
};

const LONGEST_DEFERRAL: SignedDuration = SignedDuration::from_mins(5);
const LONGEST_RESIZE: SignedDuration = SignedDuration::from_hours(1);
/// What a resize leaves undone is not worth an eviction, or a word, below this fraction.
const NEAR_ENOUGH: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rules {
    pub settings: UpdateSettings,
    /// For an autoscaler that names no number of its own.
    pub min_replicas: u32,
    /// Whether resizes ignore that, and the tolerance too if they restart nothing.
    pub resizes_skip_budget: bool,
    /// The feature gate of mode `InPlace`.
    pub in_place_mode: bool,
}

impl Default for Rules {
    fn default() -> Self {
        let settings = UpdateSettings::default();
        Self { settings, min_replicas: 2, resizes_skip_budget: false, in_place_mode: false }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkloadState {
    pub scaling: bool,
    pub rolling_out: bool,
    /// Whether a replacement is created while the old pod still counts against quotas.
    pub replaces_at_once: bool,
    pub no_surge: Option<NoSurge>,
    pub gate: Gate,
}

/// Everything that the decision on a pod rests on.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub pod: &'a Pod,
    pub recommendation: &'a Recommendation,
    pub autoscaler: &'a Autoscaler,
    /// With the pod still counted against its quotas.
    pub surroundings: &'a Surroundings,
    pub rules: &'a Rules,
    pub now: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub trigger: Trigger,
    /// The best first. Each of the others is for when those before it are refused.
    pub steps: Result<Vec<Step>, Hold>,
    /// Why the pod is replaced although its mode prefers a resize.
    pub not_in_place: Option<Hold>,
    /// Whether knowing how much memory is in use could let a limit come down.
    pub wants_usage: bool,
}

impl Decision {
    fn new(trigger: Trigger, steps: Result<Vec<Step>, Hold>) -> Self {
        Self { trigger, steps, not_in_place: None, wants_usage: false }
    }
}

impl Case<'_> {
    /// Compares the pod with its replacement, which has the pod's part of each quota to itself.
    pub fn assess(&self) -> Assessment {
        self.assess_within(&self.surroundings.without(&self.pod.spec))
    }

    /// `None` if the pod is as it should be.
    pub fn decide(
        &self,
        assessment: &Assessment,
        workload: &WorkloadState,
        in_use: &MemoryInUse,
    ) -> Option<Decision> {
        if let Some(decision) = self.end_boosts(workload) {
            return Some(decision);
        }
        let mode = Some(self.autoscaler.mode).filter(|mode| mode.changes_running_pods())?;
        // A starting pod's boost is not to be cut short, except to save it.
        let trigger = assessment.trigger.filter(|it| it.is_oom() || !self.pod.is_boosted());
        let decision = match trigger {
            Some(trigger) if mode.resizes_in_place() => {
                self.resize_or_replace(trigger, assessment, workload, in_use)
            }
            Some(trigger) => Some(Decision::new(
                trigger,
                (self.await_resize())
                    .and_then(|()| Ok(vec![self.replacement(assessment, workload)?])),
            )),
            None => None,
        };
        let decision = decision
            .or_else(|| self.resize_injected(workload, in_use))
            .or_else(|| self.withdraw(workload))?;
        let hold = (self.autoscaler.learns_until(self.now).map(Hold::Learning))
            .or(workload.scaling.then_some(Hold::Scaling));
        Some(hold.map_or(decision.clone(), |hold| Decision::new(decision.trigger, Err(hold))))
    }

    fn assess_within(&self, surroundings: &Surroundings) -> Assessment {
        let (Self { pod, autoscaler, rules, now, .. }, advice) = (self, self.advice());
        assess(pod, &advice, autoscaler, surroundings, &rules.settings, *now)
    }

    /// The recommendation, less the CPU of boosted containers and injected ones that are not asked for.
    fn advice(&self) -> Cow<'_, Recommendation> {
        let mut advice = Cow::Borrowed(self.recommendation);
        for (index, entry) in self.recommendation.containers.iter().enumerate() {
            let Some(container) = self.pod.container(&entry.name) else { continue };
            if self.pod.is_injected(&entry.name) && !self.autoscaler.tuning.sidecars.injected {
                advice.to_mut().containers[index].target = Default::default();
            } else if container.boosted {
                advice.to_mut().containers[index].target.cpu = None;
            }
        }
        advice
    }

    fn resize_or_replace(
        &self,
        trigger: Trigger,
        assessment: &Assessment,
        workload: &WorkloadState,
        in_use: &MemoryInUse,
    ) -> Option<Decision> {
        let (resize, wants_usage) = self.resize(&self.advice(), assessment, workload, in_use);
        let decision =
            |steps, not_in_place| Some(Decision { trigger, steps, not_in_place, wants_usage });
        if self.autoscaler.mode == UpdateMode::InPlace {
            return match self.rules.in_place_mode {
                true => decision(resize.transpose()?.map(|step| vec![step]), None),
                false => Some(Decision::new(trigger, Err(Unresizable::GateOff.into()))),
            };
        }

        let given_up = self.pod.resizing.filter(|_| self.await_resize().is_ok());
        let why_not = match &resize {
            _ if given_up.is_some() => given_up.map(|resizing| resizing.state.into()),
            Err(hold @ Hold::Unresizable(Unresizable::QosClass | Unresizable::PodResources)) => {
                Some(hold.clone())
            }
            Err(Hold::NotStarted) if self.pod.unschedulable_since.is_some() => {
                Some(Hold::NotStarted)
            }
            _ => None,
        };
        let restarts = |step: &Step| matches!(&step.action, Action::Resize(it) if it.restarts);
        let spares_a_restart =
            self.surges() && resize.as_ref().is_ok_and(|step| step.as_ref().is_some_and(restarts));
        let replacement = self.replacement(assessment, workload);
        if why_not.is_none() && trigger != Trigger::OomAfterResize && !spares_a_restart {
            let steps = resize.transpose()?.map(|first| [Ok(first), replacement]);
            return decision(steps.map(|steps| steps.into_iter().flatten().collect()), None);
        }
        match (replacement, resize.ok().flatten().filter(|_| !spares_a_restart)) {
            (Err(hold), None) => decision(Err(hold), why_not),
            (first, second) => decision(Ok(first.into_iter().chain(second).collect()), why_not),
        }
    }

    /// The step, or none if the pod is as near as a resize gets it. Also whether a limit was held.
    fn resize(
        &self,
        advice: &Recommendation,
        assessment: &Assessment,
        workload: &WorkloadState,
        in_use: &MemoryInUse,
    ) -> (Result<Option<Step>, Hold>, bool) {
        if self.pod.phase == Phase::Pending {
            return (Err(Hold::NotStarted), false);
        }
        let spec = standing(self.pod, self.autoscaler);
        let fit = match refit((self.pod, &spec), advice, self.autoscaler, self.surroundings, in_use)
        {
            Ok(fit) => fit,
            Err(obstacle) => return (Err(obstacle.into()), false),
        };
        let held_by = |reason| fit.each(&spec).any(|(.., sizing)| sizing.reasons.contains(&reason));
        let wanted = fit.applied_to(&spec);
        let moves = (wanted.containers.iter().zip(&spec.containers))
            .any(|(new, old)| new.resources.requests.amounts() != old.resources.requests.amounts());
        let resize = Resize::towards(wanted, self.pod);
        let step = match self.pod.resizing.map(|resizing| resizing.state) {
            Some(state) if resize.containers.is_empty() => Err(state.into()),
            Some(state @ ResizeState::Infeasible) if !resize.lowers => Err(state.into()),
            None if !moves && held_by(Reason::MemoryInUse) => Err(Unresizable::MemoryInUse.into()),
            None if !moves && assessment.difference < NEAR_ENOUGH => Ok(None),
            None if !moves && held_by(Reason::QosClass) => Err(Unresizable::QosClass.into()),
            None if !moves => Err(Unresizable::NoRoom.into()),
            _ => self.resize_step(resize, workload).map(Some),
        };
        (step, held_by(Reason::MemoryInUse))
    }

    /// Whatever the mode, nothing but a resize can reach a container that is added after admission.
    fn resize_injected(&self, workload: &WorkloadState, in_use: &MemoryInUse) -> Option<Decision> {
        let Self { pod, autoscaler, rules, now, .. } = *self;
        if !autoscaler.tuning.sidecars.injected || pod.is_boosted() {
            return None;
        }
        let mut advice = self.advice().into_owned();
        advice.containers.retain(|entry| pod.is_injected(&entry.name));
        let (spec, room) = (standing(pod, autoscaler), self.surroundings.with_any_room());
        let assessment = assess_as((pod, &spec), &advice, autoscaler, &room, &rules.settings, now);
        let trigger = assessment.trigger?;
        let (step, wants_usage) = self.resize(&advice, &assessment, workload, in_use);
        let steps = step.transpose()?.map(|step| vec![step]);
        Some(Decision { wants_usage, ..Decision::new(trigger, steps) })
    }

    /// A resize that waits would otherwise take effect one day, long after it was wanted.
    fn withdraw(&self, workload: &WorkloadState) -> Option<Decision> {
        let Resizing { state, .. } = self.pod.last_resize.and(self.pod.resizing)?;
        let resize = Resize::towards(standing(self.pod, self.autoscaler), self.pod);
        (matches!(state, ResizeState::Deferred | ResizeState::Infeasible)
            && !resize.containers.is_empty()
            && !self.pod.is_boosted())
        .then(|| self.resize_step(Resize { restarts: false, ..resize }, workload))
        .map(|step| Decision::new(Trigger::Outdated, step.map(|step| vec![step])))
    }

    fn end_boosts(&self, workload: &WorkloadState) -> Option<Decision> {
        let Self { pod, autoscaler, now, .. } = *self;
        let ready_since = pod.ready.filter(|_| pod.is_healthy())?.since;
        let expired = pod.containers.iter().filter(|container| {
            let lasts = autoscaler.boost_of(&container.name).map(|boost| boost.duration);
            let ready_for = ready_since.map(|since| now.duration_since(since));
            container.boosted && ready_for.is_none_or(|time| time >= lasts.unwrap_or_default())
        });
        let ends_boosts: Vec<String> = expired.map(|container| container.name.clone()).collect();
        if ends_boosts.is_empty() {
            return None;
        }
        if let Err(hold) = self.await_resize() {
            return Some(Decision::new(Trigger::BoostOver, Err(hold)));
        }
        let advice =
            if autoscaler.applies_at(now) { self.recommendation } else { Recommendation::NONE };
        // A boost that cannot be taken back is forgotten, so that an ordinary update can follow.
        let fit = end_boost(pod, &ends_boosts, advice, autoscaler, self.surroundings);
        let wanted = fit.unwrap_or_else(|_| Fit::default()).applied_to(&pod.spec);
        let step =
            self.resize_step(Resize { ends_boosts, ..Resize::towards(wanted, pod) }, workload);
        Some(Decision::new(Trigger::BoostOver, step.map(|step| vec![step])))
    }

    /// Holds a pod whose resize may yet succeed.
    fn await_resize(&self) -> Result<(), Hold> {
        let Some(Resizing { state, since }) = self.pod.resizing else { return Ok(()) };
        let patience = match state {
            ResizeState::InProgress => LONGEST_RESIZE,
            ResizeState::Deferred => LONGEST_DEFERRAL,
            ResizeState::Infeasible | ResizeState::Failed => return Ok(()),
        };
        let overdue = since.is_some_and(|since| self.now.duration_since(since) > patience);
        if overdue { Ok(()) } else { Err(state.into()) }
    }

    fn resize_step(&self, resize: Resize, workload: &WorkloadState) -> Result<Step, Hold> {
        let Resize { restarts, lowers, .. } = resize;
        let (unbudgeted, ends_a_boost) =
            (self.rules.resizes_skip_budget, !resize.ends_boosts.is_empty());
        if restarts {
            self.may_restart(workload)?;
        }
        let cost = match self.cost_of_losing_it() {
            cost if restarts => cost,
            _ if unbudgeted => Cost::Nothing,
            Cost::Nothing => Cost::Nothing,
            cost if lowers && !ends_a_boost => cost,
            _ => Cost::Growth,
        };
        let exempt = unbudgeted || ends_a_boost || (self.autoscaler.tuning.surges && !restarts);
        let min_replicas = if exempt { 0 } else { self.min_replicas() };
        Ok(Step { action: Action::Resize(resize), cost, min_replicas })
    }

    fn replacement(&self, assessment: &Assessment, workload: &WorkloadState) -> Result<Step, Hold> {
        let (down, tuning) = (self.pod.is_down(self.now), &self.autoscaler.tuning);
        if !assessment.meets_eviction_requirements {
            return Err(Hold::EvictionRequirements);
        }
        workload.gate.admit(down)?;
        self.may_restart(workload)?;
        self.check_room(assessment, workload)?;
        if self.surges() {
            workload.no_surge.map_or(Ok(()), Err)?;
            return Ok(Step { action: Action::Surge, cost: Cost::Unrest, min_replicas: 0 });
        }
        let exempt = tuning.surges || self.pod.unschedulable_since.is_some();
        Ok(Step {
            action: Action::Evict { or_delete: down && tuning.deletes_down_pods },
            cost: self.cost_of_losing_it(),
            min_replicas: if exempt { 0 } else { self.min_replicas() },
        })
    }

    /// Whether the replacement could run, and would be no worse off.
    fn check_room(&self, assessment: &Assessment, workload: &WorkloadState) -> Result<(), Hold> {
        let submitted = self.surroundings.limit_ranges.with_defaults(&self.pod.submitted);
        let replacement = |assessment: &Assessment| assessment.replacement.applied_to(&submitted);
        self.surroundings.without(&self.pod.spec).check(&replacement(assessment))?;
        let mut worse = assessment.squeezed;
        if !self.surroundings.quotas.is_empty() && (workload.replaces_at_once || self.surges()) {
            let beside_the_old = self.assess_within(self.surroundings);
            match self.surroundings.check(&replacement(&beside_the_old)) {
                Ok(()) if self.surges() => {
                    worse |= beside_the_old.squeezed || beside_the_old.trigger.is_none();
                }
                Ok(()) => worse |= beside_the_old.squeezed,
                Err(obstacle) if self.surges() => return Err(obstacle.into()),
                // It is refused until the old pod has gone, and then has that pod's room.
                Err(_) => {}
            }
        }
        // What cannot be scheduled has nothing to lose.
        if worse && self.pod.unschedulable_since.is_none() { Err(Hold::NoRoom) } else { Ok(()) }
    }

    fn may_restart(&self, workload: &WorkloadState) -> Result<(), Hold> {
        let windows = &self.autoscaler.tuning.windows;
        if self.pod.is_down(self.now) {
            Ok(())
        } else if workload.rolling_out {
            Err(Hold::Rollout)
        } else if windows.is_empty() || windows.iter().any(|window| window.is_open(self.now)) {
            Ok(())
        } else {
            Err(Hold::OutsideWindows)
        }
    }

    /// A pod that is down needs no stand-in.
    fn surges(&self) -> bool {
        self.autoscaler.tuning.surges && !self.pod.is_down(self.now)
    }

    fn cost_of_losing_it(&self) -> Cost {
        match self.pod {
            pod if pod.is_down(self.now) => Cost::Nothing,
            pod if pod.is_healthy() => Cost::Pod,
            _ => Cost::Unrest,
        }
    }

    fn min_replicas(&self) -> u32 {
        self.autoscaler.min_replicas.unwrap_or(self.rules.min_replicas)
    }
}
