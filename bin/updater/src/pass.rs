//! One pass: plan, then evict as far as every limit allows.

use std::{sync::Arc, time::Duration};

use governor::{DefaultDirectRateLimiter, RateLimiter};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client,
    api::{DeleteParams, EvictParams, Preconditions},
};
use plimsoll_api::pod::KnownPod;
use plimsoll_cluster::{
    Events, Pass, Process,
    cache::{Cache, Constraints, Horizontals, Pods, Watches, watch_pods},
    describe,
    flags::value,
    lease::Heartbeat,
    spawn_vital, status_code,
};
use plimsoll_core::update::{Trigger, assess};
use tokio::{
    task::AbortHandle,
    time::{Instant, timeout_at},
};
use tracing::{debug, info};

use crate::{
    evictions::Evictions,
    flags::Flags,
    metrics::Metrics,
    plan::{Candidate, Plan, Rules, is_live, is_scaling},
    scaler::Scaler,
    skip::Skip,
};

pub(crate) struct Updater {
    rules: Rules,
    interval: Duration,
    /// The admission Lease, and the age at which it no longer counts.
    admission: Option<(Heartbeat, SignedDuration)>,
    rate_limit: Option<DefaultDirectRateLimiter>,

    client: Client,
    cache: Arc<Cache>,
    pods: Arc<Pods>,
    constraints: Constraints,
    events: Events,
    metrics: Metrics,
    /// Until the first pass starts it.
    scaler: Option<Scaler>,
    scaling: Option<AbortHandle>,
    evictions: Evictions,
}

impl Pass for Updater {
    async fn run(&mut self) {
        if let Some(scaler) = self.scaler.take() {
            self.scaling = Some(spawn_vital("the scaler", scaler.run()));
        }
        let mut timer = self.metrics.steps.start();
        self.evictions.tidy(|pod| current(&self.pods, pod).is_some());
        let groups = self.cache.claimed_groups(&self.pods).await;
        timer.step("ListPods");
        let mut plan =
            Plan::new(&groups, &self.evictions, &self.constraints, &self.rules, Timestamp::now());
        timer.step("FilterPods");

        let candidates = std::mem::take(&mut plan.candidates);
        let admission = if candidates.is_empty() { Ok(None) } else { self.check_admission().await };
        timer.step("AdmissionInit");
        let deadline = Instant::now() + self.interval;
        let mut skipped = Vec::new();
        for candidate in &candidates {
            let outcome = match plan.check(candidate).and_then(|()| admission.clone()) {
                Ok(Some(skipped)) if skipped == candidate.pod.namespace => {
                    Err(Skip::NamespaceSkipped)
                }
                Ok(_) => self.replace(candidate, &mut plan, deadline).await,
                Err(skip) => Err(skip),
            };
            skipped.extend(outcome.err().map(|skip| (candidate, skip)));
        }
        for (candidate, skip) in skipped {
            self.explain(candidate, &skip).await;
        }
        timer.step("EvictPods");
        self.metrics.report(&plan, &self.cache);
        timer.finish();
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
        let admission = flags.use_admission_controller_status.then(|| {
            let namespace = &flags.admission_controller_status_lease_namespace;
            let lease =
                Heartbeat::new(process, namespace, &flags.admission_controller_status_lease_name);
            (lease, flags.admission_controller_status_lease_timeout)
        });
        let (cache, events) = (Arc::new(Cache::start(process, watches)), || {
            Events::new(process.client.clone(), "vpa-updater")
        });
        Ok(Self {
            rules: Rules {
                settings: flags.settings(),
                min_replicas: flags.min_replicas,
                tolerance: flags.eviction_tolerance,
                rest_after_scaling: value::signed(flags.updater_interval),
            },
            interval: flags.updater_interval,
            admission,
            rate_limit: flags.eviction_quota().map(RateLimiter::direct),
            client: process.client.clone(),
            scaler: Some(Scaler::new(
                Arc::clone(&cache),
                Horizontals::start(watches),
                events(),
                flags.updater_interval,
            )),
            scaling: None,
            cache,
            pods: watch_pods(watches, |_, _| ()),
            constraints: Constraints::start(watches),
            events: events(),
            metrics: Metrics::new(&process.registry)?,
            evictions: Evictions::default(),
        })
    }

    /// Returns the namespace that a live webhook skips, if any.
    async fn check_admission(&self) -> Result<Option<String>, Skip> {
        let Some((lease, timeout)) = &self.admission else { return Ok(None) };
        let fault = match lease.last_beat().await {
            Ok(Some(beat)) if Timestamp::now().duration_since(beat.at) < *timeout => {
                return Ok(beat.skipped_namespace);
            }
            Ok(Some(beat)) => format!("was last renewed at {:.0}", beat.at),
            Ok(None) => "does not exist".to_owned(),
            Err(error) => format!("cannot be read: {}", describe(&error)),
        };
        Err(Skip::AdmissionDown(format!("{} {fault}", lease.location())))
    }

    async fn replace(
        &mut self,
        candidate: &Candidate,
        plan: &mut Plan,
        deadline: Instant,
    ) -> Result<(), Skip> {
        let tally = plan.tally(candidate);
        if Instant::now() >= deadline {
            return Err(Skip::OutOfTime);
        }
        if let Some(limit) = &self.rate_limit
            && timeout_at(deadline, limit.until_ready()).await.is_err()
        {
            self.metrics.count_failure(candidate, tally, "EvictionRateLimiterWaitFailed");
            return Err(Skip::OutOfTime);
        }
        // A pod that has gone by itself is missing from its group all the same.
        let Some(pod) = current(&self.pods, &candidate.pod) else {
            plan.note_absence(candidate);
            return Ok(());
        };
        if !self.still_wanted(candidate, &pod) {
            return Ok(());
        }
        match self.evict(&pod).await {
            Ok(()) => {
                plan.note_eviction(candidate);
                self.evictions.note(pod, candidate.desired);
                self.metrics.count_eviction(candidate, tally);
                self.announce(candidate).await;
                Ok(())
            }
            Err(error) if matches!(status_code(&error), Some(404 | 409)) => {
                plan.note_absence(candidate);
                Ok(())
            }
            Err(error) => {
                self.metrics.count_failure(candidate, tally, "EvictionError");
                if status_code(&error).is_some_and(|code| code < 500) {
                    let skip =
                        if status_code(&error) == Some(429) { Skip::Blocked } else { Skip::Failed };
                    return Err(skip(describe(&error)));
                }
                // With no clear answer, the eviction may have gone through.
                plan.note_absence(candidate);
                Err(Skip::Failed(describe(&error)))
            }
        }
    }

    /// The plan may be as old as the wait for the rate limit.
    fn still_wanted(&self, candidate: &Candidate, pod: &KnownPod) -> bool {
        self.cache.autoscalers().latest(&candidate.autoscaler).is_some_and(|stored| {
            stored.model.as_ref().is_ok_and(|model| {
                let (surroundings, now) = (self.constraints.of(&pod.namespace), Timestamp::now());
                let again = assess(
                    &pod.state,
                    stored.in_force(),
                    model,
                    &surroundings,
                    &self.rules.settings,
                    now,
                );
                !is_scaling(&stored, &self.rules, now)
                    && again.trigger.is_some()
                    && again.meets_eviction_requirements
            })
        })
    }

    /// The UID keeps a new pod of the same name from being evicted in its place.
    async fn evict(&self, pod: &KnownPod) -> kube::Result<()> {
        let this_pod = Preconditions { uid: Some(pod.uid.clone()), resource_version: None };
        let params = EvictParams {
            delete_options: Some(DeleteParams::default().preconditions(this_pod)),
            ..EvictParams::default()
        };
        Api::<Pod>::namespaced(self.client.clone(), &pod.namespace)
            .evict(&pod.name, &params)
            .await
            .map(drop)
    }

    async fn announce(&self, Candidate { pod, autoscaler, trigger, .. }: &Candidate) {
        let why = match trigger {
            Trigger::QuickOom => "a container ran out of memory soon after it started",
            Trigger::OutOfRange => "a request is outside the recommended range",
            Trigger::LongDrift => "it is old, and its requests are far from the target",
        };
        info!(
            namespace = pod.namespace,
            autoscaler = autoscaler.name,
            pod = pod.name,
            "evicted, because {why}"
        );
        let on_pod =
            format!("Evicted to be resized by autoscaler {}, because {why}", autoscaler.name);
        self.events.record(&pod.object_reference(), "EvictedByVPA", &on_pod).await;
        let on_autoscaler = format!("Evicted pod {} to resize it, because {why}", pod.name);
        self.events.record(&autoscaler.object_reference(), "EvictedPod", &on_autoscaler).await;
    }

    /// Tells of the first pod that each reason holds back, and not again for a while.
    async fn explain(&mut self, Candidate { pod, autoscaler, .. }: &Candidate, skip: &Skip) {
        let (namespace, about) = (&pod.namespace, autoscaler.object_reference());
        if self.events.is_news(&about, skip.reason()) {
            info!(
                namespace,
                autoscaler = autoscaler.name,
                pod = pod.name,
                "left alone, because {skip}"
            );
            let message =
                format!("Pod {} should be resized but is left alone, because {skip}", pod.name);
            self.events.record(&about, skip.reason(), &message).await;
        } else {
            debug!(
                namespace,
                autoscaler = autoscaler.name,
                pod = pod.name,
                "left alone, because {skip}"
            );
        }
    }
}

/// The latest version of a pod, if it is still live.
fn current(pods: &Pods, pod: &KnownPod) -> Option<Arc<KnownPod>> {
    pods.get(&pod.namespace, &pod.name).filter(|now| now.uid == pod.uid && is_live(now))
}
