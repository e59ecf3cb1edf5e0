//! Grants a pod's wishes as far as its surroundings allow.

use std::iter::zip;

use super::{
    Fit, Reason, Sizing, Surroundings, Wishes, footprint,
    quota::Share,
    share::Problem,
    slot::Slot,
    totals::{Source, Totals},
};
use crate::{PerResource, PodSpec, QosClass, Resource, placement::Room};

pub(super) fn grant(pod: &PodSpec, wishes: &Wishes, surroundings: &Surroundings) -> Fit {
    let mut fit = grant_within(pod, wishes, surroundings, None);
    if let Some(room) = surroundings.tightest_node(|| footprint(&fit.applied_to(pod))) {
        fit = grant_within(pod, wishes, surroundings, Some(room));
    }
    // Its first request brings a BestEffort pod under quotas that it may be unable to meet.
    if !surroundings.quotas.is_empty() && pod.qos_class() == QosClass::BestEffort {
        let sized = fit.applied_to(pod);
        if surroundings.refusing_quota(&sized).is_some() {
            let unchanged = PerResource::from_fn(|_| Sizing::unchanged(Reason::Quota));
            fit.containers.fill(unchanged);
        }
    }
    fit
}

fn grant_within(
    pod: &PodSpec,
    wishes: &Wishes,
    surroundings: &Surroundings,
    node: Option<Room>,
) -> Fit {
    let ranges = &surroundings.limit_ranges;
    let mut containers = vec![PerResource::<Sizing>::default(); pod.containers.len()];
    for resource in Resource::ALL {
        let (mut slots, mut sources) = (Vec::new(), Vec::new());
        for (container, (wish, sizings)) in zip(&pod.containers, zip(wishes, &mut containers)) {
            let values = &container.resources;
            match wish[resource].and_then(|wish| Slot::new(resource, values, &wish, pod, ranges)) {
                Ok(slot) => {
                    sources.push(Source::Slot(slots.len()));
                    slots.push(slot);
                }
                Err(reason) => {
                    sources.push(Source::unchanged(resource, values, ranges));
                    sizings[resource] = Sizing::unchanged(reason);
                    if values.limits[resource].is_none() {
                        sizings[resource].reasons.push(Reason::NoLimitToScale);
                    }
                }
            }
        }
        if slots.is_empty() {
            continue;
        }
        let problem = Problem {
            resource,
            slots,
            totals: Totals::new(resource, pod, &sources),
            bounds: ranges.pod[resource],
            quota: Share::of(resource, pod, surroundings),
            node: node.map(|room| surroundings.left_for_containers(room, resource, pod)),
        };
        let sized = zip(&mut containers, &sources).filter(|(_, source)| source.is_slot());
        for ((sizings, _), sizing) in zip(sized, problem.solve()) {
            sizings[resource] = sizing;
        }
    }
    Fit { containers }
}
