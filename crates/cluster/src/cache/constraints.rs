//! What constrains pods: LimitRanges, ResourceQuotas and the size of the nodes.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{self as core, LimitRange, ResourceQuota},
};
use kube::core::ApiResource;
use parking_lot::Mutex;
use plimsoll_api::{
    DaemonSetObject, LimitRangeObject, NodeObject, Owner, QuotaObject, Scheduling, ScopedQuota,
    workload::BuiltinKind,
};
use plimsoll_core::{
    Autoscaler, PodIdentity, ResizeSupport,
    fit::{Constraints, Footprint, LimitRanges},
    placement::{DaemonSetPod, Node, NodeIndex, Resources, plus},
};

use super::{Store, Watches};

/// Keeps the time spent on following changes to the nodes to one part in this many.
const REBUILD_COST_RATIO: u32 = 100;

pub struct ConstraintCache {
    limit_ranges: Arc<Store<LimitRanges>>,
    quotas: Arc<Store<ScopedQuota>>,
    nodes: Arc<Store<Node>>,
    daemons: Arc<Store<DaemonSetPod>>,
    /// A node that the cluster can add on demand.
    on_demand: Option<Resources>,
    node_index: Mutex<Option<BuiltIndex>>,
}

struct BuiltIndex {
    node_index: Arc<NodeIndex>,
    revisions: [u64; 2],
    at: Instant,
    took: Duration,
}

/// A pod that is to be created.
#[derive(Clone, Copy)]
pub struct PodPlacement<'a> {
    pub namespace: &'a str,
    pub controller: &'a Owner,
    pub scheduling: &'a Scheduling,
    /// The node that it names, and so is not scheduled to.
    pub node: Option<&'a str>,
    /// As in [`Constraints`].
    pub missing: u32,
    pub injected: Footprint,
}

impl ConstraintCache {
    /// What a component may not read does not constrain it, as under the VPA's own RBAC.
    pub fn start(watches: &Watches, on_demand: Option<Resources>) -> Self {
        let (optional, everywhere) = (watches.optional(), watches.optional().everywhere());
        let ranges = ApiResource::erase::<LimitRange>(&());
        let quotas = ApiResource::erase::<ResourceQuota>(&());
        let daemons = ApiResource::erase::<DaemonSet>(&());
        Self {
            limit_ranges: watches.store(ranges, |object: LimitRangeObject| Some(object.rules())),
            quotas: optional.store(quotas, QuotaObject::into_scoped),
            nodes: everywhere.store(ApiResource::erase::<core::Node>(&()), NodeObject::into_node),
            daemons: everywhere.store(daemons, |object: DaemonSetObject| Some(object.into())),
            on_demand,
            node_index: Mutex::default(),
        }
    }

    pub fn of(&self, pod: &PodPlacement<'_>) -> Constraints {
        let ranges = self.limit_ranges.in_namespace(pod.namespace);
        let quotas = self.quotas.in_namespace(pod.namespace);
        let covering = quotas.iter().filter_map(|quota| quota.covering(pod.scheduling));
        Constraints {
            limit_ranges: ranges.iter().map(|range| **range).collect(),
            quotas: covering.cloned().collect(),
            missing: pod.missing,
            nodes: self.rooms_for(pod),
            current_node: None,
            resize_support: self.resize_support(pod),
            injected: pod.injected,
        }
    }

    pub fn group_of(&self, pod: PodIdentity<'_>, autoscaler: &Autoscaler) -> Option<String> {
        autoscaler.group_of(pod, |node, key| self.nodes.get("", node)?.labels.get(key).cloned())
    }

    /// What the other DaemonSets leave of a node.
    pub(crate) fn room_for(&self, pod: &PodPlacement<'_>, node: &str) -> Option<Resources> {
        Some(plus(self.node_index().room_on(node)?, self.own_share(pod)?))
    }

    fn resize_support(&self, pod: &PodPlacement<'_>) -> ResizeSupport {
        let Scheduling { placement, is_windows, .. } = pod.scheduling;
        match pod.node {
            _ if *is_windows => ResizeSupport::None,
            Some(node) => self.node_index().resize_support(node).unwrap_or_default(),
            None if self.node_index().none_resizes(placement) => ResizeSupport::None,
            None => ResizeSupport::default(),
        }
    }

    fn rooms_for(&self, pod: &PodPlacement<'_>) -> Option<Vec<Resources>> {
        let (node_index, own) = (self.node_index(), self.own_share(pod)?);
        let mut rooms = match pod.node {
            Some(node) => vec![node_index.room_on(node)?],
            None => node_index.rooms_for(&pod.scheduling.placement),
        };
        if is_daemon(pod) {
            rooms.iter_mut().for_each(|room| *room = plus(*room, own));
            return Some(rooms).filter(|rooms| !rooms.is_empty());
        }
        if pod.node.is_none() {
            rooms.extend(self.on_demand);
        }
        Some(rooms).filter(|rooms| !(rooms.is_empty() && node_index.is_empty()))
    }

    /// What has been taken off every node for the pod's own DaemonSet, if it has one.
    fn own_share(&self, pod: &PodPlacement<'_>) -> Option<Resources> {
        if !is_daemon(pod) {
            return Some(Resources::default());
        }
        Some(self.daemons.get(pod.namespace, &pod.controller.workload.name)?.requests)
    }

    pub(crate) fn node_index(&self) -> Arc<NodeIndex> {
        let revisions = [self.nodes.revision(), self.daemons.revision()];
        let mut built = self.node_index.lock();
        built.take_if(|last| {
            last.revisions != revisions && last.at.elapsed() >= last.took * REBUILD_COST_RATIO
        });
        let built = built.get_or_insert_with(|| {
            let at = Instant::now();
            let node_index =
                Arc::new(NodeIndex::new(self.nodes.all(), &self.daemons.all(), self.on_demand));
            BuiltIndex { node_index, revisions, at, took: at.elapsed() }
        });
        Arc::clone(&built.node_index)
    }
}

fn is_daemon(pod: &PodPlacement<'_>) -> bool {
    BuiltinKind::of(&pod.controller.workload) == Some(BuiltinKind::DaemonSet)
}
