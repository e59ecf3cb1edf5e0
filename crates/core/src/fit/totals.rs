//! A pod's total request and limit for one resource, as the API server adds them up.

use super::{
    LimitRanges,
    limit_range::{Millis, millis},
};
use crate::{PodSpec, Quantities, Requirements, Resource};

pub(super) struct Totals {
    pub(super) requests: Total,
    pub(super) limits: Total,
}

/// The part of a total that sizing does not change.
pub(super) struct Total {
    /// Sidecars, and containers that stay as they are.
    unchanged: Option<Millis>,
    /// The most in use at any moment before the containers start.
    during_init: Option<Millis>,
    /// From pod-level `spec.resources`.
    pub(super) declared: Option<Millis>,
}

impl Totals {
    pub(super) fn before_containers(resource: Resource, pod: &PodSpec) -> Self {
        Self {
            requests: Total::before_containers(resource, pod, |resources| &resources.requests),
            limits: Total::before_containers(resource, pod, |resources| &resources.limits),
        }
    }

    pub(super) fn add_unchanged(
        &mut self,
        resource: Resource,
        container: &Requirements,
        ranges: &LimitRanges,
    ) {
        let limit = container.limits[resource].or(ranges.default_limits[resource]);
        self.requests.unchanged =
            add(self.requests.unchanged, millis(container.requests[resource]));
        self.limits.unchanged = add(self.limits.unchanged, millis(limit));
    }
}

impl Total {
    fn before_containers(
        resource: Resource,
        pod: &PodSpec,
        side: fn(&Requirements) -> &Quantities,
    ) -> Self {
        let (mut sidecars, mut during_init) = (None, None);
        for init in &pod.init_containers {
            let running = add(sidecars, millis(side(&init.resources)[resource]));
            during_init = during_init.max(running);
            if init.sidecar {
                sidecars = running;
            }
        }
        let declared = pod.resources.as_ref().and_then(|pod| millis(side(pod)[resource]));
        Self { unchanged: sidecars, during_init, declared }
    }

    /// What all containers come to, given the values of those being sized.
    pub(super) fn of_containers(
        &self,
        sized: impl Iterator<Item = Option<Millis>>,
    ) -> Option<Millis> {
        sized.fold(self.unchanged, add).max(self.during_init)
    }

    /// The total that a Pod LimitRange judges.
    pub(super) fn of_pod(&self, sized: impl Iterator<Item = Option<Millis>>) -> Option<Millis> {
        self.declared.or_else(|| self.of_containers(sized))
    }
}

fn add(left: Option<Millis>, right: Option<Millis>) -> Option<Millis> {
    left.into_iter().chain(right).reduce(|left, right| left + right)
}
