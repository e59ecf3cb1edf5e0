//! What holds for every replica goal.

use jiff::SignedDuration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReplicaSettings {
    /// How far a metric may be from its target, as a fraction of it, before the count changes.
    pub tolerance: f64,
    /// For how long a higher proposal holds the count up.
    pub downscale_stabilization: SignedDuration,
    /// For how long after a pod's start its CPU may reflect starting up rather than load.
    pub cpu_initialization_period: SignedDuration,
    /// A pod that turned unready this soon after its start has never been ready.
    pub initial_readiness_delay: SignedDuration,
}

impl Default for ReplicaSettings {
    fn default() -> Self {
        Self {
            tolerance: 0.1,
            downscale_stabilization: SignedDuration::from_mins(5),
            cpu_initialization_period: SignedDuration::from_mins(5),
            initial_readiness_delay: SignedDuration::from_secs(30),
        }
    }
}
