//! Keeps each forecast up to date: with past load from Prometheus, and with each pass's.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use plimsoll_cluster::cache::HpaStore;
use plimsoll_core::{
    forecast::{ForecastSettings, LoadHistory, SLOT},
    replicas::CpuTarget,
};
use plimsoll_usage::prometheus::Prometheus;
use tokio::{sync::Semaphore, task::JoinSet};
use tracing::warn;

use crate::{
    forecast_state::{Backfill, ForecastState},
    state::AutoscalerState,
};

const CONCURRENT_BACKFILLS: usize = 2;
const RETRY_DELAY: Duration = Duration::from_secs(5 * 60);
/// With this much in the checkpoints, Prometheus is not asked.
const ENOUGH: SignedDuration = SignedDuration::from_hours(7 * 24);

pub(crate) struct Forecasts {
    hpas: HpaStore,
    prometheus: Option<Prometheus>,
    permits: Arc<Semaphore>,
    interval: SignedDuration,
}

impl Forecasts {
    pub(crate) fn new(
        hpas: HpaStore,
        prometheus: Option<Prometheus>,
        interval: SignedDuration,
    ) -> Self {
        Self { hpas, prometheus, permits: Semaphore::new(CONCURRENT_BACKFILLS).into(), interval }
    }

    /// Call it once in each pass, after the usage has been read.
    pub(crate) fn update(&self, autoscaler: &mut AutoscalerState, now: Timestamp) {
        let stored = Arc::clone(&autoscaler.stored);
        let Ok(model) = &stored.model else { return };
        let state = autoscaler.forecast.take();
        if !model.options.forecasts {
            return;
        }
        let mut state = state.unwrap_or_default();
        let hpa = self.hpas.on(&stored.namespace, &model.target);
        let target =
            CpuTarget::of(model.replica_goal.as_deref(), hpa.as_ref().map(|hpa| &*hpa.utilization));
        // A target that is gone for a moment, as while an HPA is replaced, costs no history.
        if let Some(target) = target
            && state.forecaster.follow(target.container)
        {
            (state.load, state.backfill) = Default::default();
        }
        if autoscaler.history_status().accepts_samples {
            self.backfill(&mut state, autoscaler, now);
        }
        if let Some(load) = std::mem::take(&mut state.load).millicores() {
            state.forecaster.record(now, load);
        }
        let startups = autoscaler.pods.iter().filter_map(|pod| pod.startup());
        let settings = ForecastSettings::of(model, startups, self.interval);
        let forecast = state.forecaster.forecast(&settings, now);
        state.replicas = target.and_then(|target| {
            let pods = Vec::from_iter(autoscaler.pods.iter().map(|pod| pod.for_replicas()));
            target.replicas_for(forecast.load, &pods)
        });
        state.forecast = Some(forecast);
        autoscaler.forecast = Some(state);
    }

    fn backfill(&self, state: &mut ForecastState, autoscaler: &AutoscalerState, now: Timestamp) {
        match &mut state.backfill {
            Backfill::Done => {}
            Backfill::Failed { retry_at, .. } if Instant::now() < *retry_at => {}
            Backfill::NotStarted | Backfill::Failed { .. } => {
                state.backfill = self.start(state.forecaster.history(), autoscaler, now);
            }
            Backfill::Running(task) => {
                let Some(ended) = task.try_join_next() else { return };
                match ended.unwrap_or_else(|error| Err(error.to_string())) {
                    Ok(past) => {
                        state.forecaster.absorb(&past);
                        state.backfill = Backfill::Done;
                    }
                    Err(error) => {
                        let (namespace, autoscaler) =
                            (&autoscaler.stored.namespace, &autoscaler.stored.name);
                        warn!(
                            namespace,
                            autoscaler, error, "cannot read the past load, and will try again"
                        );
                        state.backfill =
                            Backfill::Failed { error, retry_at: Instant::now() + RETRY_DELAY };
                    }
                }
            }
        }
    }

    fn start(&self, known: &LoadHistory, autoscaler: &AutoscalerState, now: Timestamp) -> Backfill {
        let since_reset =
            autoscaler.stored.state.reset_at.map(|at| now.duration_since(at) - SLOT * 3);
        let length = since_reset.unwrap_or(LoadHistory::LENGTH).min(LoadHistory::LENGTH);
        let prometheus = match &self.prometheus {
            Some(prometheus) if known.covered() < ENOUGH && length.is_positive() => {
                prometheus.clone()
            }
            _ => return Backfill::Done,
        };
        let Some(workload) = autoscaler.workload_pods() else { return Backfill::NotStarted };
        let (permits, container) =
            (Arc::clone(&self.permits), known.container().map(str::to_owned));
        let mut task = JoinSet::new();
        task.spawn(async move {
            let _permit = permits.acquire().await;
            match prometheus.load_history(&workload, container.as_deref(), length, now).await {
                Ok((past, None)) => Ok(past),
                Ok((_, Some(warning))) => Err(format!("its answer may be partial: {warning}")),
                Err(error) => Err(error.to_string()),
            }
        });
        Backfill::Running(task)
    }
}
