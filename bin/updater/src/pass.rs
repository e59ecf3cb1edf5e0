//! One pass: take a snapshot, carry out its plan, and report.

use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use plimsoll_cluster::{
    Events, Pass, Process,
    cache::{Cache, ConstraintCache, HpaStore, Watches, watch_pods},
    plan::{Expectations, FailedPods, UpdaterCache, WorkloadObjects},
    spawn_critical,
};
use plimsoll_core::{
    BlockedReason, ResizeState,
    update::{Plan, UpdateSettings, Verdict},
};
use tokio::{task::AbortHandle, time::sleep};

use crate::{
    executor::Executor, flags::Flags, guards::Guards, harm_metrics::HarmMetrics, messages,
    report::Reporter, scaler::Scaler, urgent_queue::UrgentQueue,
};

/// Lets the stores take in a pause or a late change, and gathers the pauses that one command writes.
const WATCH_DELAY: Duration = Duration::from_millis(200);

pub(crate) struct Updater {
    settings: UpdateSettings,
    executor: Executor,
    urgent: UrgentQueue,
    guards: Guards,
    harm: HarmMetrics,
    /// The revision of the pauses that conditions were last written for.
    reported_pauses: u64,
    /// Until the first pass starts it.
    scaler: Option<Scaler>,
    scaling: Option<AbortHandle>,
}

impl Pass for Updater {
    async fn run(&mut self) {
        if let Some(scaler) = self.scaler.take() {
            self.scaling = Some(spawn_critical("the scaler", scaler.run()));
        }
        let mut timer = self.executor.metrics.steps.start();
        self.executor.forget_late_refusals();
        self.executor.take_late_answers().await;
        let mut workloads = self.executor.workloads(|_| true).await;
        self.guards.ask(&mut workloads).await;
        timer.step("ListPods");
        // Those of deleted autoscalers go; the rest are put back after the pass.
        if self.executor.lagged.is_none() {
            self.executor.cache.expectations.observations.clear();
        }
        let mut plan = self.plan(&workloads);
        self.executor.metrics.begin_pass(&workloads, &plan);
        timer.step("FilterPods");
        self.executor.begin_pass(&plan).await;
        timer.step("AdmissionInit");
        self.carry_out(&mut plan, &workloads).await;
        timer.step("EvictPods");
        self.executor.metrics.end_pass(&self.executor.cache.cache);
        self.harm.observe_all(&workloads, &plan, &self.executor.cache.cache);
        timer.finish();
    }

    async fn wait_for_trigger(&self) {
        tokio::select! {
            () = self.urgent.due() => {}
            () = self.executor.pauses().changed_since(self.reported_pauses) => sleep(WATCH_DELAY).await,
            () = self.executor.calls.answered() => sleep(WATCH_DELAY).await,
        }
    }

    async fn reconcile_urgent(&mut self) {
        let answered = self.executor.take_late_answers().await;
        self.serve_urgent().await;
        if !answered.is_empty() {
            self.resume(&answered).await;
        }
    }

    async fn finish(&mut self) {
        self.scaling.iter().for_each(AbortHandle::abort);
    }
}

impl Updater {
    pub(crate) fn start(
        flags: &Flags,
        process: &Process,
        watches: &Watches,
    ) -> anyhow::Result<Self> {
        let cache = Arc::new(Cache::start(process, watches));
        let events = Events::new(process, "vpa-updater");
        let urgent = UrgentQueue::default();
        let failed_pods = FailedPods::default();
        let observers = (urgent.clone(), failed_pods.clone());
        let (hpas, interval) = (HpaStore::start(watches), flags.update.updater_interval);
        let scaler = Scaler::new(Arc::clone(&cache), hpas, events.clone(), interval);
        let reporter = Reporter::new(process, Arc::clone(&cache), events);
        let cache = UpdaterCache {
            cache,
            pods: watch_pods(watches, move |pod, previous| {
                observers.0.observe(pod, previous);
                observers.1.observe(pod);
            }),
            failed_pods,
            constraints: ConstraintCache::start(watches, flags.nodes.largest_node),
            expectations: Expectations::default(),
        };
        Ok(Self {
            settings: flags.settings(),
            executor: Executor::new(flags, process, cache, reporter, urgent.clone())?,
            urgent,
            guards: Guards::new(&flags.prometheus)?,
            harm: HarmMetrics::new(&process.registry)?,
            reported_pauses: 0,
            scaler: Some(scaler),
            scaling: None,
        })
    }

    /// A pass over the urgent pods alone, and the conditions of pauses that began or ended.
    async fn serve_urgent(&mut self) {
        let revision = self.executor.pauses().revision();
        let pauses_changed = std::mem::replace(&mut self.reported_pauses, revision) != revision;
        let urgent = self.urgent.pods();
        let urgent: HashSet<(&str, &str)> = urgent.iter().map(|pod| (&*pod.0, &*pod.1)).collect();
        let namespaces: HashSet<&str> = urgent.iter().map(|&(namespace, _)| namespace).collect();
        let mut workloads =
            self.executor.workloads(|name| pauses_changed || namespaces.contains(name)).await;
        workloads.retain(|workload| {
            if pauses_changed
                && (workload.pause.is_some() || workload.autoscaler.has_update_state())
            {
                return true;
            }
            workload
                .pods
                .iter()
                .chain(&workload.failed_pods)
                .any(|pod| urgent.contains(&(&*pod.namespace, &*pod.name)))
        });
        let mut plan = self.plan(&workloads);
        plan.retain_urgent();
        self.executor.begin_pass(&plan).await;
        self.carry_out(&mut plan, &workloads).await;
        self.harm.observe(&workloads, &plan);
    }

    /// Goes on with the namespaces that a pass had left, since a call was slow.
    async fn resume(&mut self, namespaces: &HashSet<String>) {
        let workloads = self.executor.workloads(|name| namespaces.contains(name)).await;
        let mut plan = self.plan(&workloads);
        self.executor.begin_pass(&plan).await;
        self.carry_out(&mut plan, &workloads).await;
        self.harm.observe(&workloads, &plan);
    }

    fn plan<'a>(&self, workloads: &'a [WorkloadObjects]) -> Plan<'a> {
        let constraints = &self.executor.cache.constraints;
        let snapshots = workloads.iter().map(|workload| workload.snapshot(constraints));
        Plan::new(snapshots, self.executor.cache.nodes(), self.settings, Timestamp::now())
    }

    /// Blocked pods are reported last, so that their Events take no time from the work.
    async fn carry_out(&mut self, plan: &mut Plan<'_>, workloads: &[WorkloadObjects]) {
        self.executor.run(plan, workloads).await;
        // On an old view, a replacement would seem to be missing, or a pod to have stayed ready.
        if self.executor.lagged.is_none() {
            for (workload, plan) in workloads.iter().zip(plan.workloads()) {
                let autoscaler = &workload.autoscaler;
                self.executor.save_breaker(autoscaler, plan.breaker()).await;
                let observations = &mut self.executor.cache.expectations.observations;
                observations.insert(autoscaler.uid.clone(), plan.snapshot.observations.clone());
            }
        }
        for (workload, plan) in workloads.iter().zip(plan.workloads()) {
            let conditions = messages::conditions(workload.pause, plan);
            self.executor.set_conditions(&workload.autoscaler, conditions).await;
        }
        for (index, verdict) in plan.verdicts() {
            let Verdict::Blocked(_, reason) = verdict else { continue };
            let workload = &workloads[index.workload];
            if *reason == BlockedReason::Resizing(ResizeState::Infeasible) {
                self.executor.metrics.count_infeasible(workload);
            }
            // The reason may rest on a change that has not been made yet.
            if self.executor.awaits_answer(&workload.autoscaler) {
                continue;
            }
            let pod = &workload.pods[index.pod];
            self.executor.reporter.report_blocked(&workload.autoscaler, pod, reason).await;
        }
    }
}
