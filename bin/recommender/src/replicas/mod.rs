//! Decides each MultidimPodAutoscaler's replicas, in a task of its own that no slow pass delays.

mod flags;
mod histories;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use plimsoll_api::{
    autoscaler::{ConditionType, ConditionUpdate, ReplicaStatus, StoredAutoscaler},
    pod::KnownPod,
    replica_goal::metric_statuses,
    workload::ManagedPods,
};
use plimsoll_cluster::{
    AutoscalerWriter, Process, Workers,
    cache::{Cache, HpaStore, Pods},
};
use plimsoll_core::{
    Autoscaler,
    replicas::{
        Floor, Observation, ScaleCondition, check_pods, check_unread_history, decide,
        goal_to_follow, may_scale,
    },
};
use plimsoll_usage::{
    PodUsage, is_trusted_about,
    replica_metrics::{KnownUsage, ReplicaMetrics},
};
use tokio::time::MissedTickBehavior;

pub(crate) use flags::{ReplicaConfig, ReplicaFlags};
use histories::ScaleHistories;

const CONCURRENT_DECISIONS: usize = 16;

pub(crate) struct ReplicaController {
    config: ReplicaConfig,
    pods: Arc<Pods>,
    hpas: HpaStore,
    metrics: ReplicaMetrics,
    writer: AutoscalerWriter,
    workers: Workers,
    pub(crate) histories: ScaleHistories,
    /// The last pass's samples, where they stand in for the metrics API.
    usage: Mutex<Option<Arc<Vec<PodUsage>>>>,
}

impl ReplicaController {
    pub(crate) fn new(
        config: ReplicaConfig,
        process: &Process,
        pods: Arc<Pods>,
        hpas: HpaStore,
        writer: AutoscalerWriter,
    ) -> Self {
        Self {
            config,
            pods,
            hpas,
            metrics: ReplicaMetrics::new(writer.client.clone()),
            writer,
            workers: Workers::new(process, CONCURRENT_DECISIONS),
            histories: ScaleHistories::default(),
            usage: Mutex::default(),
        }
    }

    pub(crate) fn set_usage(&self, mut usage: Option<Vec<PodUsage>>) {
        if let Some(reports) = &mut usage {
            reports.retain(|report| {
                let pod = self.pods.get(&report.namespace, &report.pod);
                pod.is_some_and(|pod| is_trusted_about(&pod, report.reported_by.as_deref()))
            });
        }
        *self.usage.lock() = usage.map(Arc::new);
    }

    /// Never returns.
    pub(crate) async fn run(self: Arc<Self>) {
        let mut ticks = tokio::time::interval(self.config.period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let mut autoscalers = self.cache().autoscalers().with_replica_status();
            autoscalers.retain(|stored| stored.is_served_by(&self.config.recommender));
            self.histories.keep_only(&autoscalers);
            let namespaces: HashSet<String> =
                autoscalers.iter().map(|stored| stored.namespace.clone()).collect();
            let pods = self
                .cache()
                .pods_by_autoscaler(&self.pods, |namespace| namespaces.contains(namespace))
                .await;
            let decide = |stored: Arc<StoredAutoscaler>| {
                (stored.namespace.clone(), self.reconcile(stored, &pods))
            };
            self.workers.run(autoscalers.into_iter().map(decide)).await;
        }
    }

    fn cache(&self) -> &Cache {
        &self.writer.cache
    }

    async fn reconcile(
        &self,
        stored: Arc<StoredAutoscaler>,
        pods: &HashMap<String, Vec<Arc<KnownPod>>>,
    ) {
        let (status, conditions) =
            self.next_status(&stored, pods.get(&stored.uid).map_or(&[], Vec::as_slice)).await;
        self.writer
            .write(&stored, |latest| latest.replicas_patch(&status, &conditions, Timestamp::now()))
            .await;
    }

    async fn next_status(
        &self,
        stored: &StoredAutoscaler,
        pods: &[Arc<KnownPod>],
    ) -> (ReplicaStatus, Vec<ConditionUpdate>) {
        let before = stored.replicas.clone().unwrap_or_default();
        let unchanged = |current| ReplicaStatus {
            current,
            desired: current,
            metrics: Vec::new(),
            decided_at: None,
            ..before.clone()
        };
        let model = match &stored.model {
            Ok(model) => model,
            Err(invalid) => {
                let inactive = ScaleCondition::no("InvalidSpec", invalid.to_string());
                return (
                    unchanged(before.current),
                    vec![update(ConditionType::ScalingActive, inactive)],
                );
            }
        };
        let scale = match self.cache().scale(&stored.namespace, &stored.target(model)).await {
            Ok(scale) => scale,
            Err(error) => {
                let unable = ScaleCondition::no("FailedGetScale", error);
                return (
                    unchanged(before.current),
                    vec![update(ConditionType::AbleToScale, unable)],
                );
            }
        };
        let current = scale.desired.unwrap_or(0);
        let last_scale_time =
            self.histories.observe(stored, current, Timestamp::now()).or(before.last_scale_time);
        let (status, conditions) = self
            .decide_from_metrics(stored, model, &scale, pods)
            .await
            .unwrap_or_else(|inactive| {
                let able = ConditionUpdate {
                    kind: ConditionType::AbleToScale,
                    status: true,
                    reason: Some("SucceededGetScale"),
                    message: None,
                };
                (unchanged(current), vec![able, update(ConditionType::ScalingActive, inactive)])
            });
        (ReplicaStatus { last_scale_time, ..status }, conditions)
    }

    async fn decide_from_metrics(
        &self,
        stored: &StoredAutoscaler,
        model: &Autoscaler,
        scale: &ManagedPods,
        pods: &[Arc<KnownPod>],
    ) -> Result<(ReplicaStatus, Vec<ConditionUpdate>), ScaleCondition> {
        let others = self.hpas.other_scalers(self.cache().autoscalers(), stored, model);
        let goal = goal_to_follow(model, &others)?;
        if let Some(resource) = self.cache().watches().stale() {
            let message = format!("The recommender's view of {resource} is out of date");
            return Err(ScaleCondition::no("WatchLagging", message));
        }
        let selector = scale
            .selector
            .as_ref()
            .map_err(|error| ScaleCondition::no("InvalidSelector", error.to_string()))?;
        let current = scale.desired.unwrap_or(0);
        check_pods(goal, current, pods.iter().map(|pod| &pod.state))?;
        let unknown_scaling = self.histories.unknown_scaling(stored);
        check_unread_history(goal, current, unknown_scaling, Timestamp::now())?;
        let usage = self.usage.lock().clone();
        let known =
            usage.as_deref().map(|pods| KnownUsage { pods, window: self.config.usage_window });
        let readings = &self.metrics.read(&stored.namespace, selector, goal, known).await;

        let pods: Vec<_> = pods.iter().map(|pod| pod.for_replicas()).collect();
        let now = Timestamp::now();
        let forecast = self.histories.forecast(stored);
        let forecast = forecast
            .filter(|&(_, at)| now.duration_since(at) <= self.config.settings.max_sample_age);
        let observation = Observation {
            spec_replicas: current,
            status_replicas: scale.counted,
            pods: &pods,
            readings,
            floor: Floor::at(&model.options, forecast.map(|(replicas, _)| replicas), now),
        };
        let decision = self.histories.with_history(stored, |history| {
            decide(goal, observation, history, &self.config.settings, now)
        });
        let pause = self.cache().autoscalers().pause_of(stored);
        let is_due = pause.is_none() && may_scale(model, &others, current, decision.desired);
        let decided_at = match stored.effective_replicas() {
            _ if decision.desired == current => None,
            // Renewing one that will not be applied would be a write in each period.
            Some(last)
                if !is_due && (last.current, last.desired) == (current, decision.desired) =>
            {
                last.decided_at
            }
            _ => Timestamp::from_second(now.as_second()).ok(),
        };
        let status = ReplicaStatus {
            current,
            desired: decision.desired,
            metrics: metric_statuses(goal, &decision),
            last_scale_time: None,
            decided_at,
        };
        let able_to_scale = match pause {
            Some(scope) => ScaleCondition::no(
                "Paused",
                format!("{} is paused, so the desired count is not applied", scope.subject()),
            ),
            None => decision.able_to_scale,
        };
        let conditions = [
            (ConditionType::AbleToScale, Some(able_to_scale)),
            (ConditionType::ScalingActive, decision.scaling_active),
            (ConditionType::ScalingLimited, decision.scaling_limited),
        ];
        let conditions =
            conditions.into_iter().filter_map(|(kind, condition)| Some(update(kind, condition?)));
        Ok((status, conditions.collect()))
    }
}

fn update(kind: ConditionType, condition: ScaleCondition) -> ConditionUpdate {
    let ScaleCondition { status, reason, message } = condition;
    ConditionUpdate { kind, status, reason: Some(reason), message: Some(message) }
}
