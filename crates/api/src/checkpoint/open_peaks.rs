//! The annotation that carries the peaks of open memory windows, for which the status has no field.

use std::cmp::Reverse;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use plimsoll_core::learn::{PeakWindow, SavedHistory};
use serde::{Deserialize, Serialize};

pub(super) const KEY: &str = "plimsoll.dev/open-peaks";
const VERSION: u32 = 1;
/// Fits the 256 KiB that annotations may take, even with the longest pod names.
const MOST_PEAKS: usize = 500;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct OpenPeaks {
    version: u32,
    /// The status's own. If the two differ, a recommender that ignores this annotation wrote last.
    last_update_time: Time,
    peaks: Vec<Peak>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Peak {
    pod: String,
    window_end: Time,
    usage: i64,
    oom_bump: i64,
}

/// Of too many peaks the highest are kept, which errs towards more memory.
pub(super) fn write(saved: &SavedHistory, now: Timestamp) -> String {
    let mut windows: Vec<_> = saved.open_windows.iter().collect();
    windows.sort_by_key(|(_, window)| Reverse(window.peak()));
    let peaks = windows.into_iter().take(MOST_PEAKS).map(|(pod, window)| Peak {
        pod: pod.clone(),
        window_end: Time(window.end),
        usage: window.usage,
        oom_bump: window.oom_bump,
    });
    let annotation =
        OpenPeaks { version: VERSION, last_update_time: Time(now), peaks: peaks.collect() };
    serde_json::to_string(&annotation).unwrap_or_default()
}

/// `None` if the annotation is unreadable, of another version, or from before the status was written.
pub(super) fn read(json: &str, status_written: Timestamp) -> Option<Vec<(String, PeakWindow)>> {
    let annotation: OpenPeaks = serde_json::from_str(json).ok()?;
    let current = annotation.version == VERSION && annotation.last_update_time.0 == status_written;
    let windows = annotation.peaks.into_iter().map(|peak| {
        (
            peak.pod,
            PeakWindow { end: peak.window_end.0, usage: peak.usage, oom_bump: peak.oom_bump },
        )
    });
    current.then(|| windows.collect())
}
