//! From one container's record and published targets to its next targets.

use super::{
    Record, Waste,
    demand::{Circumstances, Demand},
    pace::{Position, decide},
    record::{HOURS_A_WEEK, SLOTS_AN_HOUR},
};
use crate::{
    Amounts, PerResource,
    learn::trail::{Stage, Trail},
};

/// What is known of a resource besides its usage.
#[derive(Clone, Copy)]
pub(in crate::learn) struct Terms {
    /// The published target, before caps.
    pub(in crate::learn) held: Option<i64>,
    pub(in crate::learn) floor: i64,
    /// What not to move below for now, for lack of samples.
    pub(in crate::learn) caution: Option<i64>,
}

impl Terms {
    fn raise(self, wanted: i64) -> i64 {
        wanted.max(self.floor).max(self.caution.unwrap_or(0))
    }
}

/// Notes what [`course`] goes by.
pub(in crate::learn) fn note_course(
    record: &Record,
    terms: Terms,
    circumstances: &Circumstances,
    trail: Trail<'_>,
) {
    let demand = trail.links.and_then(|_| Demand::of(record, trail.resource, circumstances));
    let Some(Demand { wanted, .. }) = demand else { return };
    let usage = &record.usage[trail.resource];
    trail.note_target(Stage::PeakOfHour, Some(usage.hour.highest(SLOTS_AN_HOUR) as i64));
    trail.note_target(Stage::PeakOfWeek, Some(usage.week.highest(HOURS_A_WEEK) as i64));
    trail.note_target(Stage::Demand, Some(wanted));
    if terms.raise(wanted) > wanted {
        trail.note_target(Stage::Caution, Some(terms.raise(wanted)));
    }
}

/// The targets of the resources that have terms and samples, and the waste to remember.
pub(in crate::learn) fn course(
    record: &Record,
    terms: PerResource<Option<Terms>>,
    circumstances: &Circumstances,
) -> (Amounts, Waste) {
    let positions = PerResource::from_fn(|resource| {
        let terms @ Terms { held, floor, .. } = terms[resource]?;
        let demand = Demand::of(record, resource, circumstances)?;
        let wanted = terms.raise(demand.wanted);
        Some(Position { demand: Demand { wanted, least: demand.least.max(floor) }, held })
    });
    let (moves, waste) = decide(positions, record.waste, circumstances.now);
    let targets = Amounts::from_fn(|resource| {
        let Position { demand, held } = positions[resource]?;
        if moves { Some(demand.wanted) } else { held }
    });
    (targets, waste)
}
