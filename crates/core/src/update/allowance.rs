//! How many pods of one controller may be down at once.

use crate::Phase;

/// The pods of one controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Headcount {
    /// How many the controller wants.
    pub desired: u32,
    pub running: u32,
    pub pending: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("its controller wants no pods, or has none ready")]
    NoneDesired,
    #[error("its controller has {live} live pod(s), and minReplicas is {least}")]
    TooFewReplicas { live: u32, least: u32 },
    #[error("as many of its controller's pods are down as the eviction tolerance allows")]
    Tolerance,
}

/// What is left, within one pass, of the disruption that a controller's pods may suffer.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    headcount: Headcount,
    tolerated: u32,
    evicted: u32,
}

impl Allowance {
    /// `tolerance` is the fraction of the desired pods that may be down.
    pub fn new(headcount: Headcount, tolerance: f64) -> Self {
        Self { headcount, tolerated: (f64::from(headcount.desired) * tolerance) as u32, evicted: 0 }
    }

    /// Whether one more pod, in this phase, may be evicted.
    pub fn check(&self, phase: Phase, min_replicas: u32) -> Result<(), Refusal> {
        let Headcount { desired, running, pending } = self.headcount;
        let live = running + pending;
        if live < min_replicas {
            return Err(Refusal::TooFewReplicas { live, least: min_replicas });
        }
        if desired == 0 {
            return Err(Refusal::NoneDesired);
        }
        let spare = running.saturating_sub(self.evicted) > desired.saturating_sub(self.tolerated);
        // A tolerance that rounds to nothing still lets a whole, healthy group lose one pod.
        let first_of_small_group = self.tolerated == 0 && running == desired && self.evicted == 0;
        if phase == Phase::Pending || spare || first_of_small_group {
            Ok(())
        } else {
            Err(Refusal::Tolerance)
        }
    }

    pub fn spend(&mut self, phase: Phase) {
        self.evicted += u32::from(phase != Phase::Pending);
    }
}
