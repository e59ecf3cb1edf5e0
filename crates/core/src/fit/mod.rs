//! From a recommendation to the resources that one pod should have.
//!
//! Each resource is solved alone. When wishes conflict they give way in this order: the target,
//! the ratio of limit to request, the policy's minimum and maximum. Validity never does.

mod limit_range;
mod search;
mod share;
mod slot;
mod totals;

pub use limit_range::{Bounds, LimitRanges};

use crate::{
    Amounts, Autoscaler, ContainerRecommendation, PerResource, PodSpec, Recommendation, Resource,
};
use share::Problem;
use slot::Slot;
use totals::Totals;

/// What constrains a pod besides its autoscaler.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Surroundings {
    pub limit_ranges: LimitRanges,
}

/// The outcome for a pod, with its containers in the pod's order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fit {
    pub containers: Vec<PerResource<Sizing>>,
}

/// The outcome for one resource of one container. `None` leaves a value as it was submitted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sizing {
    pub request: Option<i64>,
    pub limit: Option<i64>,
    pub reasons: Vec<Reason>,
}

/// Why a request is not the target, or a limit is not in its old proportion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The policy leaves this resource or container alone.
    NotControlled,
    /// The recommendation has no value, or zero, for this resource.
    NotRecommended,
    /// The request is a fraction of a byte from the target.
    AlreadyThere,
    MinAllowed,
    MaxAllowed,
    /// The request may not pass a limit that stays as it is.
    ContainerLimit,
    ContainerRangeMin,
    ContainerRangeMax,
    ContainerRangeRatio,
    /// Raised to meet a Pod LimitRange's minimum or ratio.
    PodMinimum,
    /// Lowered to stay within a Pod LimitRange or the pod's own resources.
    PodMaximum,
    NoLimitToScale,
    LimitSaturated,
    RatioGivenUp,
    /// No values would make the pod valid.
    NothingValid,
}

/// The resources that `pod` should be created with.
pub fn fit(
    pod: &PodSpec,
    recommendation: &Recommendation,
    autoscaler: &Autoscaler,
    surroundings: &Surroundings,
) -> Fit {
    fit_to(pod, recommendation, autoscaler, surroundings, |container| container.target)
}

/// The recommendation as it applies to `pod`: target and bounds after every cap.
///
/// The bounds always enclose the target, so a pod that was just sized is never out of range.
pub fn capped(
    pod: &PodSpec,
    recommendation: &Recommendation,
    autoscaler: &Autoscaler,
    surroundings: &Surroundings,
) -> Recommendation {
    let fit_bound = |bound: fn(&ContainerRecommendation) -> Amounts| {
        fit_to(pod, recommendation, autoscaler, surroundings, |container| {
            Amounts::from_fn(|resource| bound(container)[resource].or(container.target[resource]))
        })
    };
    let target = fit(pod, recommendation, autoscaler, surroundings);
    let lower = fit_bound(|container| container.lower_bound);
    let upper = fit_bound(|container| container.upper_bound);

    let containers = pod.containers.iter().enumerate().filter_map(|(index, container)| {
        let published = recommendation.container(&container.name)?;
        let request = |fit: &Fit, resource: Resource| fit.containers[index][resource].request;
        let enclosing = |given: Amounts, bound: &Fit, outer: fn(i64, i64) -> i64| {
            Amounts::from_fn(|resource| {
                given[resource]?;
                Some(outer(request(bound, resource)?, request(&target, resource)?))
            })
        };
        Some(ContainerRecommendation {
            name: container.name.clone(),
            target: Amounts::from_fn(|resource| request(&target, resource)),
            lower_bound: enclosing(published.lower_bound, &lower, i64::min),
            upper_bound: enclosing(published.upper_bound, &upper, i64::max),
            uncapped_target: published.uncapped_target,
        })
    });
    Recommendation { containers: containers.collect() }
}

fn fit_to(
    pod: &PodSpec,
    recommendation: &Recommendation,
    autoscaler: &Autoscaler,
    surroundings: &Surroundings,
    wanted: impl Fn(&ContainerRecommendation) -> Amounts,
) -> Fit {
    let ranges = &surroundings.limit_ranges;
    let mut containers = vec![PerResource::<Sizing>::default(); pod.containers.len()];
    for resource in Resource::ALL {
        let mut totals = Totals::before_containers(resource, pod);
        let (mut slots, mut positions) = (Vec::new(), Vec::new());
        for (position, container) in pod.containers.iter().enumerate() {
            let recommended = recommendation.container(&container.name);
            let target = recommended.and_then(|recommended| wanted(recommended)[resource]);
            let policy = autoscaler.policy(&container.name);
            match Slot::new(resource, &container.resources, target, policy, pod, ranges) {
                Ok(slot) => {
                    slots.push(slot);
                    positions.push(position);
                }
                Err(reason) => {
                    totals.add_unchanged(resource, &container.resources, ranges);
                    containers[position][resource].reasons = vec![reason];
                    if container.resources.limits[resource].is_none() {
                        containers[position][resource].reasons.push(Reason::NoLimitToScale);
                    }
                }
            }
        }
        let problem = Problem { resource, slots, totals, bounds: ranges.pod[resource] };
        for (position, sizing) in positions.into_iter().zip(problem.solve()) {
            containers[position][resource] = sizing;
        }
    }
    Fit { containers }
}
