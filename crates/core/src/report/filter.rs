//! Which workloads are settled and healthy enough to be judged by their usage.

use jiff::{SignedDuration, Timestamp};

use super::{
    Refusal, Target,
    config::{self, Reader},
};

/// What every recommender asks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Basics {
    cooldown: SignedDuration,
}

/// What a replica count asks besides. The pods that are left carry the load of those that crash,
/// and a count learned from them would only ratchet upward.
#[derive(Clone, Copy, Debug)]
pub(super) struct Health {
    basics: Basics,
    least_replicas: i32,
    least_ready: SignedDuration,
    least_available: f64,
}

impl Basics {
    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, Refusal> {
        let default = SignedDuration::from_mins(3);
        Ok(Self { cooldown: reader.get("creation-cooldown", default, config::duration)? })
    }

    pub(super) fn check(self, target: &Target, now: Timestamp) -> Result<(), Refusal> {
        self.check_object(target, now)?;
        if target.pods.is_empty() { Err(Refusal::NoPods) } else { Ok(()) }
    }

    fn check_object(self, target: &Target, now: Timestamp) -> Result<(), Refusal> {
        if target.deleting {
            Err(Refusal::Deleting)
        } else if age(target.created_at, now) < self.cooldown {
            Err(Refusal::TooYoung(self.cooldown))
        } else if target.containers.is_empty() {
            Err(Refusal::NoTemplate)
        } else {
            Ok(())
        }
    }
}

impl Health {
    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, Refusal> {
        let ready_seconds = reader.get("pod-min-ready-seconds", 30, config::count)?;
        Ok(Self {
            basics: Basics::read(reader)?,
            least_replicas: reader.get("workload-min-replicas", 1, config::count)?,
            least_ready: SignedDuration::from_secs(ready_seconds.into()),
            least_available: reader.get("pod-available-ratio", 0.5, config::ratio)?,
        })
    }

    pub(super) fn check(self, target: &Target, now: Timestamp) -> Result<(), Refusal> {
        self.basics.check_object(target, now)?;
        let replicas = target.replicas.ok_or(Refusal::NotScalable)?;
        if replicas < self.least_replicas {
            return Err(Refusal::TooFewReplicas { replicas, least: self.least_replicas });
        }
        let ready = target.pods.iter().filter_map(|pod| pod.ready_since);
        let available = ready
            .filter(|&since| self.least_ready.is_zero() || age(since, now) > self.least_ready)
            .count();
        match target.pods.len() {
            0 => Err(Refusal::NoPods),
            pods if available == 0 || (available as f64 / pods as f64) < self.least_available => {
                Err(Refusal::Unavailable { available, pods })
            }
            _ => Ok(()),
        }
    }
}

/// Never negative, though another machine's clock may be ahead.
fn age(since: Timestamp, now: Timestamp) -> SignedDuration {
    now.duration_since(since).max(SignedDuration::ZERO)
}
