//! How many pods of one controller may be disturbed at once.

/// The pods of one controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Headcount {
    /// How many the controller wants.
    pub desired: u32,
    pub running: u32,
    /// Those of the running that do their work.
    pub healthy: u32,
    pub pending: u32,
}

/// What a workload risks by a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// The pod is down already, or is exempt.
    Nothing,
    /// The pod only grows, and goes on running.
    Growth,
    /// No working pod is lost, but a workload that is short of them is best left alone.
    Unrest,
    /// A working pod may be lost.
    Pod,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("its controller wants no pods")]
    NoneDesired,
    #[error("its controller has {live} live pod(s), and minReplicas is {least}")]
    TooFewReplicas { live: u32, least: u32 },
    #[error("as many of its controller's pods are down as the eviction tolerance allows")]
    Tolerance,
    #[error("an eviction counts as a failure, and its Job's backoffLimit allows no more")]
    NoRetries,
}

/// What is left, within one pass, of the disruption that a controller's pods may suffer.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    headcount: Headcount,
    tolerated: u32,
    disturbed: u32,
    lost: u32,
    retries: Option<u32>,
}

impl Allowance {
    /// `tolerance` is the fraction of the desired pods that may be down.
    pub fn new(headcount: Headcount, tolerance: f64) -> Self {
        let tolerated = (f64::from(headcount.desired) * tolerance) as u32;
        Self { headcount, tolerated, disturbed: 0, lost: 0, retries: None }
    }

    /// For a controller that gives up once it has lost more than so many pods.
    pub fn with_retries(self, retries: Option<u32>) -> Self {
        Self { retries, ..self }
    }

    /// How many of the desired pods may be down.
    pub fn tolerated(&self) -> u32 {
        self.tolerated
    }

    /// Whether the controller would replace one more pod.
    pub fn check_retry(&self) -> Result<(), Refusal> {
        if self.retries == Some(0) { Err(Refusal::NoRetries) } else { Ok(()) }
    }

    pub fn spend_retry(&mut self) {
        self.retries = self.retries.map(|left| left.saturating_sub(1));
    }

    /// Whether there is room for one more step.
    pub fn check(&self, cost: Cost, min_replicas: u32) -> Result<(), Refusal> {
        let Headcount { desired, running, healthy, pending } = self.headcount;
        let live = running + pending;
        if live < min_replicas {
            return Err(Refusal::TooFewReplicas { live, least: min_replicas });
        }
        if desired == 0 {
            return Err(Refusal::NoneDesired);
        }
        let needed = desired.saturating_sub(self.tolerated);
        // A tolerance that rounds to nothing still lets a whole, undisturbed group lose one pod.
        let can_spare_one = |pods: u32, gone: u32| {
            pods.saturating_sub(gone) > needed
                || (self.tolerated == 0 && pods == desired && self.disturbed == 0)
        };
        let allowed = match cost {
            Cost::Nothing => true,
            _ if !can_spare_one(running, self.disturbed) => false,
            Cost::Growth => true,
            Cost::Unrest => healthy.saturating_sub(self.lost) >= needed,
            Cost::Pod => can_spare_one(healthy, self.lost),
        };
        if allowed { Ok(()) } else { Err(Refusal::Tolerance) }
    }

    pub fn spend(&mut self, cost: Cost) {
        self.disturbed += u32::from(cost != Cost::Nothing);
        self.lost += u32::from(cost == Cost::Pod);
    }
}
