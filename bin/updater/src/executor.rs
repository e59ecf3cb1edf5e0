//! Takes the plan's steps, as fast as the rate limits allow.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use governor::{DefaultDirectRateLimiter, RateLimiter};
use jiff::Timestamp;
use plimsoll_api::{
    autoscaler::{ConditionUpdate, StoredAutoscaler},
    pod::KnownPod,
};
use plimsoll_cluster::{
    Process,
    cache::Pauses,
    own_namespace,
    plan::{AdmissionLease, AdmissionStatus, UpdaterCache, WorkloadObjects},
};
use plimsoll_core::{
    BlockedReason,
    breaker::Breaker,
    trial::{TrialEvent, TrialState},
    update::{Action, Outcome, Plan, Step, Update},
};
use plimsoll_usage::MemoryProbe;
use tokio::time::{Instant, timeout_at};

use crate::{
    flags::Flags,
    metrics::Metrics,
    pod_client::PodClient,
    report::Reporter,
    slow_calls::{CallKind, SlowCalls},
    urgent_queue::UrgentQueue,
};

pub(crate) struct Executor {
    pub(crate) cache: UpdaterCache,
    pub(crate) metrics: Metrics,
    pub(crate) reporter: Reporter,
    pub(crate) calls: SlowCalls,
    urgent: UrgentQueue,
    client: PodClient,
    probe: MemoryProbe,
    interval: Duration,
    lease: AdmissionLease,
    eviction_limit: Option<DefaultDirectRateLimiter>,
    resize_limit: Option<DefaultDirectRateLimiter>,
    /// By autoscaler UID, the changes to pods that a pass did not wait for.
    unanswered: HashMap<String, Unanswered>,
    /// By pod UID, what was refused late since the last regular pass. It is not asked for again.
    late_refusals: HashMap<(String, CallKind), BlockedReason>,

    deadline: Instant,
    admission: AdmissionStatus,
    /// The revision of the pauses in this pass's snapshot.
    pauses_seen: u64,
    /// A resource that was out of date in this pass's snapshot.
    pub(crate) lagged: Option<String>,
    /// By autoscaler UID, the breakers that this pass has stored.
    saved: HashMap<String, Breaker>,
}

struct Unanswered {
    workload: WorkloadObjects,
    pod: Arc<KnownPod>,
    update: Update,
    /// As it is if the change is not made.
    breaker: Breaker,
}

impl Executor {
    pub(crate) fn new(
        flags: &Flags,
        process: &Process,
        cache: UpdaterCache,
        reporter: Reporter,
        urgent: UrgentQueue,
    ) -> anyhow::Result<Self> {
        let lease =
            AdmissionLease::new(&flags.update, process.lease_client.clone(), &own_namespace());
        Ok(Self {
            cache,
            urgent,
            reporter,
            calls: SlowCalls::new(process.throttle.clone()),
            metrics: Metrics::new(&process.registry)?,
            client: PodClient::new(process.client.clone()),
            probe: MemoryProbe::new(process.client.clone()),
            interval: flags.update.updater_interval,
            lease,
            eviction_limit: flags.eviction_quota().map(RateLimiter::direct),
            resize_limit: flags.eviction_quota().map(RateLimiter::direct),
            unanswered: HashMap::new(),
            late_refusals: HashMap::new(),
            deadline: Instant::now(),
            admission: AdmissionStatus::AVAILABLE,
            pauses_seen: 0,
            lagged: None,
            saved: HashMap::new(),
        })
    }

    /// The snapshot of a pass.
    pub(crate) async fn workloads(
        &mut self,
        wanted: impl Fn(&str) -> bool,
    ) -> Vec<WorkloadObjects> {
        self.cache.prune_expectations();
        self.lagged = self.cache.cache.watches().lagging();
        self.pauses_seen = self.pauses().revision();
        self.cache.workloads(wanted).await
    }

    pub(crate) async fn begin_pass(&mut self, plan: &Plan<'_>) {
        self.probe.forget();
        self.saved.clear();
        self.calls.begin_pass();
        self.client.forget_gone_pods(|pod| self.cache.latest(pod).is_some());
        if plan.has_work() {
            self.admission = self.lease.status().await;
        }
        self.deadline = Instant::now() + self.interval;
    }

    pub(crate) fn pauses(&self) -> &Pauses {
        self.cache.cache.autoscalers().pauses()
    }

    pub(crate) fn awaits_answer(&self, stored: &StoredAutoscaler) -> bool {
        self.unanswered.contains_key(&stored.uid)
    }

    pub(crate) fn forget_late_refusals(&mut self) {
        self.late_refusals.clear();
    }

    /// Reports the calls that were answered after their pass had moved on. Returns their namespaces.
    pub(crate) async fn take_late_answers(&mut self) -> HashSet<String> {
        let answers = self.calls.take_answers();
        for answer in &answers {
            let (autoscaler, outcome) = (&answer.autoscaler, &answer.outcome);
            if answer.starts_backoff() {
                self.reporter.report_backoff(autoscaler, &answer.kind.too_slow()).await;
            }
            let Some(change) = self.unanswered.remove(&autoscaler.uid) else { continue };
            let Unanswered { workload, pod, update, breaker } = change;
            self.count(&workload, &pod, &update.action, outcome);
            match outcome {
                Outcome::Done | Outcome::Deleted => {
                    let update = Update { deleted: *outcome == Outcome::Deleted, ..update };
                    let group = workload.group_of(&pod, &self.cache.constraints);
                    self.reporter.report_update(autoscaler, &pod, group.as_deref(), &update).await;
                    continue;
                }
                Outcome::Refused(reason)
                | Outcome::Postponed(reason)
                | Outcome::Unknown(reason) => {
                    self.reporter.report_blocked(autoscaler, &pod, reason).await;
                }
                _ => {}
            }
            if let Outcome::Refused(reason) = outcome {
                self.late_refusals.insert((pod.uid.clone(), answer.kind), reason.clone());
            }
            // The batch that was stored has no replacement to wait for.
            if update.action.replaces()
                && !matches!(outcome, Outcome::Unknown(_))
                && let Some(latest) = self.cache.cache.autoscalers().same_object(autoscaler)
            {
                self.cache.expectations.expect_breaker(&latest, &breaker, None);
            }
        }
        answers.iter().map(|answer| answer.autoscaler.namespace.clone()).collect()
    }

    /// `workloads` are those that the plan was made from.
    pub(crate) async fn run(&mut self, plan: &mut Plan<'_>, workloads: &[WorkloadObjects]) {
        while let Some(step) = plan.next() {
            match step {
                Step::SaveTrials { workload, state, events } => {
                    let saved = self.save_trials(&workloads[workload], state, events).await;
                    plan.record(saved.unwrap_or_else(Outcome::Postponed));
                }
                Step::ReadMemory(index) => {
                    let pod = &workloads[index.workload].pods[index.pod];
                    let read = self.probe.memory_of(&pod.namespace, &pod.name).await;
                    plan.record(Outcome::MemoryInUse(read));
                }
                Step::Apply(index, action) => {
                    let workload = &workloads[index.workload];
                    let pod = &workload.pods[index.pod];
                    match self.wait_for_turn(workload, pod, &action).await {
                        Ok(()) => self.apply(plan, index.workload, workload, pod).await,
                        Err(outcome) => _ = plan.record(outcome),
                    }
                }
            }
        }
    }

    /// What cannot be written now is kept in memory, and written by a later pass.
    pub(crate) async fn save_breaker(&mut self, stored: &Arc<StoredAutoscaler>, breaker: Breaker) {
        if self.saved.get(&stored.uid) == Some(&breaker) {
            return;
        }
        let mut written_over = None;
        if self.is_unsaved(stored, &breaker) && self.calls.check(stored, CallKind::Write).is_ok() {
            let (reporter, autoscaler, breaker) =
                (self.reporter.clone(), Arc::clone(stored), breaker.clone());
            let call = async move {
                match reporter.save_breaker(&autoscaler, &breaker).await {
                    Ok(version) => (Outcome::Done, version),
                    Err(reason) => (Outcome::Postponed(reason), None),
                }
            };
            let result = self.calls.make(stored, CallKind::Write, call).await;
            written_over = result.and_then(|(_, version)| version);
        }
        self.expect_breaker(stored, breaker, written_over);
    }

    pub(crate) async fn set_conditions(
        &mut self,
        stored: &Arc<StoredAutoscaler>,
        updates: Vec<ConditionUpdate>,
    ) {
        let latest = self.cache.cache.autoscalers().latest(stored);
        if latest.is_some_and(|latest| latest.updates_patch(&updates, Timestamp::now()).is_some())
            && self.calls.check(stored, CallKind::Write).is_ok()
        {
            let (reporter, autoscaler) = (self.reporter.clone(), Arc::clone(stored));
            let call = async move { (reporter.set_conditions(&autoscaler, &updates).await, ()) };
            self.calls.make(stored, CallKind::Write, call).await;
        }
    }

    async fn save_trials(
        &mut self,
        workload: &WorkloadObjects,
        state: TrialState,
        events: Vec<TrialEvent>,
    ) -> Result<Outcome, BlockedReason> {
        self.check_watches()?;
        self.calls.check(&workload.autoscaler, CallKind::Write)?;
        let (reporter, urgent) = (self.reporter.clone(), self.urgent.clone());
        let (stored, pod) = (Arc::clone(&workload.autoscaler), workload.pods.first().cloned());
        let call = async move {
            let outcome = reporter.save_trials(&stored, &state, &events).await;
            // The pods are put right as soon as the watch brings the new state.
            if let (Outcome::Done, Some(pod)) = (&outcome, pod) {
                urgent.push(&pod);
            }
            (outcome, ())
        };
        let result = self.calls.make(&workload.autoscaler, CallKind::Write, call).await;
        Ok(result.map_or(Outcome::Outdated, |(outcome, ())| outcome))
    }

    /// Makes the plan's change to a pod, if the plan still wants it, and records the outcome.
    async fn apply(
        &mut self,
        plan: &mut Plan<'_>,
        workload_index: usize,
        workload: &WorkloadObjects,
        pod: &KnownPod,
    ) {
        let autoscalers = self.cache.cache.autoscalers();
        let Some(pod) = self.cache.latest(pod) else {
            plan.record(Outcome::Gone);
            return;
        };
        let Some(stored) = autoscalers.latest(&workload.autoscaler) else {
            plan.record(Outcome::Outdated);
            return;
        };
        let paused = autoscalers.pause_of(&stored).is_some();
        let autoscaler = WorkloadObjects::autoscaler_snapshot(&stored, paused);
        let latest = workload.pod_snapshot(&pod, &self.cache.constraints);
        let Some((trigger, action)) = plan.confirm(&autoscaler, &latest, Timestamp::now()) else {
            return;
        };
        let stored = &workload.autoscaler;
        let batch = if action.replaces() { plan.breaker_to_save() } else { None };
        let batch = batch.filter(|breaker| self.is_unsaved(stored, breaker));
        let call = self.change(stored, &pod, &action, trigger.is_urgent(), batch.clone());

        let Some((outcome, written_over)) =
            self.calls.make(stored, CallKind::of(&action), call).await
        else {
            // It counts as made until its answer says otherwise, and is reported only then.
            let breaker = plan.workloads()[workload_index].breaker();
            if let Some(update) = plan.record(Outcome::Done).cloned() {
                let change = Unanswered { workload: workload.clone(), pod, update, breaker };
                self.unanswered.insert(stored.uid.clone(), change);
            }
            return;
        };
        if let Some(batch) = batch {
            self.expect_breaker(stored, batch, written_over);
        }
        self.count(workload, &pod, &action, &outcome);
        if let Some(update) = plan.record(outcome) {
            self.reporter.report_update(stored, &pod, latest.group.as_deref(), update).await;
        }
    }

    /// The requests of one change. `batch` is stored first, and the version it replaced is returned too.
    fn change(
        &self,
        stored: &Arc<StoredAutoscaler>,
        pod: &Arc<KnownPod>,
        action: &Action,
        is_urgent: bool,
        batch: Option<Breaker>,
    ) -> impl Future<Output = (Outcome, Option<String>)> + Send + use<> {
        let (client, reporter) = (self.client.clone(), self.reporter.clone());
        let cache = Arc::clone(&self.cache.cache);
        let (stored, pod, action) = (Arc::clone(stored), Arc::clone(pod), action.clone());
        async move {
            let mut written_over = None;
            if let Some(batch) = batch {
                match reporter.save_breaker(&stored, &batch).await {
                    Ok(version) => written_over = version,
                    Err(reason) => return (Outcome::Postponed(reason), None),
                }
            }
            // That may have taken long enough for an edit or a pause.
            let latest = cache.autoscalers().latest(&stored);
            let is_wanted =
                latest.is_some_and(|latest| cache.autoscalers().pause_of(&latest).is_none());
            let outcome = match (&action, &stored.model) {
                _ if !is_wanted => Outcome::Outdated,
                (Action::Resize(resize), _) => client.resize(&pod, resize, is_urgent).await,
                (Action::Evict { or_delete }, _) => client.evict(&pod, *or_delete).await,
                (Action::Surge, Ok(model)) => {
                    client.surge(&pod.namespace, &model.target.name).await
                }
                (Action::Surge, Err(_)) => Outcome::Outdated,
            };
            (outcome, written_over)
        }
    }

    fn count(
        &mut self,
        workload: &WorkloadObjects,
        pod: &Arc<KnownPod>,
        action: &Action,
        outcome: &Outcome,
    ) {
        match (action, outcome) {
            // The change was not asked for.
            (_, Outcome::Outdated | Outcome::Postponed(BlockedReason::StateNotSaved(_))) => return,
            (Action::Evict { .. }, Outcome::Done | Outcome::Deleted) => {
                let desired = workload.desired_replicas(pod);
                self.cache.expectations.expect_eviction(Arc::clone(pod), desired);
            }
            _ => {}
        }
        self.metrics.count(workload, action, outcome);
    }

    /// A breaker that is as the snapshot had it is not written: someone may be removing the
    /// annotation, to end a pause.
    fn is_unsaved(&self, stored: &StoredAutoscaler, breaker: &Breaker) -> bool {
        self.saved.get(&stored.uid).unwrap_or(&stored.state.breaker) != breaker
    }

    fn expect_breaker(
        &mut self,
        stored: &Arc<StoredAutoscaler>,
        breaker: Breaker,
        written_over: Option<String>,
    ) {
        self.cache.expectations.expect_breaker(stored, &breaker, written_over.clone());
        if written_over.is_some() {
            self.saved.insert(stored.uid.clone(), breaker);
        }
    }

    fn check_watches(&self) -> Result<(), BlockedReason> {
        match self.lagged.clone().or_else(|| self.cache.cache.watches().lagging()) {
            Some(resource) => Err(BlockedReason::WatchLagging(resource)),
            None => Ok(()),
        }
    }

    /// The error is the outcome of an action that is not to be tried.
    async fn wait_for_turn(
        &mut self,
        workload: &WorkloadObjects,
        pod: &KnownPod,
        action: &Action,
    ) -> Result<(), Outcome> {
        let (stored, kind) = (&workload.autoscaler, CallKind::of(action));
        self.check_watches().map_err(Outcome::Postponed)?;
        self.admission.check(&stored.namespace).map_err(Outcome::Postponed)?;
        if let Some(reason) = self.late_refusals.get(&(pod.uid.clone(), kind)) {
            return Err(Outcome::Refused(reason.clone()));
        }
        self.calls.check(stored, kind).map_err(Outcome::Postponed)?;
        let deadline = self.deadline + self.calls.time_lost;
        if Instant::now() >= deadline {
            return Err(Outcome::Postponed(BlockedReason::OutOfTime));
        }
        let limit = if action.replaces() { &self.eviction_limit } else { &self.resize_limit };
        if let Some(limit) = limit {
            let turn = tokio::select! {
                biased;
                turn = timeout_at(deadline, limit.until_ready()) => turn,
                // Someone is waiting to see it confirmed, which comes after the pass.
                () = self.pauses().changed_since(self.pauses_seen) => return Err(Outcome::Outdated),
            };
            if turn.is_err() {
                self.metrics.count_rate_limited(workload, action);
                return Err(Outcome::Postponed(BlockedReason::OutOfTime));
            }
        }
        // The rate limit may have outlasted a watch.
        self.check_watches().map_err(Outcome::Postponed)
    }
}
