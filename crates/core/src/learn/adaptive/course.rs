//! From one container's record and published targets to its next targets.

use super::{
    Record, Waste,
    demand::{Circumstances, Demand},
    pace::{Position, decide},
};
use crate::{Amounts, PerResource};

/// What is known of a resource besides its usage.
#[derive(Clone, Copy)]
pub(in crate::learn) struct Terms {
    /// The published target, before caps.
    pub(in crate::learn) held: Option<i64>,
    pub(in crate::learn) floor: i64,
    /// What not to move below for now, for lack of samples.
    pub(in crate::learn) caution: Option<i64>,
}

/// The targets of the resources that have terms and samples, and the waste to remember.
pub(in crate::learn) fn course(
    record: &Record,
    terms: PerResource<Option<Terms>>,
    circumstances: &Circumstances,
) -> (Amounts, Waste) {
    let positions = PerResource::from_fn(|resource| {
        let Terms { held, floor, caution } = terms[resource]?;
        let demand = Demand::of(record, resource, circumstances)?;
        let wanted = demand.wanted.max(floor).max(caution.unwrap_or(0));
        Some(Position { demand: Demand { wanted, least: demand.least.max(floor) }, held })
    });
    let (moves, waste) = decide(positions, record.waste, circumstances.now);
    let targets = Amounts::from_fn(|resource| {
        let Position { demand, held } = positions[resource]?;
        if moves { Some(demand.wanted) } else { held }
    });
    (targets, waste)
}
