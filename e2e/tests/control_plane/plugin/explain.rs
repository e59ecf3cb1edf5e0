//! `explain`, held against what the real components then do.

use plimsoll_e2e::eventually;
use serde_json::{Value, json};

use super::{document, plugin, pretend_to_run, printed, text};
use crate::{
    lab::{
        Lab, MI, Space, Webhook,
        objects::{autoscaler, checkpoint, limit_range, mode, name, pod_of, with, workload},
    },
    recommender::USAGE,
};

fn column(rows: &Value, field: &str) -> Vec<String> {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row[field].as_str().unwrap_or("").to_owned())
        .collect()
}

fn sorted(mut words: Vec<String>) -> Vec<String> {
    words.sort();
    words
}

#[test]
fn the_chain_ends_in_what_admission_gives_and_the_updater_does_what_was_foretold() {
    let space = Space::new();
    space.create(checkpoint("web"));
    let policy = json!({ "containerName": "app", "maxAllowed": { "memory": "1Gi" } });
    let deployment =
        space.deploy("web", 2, json!({ "resourcePolicy": { "containerPolicies": [policy] } }));
    let margin = "--recommendation-margin-fraction=0.5";
    pretend_to_run(&space, "plimsoll-recommender", &["--leader-elect", "--address", ":1", margin]);
    pretend_to_run(&space, "plimsoll-updater", &["--min-replicas", "3"]);
    space.set_usage(USAGE);
    let _recommender = space.start("recommender", &[margin]);
    let (cpu, _) = space.await_target("web");
    let explain = |more: &[&str]| -> Value {
        serde_json::from_str(&printed(
            &space,
            &[&["explain", "deploy/web", "-o", "json"], more].concat(),
        ))
        .unwrap()
    };

    let explained = eventually("current samples", || {
        Some(explain(&[]))
            .filter(|it| it["containers"][0]["samples"]["count"].as_u64() > Some(10_000))
    });
    let container = &explained["containers"][0];
    let steps = column(&container["memory"], "step");
    assert_eq!(steps[..2], ["percentiles 50, 90 and 95", "margin of 50%"]);
    assert!(steps[2].starts_with("confidence of "), "{steps:?}");
    assert_eq!(steps[3..], ["capped by the maximum allowed", "published"]);
    let target = |step: usize| container["cpu"][step]["target"].as_f64().unwrap();
    assert_eq!([target(2), target(3)], [cpu as f64 / 1e3; 2]);
    assert!((target(1) / target(0) - 1.5).abs() < 0.001);
    assert_eq!(column(&explained["pods"], "reason"), ["TooFewReplicas"; 2]);
    let otherwise = explain(&["--", "--min-replicas=2", "--recommendation-margin-fraction=0"]);
    assert_eq!(column(&otherwise["pods"], "reason"), ["AdmissionUnavailable"; 2]);
    assert!(otherwise["notes"].to_string().contains("is not the one that its checkpoint gives"));

    space.create(limit_range(
        json!([{ "type": "Container", "max": { "cpu": "2" }, "default": { "cpu": "100m" } }]),
    ));
    let webhook = Webhook::start(&space, &[]);
    let foretold = eventually("admission's Lease", || {
        Some(explain(&["--", "--min-replicas=2"]))
            .filter(|it| column(&it["pods"], "action").contains(&"evict".into()))
    });
    let granted = &foretold["newPod"]["resources"][0];
    assert_eq!([&granted["request"], &granted["limit"]], [2.0, 2.0]);
    assert_eq!(granted["reasons"], json!(["is capped by a Container LimitRange's max"]));
    webhook.await_sizing(&pod_of(&deployment), 2000);
    assert_eq!(sorted(column(&foretold["pods"], "reason")), ["", "EvictionToleranceReached"]);
    let said = printed(
        &space,
        &["explain", &format!("pod/{}", name(&space.pods("web")[0])), "--", "--min-replicas=2"],
    );
    assert!(said.contains("100m -> 2 ") && said.contains("100Mi -> 1Gi "), "{said}");

    let budget = json!({ "maxUnavailable": 0, "selector": { "matchLabels": { "app": "web" } } });
    space.create(json!({ "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": { "name": "web" }, "spec": budget }));
    assert_eq!(
        column(&explain(&["--", "--min-replicas=2"])["pods"], "reason"),
        ["EvictionBlocked"; 2]
    );
    space.delete("PodDisruptionBudget", "web");

    let _updater = space.start("updater", &["--updater-interval=1h"]);
    let pods = foretold["pods"].as_array().unwrap();
    let (evicted, held): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| pod["action"] == "evict");
    let event = space.await_event("EvictionToleranceReached");
    assert!(
        event["message"].as_str().unwrap().contains(held[0]["name"].as_str().unwrap()),
        "{event}"
    );
    assert_eq!(space.await_event("EvictedByVPA")["involvedObject"]["name"], evicted[0]["name"]);
    eventually("the new pod's limit", || {
        printed(&space, &["explain", "deploy/web"]).contains("2 (limit 2, was 100m)").then_some(())
    });
}

#[test]
fn the_adaptive_estimator_a_resize_and_autoscalers_that_do_nothing_are_explained() {
    let space = Space::new();
    space.create(workload("Deployment", "web", 1));
    let adaptive =
        json!({ "metadata": { "annotations": { "plimsoll.dev/estimator": "adaptive" } } });
    space.create(with(autoscaler("web", mode("InPlaceOrRecreate")), adaptive));
    space.set_usage(USAGE);
    let _recommender = space.start("recommender", &[]);
    let (cpu, _) = space.await_target("web");
    let flags = ["--", "--min-replicas=1", "--use-admission-controller-status=false"];
    let said = eventually("a checkpoint", || {
        Some(printed(&space, &[&["explain", "vpa/web"][..], &flags].concat()))
            .filter(|it| it.contains("peak of the last hour"))
    });
    assert!(said.contains(&format!("100m -> {cpu}m ")) && said.contains(" resize "), "{said}");
    assert!(!said.contains("percentiles") && !said.contains("is not the one"), "{said}");

    space.create(workload("Deployment", "idle", 0));
    space.create(autoscaler("idle", mode("Off")));
    space.recommend("idle", 700, 300 * MI);
    let idle = document(&space, &["explain", "deployment.apps/idle"]);
    assert_eq!(idle["newPod"]["withheldBecause"], "the mode is Off");
    let granted = &idle["newPod"]["resources"][0];
    assert_eq!([&granted["submitted"], &granted["request"]], [0.1, 0.7]);

    for (arguments, words) in [
        (&["explain", "sts/web"][..], "no autoscaler in"),
        (&["explain", "vpa/web", "--as=nobody"], "cannot list"),
        (&["explain", "vpa/web", "--", "--min-replica=1"], "--min-replica"),
    ] {
        let output = plugin(&space, arguments);
        assert!(!output.status.success() && text(&output).contains(words), "{}", text(&output));
    }
}

#[test]
fn a_boost_in_mode_off_and_a_namespace_that_is_ignored_are_explained_as_they_turn_out() {
    let lab = Lab::complete();
    let space = Space::within(&lab);
    let boost = json!({ "startupBoost": { "cpu": { "type": "Factor", "factor": 3 } } });
    space.deploy("web", 1, with(mode("Off"), boost));
    space.recommend("web", 500, 500 * MI);
    let explain = || {
        serde_json::from_str::<Value>(&printed(
            &space,
            &["explain", "deploy/web", "-o", "json", "--", "--feature-gates=CPUStartupBoost=true"],
        ))
        .unwrap()
    };
    let explained = explain();
    if cfg!(has_resize) {
        assert_eq!(explained["newPod"]["resources"][0]["boostedRequest"], 0.3);
    } else {
        assert!(explained["notes"].to_string().contains("no startup boost, since it could not be"));
    }

    space.patch("VerticalPodAutoscaler", "web", json!({ "spec": mode("Recreate") }));
    for component in ["plimsoll-admission", "plimsoll-updater"] {
        pretend_to_run(&space, component, &["--vpa-object-namespace=other"]);
    }
    let explained = explain();
    assert_eq!(explained["newPod"]["withheldBecause"], "the webhook ignores this namespace");
    assert!(explained["pods"].to_string().contains("the updater ignores this namespace"));
}
