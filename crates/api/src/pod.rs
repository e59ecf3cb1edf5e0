//! Pods, and the annotations that admission leaves on them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, ObjectReference};
use kube::core::ApiResource;
use plimsoll_core::{
    Container, ContainerState, InitContainer, OomKill, Phase, Pod, PodSpec,
    replicas::{Readiness, ReadyStatus, ReplicaPod},
};
use serde::{Deserialize, de::IgnoredAny};

use crate::{
    Labels, Owner,
    metadata::{Metadata, object_reference},
    quantity::ResourcesObject,
};

/// The names of the containers that admission saw, joined by `, `.
pub const OBSERVED_CONTAINERS: &str = "vpaObservedContainers";
/// What admission changed, in words.
pub const UPDATES: &str = "vpaUpdates";
/// The submitted requests and limits by container, init containers included, as JSON.
pub const ORIGINAL_RESOURCES: &str = "plimsoll.dev/original-resources";

/// Whether a pod has the label that keeps it from being patched or evicted.
pub fn is_ignored(labels: &Labels) -> bool {
    labels.get("plimsoll.dev/ignore").is_some_and(|value| value == "true")
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodObject {
    metadata: Metadata<Annotations>,
    spec: Spec,
    status: Option<Status>,
}

#[derive(Debug, Default, Deserialize)]
struct Annotations {
    #[serde(rename = "vpaObservedContainers")]
    observed_containers: Option<String>,
    #[serde(rename = "plimsoll.dev/original-resources")]
    original_resources: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    containers: Vec<ContainerObject>,
    init_containers: Option<Vec<ContainerObject>>,
    resources: Option<ResourcesObject>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerObject {
    name: String,
    resources: Option<ResourcesObject>,
    restart_policy: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    start_time: Option<Timestamp>,
    conditions: Option<Vec<Condition>>,
    container_statuses: Option<Vec<ContainerStatus>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    resources: Option<ResourcesObject>,
    ready: bool,
    restart_count: i64,
    state: State,
    last_state: State,
}

#[derive(Debug, Default, Deserialize)]
struct State {
    running: Option<IgnoredAny>,
    terminated: Option<Termination>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Termination {
    reason: Option<String>,
    started_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
}

/// A pod in the cluster: who it is, and the state that decisions rest on.
#[derive(Clone, Debug, PartialEq)]
pub struct KnownPod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub labels: Labels,
    pub controller: Option<Owner>,
    pub node: Option<String>,
    pub created_at: Option<Timestamp>,
    pub state: Pod,
}

impl KnownPod {
    pub fn for_replicas(&self) -> ReplicaPod {
        let Pod { submitted, containers, phase, started_at, ready } = &self.state;
        let containers = containers.iter().map(|each| (each.name.clone(), each.requests));
        let sidecars = submitted.init_containers.iter().filter(|each| each.sidecar);
        ReplicaPod {
            name: self.name.clone(),
            phase: *phase,
            started_at: *started_at,
            ready: *ready,
            requests: containers
                .chain(sidecars.map(|each| (each.name.clone(), each.resources.requests)))
                .collect(),
            pod_requests: submitted.resources.as_ref().map(|pod| pod.requests).unwrap_or_default(),
        }
    }

    pub fn object_reference(&self) -> ObjectReference {
        object_reference(
            ApiResource::erase::<core::Pod>(&()),
            &self.namespace,
            &self.name,
            &self.uid,
        )
    }
}

/// Which of the objects above a container's resource values are there, for a JSON patch to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResourceParents {
    pub resources: bool,
    pub requests: bool,
    pub limits: bool,
}

impl PodObject {
    pub fn controller(&self) -> Option<Owner> {
        self.metadata.controller()
    }

    pub fn labels(&self) -> &Labels {
        static NONE: Labels = Labels::new();
        self.metadata.labels.as_ref().unwrap_or(&NONE)
    }

    pub fn has_annotations(&self) -> bool {
        self.metadata.annotations.is_some()
    }

    /// One entry for each container.
    pub fn resource_parents(&self) -> impl Iterator<Item = ResourceParents> {
        self.spec.containers.iter().map(|container| ResourceParents {
            resources: container.resources.is_some(),
            requests: container.resources.is_some_and(|resources| resources.requests.is_some()),
            limits: container.resources.is_some_and(|resources| resources.limits.is_some()),
        })
    }

    /// The resources in the spec.
    pub fn spec(&self) -> PodSpec {
        let resources =
            |container: &ContainerObject| container.resources.unwrap_or_default().into();
        let containers = self.spec.containers.iter();
        let init_containers = self.spec.init_containers.iter().flatten();
        PodSpec {
            containers: containers
                .map(|each| Container { name: each.name.clone(), resources: resources(each) })
                .collect(),
            init_containers: init_containers
                .map(|each| InitContainer {
                    name: each.name.clone(),
                    sidecar: each.restart_policy.as_deref() == Some("Always"),
                    resources: resources(each),
                })
                .collect(),
            resources: self.spec.resources.map(|resources| Box::new(resources.into())),
        }
    }

    pub fn into_known(mut self) -> KnownPod {
        let status = self.status.take().unwrap_or_default();
        let mut spec = self.spec();
        let mut containers = Vec::with_capacity(spec.containers.len());
        for Container { name, resources } in &mut spec.containers {
            let status =
                status.container_statuses.iter().flatten().find(|status| status.name == *name);
            let in_force = status.and_then(|status| status.resources);
            if let Some(in_force) = in_force.filter(|resources| resources.requests.is_some()) {
                *resources = in_force.into();
            }
            let last_oom = status.and_then(|status| status.state.oom().or(status.last_state.oom()));
            containers.push(ContainerState {
                name: name.clone(),
                requests: resources.requests,
                memory_limit: resources.limits.amounts().memory,
                last_oom,
                failing: status.is_some_and(ContainerStatus::is_failing),
            });
        }
        if let Some(annotations) = &self.metadata.annotations {
            annotations.rewind(&mut spec);
        }
        let phase = match status.phase.as_str() {
            "Succeeded" | "Failed" => Phase::Finished,
            _ if self.metadata.deletion_timestamp.is_some() => Phase::Terminating,
            "Pending" | "" => Phase::Pending,
            _ => Phase::Running,
        };
        KnownPod {
            controller: self.controller(),
            namespace: self.metadata.namespace,
            name: self.metadata.name,
            uid: self.metadata.uid,
            created_at: self.metadata.creation_timestamp,
            labels: self.metadata.labels.unwrap_or_default(),
            node: self.spec.node_name.filter(|node| !node.is_empty()),
            state: Pod {
                submitted: spec,
                containers,
                phase,
                started_at: status.start_time,
                ready: status.readiness(),
            },
        }
    }
}

impl Status {
    fn readiness(&self) -> Option<Readiness> {
        let ready =
            self.conditions.iter().flatten().find(|condition| condition.r#type == "Ready")?;
        let status = match ready.status.as_str() {
            "True" => ReadyStatus::True,
            "False" => ReadyStatus::False,
            _ => ReadyStatus::Unknown,
        };
        Some(Readiness { status, since: ready.last_transition_time })
    }
}

impl ContainerStatus {
    /// A container that restarted once and now fails its probe is more likely overloaded than broken.
    fn is_failing(&self) -> bool {
        !self.ready && self.restart_count >= if self.state.running.is_some() { 3 } else { 1 }
    }
}

impl State {
    fn oom(&self) -> Option<OomKill> {
        let killed =
            self.terminated.as_ref().filter(|end| end.reason.as_deref() == Some("OOMKilled"))?;
        Some(OomKill { started_at: killed.started_at, finished_at: killed.finished_at })
    }
}

impl Annotations {
    /// Takes a pod back to what admission saw. An annotation that does not parse is ignored.
    fn rewind(&self, spec: &mut PodSpec) {
        let observed = self.observed_containers.as_deref().map(|list| list.split(", "));
        if let Some(observed) = observed.filter(|names| names.clone().all(is_container_name)) {
            spec.containers.retain(|container| observed.clone().any(|name| name == container.name));
        }
        let original: BTreeMap<String, ResourcesObject> = self
            .original_resources
            .as_deref()
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default();
        if !original.is_empty() {
            spec.init_containers.retain(|init| original.contains_key(&init.name));
        }
        for container in &mut spec.containers {
            if let Some(&resources) = original.get(&container.name) {
                container.resources = resources.into();
            }
        }
    }
}

fn is_container_name(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}

/// The value of [`OBSERVED_CONTAINERS`].
pub fn observed_containers(spec: &PodSpec) -> String {
    spec.containers.iter().map(|container| container.name.as_str()).collect::<Vec<_>>().join(", ")
}

/// The value of [`ORIGINAL_RESOURCES`].
pub fn original_resources(spec: &PodSpec) -> String {
    let containers = spec.containers.iter().map(|each| (&each.name, each.resources));
    let init_containers = spec.init_containers.iter().map(|each| (&each.name, each.resources));
    let by_name: BTreeMap<_, ResourcesObject> = containers
        .chain(init_containers)
        .map(|(name, resources)| (name, resources.into()))
        .collect();
    serde_json::to_string(&by_name).unwrap_or_default()
}
