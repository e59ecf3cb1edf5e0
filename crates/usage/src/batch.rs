//! What every usage source returns.

use std::time::Duration;

use futures::{StreamExt, stream};
use plimsoll_api::pod::KnownPod;
use plimsoll_core::{
    Amounts, Resource,
    learn::{PressureSample, Sample},
};
use tokio::time::timeout;

use crate::Impossible;

/// How long a pass waits for a source that answers for the whole cluster.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const TOO_SLOW: &str = "no answer in time";

/// What the containers of one pod use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodUsage {
    pub namespace: String,
    pub pod: String,
    /// The node whose kubelet reported it. A kubelet is trusted only about its own pods.
    pub reported_by: Option<String>,
    pub containers: Vec<(String, Sample)>,
}

impl PodUsage {
    pub(crate) fn new(namespace: &str, pod: String, containers: Vec<(String, Sample)>) -> Self {
        Self { namespace: namespace.to_owned(), pod, reported_by: None, containers }
    }

    /// Leaves a gap where a reading is more than any node could hold.
    pub fn drop_impossible(&mut self, dropped: &mut Impossible) {
        for (container, sample) in &mut self.containers {
            let whose = [&*self.namespace, &*self.pod, container];
            for resource in Resource::ALL {
                sample.usage[resource].take_if(|amount| dropped.drops(resource, *amount, whose));
            }
        }
    }

    /// One report for each pod, with its samples oldest first. Of several for one container and time
    /// the highest counts, so their order decides nothing.
    pub fn merge_duplicates(mut reports: Vec<Self>) -> Vec<Self> {
        reports.sort_by(|left, right| left.key().cmp(&right.key()));
        reports.dedup_by(|next, kept| {
            let is_same = next.key() == kept.key();
            if is_same {
                kept.containers.append(&mut next.containers);
            }
            is_same
        });
        reports.iter_mut().for_each(|report| merge_samples(&mut report.containers));
        reports
    }

    fn key(&self) -> (&str, &str, Option<&str>) {
        (&self.namespace, &self.pod, self.reported_by.as_deref())
    }
}

/// Sorts by container and time, and keeps the highest of several samples for the same.
pub fn merge_samples<C: Ord>(samples: &mut Vec<(C, Sample)>) {
    samples.sort_unstable_by(|left, right| (&left.0, left.1.time).cmp(&(&right.0, right.1.time)));
    samples.dedup_by(|(container, next), (kept_container, kept)| {
        let is_same = container == kept_container && next.time == kept.time;
        if is_same {
            kept.usage = Amounts::from_fn(|each| kept.usage[each].max(next.usage[each]));
        }
        is_same
    });
}

/// A kubelet is trusted only about its own pods. Any other source names no node.
pub fn is_trusted_about(pod: &KnownPod, reported_by: Option<&str>) -> bool {
    reported_by.is_none() || reported_by == pod.node.as_deref()
}

/// cAdvisor's counters: CFS periods, those that were throttled, and seconds of waiting for CPU and memory.
pub(crate) const PRESSURE_SERIES: [&str; 4] = [
    "container_cpu_cfs_periods_total",
    "container_cpu_cfs_throttled_periods_total",
    "container_pressure_cpu_waiting_seconds_total",
    "container_pressure_memory_waiting_seconds_total",
];

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerPressure {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    /// As in [`PodUsage`].
    pub reported_by: Option<String>,
    pub sample: PressureSample,
}

/// The samples of one answer.
#[derive(Debug)]
pub(crate) struct Batch<R = PodUsage> {
    pub(crate) reports: Vec<R>,
    /// Why some or all samples are missing.
    pub(crate) error: Option<String>,
}

impl<R> Default for Batch<R> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<R> From<Vec<R>> for Batch<R> {
    fn from(reports: Vec<R>) -> Self {
        Self { reports, error: None }
    }
}

/// Makes the calls, so many at once, until `READ_TIMEOUT`, and hands over the reports of each.
/// One that fails loses only its own pods. Returns why some are missing.
pub(crate) async fn gather<T, R, A: Into<Batch<R>>>(
    mut calls: Vec<T>,
    call: impl AsyncFn(T) -> Result<A, String>,
    at_once: usize,
    too_slow: &str,
    mut record: impl FnMut(R),
) -> Option<String> {
    // If time runs out, it is not always the same pods that go without.
    fastrand::shuffle(&mut calls);
    let mut answers = stream::iter(calls).map(|each| call(each)).buffer_unordered(at_once);
    let mut reported = None;
    let read_all = async {
        while let Some(answer) = answers.next().await {
            let Batch { reports, error } = match answer {
                Ok(part) => part.into(),
                Err(error) => Batch { reports: Vec::new(), error: Some(error) },
            };
            reports.into_iter().for_each(&mut record);
            // The same one in each pass, so that conditions are not rewritten.
            reported = reported.take().max(error);
        }
    };
    match timeout(READ_TIMEOUT, read_all).await {
        Ok(()) => reported,
        Err(_) => Some(too_slow.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn the_order_of_duplicates_decides_nothing() {
        let sample = |second, cpu, memory| {
            let time = Timestamp::from_second(second).unwrap();
            ("app".to_owned(), Sample { time, usage: Amounts { cpu, memory } })
        };
        let report = |pod: &str, samples| PodUsage::new("team", pod.to_owned(), samples);
        let mut reports = vec![
            report("web", vec![sample(2, Some(100), None), sample(1, Some(5), None)]),
            report("db", vec![sample(2, Some(1), None)]),
            report("web", vec![sample(2, Some(300), Some(7))]),
            report("web", vec![sample(2, None, Some(9))]),
        ];
        let merged = [
            report("db", vec![sample(2, Some(1), None)]),
            report("web", vec![sample(1, Some(5), None), sample(2, Some(300), Some(9))]),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20 {
            random.shuffle(&mut reports);
            assert_eq!(PodUsage::merge_duplicates(reports.clone()), merged);
        }
    }
}
