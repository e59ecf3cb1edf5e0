//! Keeps size and count from chasing each other.
//!
//! Replicas that follow utilisation hold each pod's usage at a fraction of its request. Sizing the
//! request from that usage multiplies it by the same factor again and again, until one of the two
//! hits a bound. So each resource has one owner at a time: the count while it is free to move, and
//! the size while the count is pinned.

use crate::Resource;

/// A size within this fraction of the right one is left alone, as a count would be.
const DEAD_BAND: f64 = 0.1;

/// Something that sets a workload's replicas from its utilisation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Coupling {
    /// A resource, the container if not the whole pod, and the percentage of its request to aim at.
    pub targets: Vec<(Resource, Option<String>, u32)>,
    pub at_min: bool,
    pub at_max: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stance {
    /// The request stays, and replicas follow the load.
    Held,
    /// Replicas can follow no further, so the request does.
    Sized,
}

impl Coupling {
    /// The lowest fraction aimed at, since that one asks for the most replicas.
    pub(super) fn fraction(&self, container: &str, resource: Resource) -> Option<f64> {
        let covering = self.targets.iter().filter(|(each, name, _)| {
            *each == resource && name.as_ref().is_none_or(|name| name == container)
        });
        covering.map(|&(.., percent)| f64::from(percent.max(1)) / 100.0).reduce(f64::min)
    }

    /// The request for a container that has `present` and uses `usage`.
    pub(super) fn request(
        &self,
        resource: Resource,
        fraction: f64,
        present: i64,
        usage: Option<i64>,
    ) -> (i64, Stance) {
        let Some(usage) = usage else { return (present, Stance::Held) };
        let right = (usage as f64 / fraction) as i64;
        let off_by = |amount: i64| amount as f64 / present as f64 - 1.0;
        // More replicas do not save a container that outgrows its memory.
        let outgrown = resource == Resource::Memory && off_by(usage) > DEAD_BAND;
        if outgrown
            || (self.at_max && off_by(right) > DEAD_BAND)
            || (self.at_min && off_by(right) < -DEAD_BAND)
        {
            (right, Stance::Sized)
        } else {
            (present, Stance::Held)
        }
    }
}

/// The request that a workload is at: the published target if any pod has it, else the newest pod's.
///
/// So a target that reached no pod is forgotten, and one pod that missed the webhook moves nothing.
pub(super) fn present_request(
    published: Option<i64>,
    mut newest_first: impl Iterator<Item = i64> + Clone,
) -> Option<i64> {
    let applied = published.filter(|&target| newest_first.clone().any(|request| request == target));
    applied.or(newest_first.next()).or(published).filter(|&request| request > 0)
}
