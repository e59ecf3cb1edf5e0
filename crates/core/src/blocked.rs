//! Why a pod that should be updated is not.

use crate::{LearningEnd, ResizeState, breaker::Pause};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BlockedReason {
    // It is not the time.
    #[error("it has the label plimsoll.dev/ignore")]
    Ignored,
    #[error("it is annotated karpenter.sh/do-not-disrupt or safe-to-evict: \"false\"")]
    DoNotDisrupt,
    #[error("the autoscaler is paused. Run kubectl plimsoll resume to end that")]
    Paused,
    #[error("one pod tries lower requests first")]
    AwaitingCanary,
    #[error("it also fails at the size it was submitted with, so its usage says nothing")]
    SizeNotBlamed,
    #[error("the autoscaler's learning period lasts until {0}")]
    Learning(LearningEnd),
    #[error("the number of replicas is changing")]
    Scaling,
    #[error("a rollout is under way")]
    Rollout,
    #[error("no maintenance window is open")]
    OutsideWindows,
    #[error("no container meets the evictionRequirements")]
    EvictionRequirements,
    #[error("it cannot be resized in place, and is too young to be evicted for an adaptive target")]
    TooYoung,

    // The workload cannot spare the pod.
    #[error("the workload is scaled to zero")]
    ScaledToZero,
    #[error(
        "the workload has {live} {} and minReplicas is {min}. Set updatePolicy.minReplicas: {}, or lower the updater's --min-replicas",
        if *live == 1 { "pod" } else { "pods" },
        live.max(&1)
    )]
    TooFewReplicas { live: u32, min: u32 },
    #[error("as many of the workload's pods are down as --eviction-tolerance allows")]
    Tolerance,
    #[error("an eviction counts as a failure, and its Job's backoffLimit allows no more")]
    NoRetries,
    #[error("its StatefulSet creates no pod while another is unready")]
    StatefulSetUnready,
    #[error("the pods that replaced the last evicted ones have not been ready for long enough")]
    AwaitingReplacements,
    #[error(transparent)]
    BreakerOpen(Pause),

    // A new pod could not run, or would be no better.
    #[error("a LimitRange would reject the new pod")]
    LimitRange,
    #[error("ResourceQuota {0} would reject the new pod")]
    Quota(String),
    #[error("no node would take the new pod")]
    NoNode,
    #[error(
        "no node has room for the new pod beside the workload's other pods. If the cluster adds nodes on demand, set --largest-node (in the chart, largestNode)"
    )]
    NoNodeBesideSiblings,
    #[error(
        "it is the workload's last working pod, and no node has room for the new one now. If the cluster adds nodes on demand, set --largest-node (in the chart, largestNode)"
    )]
    LastWorkingPod,
    #[error("a ResourceQuota or the nodes' size would keep the new pod from getting more")]
    NoGain,
    #[error("it would get a lower memory limit than it was just OOM-killed at")]
    LimitBelowOomKill,

    // A rollout would not keep the workload up.
    #[error("a surge rollout needs a Deployment")]
    SurgeNeedsDeployment,
    #[error(
        "the Deployment's strategy would stop too many pods before new ones are ready. Raise maxSurge or lower maxUnavailable"
    )]
    SurgeStrategy,
    #[error("the Deployment is paused")]
    DeploymentPaused,

    // It cannot be resized in place.
    #[error("it has not started, and so cannot be resized")]
    NotStarted,
    #[error("a resize would change its QoS class")]
    QosClass,
    #[error("a pod with spec.resources cannot be resized before Kubernetes 1.36")]
    PodResources,
    #[error("the container may be using more than the new memory limit")]
    MemoryInUse,
    #[error("the kubelet refused a lower memory limit, since it counts page cache as usage")]
    LimitRefused,
    #[error("before Kubernetes 1.34 a memory limit cannot be lowered without a restart")]
    LimitNeedsRestart,
    #[error("its injected containers leave no room for a resize")]
    InjectedContainers,
    #[error("mode InPlace needs --feature-gates=InPlace=true on the updater")]
    InPlaceGateOff,
    #[error(transparent)]
    Resizing(ResizeState),
    #[error("its node is too small for the resize")]
    KnownInfeasible,
    #[error("other pods leave no room on its node for a resize")]
    NodeFull,
    #[error("it is OOM-killed again after each resize, which may not reach it. Delete the pod")]
    ResizesDoNotHelp,

    // The updater cannot be sure of the result.
    #[error("the webhook skips this namespace, which is its own")]
    NamespaceSkipped,
    #[error("new pods might not be sized, since the admission Lease {0}")]
    AdmissionDown(String),
    #[error("the updater's watch of {0} is failing, silent or relisting")]
    WatchLagging(String),
    #[error("{0} in this namespace are slow, so they are put off. Check its admission webhooks")]
    NamespaceSlow(&'static str),
    #[error("the pass ran out of time, or reached --eviction-rate-limit")]
    OutOfTime,
    #[error("the updater cannot save its state on the autoscaler: {0}")]
    StateNotSaved(String),

    // The API server said no.
    #[error("the API server refused the eviction for now: {0}")]
    EvictionBlocked(String),
    #[error(
        "it is down, and its eviction is refused. Delete the pod, or give its PodDisruptionBudget unhealthyPodEvictionPolicy: AlwaysAllow. The API server says: {0}"
    )]
    KeptDown(String),
    #[error("the eviction failed: {0}")]
    EvictionFailed(String),
    #[error("the resize failed: {0}")]
    ResizeFailed(String),
    #[error("the resize failed: {0}")]
    NodeCapacity(String),
    #[error("the rollout could not be started: {0}")]
    SurgeFailed(String),
}

impl BlockedReason {
    /// Whether something has gone wrong, as opposed to a rule doing its job.
    pub fn is_warning(&self) -> bool {
        matches!(
            self,
            Self::BreakerOpen(_)
                | Self::Resizing(ResizeState::Infeasible | ResizeState::Failed)
                | Self::KnownInfeasible
                | Self::ResizesDoNotHelp
                | Self::KeptDown(_)
                | Self::AdmissionDown(_)
                | Self::WatchLagging(_)
                | Self::NamespaceSlow(_)
                | Self::StateNotSaved(_)
                | Self::EvictionFailed(_)
                | Self::ResizeFailed(_)
                | Self::NodeCapacity(_)
                | Self::SurgeFailed(_)
        )
    }

    pub fn event_reason(&self) -> &'static str {
        match self {
            Self::Ignored => "PodIgnored",
            Self::DoNotDisrupt => "DoNotDisrupt",
            Self::Paused => "Paused",
            Self::AwaitingCanary => "AwaitingCanary",
            Self::SizeNotBlamed => "PodFailing",
            Self::Learning(_) => "Learning",
            Self::Scaling => "ReplicasChanging",
            Self::Rollout => "RolloutInProgress",
            Self::OutsideWindows => "OutsideMaintenanceWindow",
            Self::EvictionRequirements => "EvictionRequirementsUnmet",
            Self::ScaledToZero | Self::TooFewReplicas { .. } => "TooFewReplicas",
            Self::Tolerance => "EvictionToleranceReached",
            Self::NoRetries => "JobOutOfRetries",
            Self::StatefulSetUnready => "StatefulSetUnready",
            Self::AwaitingReplacements => "AwaitingReplacements",
            Self::BreakerOpen(pause) => pause.failure.reason(),
            Self::LimitRange
            | Self::Quota(_)
            | Self::NoNode
            | Self::NoNodeBesideSiblings
            | Self::LastWorkingPod
            | Self::NoGain => "NoRoomForReplacement",
            Self::LimitBelowOomKill => "LimitBelowKill",
            Self::SurgeNeedsDeployment | Self::SurgeStrategy | Self::DeploymentPaused => {
                "SurgeUnavailable"
            }
            Self::TooYoung
            | Self::NotStarted
            | Self::QosClass
            | Self::PodResources
            | Self::MemoryInUse
            | Self::LimitRefused
            | Self::LimitNeedsRestart
            | Self::InjectedContainers
            | Self::NodeFull
            | Self::InPlaceGateOff => "InPlaceResizeSkipped",
            Self::Resizing(ResizeState::Infeasible) | Self::KnownInfeasible => {
                "InPlaceResizeInfeasible"
            }
            Self::Resizing(_) => "InPlaceResizePending",
            Self::NamespaceSkipped => "NamespaceSkipped",
            Self::AdmissionDown(_) => "AdmissionUnavailable",
            Self::WatchLagging(_) => "WatchLagging",
            Self::NamespaceSlow(_) => "NamespaceSlow",
            Self::OutOfTime => "EvictionPostponed",
            Self::StateNotSaved(_) => "StateNotSaved",
            Self::EvictionBlocked(_) | Self::KeptDown(_) => "EvictionBlocked",
            Self::EvictionFailed(_) => "EvictionFailed",
            Self::ResizeFailed(_) | Self::NodeCapacity(_) | Self::ResizesDoNotHelp => {
                "InPlaceResizeFailed"
            }
            Self::SurgeFailed(_) => "SurgeFailed",
        }
    }
}
