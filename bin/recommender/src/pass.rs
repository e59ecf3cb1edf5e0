//! One pass: find the pods, learn from their usage, publish, save.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use plimsoll_api::autoscaler::Kind;
use plimsoll_cluster::{
    Pass, Process,
    cache::{Cache, Horizontals, OwnerError, Pods, Watches, watch_pods},
    spawn_vital,
};
use plimsoll_core::{Resource, learn::HistorySettings};
use plimsoll_usage::{PodUsage, UsageSource, prometheus::Prometheus};
use tokio::task::AbortHandle;
use tracing::{info, warn};

use crate::{
    backfill::Backfill,
    checkpoints::Checkpoints,
    flags::{Flags, Storage},
    metrics::Metrics,
    ooms::{Inbox, Oom},
    publish::Publisher,
    replicas::Counter,
    roster::{Roster, Served},
    status::StatusWriter,
    subjects::subjects,
};

/// Fits within the 30 s that a pod is given to stop.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Recommender {
    name: String,
    history: HistorySettings,
    checkpoints_timeout: Duration,

    cache: Arc<Cache>,
    pods: Arc<Pods>,
    ooms: Inbox,
    usage: UsageSource,
    checkpoints: Checkpoints,
    publisher: Publisher,
    counter: Arc<Counter>,
    counting: Option<AbortHandle>,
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
            backfill.advance(&mut self.roster);
        }
        timer.step("LoadVPAs");

        let reading = self.usage.read(&self.roster.nodes(), async { subjects(&self.roster) }).await;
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
        self.support_counter(reading.pods);
        self.publisher
            .publish(
                &mut self.roster,
                &self.metrics,
                unread.as_deref(),
                reading.problem.as_deref(),
                now,
            )
            .await;
        timer.step("UpdateVPAs");
        self.checkpoints.save(&mut self.roster, self.checkpoints_timeout).await;
        timer.step("MaintainCheckpoints");
        self.checkpoints.collect_orphans(&self.cache).await;
        timer.step("GarbageCollect");
        timer.finish();
    }

    async fn finish(&mut self) {
        self.counting.iter().for_each(AbortHandle::abort);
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
        let (cache, horizontals) =
            (Arc::new(Cache::start(process, watches)), Horizontals::start(watches));
        let writer = StatusWriter { client: process.client.clone(), cache: Arc::clone(&cache) };
        Ok(Self {
            name: flags.recommender_name.clone(),
            history: flags.history(),
            checkpoints_timeout: flags.checkpoints_timeout,
            counter: Arc::new(Counter::new(
                flags,
                Arc::clone(&pods),
                horizontals.clone(),
                writer.clone(),
            )),
            counting: None,
            backfill: (prometheus.filter(|_| flags.storage == Storage::Prometheus))
                .map(|client| Backfill::new(flags, client.clone(), Arc::clone(&pods))),
            publisher: Publisher {
                history: flags.history(),
                estimation: flags.estimation(),
                memory_style: flags.memory_style(),
                workers: flags.update_worker_count.into(),
                horizontals,
                writer,
            },
            cache,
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
            self.roster.iter_mut().filter(|served| served.ledger.is_some() && !served.is_frozen())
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
        for _ in 0..self.ooms.len() {
            // It leaves the inbox only once counted, since a pass can be dropped at any await.
            let Some(oom) = self.ooms.first() else { return };
            let now = Timestamp::now();
            let owners = match &oom.lineage {
                None => None,
                Some((controller, labels)) => {
                    match self.cache.claims(&oom.namespace, controller).await {
                        Ok(claims) => Some(
                            claims
                                .matching(labels)
                                .map(|(stored, _)| stored.uid.clone())
                                .collect::<Vec<_>>(),
                        ),
                        Err(OwnerError::Pending(_) | OwnerError::Unreadable(..))
                            if oom.is_recent(now) =>
                        {
                            self.ooms.remove_first();
                            self.ooms.extend(vec![oom]);
                            continue;
                        }
                        Err(_) => None,
                    }
                }
            };
            self.ooms.remove_first();
            let concerns = |served: &&mut Served| match &owners {
                Some(owners) => owners.contains(&served.stored.uid),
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

    /// Hands the counter its memory and its samples, and starts it if this is the first pass.
    fn support_counter(&mut self, usage: Vec<PodUsage>) {
        for Served { stored, ledger, .. } in
            self.roster.iter_mut().filter(|served| served.stored.kind == Kind::Multidim)
        {
            ledger
                .iter_mut()
                .for_each(|ledger| self.counter.tracks.exchange(stored, &mut ledger.replicas));
        }
        let node_of =
            |report: &PodUsage| self.pods.get(&report.namespace, &report.pod)?.node.clone();
        let believed = usage
            .into_iter()
            .filter(|report| report.reported_by.is_none() || report.reported_by == node_of(report));
        let wanted = !self.usage.is_metrics_api()
            && self.roster.iter().any(|served| served.stored.kind == Kind::Multidim);
        self.counter.offer_usage(wanted.then(|| believed.collect()));
        self.counting.get_or_insert_with(|| {
            spawn_vital("the replica counter", Arc::clone(&self.counter).run())
        });
    }
}

fn count_oom(
    served: &mut Served,
    oom: &Oom,
    settings: &HistorySettings,
    now: Timestamp,
) -> Option<i64> {
    let model = served.stored.model.as_ref().ok()?;
    let Oom { namespace, pod, container, time, used, limit, .. } = oom;
    let settings = settings.under(model.policy(container));
    // The limit is what killed it. The percentile chains go by the request, as the VPA's do.
    let used = if settings.ranked { limit.unwrap_or(0).max(*used) } else { *used };
    let bump = served.history.add_oom(pod, container, *time, used, &settings, now)?;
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
