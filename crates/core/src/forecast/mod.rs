//! Forecasts a workload's total CPU load from its own days and weeks.
//!
//! ```text
//! LoadHistory ─► the usual load at that time ─► today's level ─► a forecast ─► scored against what came
//! ```

mod history;
mod load;
mod pattern;
mod score;

use std::ops::RangeInclusive;

use jiff::{SignedDuration, Timestamp, tz::TimeZone};

pub use history::{LoadHistory, SLOT};
pub use load::Load;
pub use pattern::{DAY, NoPattern, Period, extend};
pub use score::Standing;

use crate::{Autoscaler, replicas::ReplicaGoal};
use history::{SLOTS_A_DAY, slot_of};
use pattern::{LEVEL_SLOTS, Pattern, at_level};
use score::Scores;

/// A pod that took longer has most likely lost its readiness in between.
const MAX_STARTUP: SignedDuration = SignedDuration::from_mins(30);
/// A decision on replicas is made and applied within this.
const DECISION_TIME: SignedDuration = SignedDuration::from_secs(30);
/// How far back a history is scored when it is taken in.
const SCORED_SLOTS: i64 = 7 * SLOTS_A_DAY;
/// Replicas are within their tolerance this far above their target, so a floor need not cover it.
const TOLERANCE: f64 = 1.1;

#[derive(Clone, Debug, PartialEq)]
pub struct ForecastSettings {
    /// Whose clocks the load follows.
    pub zone: TimeZone,
    /// How long before the load its pods have to be asked for.
    pub lead: SignedDuration,
}

impl ForecastSettings {
    /// From how long pods took to become ready, and the time between two forecasts.
    pub fn new(
        zone: TimeZone,
        startups: impl IntoIterator<Item = SignedDuration>,
        interval: SignedDuration,
    ) -> Self {
        let mut startups = Vec::from_iter(startups.into_iter().filter(|it| !it.is_negative()));
        startups.sort_unstable();
        let plausible = startups.partition_point(|&startup| startup <= MAX_STARTUP);
        let startup = startups.get(plausible / 2).copied().unwrap_or_default().min(MAX_STARTUP);
        Self { zone, lead: startup + interval.clamp(DECISION_TIME, MAX_STARTUP) + DECISION_TIME }
    }

    /// The same for an autoscaler, whose scaling up may wait for a stabilisation window too.
    pub fn of(
        autoscaler: &Autoscaler,
        startups: impl IntoIterator<Item = SignedDuration>,
        interval: SignedDuration,
    ) -> Self {
        let Self { zone, lead } =
            Self::new(autoscaler.options.forecast_zone.clone(), startups, interval);
        let window = autoscaler.replica_goal.as_deref().map(ReplicaGoal::up_window);
        Self { zone, lead: lead + window.unwrap_or_default() }
    }

    /// From the last slot that a forecast knows to the last that it is for.
    fn slots_ahead(&self) -> i64 {
        (self.lead.as_secs() - 1) / SLOT.as_secs() + 1
    }
}

#[derive(Clone, Debug, Default)]
pub struct Forecaster {
    history: LoadHistory,
    /// They follow from the history, so they are not stored.
    scores: Scores,
    /// The zone that they were worked out in, and the first slot that they lack.
    scored: Option<(TimeZone, i64)>,
}

/// What the forecaster says at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forecast {
    pub standing: Standing,
    /// The millicores to have pods for now. Zero unless the forecast beats reacting alone.
    pub load: f64,
}

impl Forecaster {
    pub fn history(&self) -> &LoadHistory {
        &self.history
    }

    /// Fills the gaps in the history from `other`.
    pub fn absorb(&mut self, other: &LoadHistory) {
        self.history.absorb(other);
        self.scored = None;
    }

    /// Starts afresh if the history is of another container, or of whole pods, and returns whether it was.
    pub fn follow(&mut self, container: Option<&str>) -> bool {
        let is_other = self.history.container() != container;
        if is_other {
            *self = Self { history: LoadHistory::new(container), ..Self::default() };
        }
        is_other
    }

    pub fn record(&mut self, time: Timestamp, millicores: f64) {
        self.history.record(time, millicores);
    }

    /// Scores the slots that have ended since the last call, and then forecasts.
    pub fn forecast(&mut self, settings: &ForecastSettings, now: Timestamp) -> Forecast {
        let present = slot_of(now);
        self.history.expire(present);
        self.score(settings, present);
        let standing = self.scores.standing(&self.history, present);
        let Standing::BeatsReacting { period, .. } = standing else {
            return Forecast { standing, load: 0.0 };
        };
        let pattern = Pattern::new(&self.history, &settings.zone, period);
        let last = slot_of(now.saturating_add(settings.lead).unwrap_or(now));
        let load = at_level(&self.history, |slot| pattern.repeated(slot), present, present..=last);
        Forecast { standing, load: load.unwrap_or(0.0) / TOLERANCE }
    }

    /// The most millicores that [`Self::forecast`] would give in these times, on a usual day.
    pub fn usual_load(
        &self,
        period: Period,
        settings: &ForecastSettings,
        times: RangeInclusive<Timestamp>,
    ) -> Option<f64> {
        let pattern = Pattern::new(&self.history, &settings.zone, period);
        let last = times.end().saturating_add(settings.lead).ok()?;
        let loads = (slot_of(*times.start())..=slot_of(last)).filter_map(|it| pattern.repeated(it));
        Some(loads.reduce(f64::max)? / TOLERANCE)
    }

    fn score(&mut self, settings: &ForecastSettings, present: i64) {
        let oldest = present - SCORED_SLOTS;
        let from = match &self.scored {
            Some((zone, next)) if *zone == settings.zone && (oldest..=present).contains(next) => {
                *next
            }
            _ => {
                self.scores = Scores::default();
                oldest
            }
        };
        self.scored = Some((settings.zone.clone(), present));
        if from == present {
            return;
        }
        let ahead = settings.slots_ahead();
        let first = from - ahead - LEVEL_SLOTS + 1;
        let usual = Period::ALL.map(|period| {
            let pattern = Pattern::new(&self.history, &settings.zone, period);
            Vec::from_iter((first..present).map(|slot| pattern.usual(slot)))
        });
        for slot in from..present {
            let unknown_from = slot - ahead + 1;
            let forecasts = usual.each_ref().map(|usual| {
                let usual = |slot: i64| usual[(slot - first) as usize];
                Some(at_level(&self.history, usual, unknown_from, slot..=slot)? / TOLERANCE)
            });
            let recent = self.history.between(unknown_from - LEVEL_SLOTS..unknown_from);
            let (sum, count) = recent.fold((0.0, 0.0), |(sum, count), it| (sum + it, count + 1.0));
            if let Some((came, latest)) = self.history.at(slot).zip(self.history.at(slot - ahead)) {
                self.scores.add(came, latest, sum / count / TOLERANCE, forecasts);
            }
        }
    }
}
