//! Whether one pod is far enough from its recommendation to be changed.

use std::{cmp::Ordering, iter::zip, slice};

use jiff::Timestamp;

use super::{
    UpdateSettings,
    floors::{is_down_after_resize, is_rolled_back},
};
use crate::{
    Autoscaler, ContainerRecommendation, ContainerState, Direction, EvictionRequirement, OomKill,
    PerResource, Pod, PodSpec, Quantity, Recommendation, Resource, UpdateMode,
    fit::{Constraints, Fit, cap_bounds, fit},
    pod::RECENT_OOM_PERIOD,
};

/// A quota or node frees a little room all the time. Less than this fraction is not worth taking.
const MIN_GAIN_IN_ROOM: f64 = 0.1;

#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    /// Why the pod should change, if it should.
    pub trigger: Option<Trigger>,
    pub meets_eviction_requirements: bool,
    /// Whether some request is missing or outside its bounds.
    pub outside: bool,
    /// Whether some request is missing or below its target.
    pub scale_up: bool,
    /// The distance from requests to targets as a fraction of the requests, summed over resources.
    pub difference: f64,
    /// What admission would make of the spec that was submitted.
    pub replacement: Fit,
    /// Whether that has less than the pod in some resource, only for lack of room.
    pub capped_below_current: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Trigger {
    #[error("its size was rolled back")]
    RolledBack,
    #[error("a container was OOM-killed soon after it started")]
    QuickOom,
    #[error("a container was OOM-killed, and is far from its target")]
    SlowOom,
    #[error("a container was OOM-killed again after a resize")]
    OomAfterResize,
    #[error("a request is outside the recommended range")]
    OutOfRange,
    #[error("it is old, and its requests are far from the target")]
    LongDrift,
    #[error("its startup boost is over")]
    BoostOver,
    #[error("its pending resize is no longer needed")]
    Outdated,
    #[error("its deferred resize keeps other pods off the node")]
    KeepsOthersOut,
}

impl Trigger {
    /// Whether it should not wait for the next pass.
    pub fn is_urgent(self) -> bool {
        self == Self::RolledBack || self.is_oom()
    }

    pub fn is_oom(self) -> bool {
        matches!(self, Self::QuickOom | Self::SlowOom | Self::OomAfterResize)
    }
}

impl Assessment {
    /// Sorts the most urgent first: the rolled back and OOM-killed, those that need more, the furthest off.
    pub(super) fn by_urgency(&self, other: &Self) -> Ordering {
        let need = |pod: &Self| (pod.trigger.is_some_and(Trigger::is_urgent), pod.scale_up);
        need(other).cmp(&need(self)).then(other.difference.total_cmp(&self.difference))
    }
}

/// Whether two pods get the same assessment in the same surroundings, as most siblings do.
pub(super) fn assessed_alike(
    left: &Pod,
    right: &Pod,
    settings: &UpdateSettings,
    now: Timestamp,
) -> bool {
    (&left.submitted, &left.spec, &left.containers, left.last_resize)
        == (&right.submitted, &right.spec, &right.containers, right.last_resize)
        && (left.last_resize.is_none() || left.is_healthy() && right.is_healthy())
        && left.unschedulable_since.is_some() == right.unschedulable_since.is_some()
        && is_old(left, settings, now) == is_old(right, settings, now)
}

fn raises_a_limit(pod: &Pod, new: &PodSpec) -> bool {
    new.containers.iter().any(|new| {
        let Some(old) = pod.container(&new.name) else { return false };
        Resource::ALL.into_iter().any(|each| new.size(each).limit > old.size(each).limit)
    })
}

pub(super) fn is_old(pod: &Pod, settings: &UpdateSettings, now: Timestamp) -> bool {
    pod.started_at.is_some_and(|start| now.duration_since(start) >= settings.lifetime_threshold)
}

/// Compares the pod with what admission would make of `spec`.
pub fn assess(
    pod: &Pod,
    spec: &PodSpec,
    recommendation: &Recommendation,
    autoscaler: &Autoscaler,
    constraints: &Constraints,
    settings: &UpdateSettings,
    now: Timestamp,
) -> Assessment {
    let replacement = fit(spec, recommendation, autoscaler, constraints);
    // A request can be outside only the bound on its own side of the target.
    let is_wanted = |side| has_request_on(side, pod, spec, &replacement);
    let mut capped =
        cap_bounds(&replacement, spec, recommendation, autoscaler, constraints, is_wanted);
    let capped_below_current = ignore_small_gains(&mut capped, pod, spec, &replacement);
    let containers: Vec<Comparison<'_>> = (capped.containers.iter())
        .filter(|wanted| wanted.target.present().next().is_some())
        .filter_map(|wanted| Some(Comparison { actual: pod.container(&wanted.name)?, wanted }))
        .collect();

    let outside = containers.iter().any(Comparison::outside);
    let difference = difference(&containers);
    let old = is_old(pod, settings, now);
    let after_oom = containers.iter().filter_map(|container| {
        container.after_oom(
            pod.unhandled_oom_kill(container.actual)?,
            pod,
            old,
            autoscaler,
            settings,
        )
    });
    let drifted = old && difference >= settings.difference_threshold;
    let would_differ = containers.iter().any(Comparison::would_differ);
    let trigger = match after_oom.max_by_key(|&trigger| trigger == Trigger::OomAfterResize) {
        _ if is_rolled_back(pod, autoscaler)
            && (would_differ || raises_a_limit(pod, &replacement.applied_to(spec))) =>
        {
            Some(Trigger::RolledBack)
        }
        _ if is_down_after_resize(pod, autoscaler, settings, now) => Some(Trigger::RolledBack),
        Some(trigger) => Some(trigger),
        None if !would_differ => None,
        None if outside => Some(Trigger::OutOfRange),
        None if drifted => Some(Trigger::LongDrift),
        None => None,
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
        replacement,
        capped_below_current,
    }
}

/// Whether a request in force is on this side of the replacement's.
fn has_request_on(side: Ordering, pod: &Pod, spec: &PodSpec, replacement: &Fit) -> bool {
    zip(&spec.containers, &replacement.containers).any(|(container, sizings)| {
        let Some(actual) = pod.container(&container.name) else { return false };
        let movement = |each| against_request(actual, each, sizings[each].request);
        Resource::ALL.into_iter().any(|each| movement(each) == Some(side.reverse()))
    })
}

/// How `amount` compares with the request in force. A missing request is below everything.
fn against_request(
    actual: &ContainerState,
    resource: Resource,
    amount: Option<i64>,
) -> Option<Ordering> {
    let amount = resource.quantity(amount?).millis();
    Some(Some(amount).cmp(&actual.requests[resource].map(Quantity::millis)))
}

/// Where a quota or node caps a target at about what the pod has, makes that the target.
/// Returns whether one caps any well below what the pod has.
fn ignore_small_gains(
    capped: &mut Recommendation,
    pod: &Pod,
    spec: &PodSpec,
    replacement: &Fit,
) -> bool {
    let mut capped_below_current = false;
    for (container, sizings) in zip(&spec.containers, &replacement.containers) {
        let lacks_room = |&each: &Resource| sizings[each].lack_of_room().is_some();
        for resource in Resource::ALL.into_iter().filter(lacks_room) {
            let present =
                pod.container(&container.name).and_then(|state| state.requests.amounts()[resource]);
            let entry = capped.containers.iter_mut().find(|entry| entry.name == container.name);
            let (Some(present), Some(room), Some(entry)) =
                (present, sizings[resource].request, entry)
            else {
                continue;
            };
            let gain = (room - present) as f64 / present.max(1) as f64;
            if gain.abs() < MIN_GAIN_IN_ROOM {
                entry.target[resource] = Some(present);
                (entry.lower_bound[resource], entry.upper_bound[resource]) = (None, None);
            }
            capped_below_current |= gain <= -MIN_GAIN_IN_ROOM;
        }
    }
    capped_below_current
}

struct Comparison<'a> {
    actual: &'a ContainerState,
    wanted: &'a ContainerRecommendation,
}

impl Comparison<'_> {
    fn movement(&self, resource: Resource) -> Option<Ordering> {
        against_request(self.actual, resource, self.wanted.target[resource])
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
                || against_request(self.actual, resource, self.wanted.lower_bound[resource])
                    == Some(Ordering::Greater)
                || against_request(self.actual, resource, self.wanted.upper_bound[resource])
                    == Some(Ordering::Less)
        })
    }

    /// The container is judged alone, or a large neighbour would hide its need.
    fn after_oom(
        &self,
        oom_kill: OomKill,
        pod: &Pod,
        old: bool,
        autoscaler: &Autoscaler,
        settings: &UpdateSettings,
    ) -> Option<Trigger> {
        let quick = oom_kill.came_within(autoscaler.quick_oom.unwrap_or(settings.quick_oom));
        let resize_did_not_help =
            pod.last_resize.zip(oom_kill.started_at).is_some_and(|(resize, start)| {
                let since = start.duration_since(resize.at);
                resize.follows_an_oom_kill() && since.is_positive() && since < RECENT_OOM_PERIOD
            });
        let far = || difference(slice::from_ref(self)) >= settings.difference_threshold;
        match self.movement(Resource::Memory)? {
            Ordering::Less => None,
            _ if quick
                && resize_did_not_help
                && autoscaler.mode == UpdateMode::InPlaceOrRecreate =>
            {
                Some(Trigger::OomAfterResize)
            }
            Ordering::Equal => None,
            Ordering::Greater if quick => Some(Trigger::QuickOom),
            Ordering::Greater => (old && far()).then_some(Trigger::SlowOom),
        }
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
