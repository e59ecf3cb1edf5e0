//! An autoscaler as the cluster holds it, valid or not.

use jiff::Timestamp;
use k8s_openapi::api::{autoscaling::v2::MetricStatus, core::v1::ObjectReference};
use plimsoll_core::{
    Autoscaler, Options, Recommendation, UpdateMode, WorkloadRef, trial::TrialState,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{
    ConditionType, FieldError, Invalid, Kind, StateAnnotations,
    check::Checker,
    conditions::Condition,
    evpa::{self, EstimatorStatus},
    group_sizes, mpa,
    options::{PREFIX, apply_annotations},
    state_annotations::{GROUP_SIZES, read_trials},
    status::RecommendationObject,
    vpa::{
        self,
        spec::{RecommenderRef, TargetRef},
    },
};
use crate::{
    ClusterWide, FeatureGates, Labels, Owner, has_too_many_values,
    metadata::{Metadata, object_reference},
    policy::Generated,
};

const DEFAULT_RECOMMENDER: &str = "default";

/// Spec and status are parsed apart, so that a fault in one leaves the rest readable.
#[derive(Debug, Deserialize)]
pub struct AutoscalerObject {
    #[serde(default)]
    pub(super) metadata: Metadata<Labels>,
    pub(super) spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

#[derive(PartialEq)]
pub(super) enum Spec {
    Vertical(vpa::spec::Spec),
    Multidim(Box<mpa::Spec>),
    Effective(evpa::Spec),
}

/// The status fields of all kinds.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AnyStatus {
    recommendation: Option<RecommendationObject>,
    conditions: Option<Vec<Condition>>,
    observed_generation: Option<i64>,
    current_replicas: Option<u32>,
    desired_replicas: Option<u32>,
    current_metrics: Option<Vec<MetricStatus>>,
    last_scale_time: Option<Timestamp>,
    decision_time: Option<Timestamp>,
    current_estimators: Option<Vec<EstimatorStatus>>,
}

/// A decision on replicas.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReplicaStatus {
    /// The count that the decision started from. It is stale once the target has another.
    pub current: u32,
    pub desired: u32,
    pub metrics: Vec<MetricStatus>,
    pub last_scale_time: Option<Timestamp>,
    /// When a change was last found to be needed. An older CRD or recommender leaves it out.
    pub decided_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredAutoscaler {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub generation: Option<i64>,
    pub resource_version: String,
    pub created_at: Option<Timestamp>,
    pub model: Result<Autoscaler, Invalid>,
    /// The API version in which to read the target.
    pub target_api_version: String,
    pub recommendation: Recommendation,
    pub replicas: Option<ReplicaStatus>,
    pub state: StateAnnotations,
    /// Its target, valid or not.
    pub target_ref: Option<WorkloadRef>,
    /// `None` unless a policy made it.
    pub generated: Option<Box<Generated>>,
    recommendation_is_stale: bool,
    replicas_are_stale: bool,
    recommenders: Vec<String>,
    pub(super) conditions: Box<[Condition]>,
    pub(super) observed_generation: Option<i64>,
    pub(super) estimators: Vec<EstimatorStatus>,
}

impl AutoscalerObject {
    pub(super) fn spec(&self, kind: Kind) -> Result<Spec, FieldError> {
        let json = self.spec.as_ref().ok_or_else(|| FieldError::new("spec", "is required"))?;
        if has_too_many_values(json.get()) {
            return Err(FieldError::too_many_values("spec"));
        }
        match kind {
            Kind::Vertical => parse_spec(json).map(Spec::Vertical),
            Kind::Multidim => parse_spec(json).map(Spec::Multidim),
            Kind::Effective => parse_spec(json).map(Spec::Effective),
        }
    }

    /// What its annotations make of `defaults`, and those whose values are wrong.
    pub(super) fn options(&self, defaults: &Options) -> (Options, Vec<FieldError>) {
        let annotations = self.metadata.annotations.iter().flatten();
        let own = annotations.filter_map(|(key, value)| Some((key.strip_prefix(PREFIX)?, value)));
        let (options, faults) = apply_annotations(defaults, |annotation| {
            own.clone().find(|(name, _)| *name == annotation.name).map(|(_, value)| value.as_str())
        });
        let error =
            |(name, fault)| FieldError::new(format!("metadata.annotations[{PREFIX}{name}]"), fault);
        (options, faults.into_iter().map(error).collect())
    }

    pub fn into_stored(self, kind: Kind, cluster: &ClusterWide) -> StoredAutoscaler {
        let (spec, (options, faults)) = (self.spec(kind), self.options(&cluster.defaults));
        let status: AnyStatus =
            self.status.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default();
        let estimators = status.current_estimators.unwrap_or_default();
        let state = StateAnnotations::read(self.metadata.annotations.as_ref());
        let limit_floors = state.limit_floors.clone();
        // Only a recommender that has measured the history says that it is not learning.
        let learning =
            ConditionType::Learning.within(status.conditions.as_deref().unwrap_or_default());
        let has_min_history = learning.is_some_and(|condition| condition.status == "False");
        let model = match &spec {
            Ok(_) if !faults.is_empty() => Err(Invalid(faults)),
            Ok(spec) => (spec.translate(&self.metadata, &estimators, cluster.gates)).map(|model| {
                let annotations = self.metadata.annotations.as_ref();
                let trials = read_trials(annotations, &model.target);
                let groups = annotations
                    .and_then(|all| group_sizes::read(all.get(GROUP_SIZES)?, &model.target));
                let group_sizes = groups.unwrap_or_default().into();
                let mode = match model.mode {
                    UpdateMode::Recreate if kind == Kind::Multidim && options.resizes_in_place => {
                        UpdateMode::InPlaceOrRecreate
                    }
                    mode => mode,
                };
                Autoscaler {
                    mode,
                    options: options.into(),
                    limit_floors,
                    group_sizes,
                    has_min_history,
                    trials,
                    ..model
                }
            }),
            Err(error) => Err(Invalid(vec![error.clone()])),
        };
        let (target, recommenders) = spec.as_ref().ok().map(Spec::addressing).unzip();
        let generated = match &spec {
            Ok(Spec::Vertical(spec)) => Generated::read(&self.metadata, spec).map(Box::new),
            _ => None,
        };
        StoredAutoscaler {
            kind,
            state,
            generated,
            namespace: self.metadata.namespace,
            name: self.metadata.name,
            uid: self.metadata.uid,
            generation: self.metadata.generation,
            resource_version: self.metadata.resource_version,
            created_at: self.metadata.creation_timestamp,
            model,
            target_ref: target.map(TargetRef::workload),
            recommendation_is_stale: false,
            replicas_are_stale: false,
            target_api_version: target
                .and_then(|target| target.api_version.clone())
                .unwrap_or_default(),
            recommendation: status.recommendation.unwrap_or_default().values(),
            replicas: status.current_replicas.zip(status.desired_replicas).map(
                |(current, desired)| ReplicaStatus {
                    current,
                    desired,
                    metrics: status.current_metrics.unwrap_or_default(),
                    last_scale_time: status.last_scale_time,
                    decided_at: status.decision_time,
                },
            ),
            recommenders: recommenders
                .into_iter()
                .flatten()
                .map(|recommender| recommender.name.clone())
                .collect(),
            conditions: status.conditions.unwrap_or_default().into(),
            observed_generation: status.observed_generation,
            estimators,
        }
    }
}

fn parse_spec<T: DeserializeOwned>(json: &RawValue) -> Result<T, FieldError> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json.get())).map_err(
        |error| {
            let field = format!("spec.{}", error.path());
            let reason = error.inner().to_string();
            // A position within the API server's JSON means nothing to whoever wrote the YAML.
            FieldError::new(
                field.trim_end_matches('.'),
                reason.rsplit_once(" at line ").map_or(&*reason, |(what, _)| what),
            )
        },
    )
}

impl Spec {
    pub(super) fn translate(
        &self,
        metadata: &Metadata<Labels>,
        estimators: &[EstimatorStatus],
        gates: FeatureGates,
    ) -> Result<Autoscaler, Invalid> {
        let mut check = Checker::new(gates);
        let autoscaler = match self {
            Self::Vertical(spec) => vpa::translate(&mut check, metadata, spec),
            Self::Multidim(spec) => mpa::translate(&mut check, metadata, spec),
            Self::Effective(spec) => evpa::translate(&mut check, metadata, spec, estimators),
        };
        check.finish(autoscaler)
    }

    fn addressing(&self) -> (&TargetRef, &[RecommenderRef]) {
        match self {
            Self::Vertical(spec) => {
                (&spec.target_ref, spec.recommenders.as_deref().unwrap_or_default())
            }
            Self::Multidim(spec) => {
                (&spec.scale_target_ref, spec.recommenders.as_deref().unwrap_or_default())
            }
            Self::Effective(spec) => (&spec.target_ref, &[]),
        }
    }

    /// Each list of controlled resources, with its path.
    pub(super) fn controlled_resources(&self) -> Vec<(String, Vec<String>)> {
        let of = |path: &str, policy: &vpa::spec::ContainerPolicy| {
            (
                format!("{path}.controlledResources"),
                policy.controlled_resources.clone().unwrap_or_default(),
            )
        };
        match self {
            Self::Vertical(spec) => {
                let requirements = spec
                    .update_policy
                    .iter()
                    .flat_map(|policy| &policy.eviction_requirements)
                    .flatten()
                    .enumerate();
                let requirements = requirements.map(|(index, each)| {
                    (
                        format!("spec.updatePolicy.evictionRequirements[{index}].resources"),
                        each.resources.clone(),
                    )
                });
                spec.container_policies()
                    .map(|(path, policy)| of(&path, policy))
                    .chain(requirements)
                    .collect()
            }
            Self::Multidim(spec) => spec
                .resource_policies()
                .map(|(path, policy)| of(&path, &policy))
                .chain([spec.controlled_resources()])
                .collect(),
            Self::Effective(spec) => spec
                .container_policies()
                .map(|(path, policy)| of(&path, &policy.bounds()))
                .collect(),
        }
    }
}

impl StoredAutoscaler {
    pub fn is_served_by(&self, recommender: &str) -> bool {
        match self.recommenders.as_slice() {
            [] => recommender == DEFAULT_RECOMMENDER,
            names => names.iter().any(|name| name == recommender),
        }
    }

    /// Takes the place of `previous`. After a change of target, the parts of the status that have
    /// not been written since are about another workload, and so stale.
    pub fn with_previous(mut self, previous: Option<&Self>) -> Self {
        if let Some(previous) = previous.filter(|previous| previous.uid == self.uid) {
            let retargeted = previous.target_ref != self.target_ref;
            let same = |kind: ConditionType| {
                kind.within(&self.conditions) == kind.within(&previous.conditions)
            };
            let same_size = self.recommendation == previous.recommendation
                && same(ConditionType::RecommendationProvided);
            let same_count = self.replicas == previous.replicas && same(ConditionType::AbleToScale);
            self.recommendation_is_stale =
                (retargeted || previous.recommendation_is_stale) && same_size;
            self.replicas_are_stale = (retargeted || previous.replicas_are_stale) && same_count;
        }
        self
    }

    /// For when something else shows that the recommendation is for an earlier target.
    pub fn with_stale_recommendation(self) -> Self {
        Self { recommendation_is_stale: true, ..self }
    }

    pub fn has_stale_recommendation(&self) -> bool {
        self.recommendation_is_stale
    }

    /// The recommendation, unless it is for an earlier target.
    pub fn effective_recommendation(&self) -> &Recommendation {
        if self.recommendation_is_stale { Recommendation::NONE } else { &self.recommendation }
    }

    /// The decision on replicas, unless it is for an earlier target.
    pub fn effective_replicas(&self) -> Option<&ReplicaStatus> {
        if self.replicas_are_stale { None } else { self.replicas.as_ref() }
    }

    /// The message of a condition that is true.
    pub fn true_condition(&self, kind: ConditionType) -> Option<&str> {
        let condition = kind.within(&self.conditions).filter(|each| each.status == "True")?;
        Some(condition.message.as_deref().unwrap_or_default())
    }

    /// Whether the status says that its recommendation was written for the present spec.
    pub fn recommendation_is_current(&self) -> bool {
        let provided = ConditionType::RecommendationProvided.within(&self.conditions);
        provided.is_some_and(|condition| condition.observed_generation == self.generation)
    }

    /// The target of this autoscaler's `model`.
    pub fn target(&self, model: &Autoscaler) -> Owner {
        let api_version = self.target_api_version.clone();
        Owner { workload: model.target.clone(), api_version, is_controller: true }
    }

    /// `None` if it is invalid.
    pub fn trials(&self) -> Option<&TrialState> {
        self.model.as_ref().ok().map(|model| &model.trials)
    }

    pub fn object_reference(&self) -> ObjectReference {
        object_reference(self.kind.api_resource(), &self.namespace, &self.name, &self.uid)
    }
}
