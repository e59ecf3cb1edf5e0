//! The highest usage in each of the latest slots of time.

use std::collections::VecDeque;

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Peak {
    /// Counted from the epoch.
    pub slot: u32,
    /// Millicores or bytes. Seven digits are plenty, and halve the state.
    pub amount: f32,
}

/// Only slots with samples are kept and counted, so nothing is forgotten during a gap.
#[derive(Clone, Debug, Default)]
pub(super) struct Peaks<const MINUTES: i64, const SLOTS: usize> {
    newest_first: VecDeque<Peak>,
}

impl<const MINUTES: i64, const SLOTS: usize> Peaks<MINUTES, SLOTS> {
    pub(super) fn slot_of(time: Timestamp) -> u32 {
        (time.as_second() / (MINUTES * 60)).clamp(0, u32::MAX.into()) as u32
    }

    pub(super) fn add(&mut self, time: Timestamp, amount: i64) {
        self.raise(Peak { slot: Self::slot_of(time), amount: amount as f32 });
    }

    /// The order in which peaks arrive makes no difference, and neither does a repeat.
    pub(super) fn raise(&mut self, peak: Peak) {
        let peaks = &mut self.newest_first;
        match peaks.binary_search_by(|known| peak.slot.cmp(&known.slot)) {
            Ok(index) => peaks[index].amount = peaks[index].amount.max(peak.amount),
            Err(index) if index < SLOTS => {
                peaks.truncate(SLOTS - 1);
                peaks.insert(index, peak);
            }
            Err(_) => {}
        }
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = Peak> + Clone {
        self.newest_first.iter().copied()
    }

    /// Newest first.
    pub(super) fn amounts(&self) -> impl ExactSizeIterator<Item = f64> + Clone {
        self.iter().map(|peak| f64::from(peak.amount))
    }

    /// The highest of the latest `slots`; zero if there are none.
    pub(super) fn highest(&self, slots: usize) -> f64 {
        self.amounts().take(slots).fold(0.0, f64::max)
    }
}
