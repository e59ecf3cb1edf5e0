//! The objects of one workload, and the snapshot that borrows from them.

use std::{
    iter::zip,
    sync::{Arc, LazyLock},
};

use plimsoll_api::{
    Owner,
    autoscaler::StoredAutoscaler,
    pause::PauseScope,
    pod::{KnownPod, is_ignored, revision},
    workload::{BuiltinKind, ManagedPods, Workload},
};
use plimsoll_core::{
    Autoscaler, ResizeSupport, Shared, UpdateMode,
    breaker::Breaker,
    fit::{Constraints, Footprint},
    placement::{NodeIndex, Resources},
    trial::{Guard, Observations},
    update::{
        AutoscalerSnapshot, ControllerSnapshot, PodSnapshot, TargetSnapshot, WorkloadSnapshot,
    },
};

use super::Expectations;
use crate::cache::{ConstraintCache, PodPlacement};

/// How many of the pods before it are tried for an equal, before a pod's constraints are looked up.
const MAX_LOOK_BACK: usize = 4;

/// Stands in for an invalid autoscaler, which has no pods but may have conditions to clear.
static OFF: LazyLock<Autoscaler> =
    LazyLock::new(|| Autoscaler { mode: UpdateMode::Off, ..Autoscaler::default() });

/// An autoscaler and the pods that it sizes.
#[derive(Clone)]
pub struct WorkloadObjects {
    pub autoscaler: Arc<StoredAutoscaler>,
    pub pods: Vec<Arc<KnownPod>>,
    pub failed_pods: Vec<Arc<KnownPod>>,
    /// The answer to its guard query, if that has been asked.
    pub guard: Option<Guard>,
    pub pause: Option<PauseScope>,
    observations: Observations,
    breaker: Breaker,
    target: Option<Arc<Workload>>,
    controllers: Vec<Controller>,
}

#[derive(Clone)]
pub(super) struct Controller {
    pub(super) owner: Shared<Owner>,
    /// How many pods it has yet to create.
    pub(super) missing: u32,
    pub(super) snapshot: ControllerSnapshot,
}

/// All that a pod's constraints take from its node.
#[derive(PartialEq)]
struct NodeTraits {
    room: Option<Resources>,
    resize_support: Option<ResizeSupport>,
    is_made_for_pod: bool,
}

impl WorkloadObjects {
    pub(super) fn new(
        autoscaler: &Arc<StoredAutoscaler>,
        pause: Option<PauseScope>,
        expectations: &Expectations,
    ) -> Self {
        Self {
            autoscaler: Arc::clone(autoscaler),
            pods: Vec::new(),
            failed_pods: Vec::new(),
            guard: None,
            pause,
            observations: expectations
                .observations
                .get(&autoscaler.uid)
                .cloned()
                .unwrap_or_default(),
            breaker: expectations.breaker(autoscaler).clone(),
            target: None,
            controllers: Vec::new(),
        }
    }

    pub(super) fn add(
        &mut self,
        target: Option<Arc<Workload>>,
        controller: &Controller,
        pods: &[Arc<KnownPod>],
    ) {
        self.target = target;
        if self.controllers.last().is_none_or(|last| last.owner != controller.owner) {
            self.controllers.reserve_exact(1);
            self.controllers.push(controller.clone());
        }
        self.pods.extend_from_slice(pods);
    }

    pub fn snapshot(&self, cache: &ConstraintCache) -> WorkloadSnapshot<'_> {
        let autoscaler = Self::autoscaler_snapshot(&self.autoscaler, self.pause.is_some());
        let mut pods = Vec::<PodSnapshot<'_>>::with_capacity(self.pods.len());
        let index = cache.node_index();
        let nodes = Vec::from_iter(self.pods.iter().map(|pod| self.node_traits(pod, &index)));
        for (pod, node) in zip(&self.pods, &nodes) {
            let mut earlier = zip(zip(&self.pods, &nodes), &pods).rev().take(MAX_LOOK_BACK);
            let alike = earlier.find(|((other, its), _)| *its == node && are_alike(other, pod));
            let constraints = match alike {
                Some((_, other)) => other.constraints.clone(),
                None => self.constraints(pod, node, cache).into(),
            };
            pods.push(self.pod_with(pod, constraints, cache));
        }
        let target = self.managed().map(|target| TargetSnapshot {
            desired: BuiltinKind::of(&autoscaler.model.target).and(target.desired),
            rolling_out: target.rolling_out,
            ordered_ready: target.ordered,
            strategy: target.strategy,
            node: target.node.as_deref(),
        });
        WorkloadSnapshot {
            autoscaler,
            breaker: self.breaker.clone(),
            target: target.unwrap_or_default(),
            controllers: self.controllers.iter().map(|each| each.snapshot).collect(),
            pods,
            failed_pods: self
                .failed_pods
                .iter()
                .map(|pod| self.pod_with(pod, Shared::default(), cache))
                .collect(),
            observations: self.observations.clone(),
            guard: self.guard.as_ref(),
        }
    }

    pub fn autoscaler_snapshot(stored: &StoredAutoscaler, paused: bool) -> AutoscalerSnapshot<'_> {
        let replicas = stored.replicas.as_ref();
        AutoscalerSnapshot {
            model: stored.model.as_ref().unwrap_or(&OFF),
            recommendation: stored.effective_recommendation(),
            memory_in_use: &stored.state.memory_in_use,
            under_pressure: &stored.state.under_pressure,
            paused,
            wants_to_scale: replicas.is_some_and(|status| status.desired != status.current),
            last_scale_time: replicas.and_then(|status| status.last_scale_time),
        }
    }

    /// For a later version of one of its pods.
    pub fn pod_snapshot<'a>(&self, pod: &'a KnownPod, cache: &ConstraintCache) -> PodSnapshot<'a> {
        let node = self.node_traits(pod, &cache.node_index());
        self.pod_with(pod, self.constraints(pod, &node, cache).into(), cache)
    }

    pub fn group_of(&self, pod: &KnownPod, cache: &ConstraintCache) -> Option<String> {
        cache.group_of(pod.identity(), self.autoscaler.model.as_ref().ok()?)
    }

    /// How many pods the controller of this one wants.
    pub fn desired_replicas(&self, pod: &KnownPod) -> u32 {
        self.controllers[self.controller_index(pod)].snapshot.counts.desired
    }

    fn pod_with<'a>(
        &self,
        pod: &'a KnownPod,
        constraints: Shared<Constraints>,
        cache: &ConstraintCache,
    ) -> PodSnapshot<'a> {
        PodSnapshot {
            name: &pod.name,
            uid: &pod.uid,
            revision: revision(&pod.labels),
            created_at: pod.created_at.unwrap_or_default(),
            node: pod.node.as_deref(),
            group: self.group_of(pod, cache),
            ignored: is_ignored(&pod.labels),
            state: &pod.state,
            placement: &pod.scheduling.placement,
            constraints,
            controller: self.controller_index(pod),
        }
    }

    fn controller_index(&self, pod: &KnownPod) -> usize {
        let owns = |controller: &Controller| Some(&controller.owner) == pod.controller.as_ref();
        self.controllers.iter().position(owns).unwrap_or(0)
    }

    fn managed(&self) -> Option<&ManagedPods> {
        self.target.as_ref()?.pods.as_ref()
    }

    fn node_traits(&self, pod: &KnownPod, index: &NodeIndex) -> NodeTraits {
        let own = self.own_node(pod);
        NodeTraits {
            room: own.and_then(|node| index.room_on(node)),
            resize_support: own.and_then(|node| index.resize_support(node)),
            is_made_for_pod: pod.node.as_ref().is_some_and(|node| index.is_made_for_its_pod(node)),
        }
    }

    fn constraints(
        &self,
        pod: &KnownPod,
        node: &NodeTraits,
        cache: &ConstraintCache,
    ) -> Constraints {
        let controller = &self.controllers[self.controller_index(pod)];
        let replacement = PodPlacement {
            namespace: &pod.namespace,
            controller: &controller.owner,
            scheduling: &pod.scheduling,
            node: self.managed().and_then(|target| target.node.as_deref()),
            missing: controller.missing,
            injected: Footprint::of_injected(&pod.state.spec, &pod.state.submitted),
        };
        let current_node = self.own_node(pod).and_then(|node| cache.room_for(&replacement, node));
        let resize_support = node.resize_support.unwrap_or_default();
        let mut constraints =
            Constraints { current_node, resize_support, ..cache.of(&replacement) };
        constraints.nodes.take_if(|_| node.is_made_for_pod);
        constraints
    }

    /// The pod's node, if the pod may be resized there.
    fn own_node<'a>(&self, pod: &'a KnownPod) -> Option<&'a str> {
        let model = self.autoscaler.model.as_ref().ok()?;
        let resized = model.mode.resizes_in_place()
            || model.options.sidecars.injected
            || pod.state.is_boosted();
        if resized { pod.node.as_deref() } else { None }
    }
}

fn are_alike(one: &KnownPod, other: &KnownPod) -> bool {
    (&one.controller, &one.scheduling, &one.state.spec, &one.state.submitted)
        == (&other.controller, &other.scheduling, &other.state.spec, &other.state.submitted)
}
