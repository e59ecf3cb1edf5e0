//! The one model that every autoscaler API translates to.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use jiff::{SignedDuration, Timestamp};

use crate::{
    Amounts, GroupSizes, LearningEnd, LimitPolicy, LimitRule, Options, PerResource, Resource, Role,
    Shared,
    learn::{EstimatorKind, RankedEstimator, Stabilisation},
    replicas::ReplicaGoal,
    trial::TrialState,
};

/// An object that owns pods, directly or not, within some namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkloadRef {
    /// The API group; empty for the core group.
    pub group: String,
    pub kind: String,
    pub name: String,
}

impl fmt::Display for WorkloadRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.kind, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Autoscaler {
    pub name: String,
    pub created_at: Timestamp,
    pub target: WorkloadRef,
    pub mode: UpdateMode,
    /// The fewest live pods at which one may be evicted.
    pub min_replicas: Option<u32>,
    /// An OOM kill sooner than this after a container's start is urgent.
    pub quick_oom: Option<SignedDuration>,
    pub eviction_requirements: Vec<EvictionRequirement>,
    pub container_policies: Vec<(String, ContainerPolicy)>,
    /// The containers whose CPU is recommended in whole cores.
    pub integer_cpu: BTreeSet<String>,
    /// For the containers whose policy has a stabilisation.
    pub estimators: Vec<RankedEstimator>,
    /// Whether it is meant to set the replicas too, even while it has no `replica_goal`.
    pub manages_replicas: bool,
    pub replica_goal: Option<Box<ReplicaGoal>>,
    /// For the containers whose policy does not speak of one.
    pub boost: Option<Boost>,
    pub options: Shared<Options>,
    /// These two are as the recommender has published them.
    pub limit_floors: LimitFloors,
    pub group_sizes: Shared<GroupSizes>,
    /// Whether the recommender has said that there is as much history as the options ask for.
    pub has_min_history: bool,
    /// As the updater has stored it.
    pub trials: TrialState,
}

/// By container, the lowest limits.
pub type LimitFloors = BTreeMap<String, Amounts>;

/// The estimator that sizes a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Percentile,
    Adaptive,
    Ranked,
}

impl Algorithm {
    pub(crate) const ALL: [Self; 3] = [Self::Percentile, Self::Adaptive, Self::Ranked];
}

/// Extra CPU while a pod starts: its request times `factor`, plus `millicores`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Boost {
    pub factor: i64,
    pub millicores: i64,
    /// How long it lasts once the pod is ready.
    pub duration: SignedDuration,
}

impl Boost {
    pub(crate) fn applied_to(&self, request: i64) -> i64 {
        request.saturating_mul(self.factor).saturating_add(self.millicores)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum UpdateMode {
    Off,
    Initial,
    #[default]
    Recreate,
    /// A deprecated name for `Recreate`.
    Auto,
    InPlaceOrRecreate,
    InPlace,
}

impl UpdateMode {
    pub const ALL: [Self; 6] = [
        Self::Off,
        Self::Initial,
        Self::Recreate,
        Self::Auto,
        Self::InPlaceOrRecreate,
        Self::InPlace,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "Off",
            Self::Initial => "Initial",
            Self::Recreate => "Recreate",
            Self::Auto => "Auto",
            Self::InPlaceOrRecreate => "InPlaceOrRecreate",
            Self::InPlace => "InPlace",
        }
    }

    pub fn sizes_new_pods(self) -> bool {
        self != Self::Off
    }

    pub fn resizes_in_place(self) -> bool {
        matches!(self, Self::InPlaceOrRecreate | Self::InPlace)
    }

    pub fn changes_running_pods(self) -> bool {
        !matches!(self, Self::Off | Self::Initial)
    }
}

/// Met when any of `resources` would move in `direction`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EvictionRequirement {
    pub resources: Vec<Resource>,
    pub direction: Direction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerPolicy {
    pub enabled: bool,
    pub controlled: PerResource<bool>,
    /// Whether limits follow requests in proportion, or stay as they are.
    pub scales_limits: bool,
    pub min_allowed: Amounts,
    pub max_allowed: Amounts,
    pub oom_bump_ratio: Option<f64>,
    pub oom_min_bump: Option<i64>,
    pub memory_window: Option<SignedDuration>,
    pub memory_window_count: Option<i64>,
    /// With this, the autoscaler's ranked estimators take the place of the percentile estimator.
    pub stabilisation: Option<Stabilisation>,
    pub boost: Option<Boost>,
}

static DEFAULT_POLICY: ContainerPolicy = ContainerPolicy {
    enabled: true,
    controlled: PerResource { cpu: true, memory: true },
    scales_limits: true,
    min_allowed: PerResource { cpu: None, memory: None },
    max_allowed: PerResource { cpu: None, memory: None },
    oom_bump_ratio: None,
    oom_min_bump: None,
    memory_window: None,
    memory_window_count: None,
    stabilisation: None,
    boost: None,
};

impl Default for ContainerPolicy {
    fn default() -> Self {
        DEFAULT_POLICY.clone()
    }
}

impl ContainerPolicy {
    pub fn controls(&self, resource: Resource) -> bool {
        self.enabled && self.controlled[resource]
    }
}

impl Autoscaler {
    /// The first policy that names the container, else the last one for `*`.
    pub fn policy(&self, container: &str) -> &ContainerPolicy {
        let policies = self.container_policies.iter();
        let named = policies.clone().find(|(name, _)| name == container);
        named
            .or_else(|| policies.rev().find(|(name, _)| name == "*"))
            .map_or(&DEFAULT_POLICY, |(_, policy)| policy)
    }

    /// Whether containers of this role are learned from and sized.
    pub fn sizes(&self, role: Role) -> bool {
        role == Role::Main || (role == Role::Sidecar && self.options.sidecars.native)
    }

    pub fn algorithm(&self, container: &str) -> Algorithm {
        match self.options.estimator {
            _ if self.policy(container).stabilisation.is_some() => Algorithm::Ranked,
            EstimatorKind::Percentile => Algorithm::Percentile,
            EstimatorKind::Adaptive => Algorithm::Adaptive,
        }
    }

    pub(crate) fn adapts(&self, container: &str) -> bool {
        self.algorithm(container) == Algorithm::Adaptive
    }

    pub fn has_ranked_estimators(&self) -> bool {
        !self.estimators.is_empty()
    }

    /// How a container's limit follows its request.
    pub(crate) fn limit_policy(&self, container: &str, resource: Resource) -> LimitPolicy {
        if !self.policy(container).scales_limits {
            return LimitRule::Unchanged.into();
        }
        let own = self.options.limits[resource];
        LimitPolicy { floor: own.floor.max(self.published_floor(container, resource)), ..own }
    }

    pub(crate) fn published_floor(&self, container: &str, resource: Resource) -> Option<i64> {
        self.limit_floors.get(container)?[resource]
    }

    pub(crate) fn boost_of(&self, container: &str) -> Option<Boost> {
        let policy = self.policy(container);
        if policy.enabled { policy.boost.or(self.boost) } else { None }
    }

    pub fn boosts(&self) -> bool {
        self.boost.is_some()
            || self.container_policies.iter().any(|(_, policy)| policy.boost.is_some())
    }

    /// The end of the learning period, if that lies ahead.
    pub fn learning_period_end(&self, now: Timestamp) -> Option<Timestamp> {
        let period = Some(self.options.learning_period).filter(SignedDuration::is_positive)?;
        Some(self.created_at.checked_add(period).unwrap_or(Timestamp::MAX)).filter(|&end| now < end)
    }

    /// `None` once the learning period is over and there is enough history.
    pub fn learns_until(&self, now: Timestamp) -> Option<LearningEnd> {
        let min_history = self.options.min_history;
        match self.learning_period_end(now) {
            Some(end) => Some(LearningEnd::Time(end)),
            None if self.has_min_history || min_history.is_zero() => None,
            None => Some(LearningEnd::History(min_history)),
        }
    }

    /// Whether its recommendation reaches pods at all.
    pub fn applies_at(&self, now: Timestamp) -> bool {
        self.mode.sizes_new_pods() && self.learns_until(now).is_none()
    }
}

/// Of the autoscalers that match a pod, the one that sizes it: the oldest that may act, then by name.
///
/// Every component asks this one function, or the updater could evict for one autoscaler
/// and admission size the replacement by another, without end.
pub fn governing<T>(
    candidates: impl IntoIterator<Item = T>,
    autoscaler: impl Fn(&T) -> &Autoscaler,
) -> Option<T> {
    let acting = (candidates.into_iter())
        .filter(|each| autoscaler(each).mode.sizes_new_pods() || autoscaler(each).boosts());
    acting.min_by(|left, right| {
        let (left, right) = (autoscaler(left), autoscaler(right));
        (left.created_at, &left.name).cmp(&(right.created_at, &right.name))
    })
}
