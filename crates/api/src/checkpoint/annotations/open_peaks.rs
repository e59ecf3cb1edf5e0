//! The peaks of open memory windows.

use std::cmp::Reverse;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use plimsoll_core::learn::PeakWindow;
use serde::{Deserialize, Serialize};

/// Leaves room within the 256 KiB that annotations may take, even with the longest pod names.
const MOST_PEAKS: usize = 500;

#[derive(Deserialize, Serialize)]
pub(super) struct OpenPeaks {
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

impl OpenPeaks {
    /// Of too many peaks the highest are kept, which errs towards more memory.
    pub(super) fn new(windows: &[(String, PeakWindow)]) -> Self {
        let mut windows: Vec<_> = windows.iter().collect();
        windows.sort_by_key(|(_, window)| Reverse(window.peak()));
        let peaks = windows.into_iter().take(MOST_PEAKS).map(|(pod, window)| Peak {
            pod: pod.clone(),
            window_end: Time(window.end),
            usage: window.usage,
            oom_bump: window.oom_bump,
        });
        Self { peaks: peaks.collect() }
    }

    pub(super) fn into_windows(self) -> Vec<(String, PeakWindow)> {
        let window = |peak: Peak| {
            (
                peak.pod,
                PeakWindow { end: peak.window_end.0, usage: peak.usage, oom_bump: peak.oom_bump },
            )
        };
        self.peaks.into_iter().map(window).collect()
    }
}
