//! After each fault the recommendation is the same, and no pod was evicted for nothing.

use std::{thread::sleep, time::Duration};

use fastrand::Rng;
use plimsoll_e2e::{Component, eventually};
use serde_json::{Value, json};

use crate::{
    checkpoints::{RESTORED, await_samples, sample_count},
    lab::{
        Lab, MI, Space, Usage, Webhook,
        objects::{checkpoint, pod_of},
        proxy::{Proxy, Treatment},
    },
    recommender::{TARGET, USAGE},
    updater::{await_resized, uids},
};

/// Evicts for any difference at all, so that even a passing dip in the recommendation shows.
const EAGER: [&str; 3] = [
    "--in-recommendation-bounds-eviction-lifetime-threshold=0s",
    "--pod-update-threshold=0",
    "--admission-controller-status-lease-timeout=3s",
];

fn cpu_cap(cpu: &str) -> Value {
    let policy = json!({ "containerName": "*", "maxAllowed": { "cpu": cpu } });
    json!({ "spec": { "resourcePolicy": { "containerPolicies": [policy] } } })
}

/// All three components and a workload that they have sized. Its history is of far more than
/// it uses now, so the recommendation collapses if that history is ever lost.
struct Settled<'a> {
    space: &'a Space<'a>,
    recommender: Component,
    updater: Component,
    webhook: Webhook<'a>,
    deployment: Value,
    pods: Vec<Value>,
}

impl<'a> Settled<'a> {
    fn new(space: &'a Space<'a>) -> Self {
        space.create(checkpoint("web"));
        let deployment = space.deploy("web", 2, json!({}));
        space.set_usage(USAGE);
        let (recommender, webhook) = (space.start("recommender", &[]), Webhook::start(space, &[]));
        webhook.await_sizing(&pod_of(&deployment), RESTORED.0);
        let updater = space.start("updater", &EAGER);
        Self {
            space,
            recommender,
            updater,
            webhook,
            deployment,
            pods: uids(&await_resized(space, "web", 2, RESTORED.0)),
        }
    }

    #[track_caller]
    fn assert_unharmed(&self) {
        self.space.set_usage(USAGE);
        await_samples(self.space, "web-app", sample_count(self.space, "web-app").max(10_000));
        self.recommender.await_passes(1);
        self.updater.await_passes(1);
        self.webhook.await_sizing(&pod_of(&self.deployment), RESTORED.0);
        assert_eq!(self.space.await_target("web"), RESTORED);
        assert_eq!(uids(&self.space.pods("web")), self.pods);
    }

    /// Shows that every component still follows the cluster.
    #[track_caller]
    fn assert_working(&self) {
        self.space.patch("VerticalPodAutoscaler", "web", cpu_cap("777m"));
        await_resized(self.space, "web", 2, 777);
        eventually("a new target", || (self.space.await_target("web").0 == 777).then_some(()));
    }
}

#[test]
fn each_component_is_killed_twenty_times_at_random_moments() {
    let (space, mut rng) = (Space::new(), Rng::with_seed(1876));
    let mut settled = Settled::new(&space);
    let mut pause = || sleep(Duration::from_millis(rng.u64(..400)));
    for _ in 0..20 {
        pause();
        settled.recommender.kill();
        settled.recommender = space.spawn("recommender", &[]);
        pause();
        settled.updater.kill();
        settled.updater = space.spawn("updater", &EAGER);
        pause();
        settled.webhook.crash();
    }
    settled.assert_unharmed();
    settled.assert_working();
}

#[test]
fn the_api_server_is_down_for_a_minute() {
    let lab = Lab::complete();
    let space = Space::within(&lab);
    let settled = Settled::new(&space);
    assert!(lab.cluster.script("stop-apiserver").status().unwrap().success());
    sleep(Duration::from_secs(60));
    for component in [&settled.recommender, &settled.updater, &settled.webhook.process] {
        eventually("a healthy answer", || component.fetch("/health-check").ok());
    }
    assert!(lab.cluster.script("start-apiserver").status().unwrap().success());
    settled.assert_unharmed();
    settled.assert_working();
}

#[test]
fn watches_expire_and_requests_are_answered_with_429_and_500() {
    let mut space = Space::new();
    let proxy = Proxy::before(&mut space);
    let settled = Settled::new(&space);
    let lists = || proxy.requests(&["GET", "verticalpodautoscalers?", "limit="]).len();

    let before = lists();
    proxy.expire_watches();
    eventually("all three to list again", || (lists() >= before + 3).then_some(()));
    settled.assert_unharmed();

    let mut rng = Rng::with_seed(1876);
    proxy.set_rule(move |_| {
        rng.choice([429, 500, 0])
            .filter(|&code| code != 0)
            .map_or(Treatment::Forward, Treatment::Refuse)
    });
    proxy.expire_watches();
    settled.recommender.await_passes(15);
    proxy.heal();
    settled.assert_unharmed();
    settled.assert_working();
}

#[test]
fn while_a_watch_fails_no_pod_is_evicted_and_the_webhook_withholds_its_lease() {
    let mut space = Space::new();
    let proxy = Proxy::before(&mut space);
    let settled = Settled::new(&space);
    proxy.when(&["resourcequotas"], || Treatment::Refuse(500));
    proxy.expire_watches();
    settled
        .webhook
        .process
        .await_log("not renewing the Lease, since what it knows of resourcequotas");
    let leases = space.list("Lease");

    space.patch("VerticalPodAutoscaler", "web", cpu_cap("777m"));
    space.await_event("WatchLagging");
    settled.updater.await_passes(8);
    assert_eq!(uids(&space.pods("web")), settled.pods);
    assert_eq!(space.list("Lease"), leases);

    proxy.heal();
    settled.assert_working();
}

#[test]
fn usage_is_absent_stale_or_failing() {
    let space = Space::new();
    let settled = Settled::new(&space);
    for usage in [Usage::Absent, Usage::Stale(1, MI), Usage::Failing] {
        space.set_usage(usage);
        space.await_condition("web", "RecommendationHeld", "cpu of app, memory of app");
        settled.assert_unharmed();
        assert_eq!(space.condition("web", "RecommendationHeld"), None);
    }
}

#[test]
fn the_webhook_is_unreachable() {
    let space = Space::new();
    let mut settled = Settled::new(&space);
    settled.webhook.process.kill();
    sleep(Duration::from_secs(4));
    assert_eq!(
        space.dry_run(&pod_of(&settled.deployment)).unwrap()["metadata"]["annotations"],
        Value::Null
    );

    space.patch("VerticalPodAutoscaler", "web", cpu_cap("500m"));
    space.await_event("AdmissionUnavailable");
    space.patch("VerticalPodAutoscaler", "web", cpu_cap("100"));
    eventually("the old target", || (space.await_target("web") == RESTORED).then_some(()));
    settled.webhook.crash();
    settled.assert_unharmed();
    settled.assert_working();
}

#[test]
fn the_crds_are_missing_at_start_and_installed_later() {
    let lab = Lab::bare();
    lab.metrics.register(&lab.api);
    let space = Space::within(&lab);
    let (recommender, updater) = (space.spawn("recommender", &[]), space.spawn("updater", &EAGER));
    let webhook = Webhook::spawn(&space, &[]);
    for component in [&recommender, &updater, &webhook.process] {
        component.await_log("verticalpodautoscalers");
        assert_eq!(
            (
                component.fetch("/health-check").unwrap(),
                component.fetch("/readyz").unwrap_err().code
            ),
            ("OK".to_owned(), 503)
        );
    }

    lab.install_crds();
    space.deploy("web", 2, json!({}));
    space.set_usage(USAGE);
    await_resized(&space, "web", 2, TARGET.0);
}
