//! What counts as trouble that still lasts, for metrics and for the command line alike.

use jiff::Timestamp;

use crate::breaker::{Breaker, Pause};

impl Breaker {
    /// The last failure, while its pause lasts and then until replacements work.
    pub fn unresolved_failure(&self, now: Timestamp) -> Option<Pause> {
        self.pause.filter(|pause| now < pause.until || self.batch.is_some())
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::{
        Phase, Pod,
        breaker::{BreakerSettings, BreakerState, LivePod},
    };

    #[test]
    fn a_failure_outlasts_its_pause_until_the_replacement_works() {
        let at = |minutes| Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes);
        let (working, settings) = (Pod::default(), BreakerSettings::default());
        let pending = Pod { phase: Phase::Pending, ..Pod::default() };
        let live = |pod, minutes| {
            [LivePod { uid: "uid", created_at: at(minutes), pod, needs_update: false }]
        };
        let mut breaker = Breaker::default();
        breaker.start_batch(&live(&working, 0), &[&working], at(1));
        assert_eq!(breaker.unresolved_failure(at(1)), None);
        breaker.update(&live(&pending, 1), Some(1), false, &settings, at(12));
        let state = breaker.update(&live(&pending, 1), Some(1), false, &settings, at(60));
        assert_eq!(state, BreakerState::HalfOpen);
        assert!(breaker.unresolved_failure(at(60)).is_some());
        breaker.update(&live(&working, 1), Some(1), false, &settings, at(61));
        assert_eq!(breaker.unresolved_failure(at(61)), None);
    }
}
