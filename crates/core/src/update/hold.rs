//! Why a pod that should change is left alone.

use super::{Fault, Pause, Refusal};
use crate::{
    ResizeState,
    fit::{Obstacle, Unresizable},
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Hold {
    #[error("it has the label plimsoll.dev/ignore")]
    Ignored,
    #[error("the autoscaler is learning until {0:.0}")]
    Learning(jiff::Timestamp),
    #[error("the number of replicas is changing")]
    Scaling,
    #[error("a rollout is under way")]
    Rollout,
    #[error("no maintenance window is open")]
    OutsideWindows,
    #[error("no container meets the evictionRequirements")]
    EvictionRequirements,
    #[error(transparent)]
    Allowance(#[from] Refusal),
    #[error("its replacement could not run: {0}")]
    Unfit(#[from] Obstacle),
    #[error("a ResourceQuota or the nodes would leave its replacement no better off")]
    NoRoom,
    #[error("it would get a lower memory limit than it was just killed at")]
    LimitBelowKill,
    #[error("its StatefulSet creates no pod while another is unready")]
    OutOfTurn,
    #[error("the last replacements have yet to prove themselves")]
    Awaiting,
    #[error(transparent)]
    Paused(Pause),
    #[error(transparent)]
    NoSurge(#[from] NoSurge),
    #[error("it cannot be resized, and is too young to be replaced for an adaptive target")]
    TooYoung,
    #[error("it has not started, and so cannot be resized")]
    NotStarted,
    #[error(transparent)]
    Unresizable(#[from] Unresizable),
    #[error(transparent)]
    Resizing(#[from] ResizeState),
}

/// Why a rollout would not keep a workload up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoSurge {
    #[error("a surge rollout needs a Deployment")]
    Kind,
    #[error(
        "the Deployment's strategy would stop too many pods before their replacements are ready"
    )]
    Strategy,
    #[error("the Deployment is paused")]
    Paused,
}

impl Hold {
    /// The reason of the Event that tells of it.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Ignored => "PodIgnored",
            Self::Learning(_) => "Learning",
            Self::Scaling => "ReplicasChanging",
            Self::Rollout => "RolloutInProgress",
            Self::OutsideWindows => "OutsideMaintenanceWindow",
            Self::EvictionRequirements => "EvictionRequirementsUnmet",
            Self::Allowance(Refusal::Tolerance) => "EvictionToleranceReached",
            Self::Allowance(Refusal::NoRetries) => "JobOutOfRetries",
            Self::Allowance(_) => "TooFewReplicas",
            Self::Unfit(_) | Self::NoRoom => "NoRoomForReplacement",
            Self::LimitBelowKill => "LimitBelowKill",
            Self::OutOfTurn => "StatefulSetUnready",
            Self::Awaiting => "AwaitingReplacements",
            Self::Paused(Pause { fault, .. }) => Fault::reason(*fault),
            Self::NoSurge(_) => "SurgeUnavailable",
            Self::NotStarted | Self::TooYoung | Self::Unresizable(_) => "InPlaceResizeSkipped",
            Self::Resizing(ResizeState::Infeasible) => "InPlaceResizeInfeasible",
            Self::Resizing(_) => "InPlaceResizePending",
        }
    }
}
