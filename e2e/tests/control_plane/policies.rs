//! AutoscalingPolicies. They are cluster-scoped, so these tests have a cluster to themselves.

use std::{sync::LazyLock, thread::sleep, time::Duration};

use plimsoll_e2e::{Component, eventually};
use serde_json::{Value, json};

use crate::{
    lab::{
        EVERY_NAMESPACE, Lab, Space, Webhook,
        objects::{
            autoscaler, checkpoint, controlled_by, mode, name, pod_of, template, with, workload,
        },
        proxy::{Proxy, Treatment},
    },
    plugin::{plugin, text},
    recommender::USAGE,
    targets::custom,
};

const POLICIES: &str = "/apis/plimsoll.dev/v1alpha1/autoscalingpolicies";
const VPAS: &str = "VerticalPodAutoscaler";
/// The controller looks for changes each second.
const SOME_ROUNDS: Duration = Duration::from_secs(3);

fn space() -> Space<'static> {
    static LAB: LazyLock<Lab> = LazyLock::new(Lab::complete);
    Space::within(&LAB)
}

/// For this namespace alone.
fn policy(space: &Space<'_>, suffix: &str, spec: Value) -> Value {
    let own = json!({ "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": space.name } } });
    json!({
        "apiVersion": "plimsoll.dev/v1alpha1", "kind": "AutoscalingPolicy",
        "metadata": { "name": format!("{}-{suffix}", space.name) }, "spec": with(own, spec),
    })
}

/// Returns its path.
fn create(space: &Space<'_>, suffix: &str, spec: Value) -> String {
    format!("{POLICIES}/{}", name(&space.api.create(POLICIES, &policy(space, suffix, spec))))
}

fn generated(space: &Space<'_>) -> Vec<Value> {
    space.api.list(&format!("{}?labelSelector=plimsoll.dev/policy", space.path(VPAS)))
}

#[track_caller]
fn await_targets(space: &Space<'_>, wanted: &[&str]) -> Vec<Value> {
    eventually(&format!("autoscalers for {wanted:?}"), || {
        let all = generated(space);
        all.iter().map(|it| &it["spec"]["targetRef"]["name"]).eq(wanted).then_some(all)
    })
}

/// Waits for the count of enrolled workloads, and each skipped one's name and reason.
#[track_caller]
fn await_status(space: &Space<'_>, policy: &str, enrolled: u32, skipped: &[[&str; 2]]) -> Value {
    eventually(&format!("{enrolled} enrolled and {skipped:?}"), || {
        let status = space.api.get(policy)["status"].take();
        let listed = status["skippedWorkloads"].as_array().into_iter().flatten();
        let listed: Value = listed.map(|it| json!([it["name"], it["reason"]])).collect();
        (status["enrolled"] == enrolled && listed == json!(skipped)).then_some(status)
    })
}

fn with_metadata(name: &str, metadata: Value) -> Value {
    with(workload("Deployment", name, 0), json!({ "metadata": metadata }))
}

#[test]
fn each_top_most_workload_gets_one_autoscaler_which_goes_with_it_or_with_the_policy() {
    let mut space = space();
    let proxy = Proxy::before(&mut space);
    let job = json!({ "template": with(template("cron"), json!({ "spec": { "restartPolicy": "Never" } })) });
    let cron = json!({ "schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": { "spec": job } });
    let batch = |kind, name, spec| json!({ "apiVersion": "batch/v1", "kind": kind, "metadata": { "name": name }, "spec": spec });
    let cron = space.create(batch("CronJob", "cron", cron));
    space.create(with(batch("Job", "cron-run", job), controlled_by(&cron)));
    let (flock, rollout) = (
        custom(&space, "Flock", "flock", json!({})),
        custom(&space, "Flock", "rollout", json!({})),
    );
    space.create(pod_of(&flock));
    space.create(with(workload("ReplicaSet", "rollout", 1), controlled_by(&rollout)));
    let operator = custom(&space, "Shepherd", "operator", json!({}));
    space.create(with(workload("StatefulSet", "operated", 1), controlled_by(&operator)));
    space.create(workload("Deployment", "web", 1));
    space.create(workload("StatefulSet", "web", 0));
    let long = "a".repeat(253);
    space.create(with_metadata("long", json!({ "name": long })));
    let _recommender = space.start("recommender", &[]);

    let policy = create(&space, "all", json!({}));
    let all = await_targets(&space, &[&long, "cron", "flock", "operated", "rollout", "web", "web"]);
    assert_eq!(await_status(&space, &policy, 7, &[])["conditions"][0]["status"], "True");
    for each in &all {
        assert_eq!(each["spec"]["updatePolicy"], json!({ "updateMode": "Off" }));
        assert_eq!(each["metadata"]["annotations"]["plimsoll.dev/profile"], "safe");
    }
    let writes = || {
        let of_autoscalers = ["POST ", "PUT ", "DELETE "]
            .map(|verb| proxy.requests(&[verb, "verticalpodautoscalers"]).len());
        (of_autoscalers, proxy.requests(&["PATCH", "autoscalingpolicies"]).len())
    };
    let before = writes();
    sleep(SOME_ROUNDS);
    assert_eq!((writes(), before.0), (before, [7, 0, 0]), "nothing has changed");

    space.delete("Deployment", &long);
    space.patch(
        "Flock",
        "flock",
        json!({ "metadata": { "annotations": { "plimsoll.dev/ignore": "Yes" } } }),
    );
    space.delete(VPAS, name(&all[1]));
    space.create(workload("DaemonSet", "new", 0));
    await_targets(&space, &["cron", "new", "operated", "rollout", "web", "web"]);
    await_status(&space, &policy, 6, &[["flock", "OptedOut"]]);
    space.api.patch(&policy, &json!({ "spec": { "kinds": ["Flock.example.com", "CronJob"] } }));
    await_targets(&space, &["cron", "rollout"]);
    space.api.delete(&policy);
    await_targets(&space, &[]);
}

#[test]
fn a_written_autoscaler_wins_then_priority_then_age_and_annotations_override_the_template() {
    let space = space();
    let annotated = |name, key: &str, value: &str| {
        with_metadata(name, json!({ "annotations": { key: value } }))
    };
    space.create(annotated("own", "plimsoll.dev/margin", "0.5"));
    space.create(annotated("slip", "plimsoll.dev/margn", "0.5"));
    space.create(with_metadata("tier", json!({ "labels": { "tier": "web" } })));
    space.create(workload("Deployment", "written", 0));
    space.create(autoscaler("written", json!({})));
    let template = |margin: &str| json!({ "metadata": { "labels": { margin: "x" }, "annotations": { "plimsoll.dev/margin": margin } }, "spec": mode("Initial") });
    let older = create(&space, "b", json!({ "template": template("0.1") }));
    sleep(Duration::from_millis(1100));
    let newer = create(&space, "a", json!({ "template": template("0.2") }));
    let tier = json!({ "matchLabels": { "tier": "web" } });
    let urgent = create(
        &space,
        "c",
        json!({ "priority": 1, "selector": tier, "template": template("0.3") }),
    );
    let _recommender = space.start("recommender", &[]);

    let margin =
        |autoscaler: &Value| autoscaler["metadata"]["annotations"]["plimsoll.dev/margin"].clone();
    let first = await_targets(&space, &["own", "tier"]);
    assert_eq!([margin(&first[0]), margin(&first[1])], ["0.5", "0.3"]);
    let (slip, written) = (["slip", "InvalidAnnotation"], ["written", "HasAutoscaler"]);
    let status = await_status(&space, &older, 1, &[slip, written, ["tier", "OtherPolicy"]]);
    assert!(status.to_string().contains("did you mean plimsoll.dev/margin?"), "{status}");
    await_status(
        &space,
        &newer,
        0,
        &[written, ["own", "OtherPolicy"], ["slip", "OtherPolicy"], ["tier", "OtherPolicy"]],
    );

    let (moved, paused) = (name(&first[1]), json!({ "state.plimsoll.dev/paused": "true" }));
    let by_hand = json!({ "resourcePolicy": { "containerPolicies": [{ "containerName": "*", "mode": "Off" }] } });
    space.patch(VPAS, moved, json!({ "metadata": { "annotations": paused }, "spec": by_hand }));
    eventually("the edit to be undone", || {
        (space.try_get(VPAS, moved)?["spec"] == first[1]["spec"]).then_some(())
    });
    space.api.delete(&urgent);
    let after = eventually("the next policy", || {
        space.try_get(VPAS, moved).filter(|it| margin(it) == "0.1")
    });
    assert_eq!(
        after["metadata"]["uid"], first[1]["metadata"]["uid"],
        "its history goes by this object"
    );
    assert_eq!(
        after["metadata"]["labels"],
        json!({ "0.1": "x", "plimsoll.dev/policy": format!("{}-b", space.name) })
    );
    assert_eq!(after["metadata"]["annotations"]["state.plimsoll.dev/paused"], "true");

    space.patch(
        "Deployment",
        "own",
        json!({ "metadata": { "annotations": { "plimsoll.dev/margin": "lots" } } }),
    );
    eventually("a slip to turn it off", || {
        (space.try_get(VPAS, name(&first[0]))?["spec"]["updatePolicy"]["updateMode"] == "Off")
            .then_some(())
    });
    for command in ["status", "doctor"] {
        eventually(command, || {
            text(&plugin(&space, &[command]))
                .contains("/Deployment/own. Its annotation plimsoll.dev/margin")
                .then_some(())
        });
    }

    // Somebody's own autoscaler has taken the name, for another workload.
    space.api.delete(&newer);
    space.api.delete(&older);
    await_targets(&space, &[]);
    space.create(with(autoscaler("written", json!({})), json!({ "metadata": { "name": moved } })));
    create(&space, "d", json!({ "selector": tier }));
    assert_ne!(name(&await_targets(&space, &["tier"])[0]), moved);
    assert_eq!(space.try_get(VPAS, moved).unwrap()["spec"]["targetRef"]["name"], "written");
}

#[test]
fn history_and_floors_pass_to_a_written_autoscaler_of_any_kind_and_history_comes_back() {
    let space = space();
    space.create(workload("Deployment", "web", 1));
    space.running("web", 1);
    create(&space, "all", json!({}));
    let mut recommender = space.start("recommender", &[]);
    let own = name(&await_targets(&space, &["web"])[0]).to_owned();
    recommender.stop();
    space.create(checkpoint(&own));
    space.set_usage(USAGE);
    let floors = r#"{"version":1,"containers":{},"noBoostUntil":"2999-01-01T00:00:00Z"}"#;
    space.patch(
        VPAS,
        &own,
        json!({ "metadata": { "annotations": { "state.plimsoll.dev/trials": floors } } }),
    );
    let mut recommender = space.start("recommender", &[]);
    let learned = space.await_target(&own);
    assert!(learned.0 > 2000, "the checkpoint counts, and not the usage: {learned:?}");
    // A stop saves the history, with its target.
    recommender.stop();

    let space = space.of_kind("MultidimPodAutoscaler");
    let target = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": "web" });
    space.create(json!({
        "apiVersion": "autoscaling.k8s.io/v1alpha1", "kind": "MultidimPodAutoscaler",
        "metadata": { "name": "mine" }, "spec": { "scaleTargetRef": target, "policy": { "updateMode": "Off" } },
    }));
    let _recommender = space.start("recommender", &["--checkpoints-gc-interval=3s"]);
    await_targets(&space, &[]);
    assert_eq!(space.await_target("mine"), learned);
    let mine = space.try_get("MultidimPodAutoscaler", "mine").unwrap();
    assert!(mine["metadata"]["annotations"].to_string().contains("2999-01-01"), "{mine}");
    eventually("the old checkpoint to go", || {
        space.list("VerticalPodAutoscalerCheckpoint").is_empty().then_some(())
    });

    space.delete("MultidimPodAutoscaler", "mine");
    assert_eq!(space.of_kind(VPAS).await_target(&own), learned);
}

#[test]
fn a_failed_list_or_an_invalid_policy_deletes_nothing_and_a_failed_write_is_reported() {
    let mut space = space();
    let proxy = Proxy::before(&mut space);
    space.create(workload("Deployment", "web", 0));
    let policy = create(&space, "all", json!({}));
    proxy.when(&["POST", "verticalpodautoscalers?"], || Treatment::Refuse(403));
    let recommender = space.start("recommender", &[]);
    assert_eq!(
        await_status(&space, &policy, 0, &[["web", "WriteFailed"]])["conditions"][0]["status"],
        "False"
    );
    sleep(SOME_ROUNDS);
    assert_eq!(proxy.requests(&["POST", "verticalpodautoscalers?"]).len(), 1, "it backs off");
    drop(recommender);
    proxy.heal();
    let recommender = space.start("recommender", &[]);
    let made = await_targets(&space, &["web"]).remove(0);
    drop(recommender);

    let outlasts = |what: &str, _: Component| {
        sleep(SOME_ROUNDS);
        let left = Vec::from_iter(
            generated(&space).iter().map(|it| [it["metadata"]["uid"].clone(), it["spec"].clone()]),
        );
        assert_eq!(left, [[made["metadata"]["uid"].clone(), made["spec"].clone()]], "{what}");
    };
    for (resource, code) in [
        ("/autoscalingpolicies?", 403),
        ("/autoscalingpolicies?", 500),
        ("/namespaces?", 403),
        ("/deployments?", 500),
    ] {
        proxy.set_rule(move |line| {
            if line.contains(resource) { Treatment::Refuse(code) } else { Treatment::Forward }
        });
        outlasts(resource, space.spawn("recommender", &[]));
    }
    proxy.heal();
    let wrong_value = json!({ "template": { "metadata": { "annotations": { "plimsoll.dev/margin": "much" } }, "spec": mode("Recreate") } });
    let wrong_selector = json!({ "selector": { "matchExpressions": [{ "key": "a", "operator": "Near" }] }, "template": null });
    for (wrong, words) in [(wrong_value, "plimsoll.dev/margin"), (wrong_selector, "spec.selector")]
    {
        space.api.patch(&policy, &json!({ "spec": wrong }));
        let recommender = space.start("recommender", &[]);
        eventually(words, || {
            space.api.get(&policy)["status"]["conditions"].to_string().contains(words).then_some(())
        });
        outlasts(words, recommender);
    }
}

#[test]
fn the_webhook_validates_a_policy_and_system_namespaces_count_only_when_named() {
    let lab = Lab::complete();
    let (home, other) = (Space::within(&lab), Space::within(&lab));
    let _webhook = Webhook::start(&home, &[]);
    for (spec, words) in [
        (json!({ "kinds": ["deployments"] }), "did you mean Deployment?"),
        (
            json!({ "selector": { "matchExpressions": [{ "key": "a", "operator": "In" }] } }),
            "spec.selector",
        ),
        (json!({ "selector": { "matchLabels": { "a b": "c" } } }), "spec.selector"),
        (
            json!({ "template": { "spec": mode("InPlace") } }),
            "spec.template.spec.updatePolicy.updateMode",
        ),
        (
            json!({ "template": { "metadata": { "annotations": { "plimsoll.dev/profil": "safe" } } } }),
            "did you mean plimsoll.dev/profile?",
        ),
        (
            json!({ "template": { "metadata": { "annotations": { "state.plimsoll.dev/paused": "true" } } } }),
            "written by Plimsoll alone",
        ),
    ] {
        let refusal = lab.api.send("POST", POLICIES, &policy(&home, "wrong", spec)).unwrap_err();
        assert!(refusal.message.contains(words), "{}", refusal.message);
    }

    home.create(workload("Deployment", "plimsoll", 0));
    other.create(workload("Deployment", "web", 0));
    lab.api.create(
        "/apis/apps/v1/namespaces/kube-system/deployments",
        &workload("Deployment", "dns", 0),
    );
    let _recommender = home.start("recommender", &[EVERY_NAMESPACE]);
    let all = create(&home, "all", json!({ "namespaceSelector": null }));
    await_status(&home, &all, 1, &[["dns", "SystemNamespace"], ["plimsoll", "SystemNamespace"]]);
    create(&home, "named", json!({}));
    let made = await_targets(&home, &["plimsoll"]).remove(0);

    let kubectl = |verb, more: &[&str]| {
        lab.cluster.kubectl(&[&["-n", &home.name, verb, "vpa", name(&made)], more].concat())
    };
    let warning = format!("AutoscalingPolicy {}-named made this autoscaler", home.name);
    let patch = json!({ "spec": mode("Initial") }).to_string();
    assert!(kubectl("patch", &["--type=merge", "-p", &patch]).contains(&warning));
    assert!(kubectl("annotate", &["plimsoll.dev/margin=0.3"]).contains(&warning));
    assert!(!kubectl("annotate", &["state.plimsoll.dev/paused=true"]).contains(&warning));
    let explained = text(&plugin(&home, &["explain", "deploy/plimsoll"]));
    assert!(explained.contains("-named, which undoes edits"), "{explained}");
}
