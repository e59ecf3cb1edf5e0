//! All that the adaptive estimator remembers of one container, over all pods.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Peak, peaks::Peaks};
use crate::{
    PerResource, Resource,
    learn::{MAX_AMOUNT, PODS_AN_OUTLIER},
};

pub(super) const SLOTS_AN_HOUR: usize = 12;
pub(super) const HOURS_A_DAY: usize = 24;
pub(super) const HOURS_A_WEEK: usize = 7 * HOURS_A_DAY;

type Slots = Peaks<5, SLOTS_AN_HOUR>;
/// Two weeks, and the hour that has only begun.
pub(super) type Hours = Peaks<60, { 2 * HOURS_A_WEEK + 1 }>;

#[derive(Clone, Debug, Default)]
pub(super) struct Usage {
    pub(super) slots: Slots,
    pub(super) hours: Hours,
}

#[derive(Clone, Debug, Default)]
pub(in crate::learn) struct AdaptiveState {
    pub(super) usage: PerResource<Usage>,
    /// The CPU samples since the last `end_round`.
    round: Vec<(Timestamp, i64)>,
    /// When a container was last OOM-killed, and what it is taken to need.
    pub(super) oom_kill: Option<(Timestamp, i64)>,
    pub(in crate::learn) waste: Waste,
}

/// What holding the targets has cost since they last moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Waste {
    /// The wasted share of the requests, times how long it lasted.
    pub accrued: SignedDuration,
    pub as_of: Option<Timestamp>,
}

/// The state as a checkpoint stores it, field for field.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedAdaptiveState {
    pub cpu: SavedPeaks,
    pub memory: SavedPeaks,
    pub oom: Option<(Timestamp, i64)>,
    pub waste_millis: i64,
    pub waste_as_of: Option<Timestamp>,
}

/// Packed, so that any two weeks fit in 8 KiB.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct SavedPeaks {
    /// In slots of five minutes.
    #[serde(with = "super::peaks")]
    pub hour: Vec<Peak>,
    /// In slots of an hour, for up to two weeks.
    #[serde(with = "super::peaks")]
    pub week: Vec<Peak>,
}

impl Usage {
    pub(super) fn has_a_week(&self) -> bool {
        self.hours.len() > HOURS_A_WEEK
    }

    fn add(&mut self, time: Timestamp, amount: i64) {
        let amount = amount.min(MAX_AMOUNT);
        self.slots.add(time, amount);
        self.hours.add(time, amount);
    }
}

impl AdaptiveState {
    pub(in crate::learn) fn add(&mut self, resource: Resource, time: Timestamp, amount: i64) {
        match resource {
            Resource::Cpu => self.round.push((time, amount)),
            // Memory cannot be throttled, so every pod counts.
            Resource::Memory => self.usage.memory.add(time, amount),
        }
    }

    /// Sets the pods' CPU samples side by side, and keeps the highest that is no outlier.
    pub(in crate::learn) fn end_round(&mut self) {
        let mut round = std::mem::take(&mut self.round);
        round.sort_unstable_by_key(|&(time, amount)| (Slots::slot_of(time), -amount));
        for slot in round.chunk_by(|left, right| Slots::slot_of(left.0) == Slots::slot_of(right.0))
        {
            let (time, amount) = slot[slot.len() / PODS_AN_OUTLIER];
            self.usage.cpu.add(time, amount);
        }
    }

    pub(in crate::learn) fn add_oom_kill(&mut self, time: Timestamp, need: i64) {
        self.usage.memory.add(time, need);
        let need = need.max(self.need_after_oom_kill(time).unwrap_or(0));
        self.oom_kill = Some((self.oom_kill.map_or(time, |(last, _)| last.max(time)), need));
    }

    /// What the OOM kills of the last day call for.
    pub(super) fn need_after_oom_kill(&self, now: Timestamp) -> Option<i64> {
        let (time, need) = self.oom_kill?;
        (now.duration_since(time).as_hours() < HOURS_A_DAY as i64).then_some(need)
    }

    pub(super) fn has_a_day(&self, resource: Resource) -> bool {
        self.hours(resource) > HOURS_A_DAY
    }

    /// How many hours it has samples of.
    pub(in crate::learn) fn hours(&self, resource: Resource) -> usize {
        self.usage[resource].hours.len()
    }

    pub(in crate::learn) fn save(&self) -> SavedAdaptiveState {
        let [cpu, memory] = Resource::ALL.map(|resource| {
            let Usage { slots, hours } = &self.usage[resource];
            SavedPeaks { hour: slots.iter().collect(), week: hours.iter().collect() }
        });
        let (oom, waste_as_of) = (self.oom_kill, self.waste.as_of);
        let waste_millis = self.waste.accrued.as_millis().try_into().unwrap_or(i64::MAX);
        SavedAdaptiveState { cpu, memory, oom, waste_millis, waste_as_of }
    }

    /// Adds what `saved` knows, less what cannot be true. A peak from the future would hide the present.
    pub(in crate::learn) fn absorb(&mut self, saved: &SavedAdaptiveState, now: Timestamp) {
        let until = |present: u32| {
            move |peak: &&Peak| {
                peak.slot <= present.saturating_add(1)
                    && (0.0..=MAX_AMOUNT as f32).contains(&peak.amount)
            }
        };
        for (resource, saved) in [(Resource::Cpu, &saved.cpu), (Resource::Memory, &saved.memory)] {
            let Usage { slots, hours } = &mut self.usage[resource];
            saved
                .hour
                .iter()
                .filter(until(Slots::slot_of(now)))
                .for_each(|&peak| slots.raise(peak));
            saved
                .week
                .iter()
                .filter(until(Hours::slot_of(now)))
                .for_each(|&peak| hours.raise(peak));
        }
        if let Some((time, need)) = saved.oom {
            self.add_oom_kill(time.min(now), need.clamp(1, MAX_AMOUNT));
        }
        if saved.waste_as_of > self.waste.as_of {
            let accrued = SignedDuration::from_millis(saved.waste_millis);
            self.waste = Waste { accrued, as_of: saved.waste_as_of };
        }
    }
}
