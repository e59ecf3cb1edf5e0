//! The circuit breaker, which stops replacing a workload's pods when that does no good.
//!
//! After a batch of evictions, no working pod follows until the replacements have been ready for a
//! while. If they fail, the breaker opens; after a pause it is half open, and one pod is tried.

use jiff::{SignedDuration, Timestamp};

use crate::{Pod, placement::Resources};

const MAX_PAUSE: SignedDuration = SignedDuration::from_hours(6);
/// How long a batch that has succeeded is still watched for crashes.
const WATCH_PERIOD: SignedDuration = SignedDuration::from_mins(10);
/// The scheduler may only be waiting for the old pod to go.
const UNSCHEDULABLE_TIMEOUT: SignedDuration = SignedDuration::from_secs(45);
const RESET_AFTER: SignedDuration = SignedDuration::from_hours(24);
/// Enough of a UID to tell apart the pods of one second.
const ID_LENGTH: usize = 8;
/// Bounds what is stored. A workload's pods come in few sizes.
const MAX_SIZES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BreakerSettings {
    /// Each further failure in a row doubles it.
    pub first_pause: SignedDuration,
    /// How long a replacement may take to be ready.
    pub ready_timeout: SignedDuration,
    /// How long it has to stay ready to succeed.
    pub min_ready: SignedDuration,
}

impl Default for BreakerSettings {
    fn default() -> Self {
        Self {
            first_pause: SignedDuration::from_mins(5),
            ready_timeout: SignedDuration::from_mins(10),
            min_ready: SignedDuration::from_secs(30),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Breaker {
    pub batch: Option<Batch>,
    /// The latest, which may be over.
    pub pause: Option<Pause>,
    pub consecutive_failures: u32,
}

/// The pods that one pass replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub began: Timestamp,
    /// When the newest of the old pods were created, and their IDs. This tells replacements from
    /// them by the API server's clock alone.
    pub newest: Timestamp,
    pub newest_ids: Vec<String>,
    /// How many pods went, and what they requested in all.
    pub replaced: u32,
    pub sizes: Vec<Resources>,
    pub were_crashing: bool,
    pub failed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{failure}, so replacing pods is paused until {until:.0}")]
pub struct Pause {
    pub failure: Failure,
    pub until: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("a replacement came back unchanged (is the webhook reachable, or overruled?)")]
    Unchanged,
    #[error("a replacement stays Pending or unready")]
    Pending,
    #[error("a replacement crashes where the old pods did not")]
    Crashing,
    #[error("a replacement was never created")]
    Missing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BreakerState {
    #[default]
    Closed,
    /// The last batch has neither succeeded nor failed yet.
    Waiting,
    Open(Pause),
    /// One pod may go, to see whether the last failure repeats.
    HalfOpen,
}

/// A pod of the workload that is not on its way out.
#[derive(Clone, Copy)]
pub(crate) struct LivePod<'a> {
    pub(crate) uid: &'a str,
    pub(crate) created_at: Timestamp,
    pub(crate) pod: &'a Pod,
    pub(crate) needs_update: bool,
}

enum BatchStatus {
    Running,
    Succeeded,
    Failed(Failure),
}

impl Failure {
    pub const ALL: [Self; 4] = [Self::Unchanged, Self::Pending, Self::Crashing, Self::Missing];

    pub fn reason(self) -> &'static str {
        match self {
            Self::Unchanged => "ReplacementUnchanged",
            Self::Pending => "ReplacementPending",
            Self::Crashing => "ReplacementCrashing",
            Self::Missing => "ReplacementMissing",
        }
    }
}

impl Breaker {
    /// Judges the last batch by the pods that there are. `desired` is how many there should be.
    pub(crate) fn update(
        &mut self,
        pods: &[LivePod<'_>],
        desired: Option<u32>,
        adds_nodes: bool,
        settings: &BreakerSettings,
        now: Timestamp,
    ) -> BreakerState {
        let mut waiting = false;
        if let Some(batch) = &mut self.batch {
            let watched = now.duration_since(batch.began) >= WATCH_PERIOD;
            match batch.status(pods, desired, adds_nodes, settings, now) {
                BatchStatus::Succeeded if batch.failed || watched => {
                    (self.batch, self.consecutive_failures) = (None, 0);
                }
                BatchStatus::Succeeded => self.pause = self.pause_at(now),
                _ if batch.failed => {}
                BatchStatus::Running => waiting = true,
                BatchStatus::Failed(failure) => {
                    batch.failed = true;
                    self.open(failure, settings, now);
                }
            }
        }
        let over_for = self.pause.map(|pause| now.duration_since(pause.until));
        if over_for > Some(RESET_AFTER) && !waiting {
            *self = Self::default();
        } else if self.consecutive_failures == 0 {
            self.pause = self.pause_at(now);
        }
        match self.pause_at(now) {
            Some(pause) => BreakerState::Open(pause),
            None if waiting => BreakerState::Waiting,
            None if self.pause.is_some() => BreakerState::HalfOpen,
            None => BreakerState::Closed,
        }
    }

    pub fn pause_at(&self, now: Timestamp) -> Option<Pause> {
        self.pause.filter(|pause| now < pause.until)
    }

    /// Starts to watch the replacements of `replaced`. `pods` are those from before they went.
    pub(crate) fn start_batch(&mut self, pods: &[LivePod<'_>], replaced: &[&Pod], now: Timestamp) {
        let newest = pods.iter().map(|pod| pod.created_at).max().unwrap_or_default();
        let of_that_second = pods.iter().filter(|pod| pod.created_at == newest);
        let mut sizes: Vec<Resources> = replaced.iter().map(|pod| size(pod)).collect();
        sizes.sort_unstable_by_key(|size| (size.cpu, size.memory));
        sizes.dedup();
        sizes.truncate(MAX_SIZES);
        let oom_killed_lately =
            |pod: &Pod| pod.last_oom_kill().is_some_and(|at| now.duration_since(at) < WATCH_PERIOD);
        // Pods that are down may be the last batch's own failures, which excuse nothing.
        let were_crashing = self.batch.as_ref().is_none_or(|last| last.were_crashing)
            && replaced.iter().all(|pod| pod.is_down(now) || oom_killed_lately(pod));
        self.batch = Some(Batch {
            began: now,
            newest,
            newest_ids: of_that_second.map(|pod| pod.id().to_owned()).collect(),
            replaced: replaced.len() as u32,
            sizes,
            were_crashing,
            failed: false,
        });
    }

    fn open(&mut self, failure: Failure, settings: &BreakerSettings, now: Timestamp) {
        let doubled = settings.first_pause.saturating_mul(1 << self.consecutive_failures.min(20));
        let length = doubled.min(MAX_PAUSE.max(settings.first_pause));
        let until = now.checked_add(length).unwrap_or(Timestamp::MAX);
        self.pause = Some(Pause { failure, until });
        self.consecutive_failures = self.consecutive_failures.saturating_add(1);
    }
}

impl Batch {
    fn status(
        &self,
        pods: &[LivePod<'_>],
        desired: Option<u32>,
        adds_nodes: bool,
        settings: &BreakerSettings,
        now: Timestamp,
    ) -> BatchStatus {
        let new: Vec<_> = pods.iter().filter(|pod| self.is_new(pod)).collect();
        let any = |test: &dyn Fn(&Pod) -> bool| new.iter().any(|new| test(new.pod));
        let lasted = |since: Option<Timestamp>, length| {
            since.is_some_and(|since| now.duration_since(since) >= length)
        };
        let unchanged = |pod: &Pod| !pod.sized || self.sizes.contains(&size(pod));
        let crashed = |pod: &Pod| {
            let mut containers = pod.containers.iter();
            containers.any(|each| each.failing || each.last_oom.is_some() || each.restarts >= 2)
        };
        let too_few = desired.is_some_and(|desired| (pods.len() as u32) < desired);
        let expects_more = (new.len() as u32) < self.replaced.min(desired.unwrap_or(u32::MAX));
        // Pods that take over from crashing ones can hardly do worse.
        let starting = |pod: &Pod| !self.were_crashing && !pod.is_healthy();
        let just_ready = |pod: &Pod| {
            let since = pod.ready.and_then(|ready| ready.since);
            !self.were_crashing && since.is_some() && !lasted(since, settings.min_ready)
        };
        let timed_out = lasted(Some(self.began), settings.ready_timeout);
        let for_a_node = if adds_nodes { settings.ready_timeout } else { UNSCHEDULABLE_TIMEOUT };
        let stuck = new.iter().any(|new| {
            lasted(new.pod.unschedulable_since, for_a_node)
                || (starting(new.pod) && lasted(Some(new.created_at), settings.ready_timeout))
        });

        if new.iter().any(|new| new.needs_update && unchanged(new.pod)) {
            BatchStatus::Failed(Failure::Unchanged)
        } else if !self.were_crashing && any(&crashed) {
            BatchStatus::Failed(Failure::Crashing)
        } else if stuck {
            BatchStatus::Failed(Failure::Pending)
        } else if expects_more && timed_out && too_few {
            BatchStatus::Failed(Failure::Missing)
        } else if any(&starting) || (!timed_out && (expects_more || any(&just_ready))) {
            BatchStatus::Running
        } else {
            BatchStatus::Succeeded
        }
    }

    fn is_new(&self, pod: &LivePod<'_>) -> bool {
        pod.created_at > self.newest
            || (pod.created_at == self.newest && !self.newest_ids.iter().any(|id| id == pod.id()))
    }
}

impl LivePod<'_> {
    fn id(&self) -> &str {
        self.uid.get(..ID_LENGTH).unwrap_or(self.uid)
    }
}

fn size(pod: &Pod) -> Resources {
    Resources::from_fn(|resource| {
        let requests = pod.containers.iter().filter_map(|each| each.requests.amounts()[resource]);
        requests.fold(0, i64::saturating_add)
    })
}
