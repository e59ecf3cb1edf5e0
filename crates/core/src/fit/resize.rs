//! Fits a pod that runs: its QoS class stays, and no memory limit drops to what is in use.

use std::{collections::BTreeMap, iter::zip};

use super::{Fit, Footprint, Reason, Surroundings, Wishes, grant, wish::Wish, wishes};
use crate::{
    Autoscaler, Container, LimitPolicy, LimitRule, PerResource, Pod, PodSpec, QosClass,
    Recommendation, ResizeState, Resource,
};

/// A reading is up to a minute old, so a lower limit has to clear it by this factor.
const CLEARANCE: f64 = 1.1;

/// The bytes that each container is known to use.
pub type MemoryInUse = BTreeMap<String, i64>;

/// Why a resize cannot give a pod what its replacement would get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unresizable {
    #[error("a resize would change its QoS class")]
    QosClass,
    #[error("a pod with spec.resources cannot be resized")]
    PodResources,
    #[error("a lower memory limit is not known to be above what the container uses")]
    MemoryInUse,
    #[error("the containers that were added to it leave no room for a resize")]
    NoRoom,
    #[error("mode InPlace needs the feature gate InPlace, which is off")]
    GateOff,
}

/// The spec that a resize starts from: as asked for, less what is only pending for `autoscaler`.
pub(crate) fn standing(pod: &Pod, autoscaler: &Autoscaler) -> PodSpec {
    let mut spec = PodSpec::clone(&pod.spec);
    for container in spec.containers.iter_mut().filter(|_| pod.resizing.is_some()) {
        let Some(state) = pod.container(&container.name) else { continue };
        let policy = autoscaler.policy(&container.name);
        for resource in Resource::ALL.into_iter().filter(|&resource| policy.controls(resource)) {
            // No request or limit can be taken away again.
            let values = &mut container.resources;
            values.requests[resource] = state.requests[resource].or(values.requests[resource]);
            values.limits[resource] = state.limits[resource].or(values.limits[resource]);
        }
    }
    spec
}

/// The fit of `spec`, which `pod` stands at, for the containers that `recommendation` names.
pub(crate) fn refit(
    (pod, spec): (&Pod, &PodSpec),
    recommendation: &Recommendation,
    autoscaler: &Autoscaler,
    surroundings: &Surroundings,
    in_use: &MemoryInUse,
) -> Result<Fit, Unresizable> {
    let wishes = wishes(spec, recommendation, autoscaler, |entry| entry.target);
    grant_in_place(pod, spec, wishes, surroundings, in_use)
}

/// Takes the CPU of these containers to its recommendation, or else back to what was submitted.
pub(crate) fn end_boost(
    pod: &Pod,
    containers: &[String],
    recommendation: &Recommendation,
    autoscaler: &Autoscaler,
    surroundings: &Surroundings,
) -> Result<Fit, Unresizable> {
    let wishes = pod.spec.containers.iter().map(|container| {
        let target = recommendation.container(&container.name).and_then(|entry| entry.target.cpu);
        let submitted = |_| {
            let own = pod.submitted.container(&container.name).map(|own| own.resources.requests);
            let request = own.and_then(|own| own.amounts().cpu).ok_or(Reason::NotRecommended)?;
            Ok(Wish::exactly(request, container, autoscaler))
        };
        let cpu = match containers.contains(&container.name) {
            true => Wish::new(container, Resource::Cpu, target, autoscaler).or_else(submitted),
            false => Err(Reason::NotControlled),
        };
        PerResource { cpu, memory: Err(Reason::NotControlled) }
    });
    grant_in_place(pod, &pod.spec, wishes.collect(), surroundings, &MemoryInUse::new())
}

fn grant_in_place(
    pod: &Pod,
    spec: &PodSpec,
    mut wishes: Wishes,
    surroundings: &Surroundings,
    in_use: &MemoryInUse,
) -> Result<Fit, Unresizable> {
    let class = spec.qos_class();
    if spec.resources.is_some() {
        return Err(Unresizable::PodResources);
    } else if class == QosClass::BestEffort {
        return Err(Unresizable::QosClass);
    }
    for (container, wishes) in zip(&spec.containers, &mut wishes) {
        let origin = pod.submitted.container(&container.name).unwrap_or(container).resources;
        for resource in Resource::ALL {
            wishes[resource] =
                wishes[resource].and_then(|wish| within_class(Wish { origin, ..wish }, class));
        }
    }

    // A quota is not charged for an infeasible resize, and the spec holds the injected containers.
    let infeasible = pod.resizing.is_some_and(|it| it.state == ResizeState::Infeasible);
    let surroundings = Surroundings {
        injected: Footprint::default(),
        ..surroundings.without(if infeasible { spec } else { &pod.spec })
    };
    let mut held = Vec::new();
    let mut fit = loop {
        let fit = grant(spec, &wishes, &surroundings);
        let endangered = zip(&spec.containers, &fit.containers).position(|(container, sizings)| {
            sizings.memory.limit.is_some_and(|limit| endangers(container, limit, in_use))
        });
        let Some(index) = endangered else { break fit };
        wishes[index].memory = wishes[index].memory.and_then(|wish| match class {
            QosClass::Guaranteed => Err(Reason::MemoryInUse),
            _ => Ok(Wish { limit: LimitRule::Unchanged.into(), ..wish }),
        });
        held.push(index);
    };
    for index in held {
        fit.containers[index].memory.reasons = vec![Reason::MemoryInUse];
    }
    if fit.applied_to(spec).qos_class() != class && class == QosClass::Burstable {
        keep_one_request_below_its_limit(spec, &mut fit);
    }
    Some(fit).filter(|fit| fit.applied_to(spec).qos_class() == class).ok_or(Unresizable::QosClass)
}

/// In a Guaranteed pod a request is its own limit, and so has to meet that limit's floor.
fn within_class(wish: Wish, class: QosClass) -> Result<Wish, Reason> {
    match (class, wish.limit.rule) {
        (QosClass::Guaranteed, LimitRule::Unchanged) => Err(Reason::QosClass),
        (QosClass::Guaranteed, _) => Ok(Wish {
            min_allowed: wish.min_allowed.max(wish.limit.floor.unwrap_or(0)),
            limit: LimitPolicy { rule: LimitRule::Ratio(1000), floor: None, ..wish.limit },
            ..wish
        }),
        _ => Ok(wish),
    }
}

fn endangers(container: &Container, limit: i64, in_use: &MemoryInUse) -> bool {
    let lowers = container.resources.limits.amounts().memory.is_none_or(|present| limit < present);
    lowers
        && in_use.get(&container.name).is_none_or(|&used| limit as f64 <= used as f64 * CLEARANCE)
}

/// Takes a millicore or a byte off a request that was below its limit before.
fn keep_one_request_below_its_limit(spec: &PodSpec, fit: &mut Fit) {
    for resource in Resource::ALL {
        for (Container { resources, .. }, sizings) in zip(&spec.containers, &mut fit.containers) {
            let sizing = &mut sizings[resource];
            if resources.requests[resource] != resources.limits[resource]
                && let Some(request @ 2..) = sizing.request
            {
                sizing.request = Some(request - 1);
                return sizing.reasons.push(Reason::QosClass);
            }
        }
    }
}
