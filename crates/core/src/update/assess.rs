//! Whether one pod is far enough from its recommendation to be replaced.

use std::cmp::Ordering;

use jiff::{SignedDuration, Timestamp};

use crate::{
    Autoscaler, ContainerRecommendation, ContainerState, Direction, EvictionRequirement,
    PerResource, Pod, Quantity, Recommendation, Resource,
    fit::{Surroundings, capped},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UpdateSettings {
    /// A pod within its bounds is replaced only from this age on,
    pub lifetime_threshold: SignedDuration,
    /// and only if it differs from its target by this fraction.
    pub difference_threshold: f64,
    /// An OOM kill sooner than this after a container's start is urgent.
    pub quick_oom: SignedDuration,
}

impl Default for UpdateSettings {
    fn default() -> Self {
        Self {
            lifetime_threshold: SignedDuration::from_hours(12),
            difference_threshold: 0.1,
            quick_oom: SignedDuration::from_mins(10),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Assessment {
    /// Why the pod should be replaced, if it should.
    pub trigger: Option<Trigger>,
    pub meets_eviction_requirements: bool,
    /// Whether some request is missing or outside its bounds.
    pub outside: bool,
    /// Whether some request is missing or below its target.
    pub scale_up: bool,
    /// The distance from requests to targets as a fraction of the requests, summed over resources.
    pub difference: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    QuickOom,
    OutOfRange,
    LongDrift,
}

impl Assessment {
    /// Sorts the most urgent first: pods that need more, then by how far off they are.
    pub fn by_urgency(&self, other: &Self) -> Ordering {
        other.scale_up.cmp(&self.scale_up).then(other.difference.total_cmp(&self.difference))
    }
}

/// Compares the pod with what admission would make of its replacement.
pub fn assess(
    pod: &Pod,
    recommendation: &Recommendation,
    autoscaler: &Autoscaler,
    surroundings: &Surroundings,
    settings: &UpdateSettings,
    now: Timestamp,
) -> Assessment {
    let capped = capped(&pod.submitted, recommendation, autoscaler, surroundings);
    let containers: Vec<Comparison<'_>> = (capped.containers.iter())
        .filter(|wanted| wanted.target.present().next().is_some())
        .filter_map(|wanted| Some(Comparison { actual: pod.container(&wanted.name)?, wanted }))
        .collect();

    let outside = containers.iter().any(Comparison::outside);
    let difference = difference(&containers);
    let quick_oom = autoscaler.quick_oom.unwrap_or(settings.quick_oom);
    let killed_quickly =
        || containers.iter().filter(|container| container.killed_within(quick_oom));
    let old = pod
        .started_at
        .is_some_and(|start| now.duration_since(start) >= settings.lifetime_threshold);
    let would_differ = containers.iter().any(Comparison::would_differ);

    let trigger = if !would_differ {
        None
    } else if killed_quickly().any(|container| container.needs_more(Resource::Memory)) {
        Some(Trigger::QuickOom)
    } else if outside {
        Some(Trigger::OutOfRange)
    } else {
        (old && difference >= settings.difference_threshold).then_some(Trigger::LongDrift)
    };
    let requirements = &autoscaler.eviction_requirements;
    Assessment {
        trigger,
        meets_eviction_requirements: containers
            .iter()
            .any(|container| container.meets(requirements)),
        outside,
        scale_up: containers
            .iter()
            .any(|each| Resource::ALL.into_iter().any(|kind| each.needs_more(kind))),
        difference,
    }
}

struct Comparison<'a> {
    actual: &'a ContainerState,
    wanted: &'a ContainerRecommendation,
}

impl Comparison<'_> {
    /// How `amount` compares with the request in force. A missing request is below everything.
    fn against_request(&self, resource: Resource, amount: Option<i64>) -> Option<Ordering> {
        let amount = resource.quantity(amount?).millis();
        Some(Some(amount).cmp(&self.actual.requests[resource].map(Quantity::millis)))
    }

    fn movement(&self, resource: Resource) -> Option<Ordering> {
        self.against_request(resource, self.wanted.target[resource])
    }

    fn needs_more(&self, resource: Resource) -> bool {
        self.movement(resource) == Some(Ordering::Greater)
    }

    fn would_differ(&self) -> bool {
        let requests = self.actual.requests.amounts();
        self.wanted.target.present().any(|(resource, target)| requests[resource] != Some(target))
    }

    fn outside(&self) -> bool {
        self.wanted.target.present().any(|(resource, _)| {
            self.actual.requests[resource].is_none()
                || self.against_request(resource, self.wanted.lower_bound[resource])
                    == Some(Ordering::Greater)
                || self.against_request(resource, self.wanted.upper_bound[resource])
                    == Some(Ordering::Less)
        })
    }

    fn killed_within(&self, threshold: SignedDuration) -> bool {
        self.actual
            .last_oom
            .and_then(|kill| kill.lifetime())
            .is_some_and(|lifetime| lifetime < threshold)
    }

    fn meets(&self, requirements: &[EvictionRequirement]) -> bool {
        let lacks_a_request = self.actual.requests.present().count() < Resource::ALL.len();
        lacks_a_request
            || requirements.iter().all(|requirement| {
                let wanted = match requirement.direction {
                    Direction::Up => Ordering::Greater,
                    Direction::Down => Ordering::Less,
                };
                requirement
                    .resources
                    .iter()
                    .any(|&resource| self.movement(resource) == Some(wanted))
            })
    }
}

fn difference(containers: &[Comparison<'_>]) -> f64 {
    let mut totals = PerResource::<Option<(f64, f64)>>::default();
    for Comparison { actual, wanted } in containers {
        for (resource, target) in wanted.target.present() {
            let (requested, targeted) = totals[resource].get_or_insert_default();
            *requested += actual.requests[resource].map_or(0, Quantity::millis) as f64;
            *targeted += resource.quantity(target).millis() as f64;
        }
    }
    totals.present().fold(0.0, |sum, (_, (requested, targeted))| {
        let requested = requested.max(1.0);
        sum + (requested - targeted).abs() / requested
    })
}
