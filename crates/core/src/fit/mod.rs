//! From a recommendation to the resources that one pod should have.
//!
//! Each resource is solved alone. When wishes conflict they give way in this order: the target,
//! the ratio of limit to request, the policy's minimum and maximum. Validity never does.

mod boost;
mod grant;
mod limit_range;
mod outcome;
mod quota;
mod resize;
mod search;
mod share;
mod slot;
mod surroundings;
mod totals;
mod wish;

pub use boost::{Boosted, boost};
pub use limit_range::{Bounds, LimitRanges};
pub use outcome::{Fit, Reason, Sizing};
pub use quota::Quota;
pub use resize::{MemoryInUse, Unresizable};
pub(crate) use resize::{end_boost, refit, standing};
pub use surroundings::{Obstacle, Surroundings};
pub use totals::{Footprint, footprint};

use crate::{Amounts, Autoscaler, ContainerRecommendation, PodSpec, Recommendation, Resource};
use grant::grant;
use wish::{Wishes, wishes};

/// The resources that `pod` should be created with.
pub fn fit(
    pod: &PodSpec,
    recommendation: &Recommendation,
    autoscaler: &Autoscaler,
    surroundings: &Surroundings,
) -> Fit {
    grant(pod, &wishes(pod, recommendation, autoscaler, |entry| entry.target), surroundings)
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
    let target = fit(pod, recommendation, autoscaler, surroundings);
    enclose(&target, pod, recommendation, autoscaler, surroundings)
}

/// Like [`capped`], for a target that is already fitted.
pub(crate) fn enclose(
    target: &Fit,
    pod: &PodSpec,
    recommendation: &Recommendation,
    autoscaler: &Autoscaler,
    surroundings: &Surroundings,
) -> Recommendation {
    let wish_for = |bound: fn(&ContainerRecommendation) -> Amounts| -> Wishes {
        wishes(pod, recommendation, autoscaler, |entry| {
            Amounts::from_fn(|resource| bound(entry)[resource].or(entry.target[resource]))
        })
    };
    let lower = grant(pod, &wish_for(|entry| entry.lower_bound), surroundings);
    // A lack of room stops growth. It is no reason to shrink what runs.
    let upper = grant(pod, &wish_for(|entry| entry.upper_bound), &surroundings.with_any_room());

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
            lower_bound: enclosing(published.lower_bound, &lower, i64::min),
            upper_bound: enclosing(published.upper_bound, &upper, i64::max),
            uncapped_target: published.uncapped_target,
        })
    });
    Recommendation { containers: containers.collect() }
}
