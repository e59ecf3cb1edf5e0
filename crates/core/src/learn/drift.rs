//! Which changes of a recommendation can wait to be written.

use std::iter::zip;

use crate::{ContainerRecommendation, Pod, Recommendation, Resource};

/// As a fraction of the bound.
const SMALL: f64 = 0.1;

/// Whether `new` differs from `published` by no more than bounds that have moved a little,
/// and past no pod's request. The updater then does the same under either.
pub fn only_drifts<'a>(
    published: &Recommendation,
    new: &Recommendation,
    pods: impl Iterator<Item = &'a Pod> + Clone,
) -> bool {
    let alike = |(old, new): (&ContainerRecommendation, &ContainerRecommendation)| {
        let drifts = |resource: Resource, from: Option<i64>, to: Option<i64>| {
            let Some((from, to)) = from.zip(to).filter(|(from, to)| from != to) else {
                return from == to;
            };
            let states = pods.clone().filter_map(|pod| pod.container(&new.name));
            let mut requests = states.filter_map(|it| it.requests[resource]);
            from.abs_diff(to) as f64 <= from as f64 * SMALL
                && !requests.any(|it| (from.min(to)..=from.max(to)).contains(&resource.amount(it)))
        };
        (&old.name, old.target, old.uncapped_target) == (&new.name, new.target, new.uncapped_target)
            && Resource::ALL.into_iter().all(|each| {
                drifts(each, old.lower_bound[each], new.lower_bound[each])
                    && drifts(each, old.upper_bound[each], new.upper_bound[each])
            })
    };
    published.containers.len() == new.containers.len()
        && zip(&published.containers, &new.containers).all(alike)
}
