//! A container's history to and from the form that a checkpoint holds.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{ContainerHistory, HistorySummary, PodSamples, close};
use crate::{
    PerResource, Resource, WorkloadRef,
    forecast::LoadHistory,
    learn::{
        HistogramError, HistorySettings, Hold, OomKillLog, PeakWindow, SavedAdaptiveState,
        SavedHistogram, SavedPressure, SavedRankedState, adaptive::AdaptiveState, buckets::Buckets,
        estimator_state::EstimatorState, histogram::Histogram, ranked::RankedState,
    },
    replicas::SavedScaleHistory,
};

/// A time beyond this is not from a wrong clock, but from a corrupt checkpoint.
const MAX_REFERENCE_LEAD: SignedDuration = SignedDuration::from_hours(365 * 24);

/// A history as a checkpoint holds it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SavedHistory {
    pub histograms: PerResource<SavedHistogram>,
    pub first_sample: Option<Timestamp>,
    pub last_sample: Option<Timestamp>,
    pub sample_count: u64,
    /// By pod, the windows that are still open and so not in the memory histogram.
    pub open_windows: Vec<(String, PeakWindow)>,
    pub oom_kills: OomKillLog,
    pub ranked: Option<SavedRankedState>,
    pub adaptive: Option<SavedAdaptiveState>,
    pub pressure: Option<SavedPressure>,
    pub groups: Option<SavedGroups>,
    /// These two are the autoscaler's own, which each of its checkpoints carries along.
    pub replicas: Option<SavedScaleHistory>,
    pub load: Option<LoadHistory>,
    /// The workload whose usage this is, if the writer recorded it.
    pub target: Option<WorkloadRef>,
    pub holds: PerResource<Option<Hold>>,
    /// Whether a part of it could not be read.
    pub is_partial: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SavedGroups {
    /// The time that the summaries count back from.
    pub as_of: Timestamp,
    pub summaries: BTreeMap<String, HistorySummary>,
}

impl SavedHistory {
    /// One that records no target is trusted.
    pub fn is_of(&self, target: &WorkloadRef) -> bool {
        self.target.as_ref().is_none_or(|recorded| recorded == target)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum RestoreError {
    #[error("{0} histogram: {1}")]
    Histogram(Resource, HistogramError),
    #[error("the time {0} lies more than a year ahead")]
    Future(Timestamp),
}

impl ContainerHistory {
    pub fn save(&self, now: Timestamp) -> SavedHistory {
        let mut memory = self.histograms.memory.clone();
        let mut open_windows = Vec::new();
        for (pod, window) in self.windows() {
            if now < window.end {
                open_windows.push((pod.clone(), window));
            } else {
                close(&mut memory, &window);
                // Emptied, it still says where the pod's next window begins.
                open_windows.push((pod.clone(), PeakWindow { usage: 0, oom_bump: 0, ..window }));
            }
        }
        SavedHistory {
            histograms: PerResource { cpu: self.histograms.cpu.save(), memory: memory.save() },
            first_sample: self.first_sample,
            last_sample: self.last_sample,
            sample_count: self.sample_count,
            open_windows,
            oom_kills: self.oom_kills.clone(),
            ranked: self.estimator.ranked().map(RankedState::save),
            adaptive: self.estimator.adaptive().map(AdaptiveState::save),
            pressure: self.pressure.as_ref().and_then(|state| state.save()),
            holds: PerResource::from_fn(|resource| {
                // Restoring makes such a one anew.
                let is_implied =
                    |hold: &Hold| *hold == Hold::default() && !self.has_samples(resource);
                self.held(resource).copied().filter(|hold| !is_implied(hold))
            }),
            ..SavedHistory::default()
        }
    }

    pub fn restore(
        saved: &SavedHistory,
        settings: &HistorySettings,
        now: Timestamp,
    ) -> Result<Self, RestoreError> {
        let references = Resource::ALL.map(|resource| saved.histograms[resource].reference);
        let ends = saved.open_windows.iter().map(|(_, window)| window.end);
        let lead = MAX_REFERENCE_LEAD.saturating_add(settings.memory_window);
        let mut times = references.into_iter().flatten().chain(ends);
        if let Some(time) = times.find(|time| time.duration_since(now) > lead) {
            return Err(RestoreError::Future(time));
        }
        let histogram = |resource| {
            let (buckets, half_life) = (Buckets::Growing(resource), settings.half_life[resource]);
            Histogram::restore(buckets, half_life, &saved.histograms[resource])
                .map_err(|error| RestoreError::Histogram(resource, error))
        };
        let estimator = if let Some(saved) = &saved.ranked {
            let state = RankedState::restore(saved)
                .map_err(|(resource, error)| RestoreError::Histogram(resource, error))?;
            EstimatorState::Ranked(state.into())
        } else if let Some(saved) = &saved.adaptive {
            let mut state = AdaptiveState::default();
            state.absorb(saved, now);
            EstimatorState::Adaptive(state.into())
        } else {
            EstimatorState::None
        };
        let mut history = Self {
            histograms: PerResource {
                cpu: histogram(Resource::Cpu)?,
                memory: histogram(Resource::Memory)?,
            },
            first_sample: saved.first_sample,
            last_sample: saved.last_sample,
            sample_count: saved.sample_count,
            restored_until: saved.last_sample,
            oom_kills: saved.oom_kills.clone(),
            estimator,
            holds: PerResource::from_fn(|resource| saved.holds[resource].map(Box::new)),
            ..Self::new(settings, saved.last_sample.unwrap_or(now))
        };
        for (pod, window) in &saved.open_windows {
            history.keep(pod, PodSamples { window: Some(*window), ..history.samples_of(pod, now) });
        }
        history.absorb_pressure(saved.pressure);
        history.rewind(settings, now);
        for resource in Resource::ALL {
            let is_lost = !history.has_samples(resource) && history.held(resource).is_none();
            if is_lost || saved.is_partial {
                history.hold(resource);
            }
        }
        if let Some(SavedGroups { as_of, summaries }) = &saved.groups {
            // A group that cannot be restored is held, as any whose history is lost.
            history.restored_groups.extend(summaries.iter().filter_map(|(group, summary)| {
                Some((group.clone(), Self::restore(&summary.expand(*as_of), settings, now).ok()?))
            }));
        }
        // The same checkpoint would give the same holds again, so they are no cause to write.
        history.mark_saved();
        Ok(history)
    }

    /// Continues from `other` if it knows more samples. The two are never added up, since they
    /// may have a past in common; only peaks are combined.
    pub(in crate::learn) fn merge(&mut self, mut other: Self) {
        if other.sample_count > self.sample_count {
            other.sampled_at = self.sampled_at;
            other.active_at = other.active_at.max(self.active_at);
            std::mem::swap(self, &mut other);
        }
        for resource in Resource::ALL {
            // A richer history ends the other's hold: it is the one that was missing.
            let is_richer = self.sample_count > other.sample_count && self.has_samples(resource);
            if !is_richer && self.holds[resource].is_none() {
                self.holds[resource] = other.holds[resource].take();
            }
        }
        self.future_time = self.future_time.max(other.future_time);
        self.oom_kills.merge(&other.oom_kills);
        for (pod, theirs) in other.pods {
            let ours = self.pods.entry(pod).or_insert_with(|| theirs.clone());
            ours.window = match (ours.window, theirs.window) {
                (Some(ours), Some(theirs)) => Some(ours.raised_by(theirs)),
                (ours, theirs) => ours.or(theirs),
            };
            ours.last_sample =
                PerResource::from_fn(|each| ours.last_sample[each].max(theirs.last_sample[each]));
        }
        self.estimator.merge(&other.estimator);
        self.absorb_pressure(other.pressure.and_then(|state| state.save()));
        self.unsaved = self.unsaved.max(other.unsaved);
    }

    fn absorb_pressure(&mut self, saved: Option<SavedPressure>) {
        if let Some(saved) = saved {
            self.pressure.get_or_insert_default().absorb(saved);
        }
    }
}
