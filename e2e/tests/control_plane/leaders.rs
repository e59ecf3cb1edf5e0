//! Leader election.

use plimsoll_e2e::{Component, eventually};
use serde_json::json;

use crate::{
    checkpoints::{RESTORED, await_samples, sample_count},
    lab::{
        MI, Space, Webhook,
        objects::checkpoint,
        proxy::{Proxy, Treatment},
    },
    recommender::USAGE,
    updater::await_resized,
};

fn candidate(space: &Space<'_>, component: &str, lease_seconds: u32) -> Component {
    let flags = [
        "--leader-elect".to_owned(),
        format!("--leader-elect-resource-namespace={}", space.name),
        format!("--leader-elect-lease-duration={lease_seconds}s"),
        format!("--leader-elect-renew-deadline={}s", lease_seconds - 1),
        "--leader-elect-retry-period=300ms".to_owned(),
    ];
    space.start(component, &flags.each_ref().map(String::as_str))
}

#[test]
fn a_standby_waits_and_takes_over_at_once_when_the_leader_stops() {
    let space = Space::new();
    space.deploy("web", 2, json!({}));
    let mut leader = candidate(&space, "updater", 3600);
    leader.await_passes(1);
    let standby = candidate(&space, "updater", 3600);
    leader.await_passes(3);
    assert_eq!((standby.passes(), standby.fetch("/health-check").unwrap()), (0.0, "OK".to_owned()));

    leader.stop();
    let _webhook = Webhook::start(&space, &[]);
    space.recommend("web", 500, 500 * MI);
    await_resized(&space, "web", 2, 500);
    assert_eq!(space.try_get("Lease", "vpa-updater").unwrap()["spec"]["leaseTransitions"], 1);
}

#[test]
fn a_leader_frozen_past_its_lease_stops_when_thawed_and_undoes_nothing() {
    let mut space = Space::new();
    let direct = space.kubeconfig.clone();
    let proxy = Proxy::before(&mut space);
    space.create(checkpoint("web"));
    space.deploy("web", 1, json!({}));
    space.set_usage(USAGE);
    let mut frozen = candidate(&space, "recommender", 6);
    await_samples(&space, "web-app", 10_000);
    space.kubeconfig = direct;
    let successor = candidate(&space, "recommender", 6);

    frozen.signal("STOP");
    successor.await_passes(3);
    let successors_count = sample_count(&space, "web-app");
    frozen.signal("CONT");
    assert!(!eventually("the old leader to exit", || frozen.exit_status()).success());
    assert!(frozen.log().contains("lost the leader Lease"));

    // Its last writes, as if they had been held up on the way until now.
    let late = |path: &str, words: &[&str], content_type| {
        let body = proxy.requests(words).pop().unwrap().to_string();
        space.api.text("PATCH", path, content_type, body.into()).unwrap_err().code
    };
    let (status, saved) = (
        space.path("VerticalPodAutoscaler") + "/web/status",
        space.path("VerticalPodAutoscalerCheckpoint") + "/web-app",
    );
    assert_eq!(late(&status, &["PATCH", "/status"], "application/merge-patch+json"), 409);
    assert_eq!(late(&saved, &["PATCH", "checkpoints"], "application/json-patch+json"), 409);
    assert!(sample_count(&space, "web-app") >= successors_count);
    assert_eq!(space.await_target("web"), RESTORED);
}

#[test]
fn a_leader_that_cannot_renew_its_lease_stops() {
    let mut space = Space::new();
    let proxy = Proxy::before(&mut space);
    let mut leader = candidate(&space, "updater", 4);
    leader.await_passes(1);
    proxy.when(&["leases"], || Treatment::Hang);
    assert!(!eventually("the leader to exit", || leader.exit_status()).success());
    assert!(leader.log().contains("not renewed within --leader-elect-renew-deadline"));
}
