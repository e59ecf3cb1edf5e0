//! Every reason for leaving a pod alone although it should change.

use plimsoll_core::update::Hold;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Skip {
    #[error(transparent)]
    Held(#[from] Hold),
    #[error("the webhook skips this namespace, which is its own")]
    NamespaceSkipped,
    #[error("new pods might not be sized, since the admission Lease {0}")]
    AdmissionDown(String),
    #[error("what the updater knows of {0} may be out of date")]
    WatchLagging(String),
    #[error("the API server put off the eviction: {0}")]
    Blocked(String),
    #[error("the eviction failed: {0}")]
    EvictionFailed(String),
    #[error("the resize failed: {0}")]
    ResizeFailed(String),
    #[error("the rollout could not be started: {0}")]
    SurgeFailed(String),
    #[error("the pass ran out of time, or of room under the rate limit")]
    OutOfTime,
}

impl Skip {
    /// The reason of the Event that tells of it.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Held(hold) => hold.reason(),
            Self::NamespaceSkipped => "NamespaceSkipped",
            Self::AdmissionDown(_) => "AdmissionUnavailable",
            Self::WatchLagging(_) => "WatchLagging",
            Self::Blocked(_) => "EvictionBlocked",
            Self::EvictionFailed(_) => "EvictionFailed",
            Self::ResizeFailed(_) => "InPlaceResizeFailed",
            Self::SurgeFailed(_) => "SurgeFailed",
            Self::OutOfTime => "EvictionPostponed",
        }
    }
}
