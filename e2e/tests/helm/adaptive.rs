//! The adaptive estimator on a real container.

use base64::{Engine, prelude::BASE64_STANDARD};
use plimsoll_core::Quantity;
use serde_json::{Value, json};

use crate::{
    command::Run,
    release::{Release, is_ready, until},
    requirements::has_node,
    workloads::{autoscaler, deployment},
};

const RECOMMENDER: &str = "app.kubernetes.io/component=recommender";

#[test]
fn a_throttled_container_is_resized_in_place_and_a_new_recommender_carries_on() {
    if !has_node() {
        return;
    }
    let release = Release::install(json!({
        "recommender": { "replicas": 1, "kubeletAccess": true, "extraArgs": ["--recommender-interval=2s"] },
        "updater": { "extraArgs": ["--updater-interval=2s", "--min-replicas=1"] },
    }));
    let container = json!({
        "command": ["sh", "-c", "while [ ! -e /tmp/rest ]; do :; done; exec sleep 3600"],
        "resources": {
            "requests": { "cpu": "30m", "memory": "32Mi" },
            "limits": { "cpu": "60m", "memory": "64Mi" },
        },
    });
    let busy = deployment("default", "busy", 1, container);
    release.apply(&busy);
    let pod = || release.list("default", "pods", "app=busy").pop().unwrap_or_default();
    until("the pod", || is_ready(&pod()));
    let uid = pod()["metadata"]["uid"].take();
    let mut autoscaler = autoscaler(&busy, "InPlaceOrRecreate", "default");
    autoscaler["metadata"]["annotations"] = json!({ "plimsoll.dev/estimator": "adaptive" });
    autoscaler["spec"]["resourcePolicy"] = json!({ "containerPolicies": [{ "containerName": "app", "maxAllowed": { "cpu": "50m" } }] });
    release.apply(&autoscaler);

    let inside = |line: &str| release.kubectl(&format!("exec deployment/busy -- {line}")).run();
    let in_force = || pod()["status"]["containerStatuses"][0]["resources"]["limits"]["cpu"].take();
    until("the limit to follow the request", || in_force() == "100m");
    let status = || {
        release.get("vpa busy")["status"]["recommendation"]["containerRecommendations"][0].take()
    };
    let millis = |value: &Value| value.as_str().unwrap().parse::<Quantity>().unwrap().millis();
    until("the target to follow usage", || millis(&status()["uncappedTarget"]["cpu"]) > 80);
    inside("touch /tmp/rest");

    let state = || {
        let checkpoint = release.get("vpacheckpoint busy-app");
        let state = checkpoint["metadata"]["annotations"]["plimsoll.dev/adaptive-state"].as_str();
        let state: Value = serde_json::from_str(state.unwrap()).unwrap();
        (checkpoint["status"]["totalSamplesCount"].as_u64().unwrap(), state["cpu"]["week"].clone())
    };
    let await_samples = || {
        let (count, _) = state();
        until("more samples", || state().0 >= count + 2);
    };
    await_samples();
    let (before, (_, week)) = (status(), state());
    release.kubectl(&format!("delete pods -n plimsoll -l {RECOMMENDER}")).run();
    release.settle();
    await_samples();

    // The container rests now, so only the checkpoint knows of its peak. A new hour goes in front.
    let peaks = |week: &Value| BASE64_STANDARD.decode(week.as_str().unwrap()).unwrap();
    assert!(peaks(&state().1).ends_with(&peaks(&week)));
    for figure in ["lowerBound", "target", "uncappedTarget"] {
        assert_eq!(status()[figure], before[figure], "{figure}");
    }
    let pod = pod();
    assert_eq!(pod["metadata"]["uid"], uid);
    assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0);
    assert!(
        release.get("vpa busy")["metadata"]["annotations"]["plimsoll.dev/least-memory-limits"]
            .is_string()
    );
    assert!(
        !release.logs().unwrap().to_lowercase().contains("forbidden"),
        "the chart's RBAC falls short"
    );
}
