//! From a recommendation to the resources that one pod should have.
//!
//! Each resource is solved alone. If the constraints conflict, they are relaxed in this order: the
//! target, the ratio of limit to request, the policy's minimum and maximum. The pod stays valid.

mod apply_constraints;
mod bisect;
mod boost;
mod constraints;
mod container_resource;
mod desired;
mod limit_range;
mod millis;
mod outcome;
mod pod_solver;
mod quota;
mod resize;
mod totals;

pub use boost::{Boosted, boost, why_no_boost};
pub use constraints::Constraints;
pub use limit_range::{Bounds, LimitRanges};
pub use outcome::{Fit, Reason, Sizing};
pub use quota::Quota;
pub use resize::MemoryInUse;
pub(crate) use resize::{effective_spec, end_boost, fit_in_place};
pub use totals::{Footprint, footprint};

use std::cmp::Ordering;

use crate::{Amounts, Autoscaler, ContainerRecommendation, PodSpec, Recommendation, Resource};
use apply_constraints::apply_constraints;
use desired::{DesiredPod, desired_pod};

/// The resources that `pod` should be created with.
pub fn fit(
    pod: &PodSpec,
    recommendation: &Recommendation,
    autoscaler: &Autoscaler,
    constraints: &Constraints,
) -> Fit {
    apply_constraints(
        pod,
        &desired_pod(pod, pod, recommendation, autoscaler, |entry| entry.target),
        constraints,
    )
}

/// Like [`fit`], once every step down has been taken.
pub fn final_size(
    pod: &PodSpec,
    recommendation: &Recommendation,
    autoscaler: &Autoscaler,
    constraints: &Constraints,
) -> Fit {
    let mut desired = desired_pod(pod, pod, recommendation, autoscaler, |entry| entry.target);
    for container in &mut desired {
        [&mut container.cpu, &mut container.memory]
            .into_iter()
            .flatten()
            .for_each(|it| it.step = 0);
    }
    apply_constraints(pod, &desired, constraints)
}

/// The recommendation as it applies to `pod`: target and bounds after every cap.
///
/// The bounds always enclose the target, so a pod that was just sized is never out of range.
pub fn capped(
    pod: &PodSpec,
    recommendation: &Recommendation,
    autoscaler: &Autoscaler,
    constraints: &Constraints,
) -> Recommendation {
    let target = fit(pod, recommendation, autoscaler, constraints);
    cap_bounds(&target, pod, recommendation, autoscaler, constraints, |_| true)
}

/// Like [`capped`], for a target that is already fitted. `is_wanted` is asked about the bound on each
/// side of the target. One that is not wanted is not worked out, and equals the target.
pub(crate) fn cap_bounds(
    target: &Fit,
    pod: &PodSpec,
    recommendation: &Recommendation,
    autoscaler: &Autoscaler,
    constraints: &Constraints,
    is_wanted: impl Fn(Ordering) -> bool,
) -> Recommendation {
    let desired_for = |bound: fn(&ContainerRecommendation) -> Amounts| -> DesiredPod {
        desired_pod(pod, pod, recommendation, autoscaler, |entry| {
            Amounts::from_fn(|resource| bound(entry)[resource].or(entry.target[resource]))
        })
    };
    let lower = is_wanted(Ordering::Less)
        .then(|| apply_constraints(pod, &desired_for(|entry| entry.lower_bound), constraints));
    // A lack of room stops growth. It is no reason to shrink what runs.
    let upper = is_wanted(Ordering::Greater).then(|| {
        let desired = desired_for(|entry| entry.upper_bound);
        apply_constraints(pod, &desired, &constraints.with_any_room())
    });
    let [lower, upper] = [&lower, &upper].map(|bound| bound.as_ref().unwrap_or(target));

    let containers = pod.containers.iter().enumerate().filter_map(|(index, container)| {
        let published = recommendation.container(&container.name)?;
        let request = |fit: &Fit, resource: Resource| fit.containers[index][resource].request;
        let enclosing = |given: Amounts, bound: &Fit, outer: fn(i64, i64) -> i64| {
            Amounts::from_fn(|resource| {
                given[resource]?;
                Some(outer(request(bound, resource)?, request(target, resource)?))
            })
        };
        autoscaler.sizes(container.role).then(|| ContainerRecommendation {
            name: container.name.clone(),
            target: Amounts::from_fn(|resource| request(target, resource)),
            lower_bound: enclosing(published.lower_bound, lower, i64::min),
            upper_bound: enclosing(published.upper_bound, upper, i64::max),
            uncapped_target: published.uncapped_target,
        })
    });
    Recommendation { containers: containers.collect() }
}
