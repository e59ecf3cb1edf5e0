//! Pods, cut down to what sizing them takes.

use jiff::{SignedDuration, Timestamp};

use crate::{Quantities, Requirements, replicas::Readiness};

/// The resources that a pod asks for when it is submitted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodSpec {
    pub containers: Vec<Container>,
    /// Never resized, but they count towards the pod's totals.
    pub init_containers: Vec<InitContainer>,
    /// Pod-level `spec.resources`.
    pub resources: Option<Box<Requirements>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Container {
    pub name: String,
    pub resources: Requirements,
}

#[derive(Clone, Debug, PartialEq)]
pub struct InitContainer {
    pub name: String,
    /// Whether it keeps running beside the containers.
    pub sidecar: bool,
    pub resources: Requirements,
}

/// A pod that exists.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    /// What admission saw, and so what it will see of the pod's replacement.
    pub submitted: PodSpec,
    pub containers: Vec<ContainerState>,
    pub phase: Phase,
    pub started_at: Option<Timestamp>,
    pub ready: Option<Readiness>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Pending,
    Running,
    /// Being deleted.
    Terminating,
    /// Succeeded or failed.
    Finished,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerState {
    pub name: String,
    /// The requests in force.
    pub requests: Quantities,
    pub memory_limit: Option<i64>,
    pub last_oom: Option<OomKill>,
    /// Whether it has crashed and is not ready again.
    pub failing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OomKill {
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

impl Pod {
    pub fn container(&self, name: &str) -> Option<&ContainerState> {
        self.containers.iter().find(|container| container.name == name)
    }
}

/// Whether most of these pods are crashing. The rest then carry their load, and so say nothing
/// about what the workload needs.
pub fn most_are_failing<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> bool {
    let live = pods.into_iter().filter(|pod| matches!(pod.phase, Phase::Pending | Phase::Running));
    live.map(|pod| if pod.containers.iter().any(|container| container.failing) { 1 } else { -1 })
        .sum::<i64>()
        > 0
}

impl OomKill {
    /// How long the container ran before it was killed.
    pub(crate) fn lifetime(&self) -> Option<SignedDuration> {
        Some(self.finished_at?.duration_since(self.started_at?))
    }
}
