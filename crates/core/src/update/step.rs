//! What can be done to a pod.

use std::iter::zip;

use super::Cost;
use crate::{Container, Pod, PodSpec, Resource};

/// An action, and what the pod's controller has to be able to spare for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub action: Action,
    pub cost: Cost,
    pub min_replicas: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Resize(Resize),
    /// With `or_delete`, a disruption budget does not save the pod.
    Evict {
        or_delete: bool,
    },
    /// Rolls out the whole workload.
    Surge,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resize {
    /// The containers whose values change, with the new ones.
    pub containers: Vec<Container>,
    /// The containers whose boost this ends.
    pub ends_boosts: Vec<String>,
    /// Whether the resize policy of one has it restart.
    pub restarts: bool,
    /// Whether any request is lower than was asked for before.
    pub lowers: bool,
}

impl Resize {
    /// What it takes for `pod` to ask for `wanted`.
    pub(super) fn towards(wanted: PodSpec, pod: &Pod) -> Self {
        let mut resize = Self::default();
        for (new, old) in zip(wanted.containers, &pod.spec.containers) {
            let (is, was) = (&new.resources, &old.resources);
            for each in Resource::ALL {
                let changes =
                    (is.requests[each], is.limits[each]) != (was.requests[each], was.limits[each]);
                resize.restarts |= changes && old.restarts_for[each];
                resize.lowers |= is.requests.amounts()[each] < was.requests.amounts()[each];
            }
            resize.containers.extend((is != was).then_some(new));
        }
        resize
    }
}
