//! Takes the first step on a pod that everything allows.

use std::{collections::HashMap, mem::discriminant, sync::Arc, time::Duration};

use governor::{DefaultDirectRateLimiter, RateLimiter};
use jiff::Timestamp;
use plimsoll_api::pod::KnownPod;
use plimsoll_cluster::{
    Process,
    cache::Watches,
    home_namespace,
    plan::{AdmissionLease, Coverage, Planner, Skip, WorkloadPlan},
};
use plimsoll_core::{
    Container, ResizeState, Resource,
    fit::MemoryInUse,
    update::{Action, Decision, Hold, Resize, Step, Trigger},
};
use plimsoll_usage::MemoryProbe;
use tokio::time::{Instant, timeout_at};

use crate::{
    calls::{Calls, Outcome},
    flags::Flags,
    metrics::Metrics,
};

pub(crate) struct Executor {
    calls: Calls,
    probe: MemoryProbe,
    interval: Duration,
    watches: Watches,
    lease: AdmissionLease,
    eviction_limit: Option<DefaultDirectRateLimiter>,
    resize_limit: Option<DefaultDirectRateLimiter>,
    /// By UID, the pods whose node the API server found too small, and for what.
    infeasible: HashMap<String, (Arc<KnownPod>, Vec<Container>)>,

    deadline: Instant,
    admission: Coverage,
}

/// A step that was taken.
pub(crate) struct Deed {
    pub(crate) action: Action,
    pub(crate) trigger: Trigger,
    pub(crate) deleted: bool,
    /// Why a better step was not.
    pub(crate) passed_over: Option<Skip>,
}

impl Executor {
    pub(crate) fn new(flags: &Flags, process: &Process, watches: &Watches) -> Self {
        let lease =
            AdmissionLease::new(&flags.update, process.lease_client.clone(), &home_namespace());
        Self {
            calls: Calls(process.client.clone()),
            probe: MemoryProbe::new(process.client.clone()),
            interval: flags.update.updater_interval,
            lease,
            eviction_limit: flags.eviction_quota().map(RateLimiter::direct),
            resize_limit: flags.eviction_quota().map(RateLimiter::direct),
            infeasible: HashMap::new(),
            deadline: Instant::now(),
            watches: watches.clone(),
            admission: Coverage::FULL,
        }
    }

    /// Begins a pass.
    pub(crate) async fn prepare(&mut self, has_work: bool) {
        self.probe.forget();
        if has_work {
            self.admission = self.lease.check().await;
        }
        self.deadline = Instant::now() + self.interval;
    }

    /// `Ok(None)` if the pod turns out to need nothing.
    pub(crate) async fn treat(
        &mut self,
        plan: &mut WorkloadPlan,
        index: usize,
        planner: &mut Planner,
        metrics: &mut Metrics,
    ) -> Result<Option<Deed>, Skip> {
        let planned = Arc::clone(&plan.pods[index].pod);
        let mut decision = plan.pods[index].decision.clone();
        let mut in_use = MemoryInUse::new();
        if decision.as_ref().is_some_and(|decision| decision.wants_usage) {
            in_use = self.probe.memory_of(&planned.namespace, &planned.name).await;
            decision = plan.decide_again(planner, (index, &planned), &in_use, Timestamp::now());
        }
        let Some(Decision { steps, not_in_place, .. }) = decision else { return Ok(None) };
        let steps = steps.inspect_err(|hold| metrics.count_hold(plan, hold))?;

        let (mut steps, mut refusal) = (steps.into_iter(), None::<Skip>);
        loop {
            let (step, passed_over) = plan.choose(index, &mut steps);
            refusal = refusal.or(passed_over.map(Skip::Held));
            let Some(step) = step else { break };
            self.await_turn(plan, &planned, &step, metrics).await?;
            // A pod that has gone by itself is missing from its group all the same.
            let Some(pod) = planner.current(&planned) else {
                plan.spend(index, &step);
                return Ok(None);
            };
            // The plan may be as old as the wait for the rate limit.
            let again = plan.decide_again(planner, (index, &pod), &in_use, Timestamp::now());
            let Some((trigger, step)) = again.and_then(|again| same_step(again, &step)) else {
                return Ok(None);
            };
            plan.check(index, &step)?;

            let outcome = self.take(&step.action, trigger, plan, &pod, planner).await;
            metrics.count(plan, &step.action, &outcome);
            match outcome {
                Outcome::Done | Outcome::Deleted => {
                    plan.note(index, &step);
                    if matches!(step.action, Action::Evict { .. }) {
                        planner.recent.note_eviction(pod, plan.desired_beside(index));
                    }
                    let passed_over = refusal.or(not_in_place.map(Skip::Held));
                    let deleted = matches!(outcome, Outcome::Deleted);
                    return Ok(Some(Deed { action: step.action, trigger, deleted, passed_over }));
                }
                Outcome::Refused(skip) | Outcome::Infeasible(skip) => refusal = Some(skip),
                Outcome::PutOff(skip) => return Err(skip),
                Outcome::Gone => {
                    plan.spend(index, &step);
                    return Ok(None);
                }
                Outcome::Unclear(skip) => {
                    plan.spend(index, &step);
                    return Err(skip);
                }
            }
        }
        refusal.map_or(Ok(None), Err)
    }

    async fn await_turn(
        &self,
        plan: &WorkloadPlan,
        pod: &KnownPod,
        step: &Step,
        metrics: &mut Metrics,
    ) -> Result<(), Skip> {
        if let Some(resource) = self.watches.lagging() {
            return Err(Skip::WatchLagging(resource));
        }
        self.admission.covers(&pod.namespace)?;
        if Instant::now() >= self.deadline {
            return Err(Skip::OutOfTime);
        }
        let limit = match step.action {
            Action::Resize(_) => &self.resize_limit,
            Action::Evict { .. } | Action::Surge => &self.eviction_limit,
        };
        if let Some(limit) = limit
            && timeout_at(self.deadline, limit.until_ready()).await.is_err()
        {
            metrics.count_wait_in_vain(plan, &step.action);
            return Err(Skip::OutOfTime);
        }
        Ok(())
    }

    async fn take(
        &mut self,
        action: &Action,
        trigger: Trigger,
        plan: &WorkloadPlan,
        pod: &Arc<KnownPod>,
        planner: &Planner,
    ) -> Outcome {
        match (action, &plan.autoscaler.model) {
            (Action::Evict { or_delete }, _) => self.calls.evict(pod, *or_delete).await,
            (Action::Surge, Ok(model)) => {
                self.calls.surge(&pod.namespace, &model.target.name).await
            }
            (Action::Surge, Err(_)) => Outcome::Gone,
            (Action::Resize(resize), _) if self.is_known_infeasible(pod, resize) => {
                Outcome::Infeasible(Hold::Resizing(ResizeState::Infeasible).into())
            }
            (Action::Resize(resize), _) => {
                let outcome = self.calls.resize(pod, resize, trigger.is_oom()).await;
                if matches!(outcome, Outcome::Infeasible(_)) {
                    self.infeasible.retain(|_, (pod, _)| planner.current(pod).is_some());
                    self.infeasible
                        .insert(pod.uid.clone(), (Arc::clone(pod), resize.containers.clone()));
                }
                outcome
            }
        }
    }

    fn is_known_infeasible(&self, pod: &KnownPod, resize: &Resize) -> bool {
        let asks_no_less = |refused: &Container| {
            let again = resize.containers.iter().find(|again| again.name == refused.name);
            again.is_some_and(|again| {
                let [again, refused] = [again, refused].map(|it| it.resources.requests.amounts());
                Resource::ALL.into_iter().all(|each| again[each] >= refused[each])
            })
        };
        self.infeasible.get(&pod.uid).is_some_and(|(_, refused)| refused.iter().all(asks_no_less))
    }
}

/// The step of a later decision that is of the same kind as `earlier`.
fn same_step(decision: Decision, earlier: &Step) -> Option<(Trigger, Step)> {
    let mut steps = decision.steps.ok()?.into_iter();
    let step = steps.find(|step| discriminant(&step.action) == discriminant(&earlier.action))?;
    Some((decision.trigger, step))
}
