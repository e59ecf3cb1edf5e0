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
    fit::{Footprint, LimitRanges, Surroundings},
    placement::{Daemon, Fleet, Node, Room, holds, less, plus},
};

use super::{Store, Watches};

/// Keeps the time spent on following changes to the nodes to one part in this many.
const FLEET_REST: u32 = 100;

pub struct Constraints {
    limit_ranges: Arc<Store<LimitRanges>>,
    quotas: Arc<Store<ScopedQuota>>,
    nodes: Arc<Store<Node>>,
    daemons: Arc<Store<Daemon>>,
    /// A node that the cluster can add on demand.
    declared: Option<Room>,
    fleet: Mutex<Option<BuiltFleet>>,
}

struct BuiltFleet {
    fleet: Arc<Fleet>,
    revisions: [u64; 2],
    at: Instant,
    took: Duration,
}

/// A pod that is to be created.
#[derive(Clone, Copy)]
pub struct Applicant<'a> {
    pub namespace: &'a str,
    pub controller: &'a Owner,
    pub scheduling: &'a Scheduling,
    /// The node that it names, and so is not scheduled to.
    pub node: Option<&'a str>,
    /// As in [`Surroundings`].
    pub missing: u32,
    pub injected: Footprint,
}

impl Constraints {
    /// What a component may not read does not constrain it, as under the VPA's own RBAC.
    pub fn start(watches: &Watches, declared: Option<Room>) -> Self {
        let (optional, everywhere) = (watches.optional(), watches.optional().everywhere());
        Self {
            limit_ranges: watches.fill(
                Store::default(),
                ApiResource::erase::<LimitRange>(&()),
                "",
                |object: LimitRangeObject, _| Some(object.rules()),
            ),
            quotas: optional.fill(
                Store::default(),
                ApiResource::erase::<ResourceQuota>(&()),
                "",
                |object: QuotaObject, _| object.into_scoped(),
            ),
            nodes: everywhere.fill(
                Store::default(),
                ApiResource::erase::<core::Node>(&()),
                "",
                |object: NodeObject, _| object.into_node(),
            ),
            daemons: everywhere.fill(
                Store::default(),
                ApiResource::erase::<DaemonSet>(&()),
                "",
                |object: DaemonSetObject, _| Some(object.into()),
            ),
            declared,
            fleet: Mutex::default(),
        }
    }

    pub fn of(&self, pod: &Applicant<'_>) -> Surroundings {
        let ranges = self.limit_ranges.in_namespace(pod.namespace);
        let quotas = self.quotas.in_namespace(pod.namespace);
        Surroundings {
            limit_ranges: ranges.iter().map(|range| **range).collect(),
            quotas: quotas.iter().filter_map(|it| it.covering(pod.scheduling)).cloned().collect(),
            missing: pod.missing,
            nodes: self.rooms_for(pod),
            home: None,
            injected: pod.injected,
        }
    }

    /// The room that a pod has on the node that it runs on.
    pub(crate) fn home(&self, pod: &Applicant<'_>, node: &str) -> Option<Room> {
        Some(plus(self.fleet().room_on(node)?, self.own_share(pod)?))
    }

    /// Whether a pod of this size could be placed, with so much `taken` on each node by its siblings.
    /// Other pods are not counted: a cluster may move them, or add a node like those that it has.
    pub(crate) fn has_room(
        &self,
        pod: &Applicant<'_>,
        size: Room,
        taken: impl Fn(&str) -> Room,
    ) -> bool {
        let fleet = self.fleet();
        match pod.node {
            _ if is_daemon(pod) || fleet.is_empty() => true,
            Some(node) => fleet.room_on(node).is_none_or(|it| holds(less(it, taken(node)), size)),
            None => {
                self.declared.is_some_and(|room| holds(room, size))
                    || fleet.has_room(&pod.scheduling.placement, size, taken)
            }
        }
    }

    fn rooms_for(&self, pod: &Applicant<'_>) -> Option<Vec<Room>> {
        let (fleet, own) = (self.fleet(), self.own_share(pod)?);
        let mut rooms = match pod.node {
            Some(node) => vec![fleet.room_on(node)?],
            None => fleet.rooms_for(&pod.scheduling.placement),
        };
        if is_daemon(pod) {
            rooms.iter_mut().for_each(|room| *room = plus(*room, own));
            return Some(rooms).filter(|rooms| !rooms.is_empty());
        }
        rooms.extend(self.declared.filter(|_| pod.node.is_none()));
        Some(rooms).filter(|rooms| !(rooms.is_empty() && fleet.is_empty()))
    }

    /// What has been taken off every node for the pod's own DaemonSet, if it has one.
    fn own_share(&self, pod: &Applicant<'_>) -> Option<Room> {
        match is_daemon(pod) {
            true => Some(self.daemons.get(pod.namespace, &pod.controller.workload.name)?.requests),
            false => Some(Room::default()),
        }
    }

    fn fleet(&self) -> Arc<Fleet> {
        let revisions = [self.nodes.revision(), self.daemons.revision()];
        let mut built = self.fleet.lock();
        built.take_if(|it| it.revisions != revisions && it.at.elapsed() >= it.took * FLEET_REST);
        let built = built.get_or_insert_with(|| {
            let at = Instant::now();
            let fleet = Arc::new(Fleet::new(self.nodes.all(), &self.daemons.all()));
            BuiltFleet { fleet, revisions, at, took: at.elapsed() }
        });
        Arc::clone(&built.fleet)
    }
}

fn is_daemon(pod: &Applicant<'_>) -> bool {
    BuiltinKind::of(&pod.controller.workload) == Some(BuiltinKind::DaemonSet)
}
