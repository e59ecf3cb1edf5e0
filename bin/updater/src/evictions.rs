//! What the updater has lately done, which its caches may not show.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use plimsoll_api::pod::KnownPod;
use plimsoll_core::WorkloadRef;

/// As long as a custom controller's replica count is cached.
const GROUP_MEMORY: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub(crate) struct Evictions {
    /// By UID, the evicted pods that the cache still shows as live.
    pods: HashMap<String, Arc<KnownPod>>,
    /// By namespace and controller, how many pods it was taken to want at its last eviction.
    groups: HashMap<(String, WorkloadRef), (u32, Instant)>,
}

impl Evictions {
    pub(crate) fn note(&mut self, pod: Arc<KnownPod>, desired: u32) {
        self.groups.extend(group_of(&pod).map(|group| (group, (desired, Instant::now()))));
        self.pods.insert(pod.uid.clone(), pod);
    }

    pub(crate) fn tidy(&mut self, looks_live: impl Fn(&KnownPod) -> bool) {
        self.pods.retain(|_, pod| looks_live(pod));
        self.groups.retain(|_, (_, at)| at.elapsed() < GROUP_MEMORY);
    }

    pub(crate) fn contains(&self, pod: &KnownPod) -> bool {
        self.pods.contains_key(&pod.uid)
    }

    /// Without this, a group that is judged by its own size would lose half of the rest in each pass.
    pub(crate) fn size_before(&self, member: &KnownPod) -> u32 {
        group_of(member)
            .and_then(|group| self.groups.get(&group))
            .map_or(0, |&(desired, _)| desired)
    }
}

fn group_of(pod: &KnownPod) -> Option<(String, WorkloadRef)> {
    Some((pod.namespace.clone(), pod.controller.as_ref()?.workload.clone()))
}
