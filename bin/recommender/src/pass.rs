//! One pass: find the pods, learn from their usage, publish, save.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::{
    Api, Client,
    api::{DynamicObject, Patch, PatchParams},
};
use plimsoll_api::vpa::{self, MemoryStyle, StoredAutoscaler};
use plimsoll_cluster::{
    Pass, Process,
    cache::{Cache, OwnerError, Pods, TargetError, Watches, watch_pods},
    describe, status_code,
};
use plimsoll_core::{
    Resource,
    learn::{Advice, EstimationSettings, HistorySettings, Situation, recommend},
};
use plimsoll_usage::{PodUsage, UsageSource, prometheus::Prometheus};
use serde_json::Value;
use tracing::{debug, info, warn};

use crate::{
    backfill::Backfill,
    checkpoints::Checkpoints,
    findings::Outcome,
    flags::{Flags, Storage},
    metrics::{Census, Metrics},
    ooms::{Inbox, Oom},
    roster::{Roster, Served},
    subjects::subjects,
};

/// Fits within the 30 s that a pod is given to stop.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Recommender {
    name: String,
    history: HistorySettings,
    estimation: EstimationSettings,
    memory_style: MemoryStyle,
    workers: usize,
    checkpoints_timeout: Duration,

    client: Client,
    cache: Cache,
    pods: Arc<Pods>,
    ooms: Inbox,
    usage: UsageSource,
    checkpoints: Checkpoints,
    backfill: Option<Backfill>,
    metrics: Metrics,

    roster: Roster,
    first_pass: bool,
}

impl Pass for Recommender {
    async fn run(&mut self) {
        let mut timer = self.metrics.steps.start();
        if std::mem::take(&mut self.first_pass) {
            self.ooms.keep_recent(Timestamp::now());
        }
        self.roster.refresh(&self.cache, &self.pods, &self.name).await;
        timer.step("LoadPods");
        let unread = self.checkpoints.load(&mut self.roster).await.err();
        if let Some(backfill) = &self.backfill {
            backfill.advance(&mut self.roster, &self.cache).await;
        }
        timer.step("LoadVPAs");

        let reading =
            self.usage.read(&self.roster.nodes(), subjects(&self.roster, &self.cache)).await;
        self.metrics.count_response(reading.problem.is_some());
        if let Some(problem) = &reading.problem {
            warn!("{problem}");
        }
        self.learn_usage(&reading.pods);
        self.learn_ooms().await;
        timer.step("LoadMetrics");

        let now = Timestamp::now();
        self.roster.iter_mut().for_each(|served| served.tidy(&self.history, now));
        timer.step("DeleteRemovedPods");
        self.publish(unread.as_deref(), reading.problem.as_deref(), now).await;
        timer.step("UpdateVPAs");
        self.checkpoints.save(&mut self.roster, self.checkpoints_timeout).await;
        timer.step("MaintainCheckpoints");
        self.checkpoints.collect_orphans(&self.cache).await;
        timer.step("GarbageCollect");
        timer.finish();
    }

    async fn finish(&mut self) {
        let flush = async {
            self.learn_ooms().await;
            self.checkpoints.save(&mut self.roster, FLUSH_TIMEOUT).await;
        };
        if tokio::time::timeout(FLUSH_TIMEOUT, flush).await.is_err() {
            warn!("stopping before every checkpoint was written");
        }
    }
}

impl Recommender {
    pub(crate) fn start(
        flags: &Flags,
        process: &Process,
        watches: &Watches,
        prometheus: Option<&Prometheus>,
    ) -> anyhow::Result<Self> {
        let ooms = Inbox::default();
        ooms.watch_evictions(watches);
        let observer = ooms.clone();
        let pods = watch_pods(watches, move |pod, previous| observer.observe_pod(pod, previous));
        Ok(Self {
            name: flags.recommender_name.clone(),
            history: flags.history(),
            estimation: flags.estimation(),
            memory_style: flags.memory_style(),
            workers: flags.update_worker_count.into(),
            checkpoints_timeout: flags.checkpoints_timeout,
            client: process.client.clone(),
            cache: Cache::start(process, watches),
            backfill: (prometheus.filter(|_| flags.storage == Storage::Prometheus))
                .map(|client| Backfill::new(flags, client.clone(), Arc::clone(&pods))),
            pods,
            ooms,
            usage: UsageSource::new(
                &flags.usage,
                &flags.prometheus,
                prometheus,
                process,
                flags.recommender_interval,
            )?,
            checkpoints: Checkpoints::new(flags, process),
            metrics: Metrics::new(&process.registry)?,
            roster: Roster::default(),
            first_pass: true,
        })
    }

    /// Samples wait for the checkpoints, which would otherwise have a rival history to compete with.
    fn learn_usage(&mut self, usage: &[PodUsage]) {
        let now = Timestamp::now();
        let mut by_pod: HashMap<(&str, &str), Vec<&PodUsage>> = HashMap::with_capacity(usage.len());
        for report in usage {
            by_pod.entry((&report.namespace, &report.pod)).or_default().push(report);
        }
        for Served { stored, pods, history, .. } in
            self.roster.iter_mut().filter(|served| served.ledger.is_some())
        {
            let Ok(model) = &stored.model else { continue };
            for pod in pods.values() {
                let reports = by_pod.get(&(&pod.namespace, &pod.name)).into_iter().flatten();
                let believed = reports.filter(|report| {
                    report.reported_by.is_none() || report.reported_by == pod.node
                });
                let samples = believed.flat_map(|report| &report.containers);
                for (container, sample) in
                    samples.filter(|(name, _)| pod.state.container(name).is_some())
                {
                    let settings = self.history.under(model.policy(container));
                    let taken = history.add_sample(&pod.name, container, *sample, &settings, now);
                    for (resource, used) in taken.present() {
                        self.metrics
                            .quality
                            .observe_usage(stored, container, resource, used, false);
                    }
                }
            }
        }
    }

    async fn learn_ooms(&mut self) {
        for oom in self.ooms.take() {
            let now = Timestamp::now();
            let owners = match &oom.lineage {
                None => None,
                Some((controller, labels)) => {
                    match self.cache.claims(&oom.namespace, controller).await {
                        Ok(claims) => Some(
                            claims
                                .matching(labels)
                                .map(|(_, model)| model.name.clone())
                                .collect::<Vec<_>>(),
                        ),
                        Err(OwnerError::Pending(_) | OwnerError::Unreadable(..))
                            if oom.is_recent(now) =>
                        {
                            self.ooms.extend(vec![oom]);
                            continue;
                        }
                        Err(_) => None,
                    }
                }
            };
            let concerns = |served: &&mut Served| match &owners {
                Some(owners) => owners.contains(&served.stored.name),
                None => served.pods.contains_key(&oom.pod) || served.history.knows_pod(&oom.pod),
            };
            for served in self.roster.in_namespace(&oom.namespace).filter(concerns) {
                if let Some(bump) = count_oom(served, &oom, &self.history, now) {
                    self.metrics.quality.observe_usage(
                        &served.stored,
                        &oom.container,
                        Resource::Memory,
                        bump,
                        true,
                    );
                }
            }
        }
    }

    async fn publish(&self, unread: Option<&str>, usage_problem: Option<&str>, now: Timestamp) {
        let mut census = Census::default();
        let patches = self.roster.iter().filter_map(|served| {
            let Served { stored, target, history, .. } = served;
            if matches!(target, Err(TargetError::Owner(OwnerError::Pending(_)))) {
                return None;
            }
            let (running, published) = (&served.running(), &stored.recommendation);
            let advice = match &stored.model {
                Ok(autoscaler) => recommend(
                    &Situation { autoscaler, history, running, published, now },
                    &served.backfill.restrain(self.estimation),
                ),
                Err(_) => Advice { recommendation: published.clone(), ..Advice::default() },
            };
            let invalid = stored.model.as_ref().err().map(ToString::to_string);
            let outcome = Outcome {
                advice: &advice,
                mode: stored.model.as_ref().ok().map(|model| model.mode),
                unsupported: invalid.or(target.as_ref().err().map(ToString::to_string)),
                has_pods: !running.is_empty(),
                obstacle: if served.ledger.is_some() { usage_problem } else { unread },
                fetching: served.backfill.finding(),
            };
            census.count(served, &outcome);
            self.metrics.observe_advice(served, &advice.recommendation, now);
            let patch = stored.status_patch(
                &advice.recommendation,
                &outcome.findings(),
                self.memory_style,
                now,
            )?;
            Some(self.write_status(stored, patch))
        });
        stream::iter(patches).buffer_unordered(self.workers).count().await;
        self.metrics.report(&census);
    }

    async fn write_status(&self, stored: &StoredAutoscaler, patch: Value) {
        let (namespace, autoscaler) = (&stored.namespace, &stored.name);
        let api = Api::<DynamicObject>::namespaced_with(
            self.client.clone(),
            namespace,
            &vpa::api_resource(),
        );
        match api.patch_status(autoscaler, &PatchParams::default(), &Patch::Merge(patch)).await {
            Ok(_) => debug!(namespace, autoscaler, "wrote the status"),
            Err(error) if matches!(status_code(&error), Some(404 | 409)) => {
                debug!(
                    namespace,
                    autoscaler, "changed since it was read; the next pass will write its status"
                );
            }
            Err(error) => {
                warn!(namespace, autoscaler, error = describe(&error), "cannot write the status")
            }
        }
    }
}

fn count_oom(
    served: &mut Served,
    oom: &Oom,
    settings: &HistorySettings,
    now: Timestamp,
) -> Option<i64> {
    let model = served.stored.model.as_ref().ok()?;
    let Oom { namespace, pod, container, time, used, .. } = oom;
    let bump = served.history.add_oom(
        pod,
        container,
        *time,
        *used,
        &settings.under(model.policy(container)),
        now,
    )?;
    info!(
        namespace,
        autoscaler = model.name,
        pod,
        container,
        bytes = bump,
        "counted an OOM kill as a memory sample"
    );
    Some(bump)
}
