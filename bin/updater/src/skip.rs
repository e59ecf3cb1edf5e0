//! Every reason for leaving a pod alone although it should be replaced.

use plimsoll_core::update::Refusal;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Skip {
    #[error("it has the label plimsoll.dev/ignore")]
    Ignored,
    #[error(
        "mode {0} asks for an in-place resize, which Plimsoll does not do; only new pods are sized"
    )]
    InPlaceMode(&'static str),
    #[error("the webhook skips this namespace, which is its own")]
    NamespaceSkipped,
    #[error("the number of replicas is changing")]
    Scaling,
    #[error("no container meets the evictionRequirements")]
    EvictionRequirements,
    #[error(transparent)]
    Allowance(#[from] Refusal),
    #[error("its replacement might not be resized, since the admission Lease {0}")]
    AdmissionDown(String),
    #[error("the API server put off the eviction: {0}")]
    Blocked(String),
    #[error("the eviction failed: {0}")]
    Failed(String),
    #[error("the pass ran out of time or of evictions under the rate limit")]
    OutOfTime,
}

impl Skip {
    /// The reason of the Event that tells of it.
    pub(crate) fn reason(&self) -> &'static str {
        match self {
            Self::Ignored => "PodIgnored",
            Self::InPlaceMode(_) => "InPlaceResizeSkipped",
            Self::NamespaceSkipped => "NamespaceSkipped",
            Self::Scaling => "ReplicasChanging",
            Self::EvictionRequirements => "EvictionRequirementsUnmet",
            Self::Allowance(Refusal::TooFewReplicas { .. } | Refusal::NoneDesired) => {
                "TooFewReplicas"
            }
            Self::Allowance(Refusal::Tolerance) => "EvictionToleranceReached",
            Self::AdmissionDown(_) => "AdmissionUnavailable",
            Self::Blocked(_) => "EvictionBlocked",
            Self::Failed(_) => "EvictionFailed",
            Self::OutOfTime => "EvictionPostponed",
        }
    }
}
