//! What is read from pods.
#![cfg(test)]

use plimsoll_api::pod::{ORIGINAL_RESOURCES, PodObject, original_resources};
use plimsoll_core::Amounts;
use serde_json::{Value, json};

fn read(pod: Value) -> PodObject {
    serde_json::from_value(pod).unwrap()
}

#[test]
fn the_first_format_of_the_original_resources_opens_whole() {
    let stored: Value = serde_json::from_str(include_str!(
        "../../../testdata/formats/pod-original-resources-v1.json"
    ))
    .unwrap();
    let pod = read(stored.clone()).into_known().state;
    assert_eq!(
        original_resources(&pod.submitted),
        stored["metadata"]["annotations"][ORIGINAL_RESOURCES]
    );
    assert_eq!(
        pod.containers[0].requests.amounts(),
        Amounts { cpu: Some(250), memory: Some(333 << 20) }
    );
}

#[test]
fn a_garbled_annotation_falls_back_on_the_spec() {
    let containers = json!([{ "name": "app", "resources": { "requests": { "cpu": 1 } } }]);
    let pod = read(
        json!({ "metadata": { "annotations": { ORIGINAL_RESOURCES: "{" } }, "spec": { "containers": containers } }),
    );
    assert_eq!(pod.spec(), *pod.into_known().state.submitted);
}

#[test]
fn the_controller_is_told_from_other_owners_and_from_kinds_of_the_same_name() {
    let controller = |api_version: &str, kind: &str| {
        let owners = json!([
            { "apiVersion": "v1", "kind": "ConfigMap", "name": "other" },
            { "apiVersion": api_version, "kind": kind, "name": "web", "controller": true },
        ]);
        read(json!({ "metadata": { "ownerReferences": owners } }))
            .controller()
            .map(|owner| owner.workload.group)
    };
    assert_eq!(controller("apps/v1", "StatefulSet").unwrap(), "apps");
    assert_eq!(controller("extensions/v1beta1", "ReplicaSet").unwrap(), "apps");
    assert_eq!(controller("apps.example.com/v1", "StatefulSet").unwrap(), "apps.example.com");
    assert_eq!(controller("v1", "Node"), None);
}
