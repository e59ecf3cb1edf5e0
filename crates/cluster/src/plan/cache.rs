//! The updater's caches, and the workloads in them.

use std::{collections::HashMap, sync::Arc};

use plimsoll_api::{pod::KnownPod, workload::BuiltinKind};
use plimsoll_core::{
    Phase,
    update::{ControllerKind, ControllerSnapshot, NodeRequests, Nodes, ReplicaCounts},
};

use super::{Expectations, FailedPods, WorkloadObjects, workload::Controller};
use crate::cache::{Cache, ConstraintCache, PodGroup, Pods};

pub struct UpdaterCache {
    pub cache: Arc<Cache>,
    pub pods: Arc<Pods>,
    pub failed_pods: FailedPods,
    pub constraints: ConstraintCache,
    pub expectations: Expectations,
}

impl UpdaterCache {
    /// The autoscalers in these namespaces that size some pod, are paused, or have the updater's state.
    pub async fn workloads(&self, wanted: impl Fn(&str) -> bool) -> Vec<WorkloadObjects> {
        let mut by_uid = HashMap::<String, WorkloadObjects>::new();
        let pause_of = |stored: &_| self.cache.autoscalers().pause_of(stored);
        let new =
            |stored: &Arc<_>| WorkloadObjects::new(stored, pause_of(stored), &self.expectations);
        for group in self.cache.autoscaled_groups(&self.pods, &wanted).await {
            let mut live = group.pods.clone();
            live.retain(|pod| is_live(pod) && !self.expectations.has_evicted(pod));
            let Some(controller) = self.controller(&group, &live) else { continue };
            for alike in live.chunk_by(|left, right| left.labels == right.labels) {
                let (autoscalers, labels) = (&group.autoscalers, &alike[0].labels);
                let mut chosen = autoscalers.governing(labels);
                // A boost is taken back even if its autoscaler no longer asks for any.
                if chosen.is_none() && alike.iter().any(|pod| pod.state.is_boosted()) {
                    chosen = autoscalers.matching(labels).next();
                }
                let Some((stored, _)) = chosen else { continue };
                let workload = by_uid.entry(stored.uid.clone()).or_insert_with(|| new(stored));
                workload.add(autoscalers.target_of(stored), &controller, alike);
            }
        }
        for pod in self.failed_pods.all().into_iter().filter(|pod| wanted(&pod.namespace)) {
            let Some(owner) = &pod.controller else { continue };
            let autoscalers =
                self.cache.autoscalers_of(&pod.namespace, owner).await.unwrap_or_default();
            if let Some((stored, _)) = autoscalers.governing(&pod.labels) {
                by_uid
                    .entry(stored.uid.clone())
                    .or_insert_with(|| new(stored))
                    .failed_pods
                    .push(pod);
            }
        }
        for stored in self.cache.autoscalers().all() {
            if (stored.has_update_state() || pause_of(&stored).is_some())
                && wanted(&stored.namespace)
            {
                by_uid.entry(stored.uid.clone()).or_insert_with(|| new(&stored));
            }
        }
        by_uid.into_values().collect()
    }

    /// What the pods of all workloads request of each node.
    pub fn nodes(&self) -> Nodes {
        let pods = Arc::clone(&self.pods);
        Nodes::new(self.constraints.node_index(), move || {
            NodeRequests::of(pods.all().iter().map(|pod| (pod.node.as_deref(), &pod.state)))
        })
    }

    /// Forgets the expectations that the caches have caught up with.
    pub fn prune_expectations(&mut self) {
        let pods = &self.pods;
        self.expectations.prune(self.cache.autoscalers(), |pod| latest(pods, pod).is_some());
    }

    /// The latest version of a pod, unless it is gone or going.
    pub fn latest(&self, pod: &KnownPod) -> Option<Arc<KnownPod>> {
        latest(&self.pods, pod)
    }

    fn controller(&self, group: &PodGroup, live: &[Arc<KnownPod>]) -> Option<Controller> {
        let first = live.first()?;
        let owner = first.controller.clone()?;
        let builtin = BuiltinKind::of(&owner.workload);
        let stated = group.autoscalers.desired.unwrap_or(0);
        // A controller that names no count, or whose count is only cached, wants at least the pods it has.
        let desired = match group.autoscalers.desired {
            Some(desired) if builtin.is_some() => desired,
            _ => stated.max(group.pods.len() as u32).max(self.expectations.desired(first)),
        };
        let scheduled = live.iter().filter(|pod| pod.node.is_some()).map(|pod| &pod.state);
        let kind = match builtin {
            Some(BuiltinKind::ReplicaSet) => ControllerKind::ReplicaSet,
            Some(BuiltinKind::StatefulSet) => ControllerKind::StatefulSet,
            Some(BuiltinKind::DaemonSet) => ControllerKind::DaemonSet,
            _ => ControllerKind::Other,
        };
        let counts = ReplicaCounts::new(desired, scheduled);
        Some(Controller {
            owner,
            missing: stated.saturating_sub(live.len() as u32),
            snapshot: ControllerSnapshot { kind, counts, retries: group.autoscalers.retries },
        })
    }
}

fn is_live(pod: &KnownPod) -> bool {
    matches!(pod.state.phase, Phase::Pending | Phase::Running)
}

fn latest(pods: &Pods, pod: &KnownPod) -> Option<Arc<KnownPod>> {
    pods.get(&pod.namespace, &pod.name).filter(|now| now.uid == pod.uid && is_live(now))
}
