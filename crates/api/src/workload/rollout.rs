//! Whether a workload is rolling out, and whether a rollout would keep it up.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use plimsoll_core::update::NoSurge;
use serde::Deserialize;

use super::{BuiltinKind, WorkloadObject};

/// A Deployment's `strategy`, or the `updateStrategy` of another kind.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Strategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<IntOrString>,
    max_unavailable: Option<IntOrString>,
    partition: u32,
}

impl WorkloadObject {
    /// Whether it has pods of an older template, or a change that its controller has yet to see.
    /// Pods that are merely missing are no rollout.
    pub(super) fn is_rolling_out(&self, kind: BuiltinKind) -> bool {
        let status = &self.status;
        let Some(observed) = status.observed_generation else { return false };
        let outdated = match kind {
            BuiltinKind::Deployment => status.replicas > Some(status.updated_replicas),
            BuiltinKind::DaemonSet => {
                status.current_number_scheduled > status.updated_number_scheduled
            }
            BuiltinKind::StatefulSet => {
                let held_back = self.spec.strategy.rolling_update.partition;
                status.current_revision != status.update_revision
                    && status.replicas > Some(status.updated_replicas.saturating_add(held_back))
            }
            _ => return false,
        };
        outdated || Some(observed) < self.metadata.generation
    }

    pub(super) fn no_surge(&self, kind: BuiltinKind) -> Option<NoSurge> {
        let Strategy { r#type, rolling_update } = &self.spec.strategy;
        let keeps_a_pod = self.in_pods(rolling_update.max_surge.as_ref()) > 0.0
            && self.max_unavailable() < self.spec.replicas.unwrap_or(1);
        match kind {
            BuiltinKind::Deployment if self.spec.paused => Some(NoSurge::Paused),
            BuiltinKind::Deployment if r#type != "Recreate" && keeps_a_pod => None,
            BuiltinKind::Deployment => Some(NoSurge::Strategy),
            _ => Some(NoSurge::Kind),
        }
    }

    pub(super) fn max_unavailable(&self) -> u32 {
        self.in_pods(self.spec.strategy.rolling_update.max_unavailable.as_ref()) as u32
    }

    fn in_pods(&self, given: Option<&IntOrString>) -> f64 {
        let replicas = f64::from(self.spec.replicas.unwrap_or(1));
        match given {
            Some(IntOrString::Int(count)) => f64::from(*count),
            Some(IntOrString::String(percent)) => {
                replicas * percent.trim_end_matches('%').parse().unwrap_or(0.0) / 100.0
            }
            None => replicas / 4.0,
        }
    }
}
