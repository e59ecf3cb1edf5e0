//! One pass: find the pods, load their history, learn from their usage, publish, save.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use plimsoll_cluster::{
    ExtraMetrics, Pass,
    cache::{Cache, Pods},
    spawn_critical,
};
use plimsoll_core::learn::HistorySettings;
use plimsoll_usage::{PodUsage, UsageSource};
use tokio::{task::AbortHandle, time::Instant};
use tracing::{info, warn};

use crate::{
    forecasts::Forecasts,
    metrics::{ForecastMetrics, Metrics, workloads},
    node_labels::NodeLabels,
    ooms::{OomQueue, OomRecorder},
    policies::PolicyController,
    publish::Publisher,
    replicas::ReplicaController,
    samples::SampleRouter,
    schedule::WriteSchedule,
    state::{AutoscalerState, ClusterState},
    storage::{Removal, Storage},
};

/// Fits within the 30 s that a pod is given to stop.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(20);
const OOM_SAVE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long an OOM kill waits for a save in progress.
const MAX_OOM_WAIT: Duration = Duration::from_millis(500);

pub(crate) struct Recommender {
    pub(crate) name: String,
    pub(crate) history: HistorySettings,
    pub(crate) save_timeout: Duration,

    pub(crate) cache: Arc<Cache>,
    pub(crate) pods: Arc<Pods>,
    pub(crate) node_labels: NodeLabels,
    pub(crate) ooms: OomQueue,
    pub(crate) usage: UsageSource,
    pub(crate) storage: Box<dyn Storage>,
    pub(crate) forecasts: Forecasts,
    pub(crate) forecast_metrics: ForecastMetrics,
    pub(crate) publisher: Publisher,
    pub(crate) replicas: Arc<ReplicaController>,
    pub(crate) replica_task: Option<AbortHandle>,
    /// Until the first pass starts it, so that only a leader runs it.
    pub(crate) policies: Option<PolicyController>,
    pub(crate) policy_task: Option<AbortHandle>,
    pub(crate) metrics: Metrics,
    pub(crate) workload_metrics: Option<ExtraMetrics>,

    pub(crate) state: ClusterState,
    pub(crate) schedule: WriteSchedule,
}

impl Pass for Recommender {
    async fn run(&mut self) {
        let mut timer = self.metrics.steps.start();
        if let Some(policies) = self.policies.take() {
            self.policy_task = Some(spawn_critical("the policy controller", policies.run()));
        }
        self.refresh(|_| true).await;
        self.reset_histories().await;
        timer.step("LoadPods");
        self.load_histories(|_| true).await;
        timer.step("LoadVPAs");

        let usage = self.read_usage().await;
        self.record_oom_kills().await;
        let recorder = OomRecorder { settings: &self.history, metrics: &self.metrics };
        self.state.iter_mut().for_each(|autoscaler| recorder.record_from_statuses(autoscaler));
        timer.step("LoadMetrics");

        let now = Timestamp::now();
        self.schedule.begin_pass(Instant::now().into_std());
        for autoscaler in self.state.iter_mut() {
            for container in autoscaler.expire(&self.history, now) {
                self.storage.remove(autoscaler.id, Removal::Container(container));
            }
            if let Some(message) =
                autoscaler.clock_skew.end_pass(autoscaler.history.take_future_time())
            {
                let (namespace, autoscaler) =
                    (&autoscaler.stored.namespace, &autoscaler.stored.name);
                warn!(namespace, autoscaler, "{message}");
            }
            self.forecasts.update(autoscaler, now);
            autoscaler.set_flush_due(self.schedule.flush_due(&autoscaler.stored.uid));
        }
        timer.step("DeleteRemovedPods");
        self.sync_replica_controller(usage, now);
        self.forecast_metrics.report(&self.state, now);
        let counts = self.publisher.publish(self.state.iter_mut(), &self.metrics, now).await;
        self.metrics.report(&counts);
        if let Some(served) = &self.workload_metrics {
            let rows = workloads::rows(&self.state, &self.cache);
            served.set(move |text| workloads::write(&rows, text));
        }
        timer.step("UpdateVPAs");
        self.save_between_oom_kills().await;
        timer.step("MaintainCheckpoints");
        self.storage.collect_garbage().await;
        timer.step("GarbageCollect");
        timer.finish();
    }

    async fn wait_for_trigger(&self) {
        self.ooms.wait().await;
    }

    /// Records the OOM kills that have come in, and publishes for the autoscalers that they concern.
    async fn reconcile_urgent(&mut self) {
        let namespaces = self.ooms.namespaces();
        self.refresh(|namespace| namespaces.contains(namespace)).await;
        self.load_histories(|namespace| namespaces.contains(namespace)).await;
        self.record_oom_kills().await;
        let mut concerned: Vec<_> =
            self.state.iter_mut().filter(|each| each.has_new_oom_kill()).collect();
        let borrowed = concerned.iter_mut().map(|each| &mut **each);
        self.publisher.publish(borrowed, &self.metrics, Timestamp::now()).await;
        // The pod that shows the OOM kill is about to be replaced.
        save(&mut *self.storage, concerned, OOM_SAVE_TIMEOUT).await;
    }

    async fn finish(&mut self) {
        self.replica_task.iter().chain(&self.policy_task).for_each(AbortHandle::abort);
        let flush = async {
            self.record_oom_kills().await;
            self.state.iter_mut().for_each(|autoscaler| autoscaler.set_flush_due(true));
            save(&mut *self.storage, self.state.iter_mut().collect(), FLUSH_TIMEOUT).await;
        };
        if tokio::time::timeout(FLUSH_TIMEOUT, flush).await.is_err() {
            warn!("stopping before every checkpoint was written");
        }
    }
}

impl Recommender {
    /// Brings the autoscalers of the `wanted` namespaces, and their pods, up to date.
    async fn refresh(&mut self, wanted: impl Fn(&str) -> bool) {
        for (id, removal) in self.state.sync_autoscalers(&self.cache, &self.name, &wanted) {
            self.storage.remove(id, removal);
        }
        self.state.find_pods(&self.cache, &self.pods, &self.node_labels, wanted).await;
    }

    /// An autoscaler that asks for a reset is not in the state, so only what is stored is left of it.
    async fn reset_histories(&mut self) {
        let asking = self.cache.autoscalers().all().filter(|stored| stored.state.reset_requested);
        let asking =
            asking.filter(|stored| stored.is_served_by(&self.name) && !self.state.has(stored));
        for stored in asking.collect::<Vec<_>>() {
            let (namespace, autoscaler) = (&stored.namespace, &stored.name);
            if let Err(error) = self.storage.erase(&stored).await {
                warn!(namespace, autoscaler, error, "cannot reset the history, and will try again");
                continue;
            }
            // The status, and then the annotations.
            for _ in 0..2 {
                self.publisher
                    .writer
                    .write(&stored, |latest| latest.reset_patch(Timestamp::now()))
                    .await;
            }
            info!(namespace, autoscaler, "deleted the history, as requested");
        }
    }

    /// The pods of the `refreshed` namespaces may have changed since the last call.
    async fn load_histories(&mut self, refreshed: impl Fn(&str) -> bool) {
        let mut results: HashMap<_, _> = self.storage.load(&self.state).await.into_iter().collect();
        for autoscaler in self.state.iter_mut() {
            if let Some(result) = results.remove(&autoscaler.id) {
                autoscaler.record_load(result, &self.history);
            }
            if refreshed(&autoscaler.stored.namespace) {
                autoscaler.prepare_to_learn(&self.history, Timestamp::now());
            }
        }
    }

    /// Returns the usage too, if the replica controller needs it and cannot ask the metrics API.
    async fn read_usage(&mut self) -> Option<Vec<PodUsage>> {
        let scales = self.state.iter().any(AutoscalerState::manages_replicas);
        let mut router = SampleRouter::new(&mut self.state, &self.history, &self.metrics);
        router.reports = (scales && !self.usage.is_metrics_api()).then(Vec::new);
        let error = self.usage.read(&mut router).await;
        router.learn_all();
        let reports = router.reports.take().filter(|_| !self.usage.is_metrics_api());
        self.usage.read_pressure(&mut router).await;
        self.metrics.count_response(error.is_some());
        if let Some(error) = &error {
            warn!("{error}");
        }
        self.publisher.usage_error = error;
        // Reading may have changed the source.
        self.publisher.reports_memory = !self.usage.is_metrics_api();
        reports.map(PodUsage::merge_duplicates)
    }

    async fn record_oom_kills(&mut self) {
        let recorder = OomRecorder { settings: &self.history, metrics: &self.metrics };
        recorder.drain(&self.ooms, &self.cache, &mut self.state).await;
    }

    /// Writing checkpoints can take most of an interval, which is too long for an OOM kill to wait.
    async fn save_between_oom_kills(&mut self) {
        let deadline = Instant::now() + self.save_timeout;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let overdue = async {
                self.ooms.wait().await;
                tokio::time::sleep(MAX_OOM_WAIT).await;
            };
            tokio::select! {
                () = save(&mut *self.storage, self.state.iter_mut().collect(), left) => return,
                () = overdue => {}
            }
            self.reconcile_urgent().await;
        }
    }

    /// Hands the controller its histories, forecasts and samples, and starts it if this is the first pass.
    fn sync_replica_controller(&mut self, usage: Option<Vec<PodUsage>>, now: Timestamp) {
        for autoscaler in self.state.iter_mut() {
            if autoscaler.stored.kind.has_replica_status()
                && autoscaler.history_status().accepts_samples
            {
                self.replicas
                    .histories
                    .sync_with_checkpoint(&autoscaler.stored, &mut autoscaler.scale_history);
                let floor = autoscaler.forecast.as_ref().and_then(|forecast| forecast.replicas);
                self.replicas.histories.set_forecast(&autoscaler.stored, floor, now);
            }
        }
        self.replicas.set_usage(usage);
        self.replica_task.get_or_insert_with(|| {
            spawn_critical("the replica controller", Arc::clone(&self.replicas).run())
        });
    }
}

async fn save(
    storage: &mut dyn Storage,
    autoscalers: Vec<&mut AutoscalerState>,
    timeout: Duration,
) {
    if tokio::time::timeout(timeout, storage.save(autoscalers)).await.is_err() {
        warn!("ran out of time for checkpoints; the rest come first in the next pass");
    }
}
