//! The history of one container, over all the pods of a workload.

mod clock;
mod pressure;
mod saved;
mod summary;

use std::{borrow::Cow, collections::BTreeMap};

use jiff::{SignedDuration, Timestamp};

use super::{
    CountedOomKill, HistorySettings, Hold, OomKillLog, PeakWindow, buckets::Buckets,
    estimator_state::EstimatorState, histogram::Histogram, is_ahead, peak::oom_bump,
    pressure::PressureState, settings::DAY,
};
use crate::{Amounts, ContainerRecommendation, PerResource, Resource};
pub use saved::{RestoreError, SavedGroups, SavedHistory};
pub use summary::HistorySummary;

const WEIGHT: PerResource<f64> = PerResource { cpu: 0.1, memory: 1.0 };
/// A sample that is dated further ahead says nothing about the present.
const MAX_SAMPLE_LEAD: SignedDuration = DAY;
/// A source that is asked more often than it measures repeats itself, but not for this long.
const MAX_REPEAT: SignedDuration = SignedDuration::from_mins(5);
/// News of an OOM kill can arrive after its pod has gone.
const DEPARTED_POD_GRACE: SignedDuration = SignedDuration::from_mins(10);
const MAX_DEPARTED_PODS: usize = 100;

/// What one container used at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub time: Timestamp,
    pub usage: Amounts,
}

impl Sample {
    /// No process runs in zero bytes, so zero CPU beside that is no measurement either.
    fn is_blank(&self) -> bool {
        self.usage == Amounts { cpu: Some(0), memory: Some(0) }
    }
}

/// What a crash would lose, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unsaved {
    Nothing,
    Samples,
    /// A higher memory peak, an OOM kill or a cooldown, which later samples would not make up for.
    Peak,
}

#[derive(Clone, Debug)]
pub struct ContainerHistory {
    /// The memory histogram lacks each pod's latest window, whose peak may still rise.
    histograms: PerResource<Histogram>,
    pods: BTreeMap<String, PodSamples>,
    /// The times and the count are those of CPU samples.
    first_sample: Option<Timestamp>,
    last_sample: Option<Timestamp>,
    sample_count: u64,
    /// When a current sample last arrived.
    sampled_at: PerResource<Option<Timestamp>>,
    /// The last sample of the checkpoint that this history began from.
    restored_until: Option<Timestamp>,
    pub(super) active_at: Timestamp,
    unsaved: Unsaved,
    saved_peak_bucket: Option<usize>,
    pub(super) estimator: EstimatorState,
    pub(super) oom_kills: OomKillLog,
    /// `None` for most containers, which are under none.
    pub(super) pressure: Option<Box<PressureState>>,
    holds: PerResource<Option<Box<Hold>>>,
    /// The furthest time that was found ahead of the clock and put back, until it is reported.
    pub(super) future_time: Option<Timestamp>,
    /// What its checkpoint held of groups, until a workload's history adopts it.
    pub(super) restored_groups: Vec<(String, ContainerHistory)>,
}

#[derive(Clone, Debug)]
struct PodSamples {
    last_sample: PerResource<Option<Timestamp>>,
    window: Option<PeakWindow>,
    seen_at: Timestamp,
    /// The last sample from a clock that is ahead: its own time, and the one it was given.
    redated: Option<Box<(Timestamp, Timestamp)>>,
}

impl PodSamples {
    fn new(seen_at: Timestamp) -> Self {
        Self { last_sample: PerResource::default(), window: None, seen_at, redated: None }
    }

    /// A sample from a clock that is ahead counts as of its first arrival.
    fn date(&mut self, time: Timestamp, now: Timestamp) -> Timestamp {
        match self.redated.as_deref().copied() {
            Some((own, given)) if own == time && given <= now => given,
            _ if is_ahead(time, now) => self.redated.insert(Box::new((time, now))).1,
            _ => time,
        }
    }
}

impl ContainerHistory {
    pub(super) fn new(settings: &HistorySettings, now: Timestamp) -> Self {
        Self {
            histograms: PerResource::from_fn(|each| {
                Histogram::new(Buckets::Growing(each), settings.half_life[each])
            }),
            pods: BTreeMap::new(),
            first_sample: None,
            last_sample: None,
            sample_count: 0,
            sampled_at: PerResource::default(),
            restored_until: None,
            active_at: now,
            unsaved: Unsaved::Nothing,
            saved_peak_bucket: None,
            estimator: EstimatorState::None,
            oom_kills: OomKillLog::default(),
            pressure: None,
            holds: PerResource::default(),
            future_time: None,
            restored_groups: Vec::new(),
        }
    }

    /// Takes in what is new in a sample, and returns that part.
    pub(super) fn add_sample(
        &mut self,
        pod: &str,
        sample: Sample,
        settings: &HistorySettings,
        now: Timestamp,
    ) -> Amounts {
        if sample.time.duration_since(now) > MAX_SAMPLE_LEAD || sample.is_blank() {
            return Amounts::default();
        }
        self.follow_clock(settings, now);
        let mut pod_samples = self.samples_of(pod, now);
        let sample = Sample { time: pod_samples.date(sample.time, now), ..sample };
        let taken = self.add_to(&mut pod_samples, sample, settings, now);
        self.keep(pod, pod_samples);
        for (resource, _) in taken.present() {
            if let Some(hold) = &mut self.holds[resource] {
                hold.count_sample(sample.time, now);
                self.unsaved = self.unsaved.max(Unsaved::Samples);
            }
        }
        taken
    }

    /// Each sample is added as of its own time, since it does not show that usage is arriving now.
    pub(super) fn add_past(
        &mut self,
        pod: &str,
        samples: impl Iterator<Item = Sample>,
        settings: &HistorySettings,
        start: Timestamp,
    ) -> usize {
        let mut past = PodSamples::new(start);
        let mut count = 0;
        for sample in samples {
            count += self.add_to(&mut past, sample, settings, sample.time).present().count();
        }
        if !self.knows_pod(pod) {
            self.keep(pod, past);
        } else if let Some(window) = &past.window {
            // The pod has a newer window open already.
            close(&mut self.histograms.memory, window);
        }
        count
    }

    fn add_to(
        &mut self,
        pod_samples: &mut PodSamples,
        sample: Sample,
        settings: &HistorySettings,
        now: Timestamp,
    ) -> Amounts {
        self.estimator.switch_to(settings.algorithm);
        let (time, age) = (sample.time, now.duration_since(sample.time));
        let mut taken = Amounts::default();
        for (resource, amount) in sample.usage.present() {
            // No process runs in zero bytes: that reading is a gap, not a measurement.
            let min = if resource == Resource::Memory { 1 } else { 0 };
            if amount < min {
                continue;
            }
            let last = pod_samples.last_sample[resource];
            let is_recent = age <= MAX_REPEAT && Some(time) >= last;
            if is_recent || Some(time) > last.max(self.restored_until) {
                self.sampled_at[resource] = Some(now);
            }
            match resource {
                Resource::Cpu if Some(time) > last.or(self.restored_until) => {
                    self.add_cpu(amount, time, last.is_none(), settings.sample_minutes)
                }
                Resource::Memory if Some(time) >= last => {
                    self.raise_peak(pod_samples, time, settings, |window| {
                        window.usage = window.usage.max(amount);
                    });
                }
                _ => continue,
            }
            pod_samples.last_sample[resource] = Some(time);
            taken[resource] = (Some(time) > last).then_some(amount);
            self.active_at = now;
        }
        for (resource, amount) in taken.present() {
            self.estimator.add(resource, amount, time, now);
        }
        taken
    }

    /// Counts an OOM kill as a memory sample above what was used. Returns that sample,
    /// unless it is too old to say anything about the present.
    pub(super) fn add_oom(
        &mut self,
        pod: &str,
        time: Timestamp,
        used: i64,
        settings: &HistorySettings,
        now: Timestamp,
    ) -> Option<i64> {
        self.follow_clock(settings, now);
        let time = time.min(now);
        let mut pod_samples = self.samples_of(pod, now);
        let last_sample = pod_samples.last_sample.memory;
        if last_sample.is_some_and(|last| last.duration_since(time) > settings.memory_window) {
            return None;
        }
        let bump =
            oom_bump(pod_samples.window.map_or(used, |window| window.usage.max(used)), settings);
        self.raise_peak(&mut pod_samples, time, settings, |window| {
            window.oom_bump = window.oom_bump.max(bump)
        });
        self.estimator.switch_to(settings.algorithm);
        self.estimator.add_oom_kill(time, used, bump);
        self.active_at = now;
        self.keep(pod, pod_samples);
        Some(bump)
    }

    /// Like `add_oom`, unless it is known already, or so old that it may have been.
    pub(super) fn add_oom_once(
        &mut self,
        pod: &str,
        time: Timestamp,
        used: i64,
        settings: &HistorySettings,
        now: Timestamp,
    ) -> Option<i64> {
        let horizon = now.checked_sub(DAY).unwrap_or(Timestamp::MIN);
        if time < horizon || !self.oom_kills.is_new(pod, time, now) {
            return None;
        }
        let need = self.add_oom(pod, time, used, settings, now);
        self.oom_kills.forget_before(horizon);
        self.oom_kills.note(pod, time, need, settings, now);
        self.save_soon();
        need
    }

    /// The latest OOM kill of each pod within the last day.
    pub fn recent_oom_kills(&self, now: Timestamp) -> impl Iterator<Item = CountedOomKill> {
        let kills = self.oom_kills.iter().map(|(_, kill)| kill);
        kills.filter(move |kill| now.duration_since(kill.at) < DAY)
    }

    /// The most memory that any pod has used in its current window.
    pub fn open_peak(&self) -> Option<i64> {
        self.windows().map(|(_, window)| window.usage).max().filter(|&peak| peak > 0)
    }

    /// For a change that later samples would not make up for.
    pub fn save_soon(&mut self) {
        self.unsaved = Unsaved::Peak;
    }

    /// For when the recommender's own clock has been put back.
    fn follow_clock(&mut self, settings: &HistorySettings, now: Timestamp) {
        if is_ahead(self.active_at, now) {
            self.rewind(settings, now);
        }
    }

    /// Keeps the published size from falling until there is enough history again.
    pub(super) fn hold(&mut self, resource: Resource) {
        self.holds[resource] = Some(Box::default());
        // Without samples, a restart finds the history missing anyway.
        if self.has_samples(Resource::Cpu) || self.has_samples(Resource::Memory) {
            self.save_soon();
        }
    }

    pub(super) fn held(&self, resource: Resource) -> Option<&Hold> {
        self.holds[resource].as_deref()
    }

    pub(super) fn credit_hold(&mut self, resource: Resource, covered: SignedDuration) {
        if let Some(hold) = &mut self.holds[resource] {
            hold.credit(covered);
        }
    }

    pub(super) fn advance_hold(
        &mut self,
        resource: Resource,
        published: Option<&ContainerRecommendation>,
        needed: SignedDuration,
    ) {
        let Some(before) = self.held(resource).copied() else { return };
        let after = before.advanced(published, resource, needed);
        // Or a restart would bring it back.
        if after.is_none() && self.has_samples(resource) {
            self.save_soon();
        }
        self.holds[resource] = after.map(Box::new);
    }

    fn has_samples(&self, resource: Resource) -> bool {
        !self.histogram(resource).is_empty()
    }

    /// Keeps the open peaks and the OOM kills, which are not counted twice.
    pub(super) fn clear_samples(&mut self, resource: Resource, settings: &HistorySettings) {
        self.histograms[resource] =
            Histogram::new(Buckets::Growing(resource), settings.half_life[resource]);
        if resource == Resource::Cpu {
            self.sample_count = 0;
        }
    }

    fn samples_of(&self, pod: &str, now: Timestamp) -> PodSamples {
        self.pods.get(pod).cloned().unwrap_or(PodSamples::new(now))
    }

    fn keep(&mut self, pod: &str, pod_samples: PodSamples) {
        match self.pods.get_mut(pod) {
            Some(kept) => *kept = pod_samples,
            None => drop(self.pods.insert(pod.to_owned(), pod_samples)),
        }
    }

    fn add_cpu(&mut self, amount: i64, time: Timestamp, first_of_pod: bool, minutes: u64) {
        if first_of_pod {
            self.histograms.cpu.advance_reference(time);
        }
        self.histograms.cpu.add(amount, WEIGHT.cpu, time);
        self.first_sample = Some(self.first_sample.map_or(time, |first| first.min(time)));
        self.last_sample = self.last_sample.max(Some(time));
        self.sample_count = self.sample_count.saturating_add(minutes);
        self.unsaved = self.unsaved.max(Unsaved::Samples);
    }

    /// Applies `raise` to the pod's current window, after opening the one for `time` if need be.
    fn raise_peak(
        &mut self,
        pod_samples: &mut PodSamples,
        time: Timestamp,
        settings: &HistorySettings,
        raise: impl FnOnce(&mut PeakWindow),
    ) {
        let histogram = &mut self.histograms.memory;
        let mut window = match pod_samples.window {
            Some(open) if time < open.end => open,
            Some(ended) => {
                close(histogram, &ended);
                let next = PeakWindow::containing(time, ended.end, settings.memory_window);
                histogram.make_room_for(next.end);
                next
            }
            None => {
                let first = PeakWindow::containing(time, time, settings.memory_window);
                histogram.advance_reference(first.end);
                first
            }
        };
        raise(&mut window);
        if pod_samples.window != Some(window) {
            self.unsaved = self.unsaved.max(Unsaved::Samples);
        }
        pod_samples.window = Some(window);
    }

    /// Closes the windows of the pods that have been gone for a while, or that many have followed.
    pub(super) fn retire_pods(&mut self, exists: impl Fn(&str) -> bool, now: Timestamp) {
        self.pressure.iter_mut().for_each(|state| state.retain_pods(&exists));
        let mut departures = Vec::new();
        for (pod, pod_samples) in &mut self.pods {
            match exists(pod) {
                true => pod_samples.seen_at = now,
                false => departures.push(pod_samples.seen_at),
            }
        }
        departures.sort_unstable();
        let over_limit =
            departures.into_iter().nth_back(MAX_DEPARTED_PODS).filter(|&seen| seen < now);
        self.pods.retain(|_, pod_samples| {
            let stays = now.duration_since(pod_samples.seen_at) <= DEPARTED_POD_GRACE
                && Some(pod_samples.seen_at) > over_limit;
            if let (false, Some(window)) = (stays, &pod_samples.window) {
                close(&mut self.histograms.memory, window);
                self.unsaved = self.unsaved.max(Unsaved::Samples);
            }
            stays
        });
    }

    pub(super) fn knows_pod(&self, pod: &str) -> bool {
        self.pods.contains_key(pod)
    }

    fn windows(&self) -> impl Iterator<Item = (&String, PeakWindow)> {
        self.pods.iter().filter_map(|(pod, pod_samples)| Some((pod, pod_samples.window?)))
    }

    /// Everything known of a resource, open windows included.
    pub(super) fn histogram(&self, resource: Resource) -> Cow<'_, Histogram> {
        let mut histogram = Cow::Borrowed(&self.histograms[resource]);
        if resource == Resource::Memory {
            self.windows().for_each(|(_, window)| close(histogram.to_mut(), &window));
        }
        histogram
    }

    /// The time from the first sample to the last.
    pub(super) fn span(&self) -> SignedDuration {
        let ends = self.first_sample.zip(self.last_sample);
        ends.map_or(SignedDuration::ZERO, |(first, last)| last.duration_since(first))
    }

    pub fn sample_count(&self) -> u64 {
        self.sample_count
    }

    pub(super) fn sampled_at(&self, resource: Resource) -> Option<Timestamp> {
        self.sampled_at[resource]
    }

    /// For retracing a recommendation from a checkpoint, which does not say that samples still arrive.
    pub fn take_as_current(&mut self, now: Timestamp) {
        self.sampled_at = PerResource::from_fn(|_| Some(now));
    }

    pub(super) fn was_restored_with_samples(&self) -> bool {
        self.restored_until.is_some()
    }

    pub fn unsaved(&self) -> Unsaved {
        if self.peak_bucket() > self.saved_peak_bucket { Unsaved::Peak } else { self.unsaved }
    }

    /// That of the highest open peak.
    fn peak_bucket(&self) -> Option<usize> {
        let peak =
            self.windows().map(|(_, window)| window.peak()).max().filter(|&peak| peak > 0)?;
        Some(Buckets::Growing(Resource::Memory).index_of(peak))
    }

    pub(super) fn mark_saved(&mut self) {
        (self.unsaved, self.saved_peak_bucket) = (Unsaved::Nothing, self.peak_bucket());
    }
}

fn close(memory: &mut Histogram, window: &PeakWindow) {
    if window.peak() > 0 {
        memory.add(window.peak(), WEIGHT.memory, window.end);
    }
}
