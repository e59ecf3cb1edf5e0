//! `pause`, `resume` and `restore`, and how trouble is shown.

use std::process::Command;

use plimsoll_e2e::{built, eventually};
use serde_json::{Value, json};

use crate::{
    lab::{
        Lab, MI, Space, Webhook,
        objects::{cpu_request, mode, pod_of, sized, workload},
        proxy::{Proxy, Treatment},
    },
    plugin::document,
    updater::{WITHOUT_ADMISSION, await_resized, uids},
};

const VPA: &str = "VerticalPodAutoscaler";
const IN_PLACE: &str = "InPlaceOrRecreate";
const WEB: &str = r#"vpa_name="web""#;

/// Whether it succeeded, and all that it printed.
fn plugin(space: &Space<'_>, arguments: &str) -> (bool, String) {
    let mut command = Command::new(built("kubectl-plimsoll"));
    command.arg("--kubeconfig").arg(space.lab.cluster.path("kubeconfig"));
    let output = command.args(arguments.replace("NS", &space.name).split(' ')).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn expect(space: &Space<'_>, arguments: &str, success: bool, words: &[&str]) {
    let (succeeded, text) = plugin(space, arguments);
    assert_eq!(succeeded, success, "{text}");
    for words in words {
        assert!(text.contains(&words.replace("NS", &space.name)), "no {words:?} in {text}");
    }
}

fn requests(space: &Space<'_>, app: &str) -> Vec<i64> {
    space.pods(app).iter().map(cpu_request).collect()
}

#[test]
fn each_pause_stops_admission_and_the_updater_until_all_have_ended() {
    let lab = Lab::complete();
    let space = Space::within(&lab);
    let pod = pod_of(&space.deploy("web", 2, mode(IN_PLACE)));
    let webhook = Webhook::start(&space, &[]);
    space.recommend("web", 500, 500 * MI);
    webhook.await_sizing(&pod, 500);
    expect(&space, "pause", false, &["KIND/NAME, -n NAMESPACE or -A"]);
    expect(&space, "pause -n NS deploy/typo", false, &["no autoscaler in NS targets"]);
    for flag in ["--dry-run", "--dry-run=client"] {
        expect(&space, &format!("pause -A {flag}"), true, &["Would pause every namespace"]);
    }
    expect(&space, "resume -A", true, &["Nothing to resume"]);

    // With one pass an hour, only the trigger can write the condition.
    let mut updater = space.start("updater", &["--updater-interval=1h"]);
    eventually("the first pass", || {
        let passes = "vpa_updater_execution_latency_seconds_count";
        updater.try_metric(passes, r#"step="total""#).filter(|&count| count > 0.0)
    });
    for (what, subject) in [
        ("-n NS deploy/web", "This autoscaler"),
        ("-n NS", "This namespace"),
        ("-A", "Every namespace"),
    ] {
        expect(&space, &format!("pause {what}"), true, &["Paused "]);
        space.await_condition("web", "Paused", subject);
        webhook.await_sizing(&pod, 100);
        expect(&space, &format!("resume {what}"), true, &["Ended the pause"]);
        eventually("the condition to go", || {
            space.condition("web", "Paused").is_none().then_some(())
        });
        webhook.await_sizing(&pod, 500);
    }
    updater.kill();

    expect(&space, "pause -A", true, &["does not have the condition Paused yet"]);
    expect(&space, "pause -n NS vpa/web", true, &[]);
    let updater = space.start("updater", &[]);
    space.deploy("later", 2, mode(IN_PLACE));
    space.recommend("later", 700, 500 * MI);
    space.await_condition("later", "Paused", "Every namespace");
    expect(&space, "resume -n NS deploy/later", true, &["Still paused: every namespace"]);
    updater.await_passes(3);
    assert_eq!(requests(&space, "later"), [100, 100]);
    assert_eq!(updater.metric("vpa_updater_paused", ""), 2.0);
    assert!(plugin(&space, "doctor -n NS").1.contains("kubectl plimsoll resume -A"));
    let explained = document(&space, &["explain", "deploy/later"]);
    assert_eq!(explained["troubles"][0]["type"], "Paused");

    expect(&space, "resume -A", true, &["Still paused: VerticalPodAutoscaler/web in NS"]);
    await_resized(&space, "later", 2, 700);
    updater.await_passes(2);
    assert_eq!(updater.metric("vpa_updater_paused", ""), 1.0);
}

#[test]
fn a_pause_is_confirmed_while_a_pass_waits_for_the_rate_limit() {
    let space = Space::new();
    space.deploy("web", 8, json!({}));
    space.recommend("web", 500, 100 * MI);
    let slow = [WITHOUT_ADMISSION, "--updater-interval=1h", "--eviction-rate-limit=0.001"];
    let _updater = space.start("updater", &slow);
    space.await_event("EvictedPod");
    expect(&space, "pause -n NS", true, &["Paused "]);
    space.await_condition("web", "Paused", "This namespace");
    assert_eq!(space.events("EvictedPod").len(), 1);
}

#[test]
fn a_pause_stops_replica_changes() {
    let space = Space::new().of_kind("MultidimPodAutoscaler");
    space.create(workload("Deployment", "web", 1));
    let target = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": "web" });
    let spec =
        json!({ "scaleTargetRef": target, "constraints": { "minReplicas": 3, "maxReplicas": 6 } });
    space.create(json!({ "apiVersion": "autoscaling.k8s.io/v1alpha1", "kind": "MultidimPodAutoscaler", "metadata": { "name": "web" }, "spec": spec }));
    let updater = space.start("updater", &[]);
    expect(&space, "pause -n NS", true, &[]);
    let _recommender = space.start("recommender", &[]);
    eventually("a decision", || (space.status("web")["desiredReplicas"] == 3).then_some(()));
    assert_eq!(space.condition("web", "AbleToScale").unwrap()["reason"], "Paused");

    // The decision is not renewed during a pause, and is once that ends.
    let old = "2020-01-01T00:00:00Z";
    let status = format!("{}/web/status", space.path("MultidimPodAutoscaler"));
    space.api.patch(&status, &json!({ "status": { "decisionTime": old } }));
    updater.await_passes(4);
    assert_eq!(space.status("web")["decisionTime"], old);
    assert_eq!(space.try_get("Deployment", "web").unwrap()["spec"]["replicas"], 1);
    expect(&space, "resume -n NS", true, &[]);
    space.running("web", 3);
}

#[test]
#[cfg_attr(not(has_resize), ignore = "needs Kubernetes 1.33")]
fn a_component_works_without_the_right_to_see_pauses_but_waits_if_reading_them_fails() {
    let mut space = Space::new();
    let proxy = Proxy::before(&mut space);
    space.deploy("web", 2, mode(IN_PLACE));
    space.recommend("web", 500, 500 * MI);
    proxy.when(&["configmaps"], || Treatment::Refuse(500));
    let updater = space.spawn("updater", &[WITHOUT_ADMISSION]);
    updater.await_log("cannot watch");
    assert!(updater.fetch("/readyz").is_err());
    assert_eq!(requests(&space, "web"), [100, 100]);
    proxy.when(&["configmaps"], || Treatment::Refuse(403));
    await_resized(&space, "web", 2, 500);
}

#[test]
#[cfg_attr(not(has_limit_decrease), ignore = "needs Kubernetes 1.34")]
fn restore_resizes_or_evicts_within_budgets_after_an_uninstall() {
    let lab = Lab::complete();
    let space = Space::within(&lab);
    space.deploy_as("web", 2, mode(IN_PLACE), sized("300m/400m", "100Mi/200Mi"));
    space.deploy_as("bare", 2, mode(IN_PLACE), sized("", ""));
    let has_requests =
        |pod: &Value| pod["spec"]["containers"][0]["resources"]["requests"].is_object();
    let sized_pods = || space.pods("bare").iter().filter(|pod| has_requests(pod)).count();
    {
        let _webhook = Webhook::start(&space, &[]);
        let _updater = space.start("updater", &["--eviction-tolerance=1"]);
        space.recommend("web", 600, 500 * MI);
        space.recommend("bare", 600, 500 * MI);
        await_resized(&space, "web", 2, 600);
        eventually("sized pods", || (sized_pods() == 2).then_some(()));
        space.running("bare", 2);
    }
    let crds = plimsoll_e2e::repository("charts/plimsoll/crds");
    lab.cluster.kubectl(&["delete", "-f", crds.to_str().unwrap()]);
    let budget = json!({ "selector": { "matchLabels": { "app": "bare" } }, "minAvailable": 2 });
    space.create(json!({ "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": { "name": "bare" }, "spec": budget }));
    let before = [uids(&space.pods("web")), uids(&space.pods("bare"))];

    expect(
        &space,
        "restore -A --dry-run",
        true,
        &["2 pods resized in place, 2 evicted", "QoS class"],
    );
    assert_eq!(requests(&space, "web"), [600, 600]);
    expect(&space, "restore -n NS deploy/typo", false, &["has no pod and no autoscaler"]);
    expect(
        &space,
        "restore -n NS deploy/web",
        true,
        &["2 pods resized in place, 0 evicted, 0 not"],
    );
    let submitted = sized("300m/400m", "100Mi/200Mi")["spec"]["containers"][0]["resources"].take();
    for pod in space.pods("web") {
        assert_eq!(pod["status"]["containerStatuses"][0]["resources"], submitted);
    }
    expect(&space, "restore -n NS --timeout=1s", false, &["disruption budget", "2 not restored"]);
    assert_eq!([uids(&space.pods("web")), uids(&space.pods("bare"))], before);

    space.patch("PodDisruptionBudget", "bare", json!({ "spec": { "minAvailable": 1 } }));
    expect(&space, "restore -A", true, &["0 pods resized in place, 2 evicted, 0 not restored"]);
    space.running("bare", 2);
    assert_eq!(sized_pods(), 0);
}

#[test]
fn a_rollback_and_a_failed_batch_show_in_metrics_doctor_and_explain() {
    let space = Space::new();
    space.deploy("web", 1, mode("Initial"));
    space.recommend("web", 100, 50 * MI);
    let updater = space.start("updater", &[WITHOUT_ADMISSION]);
    updater.await_passes(1);
    let now = jiff::Timestamp::now();
    let size = |mebibytes: i64| json!({ "request": mebibytes * MI });
    let floor = json!({ "size": size(100), "failed": size(50), "submitted": size(100), "reason": "OOMKilledAtStart", "since": now });
    let trials =
        json!({ "version": 1, "containers": { "app": { "floors": { "memory": floor } } } });
    // The pause is over, and the replacement has still not come.
    let batch = json!({ "began": now, "newest": now + jiff::SignedDuration::from_hours(1), "newestIds": [], "replaced": 1, "sizes": [], "wereCrashing": false, "failed": true });
    let breaker = json!({ "version": 1, "strikes": 1, "pause": { "reason": "ReplacementMissing", "until": now }, "trial": batch });
    let annotations = json!({ "state.plimsoll.dev/trials": trials.to_string(), "plimsoll.dev/breaker": breaker.to_string() });
    space.patch(VPA, "web", json!({ "metadata": { "annotations": annotations } }));
    space.await_condition("web", "RolledBack", "OOM-killed");
    updater.await_passes(3);
    let metrics = ["rollbacks_total", "rolled_back", "breaker_open"]
        .map(|name| format!("vpa_updater_{name}"));
    assert_eq!(metrics.each_ref().map(|name| updater.metric(name, WEB)), [1.0; 3]);
    for command in ["doctor -n NS", "explain -n NS deploy/web"] {
        let (_, text) = plugin(&space, command);
        for words in
            ["was rolled back", "no replacement has worked since", "kubectl plimsoll restore"]
        {
            assert!(text.contains(words), "no {words:?} in {text}");
        }
    }
    space.delete(VPA, "web");
    eventually("the series to go", || {
        metrics.iter().all(|name| updater.try_metric(name, WEB).is_none()).then_some(())
    });
}
