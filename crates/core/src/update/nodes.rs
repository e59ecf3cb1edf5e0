//! What all pods request of each node, kept up to date through a pass.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use crate::{
    Pod, PodSpec, ResizeState, Shared,
    fit::footprint,
    placement::{NodeIndex, Placement, Resources, minus, plus},
};

pub struct Nodes {
    pub(super) index: Arc<NodeIndex>,
    /// Summing up takes a look at every pod, and most passes change none.
    requests: LazyLock<NodeRequests, Box<dyn FnOnce() -> NodeRequests + Send>>,
}

#[derive(Debug, Default)]
pub struct NodeRequests {
    by_node: HashMap<String, Resources>,
    has_unschedulable_pod: bool,
}

/// A pod's own node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeRoom {
    pub allocatable: Resources,
    /// What the other pods leave.
    pub available: Resources,
    /// Whether some pod in the cluster waits for room.
    pub others_wait: bool,
}

impl NodeRequests {
    /// `pods` are all that are known, of any workload or none, each with its node.
    pub fn of<'a>(pods: impl IntoIterator<Item = (Option<&'a str>, &'a Pod)>) -> Self {
        let mut requests = Self::default();
        // Siblings come in a row, and share their spec.
        let mut last = None::<(&Shared<PodSpec>, Resources)>;
        for (node, pod) in pods {
            requests.has_unschedulable_pod |= pod.unschedulable_since.is_some();
            let Some(node) = node else { continue };
            let size = match last {
                _ if pod.resizing.is_some() => requested_by(pod),
                Some((spec, size)) if *spec == pod.spec => size,
                _ => last.insert((&pod.spec, requested_by(pod))).1,
            };
            requests.add(node, size);
        }
        requests
    }

    fn add(&mut self, node: &str, size: Resources) {
        match self.by_node.get_mut(node) {
            Some(sum) => *sum = plus(*sum, size),
            None => drop(self.by_node.insert(node.to_owned(), size)),
        }
    }
}

impl Default for Nodes {
    fn default() -> Self {
        Self::new(Arc::default(), NodeRequests::default)
    }
}

impl Nodes {
    pub fn new(
        index: Arc<NodeIndex>,
        requests: impl FnOnce() -> NodeRequests + Send + 'static,
    ) -> Self {
        Self { index, requests: LazyLock::new(Box::new(requests)) }
    }

    pub(super) fn add(&mut self, node: &str, size: Resources) {
        self.requests.add(node, size);
    }

    pub(super) fn room_for(&self, pod: &Pod, node: &str) -> Option<NodeRoom> {
        let allocatable = self.index.allocatable(node)?;
        let available = plus(minus(allocatable, self.requested_on(node)), requested_by(pod));
        Some(NodeRoom { allocatable, available, others_wait: self.requests.has_unschedulable_pod })
    }

    /// Whether a node would take a pod of this size now, once `old` has left its own.
    pub(super) fn has_room_now(
        &self,
        placement: &Placement,
        node_name: Option<&str>,
        size: Resources,
        old: (&str, &Pod),
    ) -> bool {
        self.index.has_room(placement, node_name, size, |node| {
            // The index has taken DaemonSets off already.
            let whole = self.index.allocatable(node).zip(self.index.room_on(node));
            let daemons = whole.map_or(Resources::default(), |(all, left)| minus(all, left));
            let freed = if node == old.0 { requested_by(old.1) } else { Resources::default() };
            let others = minus(minus(self.requested_on(node), freed), daemons);
            Resources::from_fn(|each| others[each].max(0))
        })
    }

    fn requested_on(&self, node: &str) -> Resources {
        self.requests.by_node.get(node).copied().unwrap_or_default()
    }
}

/// As the scheduler counts it: during a resize the larger size, unless that is infeasible.
/// <https://github.com/kubernetes/component-helpers/blob/v0.34.3/resource/helpers.go>
pub(super) fn requested_by(pod: &Pod) -> Resources {
    let asked = footprint(&pod.spec).requests();
    let Some(resizing) = pod.resizing else { return asked };
    let mut spec = PodSpec::clone(&pod.spec);
    for container in &mut spec.containers {
        if let Some(state) = pod.container(&container.name) {
            container.resources.requests = state.requests;
        }
    }
    let actual = footprint(&spec).requests();
    match resizing.state {
        ResizeState::Infeasible => actual,
        _ => Resources::from_fn(|each| asked[each].max(actual[each])),
    }
}
