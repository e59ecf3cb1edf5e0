//! When each autoscaler has its turn for the writes that can wait.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::{Duration, Instant},
};

const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
/// Whoever asks for quicker passes gets quicker writes too.
const MOST_PASSES: u32 = 15;

/// Turns go round in a period, in which each autoscaler has a place of its own.
pub(crate) struct Routine {
    period: Duration,
    origin: Instant,
    /// From the pass before to this one, counted from `origin`.
    span: (Duration, Duration),
}

impl Routine {
    /// A turn is taken in the pass after it comes up, so the period is one interval short.
    pub(crate) fn new(interval: Duration) -> Self {
        let period = LONGEST_WAIT.min(interval * MOST_PASSES).saturating_sub(interval);
        Self { period, origin: Instant::now(), span: Default::default() }
    }

    pub(crate) fn begin_pass(&mut self) {
        self.span = (self.span.1, self.origin.elapsed());
    }

    pub(crate) fn is_turn_of(&self, uid: &str) -> bool {
        let mut hasher = DefaultHasher::new();
        uid.hash(&mut hasher);
        let period = (self.period.as_millis() as u64).max(1);
        let round = |time: Duration| (time.as_millis() as u64 + hasher.finish() % period) / period;
        round(self.span.0) != round(self.span.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everyone_has_a_turn_within_a_quarter_of_an_hour_and_no_pass_has_many_more_than_another() {
        for (seconds, passes) in [(1, 14), (60, 14), (300, 2), (3600, 1)] {
            let interval = Duration::from_secs(seconds);
            let (mut routine, mut turns) = (Routine::new(interval), vec![0; 1400]);
            for pass in 0..passes {
                routine.span = (interval * pass, interval * (pass + 1));
                let due = turns
                    .iter_mut()
                    .enumerate()
                    .filter(|(uid, _)| routine.is_turn_of(&uid.to_string()));
                assert!(due.map(|(_, count)| *count += 1).count() as u32 <= 1400 / passes * 4 / 3);
            }
            assert_eq!(turns, [1; 1400], "every {seconds} s");
        }
    }
}
