//! Annotations that carry what a checkpoint's status has no field for.

mod load_history;
mod open_peaks;
mod replica_history;

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use plimsoll_core::{
    WorkloadRef,
    learn::{SavedGroups, SavedHistory},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Labels, compressed, versioned};
use load_history::SavedLoad;
use open_peaks::OpenPeaks;
use replica_history::ReplicaHistory;

const OPEN_PEAKS: &str = "plimsoll.dev/open-peaks";
const ADAPTIVE_STATE: &str = "plimsoll.dev/adaptive-state";
const EFFECTIVE_STATE: &str = "plimsoll.dev/effective-state";
const REPLICA_HISTORY: &str = "plimsoll.dev/replica-history";
const LOAD_HISTORY: &str = "plimsoll.dev/load-history";
const PRESSURE: &str = "plimsoll.dev/pressure";
const GROUPS: &str = "plimsoll.dev/groups";
const TARGET: &str = "plimsoll.dev/target";
/// The large ones, which end when a feature is turned off.
pub(super) const OPTIONAL: [&str; 3] = [ADAPTIVE_STATE, LOAD_HISTORY, GROUPS];

#[derive(Deserialize, Serialize)]
#[serde(remote = "WorkloadRef")]
struct TargetFields {
    group: String,
    kind: String,
    name: String,
}

#[derive(Deserialize, Serialize)]
struct Target(#[serde(with = "TargetFields")] WorkloadRef);

/// A compressed list of each group's name and summary. Those that it has no room for are held after a restart.
#[derive(Deserialize, Serialize)]
struct Groups {
    summaries: String,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Stamped<T> {
    /// The status's own. If the two differ, a recommender that ignores the annotation wrote last.
    last_update_time: Time,
    #[serde(flatten)]
    body: T,
}

pub(super) fn write(saved: &SavedHistory, now: Timestamp) -> BTreeMap<&'static str, String> {
    let groups = saved.groups.as_ref().and_then(|groups| {
        let (summaries, _) = compressed::pack(&Vec::from_iter(&groups.summaries))?;
        Some(Groups { summaries })
    });
    let each = [
        (OPEN_PEAKS, stamp(Some(OpenPeaks::new(saved)), now)),
        (ADAPTIVE_STATE, stamp(saved.adaptive.as_ref(), now)),
        (EFFECTIVE_STATE, stamp(saved.ranked.as_ref(), now)),
        (REPLICA_HISTORY, stamp(saved.replicas.as_ref().map(ReplicaHistory::from), now)),
        (LOAD_HISTORY, stamp(saved.load.as_ref().map(SavedLoad::new), now)),
        (PRESSURE, stamp(saved.pressure, now)),
        (GROUPS, stamp(groups, now)),
        (TARGET, stamp(saved.target.clone().map(Target), now)),
    ];
    each.into_iter().filter_map(|(key, json)| Some((key, json?))).collect()
}

/// Passes over an annotation that is older than the status. One that is unreadable, or of another
/// version, leaves the history partial.
pub(super) fn read(annotations: &Labels, status_written: Timestamp, saved: &mut SavedHistory) {
    let mut reader = Reader { annotations, status_written, has_failed: false };
    if let Some(peaks) = reader.open::<OpenPeaks>(OPEN_PEAKS) {
        peaks.add_to(saved);
    }
    saved.adaptive = reader.open(ADAPTIVE_STATE);
    saved.ranked = reader.open(EFFECTIVE_STATE);
    saved.pressure = reader.open(PRESSURE);
    saved.is_partial = reader.has_failed;
    saved.groups = reader.open(GROUPS).and_then(|Groups { summaries }| {
        let summaries = compressed::unpack(&summaries)?.into_iter().collect();
        Some(SavedGroups { as_of: status_written, summaries })
    });
    saved.replicas = reader.open::<ReplicaHistory>(REPLICA_HISTORY).map(Into::into);
    saved.load = reader.open(LOAD_HISTORY).and_then(SavedLoad::history);
    saved.target = reader.open(TARGET).map(|Target(target)| target);
}

/// Whatever has been written since.
pub(super) fn last_target(annotations: &Labels) -> Option<WorkloadRef> {
    versioned::read::<Stamped<Target>>(annotations.get(TARGET)?).map(|stamped| stamped.body.0)
}

fn stamp<T: Serialize>(body: Option<T>, now: Timestamp) -> Option<String> {
    versioned::write(Stamped { last_update_time: Time(now), body: body? })
}

struct Reader<'a> {
    annotations: &'a Labels,
    status_written: Timestamp,
    has_failed: bool,
}

impl Reader<'_> {
    fn open<T: DeserializeOwned>(&mut self, key: &str) -> Option<T> {
        let json = self.annotations.get(key)?;
        let stamp = serde_json::from_str::<Stamped<NoFields>>(json);
        if stamp.is_ok_and(|stamp| stamp.last_update_time.0 != self.status_written) {
            return None;
        }
        let stamped = versioned::read::<Stamped<T>>(json);
        self.has_failed |= stamped.is_none();
        Some(stamped?.body)
    }
}

#[derive(Deserialize)]
struct NoFields {}
