//! The highest usage in each of the latest slots of time.

use std::collections::VecDeque;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serializer, de::Error};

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
    /// Newest first.
    amounts: VecDeque<f32>,
    /// Their slots, as the newest and the oldest of each run. Mostly there is one, which halves the state.
    runs: Vec<(u32, u32)>,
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
        let Peak { slot, amount } = peak;
        let run = self.runs.partition_point(|&(_, oldest)| oldest > slot);
        let newer = self.runs[..run].iter().map(|(newest, oldest)| (newest - oldest) as usize + 1);
        let index: usize = newer.sum();
        match self.runs.get(run) {
            Some(&(newest, _)) if slot <= newest => {
                let known = &mut self.amounts[index + (newest - slot) as usize];
                *known = known.max(amount);
            }
            _ if index < SLOTS => {
                if self.amounts.len() == SLOTS {
                    self.drop_oldest();
                }
                self.amounts.reserve_exact(1);
                self.amounts.insert(index, amount);
                self.runs.insert(run, (slot, slot));
                self.runs.dedup_by(|older, newer| {
                    let adjoins = newer.1 - older.0 == 1;
                    if adjoins {
                        newer.1 = older.1;
                    }
                    adjoins
                });
            }
            _ => {}
        }
    }

    fn drop_oldest(&mut self) {
        self.amounts.pop_back();
        if self.runs.pop_if(|(newest, oldest)| newest == oldest).is_none()
            && let Some((_, oldest)) = self.runs.last_mut()
        {
            *oldest += 1;
        }
    }

    pub(super) fn len(&self) -> usize {
        self.amounts.len()
    }

    /// Newest first.
    pub(super) fn iter(&self) -> impl Iterator<Item = Peak> {
        let slots = self.runs.iter().flat_map(|&(newest, oldest)| (oldest..=newest).rev());
        slots.zip(&self.amounts).map(|(slot, &amount)| Peak { slot, amount })
    }

    /// Newest first.
    pub(super) fn amounts(&self) -> impl ExactSizeIterator<Item = f64> + Clone {
        self.amounts.iter().map(|&amount| f64::from(amount))
    }

    /// At index 0 the slot `present`, then each one before it, whether or not it has samples.
    pub(super) fn by_age(&self, present: u32) -> [Option<f32>; SLOTS] {
        let mut amounts = [None; SLOTS];
        for peak in self.iter() {
            let age = present.checked_sub(peak.slot);
            if let Some(amount) = age.and_then(|age| amounts.get_mut(age as usize)) {
                *amount = Some(peak.amount);
            }
        }
        amounts
    }

    /// The highest of the latest `slots`; zero if there are none.
    pub(super) fn highest(&self, slots: usize) -> f64 {
        self.amounts().take(slots).fold(0.0, f64::max)
    }
}

/// In base64, each peak as a big-endian `u32` for the slot and an `f32` for the amount.
pub(super) fn serialize<S: Serializer>(peaks: &[Peak], out: S) -> Result<S::Ok, S::Error> {
    let words = peaks.iter().flat_map(|peak| [peak.slot.to_be_bytes(), peak.amount.to_be_bytes()]);
    out.serialize_str(&BASE64_STANDARD.encode(words.flatten().collect::<Vec<u8>>()))
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Peak>, D::Error> {
    let bytes = BASE64_STANDARD.decode(String::deserialize(input)?).map_err(Error::custom)?;
    let (words, []) = bytes.as_chunks() else { return Err(Error::custom("half a number")) };
    let (pairs, []) = words.as_chunks() else { return Err(Error::custom("half a peak")) };
    let peak = |&[slot, amount]: &[[u8; 4]; 2]| Peak {
        slot: u32::from_be_bytes(slot),
        amount: f32::from_be_bytes(amount),
    };
    Ok(pairs.iter().map(peak).collect())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_holds_the_highest_of_each_of_the_newest_slots() {
        let mut random = fastrand::Rng::with_seed(1);
        for first in [0, 1000, u32::MAX - 29].repeat(50) {
            let (mut peaks, mut all) = (Peaks::<5, 8>::default(), BTreeMap::new());
            for _ in 0..40 {
                let (slot, amount) = (first + random.u32(..30), random.f32());
                peaks.raise(Peak { slot, amount });
                all.insert(slot, amount.max(all.get(&slot).copied().unwrap_or(0.0)));
                let newest = all.iter().rev().take(8).map(|(&slot, &amount)| Peak { slot, amount });
                assert_eq!(Vec::from_iter(peaks.iter()), Vec::from_iter(newest));
                assert_eq!(peaks.len(), all.len().min(8));
            }
        }
    }
}
