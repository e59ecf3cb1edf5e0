//! Objects for tests to create, and ways to read them.

use jiff::{SignedDuration, Timestamp};
use plimsoll_core::{Quantity, Resource};
use serde_json::{Value, json};

use super::NODE;

/// `base` with `changes` merged in.
pub fn with(mut base: Value, changes: Value) -> Value {
    json_patch::merge(&mut base, &changes);
    base
}

/// A pod with the container `app`, which requests 100m and 100Mi.
pub fn template(app: &str) -> Value {
    let container = json!({ "name": "app", "image": "none", "resources": { "requests": { "cpu": "100m", "memory": "100Mi" } } });
    json!({
        "metadata": { "labels": { "app": app } },
        "spec": { "nodeName": NODE, "terminationGracePeriodSeconds": 0, "containers": [container] },
    })
}

/// What gives a template's container these resources, each as `request/limit`.
pub fn sized(cpu: &str, memory: &str) -> Value {
    let mut resources = json!({});
    for (name, pair) in [("cpu", cpu), ("memory", memory)] {
        for (side, value) in ["requests", "limits"].into_iter().zip(pair.split_terminator('/')) {
            resources[side][name] = value.into();
        }
    }
    json!({ "spec": { "containers": [{ "name": "app", "image": "none", "resources": resources }] } })
}

/// A Deployment, or another kind of the same shape.
pub fn workload(kind: &str, name: &str, replicas: u32) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": { "name": name },
        "spec": { "replicas": replicas, "selector": { "matchLabels": { "app": name } }, "template": template(name) },
    })
}

pub fn controlled_by(owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    let reference = json!({ "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true });
    json!({ "metadata": { "ownerReferences": [reference] } })
}

/// A pod of a stored object, made without a controller's help.
pub fn pod_of(owner: &Value) -> Value {
    let pod = with(
        template(name(owner)),
        json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "generateName": "pod-" } }),
    );
    with(pod, controlled_by(owner))
}

/// Targets the Deployment of the same name, unless `spec` says otherwise.
pub fn autoscaler(name: &str, spec: Value) -> Value {
    let target =
        json!({ "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": name } });
    json!({ "apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler", "metadata": { "name": name }, "spec": with(target, spec) })
}

pub fn mode(mode: &str) -> Value {
    json!({ "updatePolicy": { "updateMode": mode } })
}

pub fn target_ref(object: &Value) -> Value {
    json!({ "targetRef": { "apiVersion": object["apiVersion"], "kind": object["kind"], "name": name(object) } })
}

pub fn limit_range(items: Value) -> Value {
    json!({ "apiVersion": "v1", "kind": "LimitRange", "metadata": { "name": "limits" }, "spec": { "limits": items } })
}

/// Eight days and 10,000 samples of the container `app`, at about 2 cores and 4 GiB.
pub fn checkpoint(autoscaler: &str) -> Value {
    let ago = |hours| format!("{:.0}", Timestamp::now() - SignedDuration::from_hours(hours));
    let histogram = |bucket: &str, weight| json!({ "referenceTimestamp": ago(1), "bucketWeights": { bucket: 10000 }, "totalWeight": weight });
    json!({
        "apiVersion": "autoscaling.k8s.io/v1",
        "kind": "VerticalPodAutoscalerCheckpoint",
        "metadata": { "name": format!("{autoscaler}-app") },
        "spec": { "vpaObjectName": autoscaler, "containerName": "app" },
        "status": {
            "version": "v3",
            "lastUpdateTime": ago(1),
            "firstSampleStart": ago(8 * 24),
            "lastSampleStart": ago(1),
            "totalSamplesCount": 10000,
            "cpuHistogram": histogram("49", 2000),
            "memoryHistogram": histogram("63", 20),
        },
    })
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn amount(resource: Resource, list: &Value) -> Option<i64> {
    Some(resource.amount(list[resource.name()].as_str()?.parse::<Quantity>().unwrap()))
}

/// The millicores and bytes in a map of resources.
pub fn amounts(list: &Value) -> (Option<i64>, Option<i64>) {
    (amount(Resource::Cpu, list), amount(Resource::Memory, list))
}

/// The CPU request of a pod's first container.
pub fn cpu_request(pod: &Value) -> i64 {
    amount(Resource::Cpu, &pod["spec"]["containers"][0]["resources"]["requests"]).unwrap()
}
