//! A VerticalPodAutoscaler as the cluster holds it, valid or not.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::ApiResource;
use plimsoll_core::{Autoscaler, Recommendation};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    Condition, FieldError, Finding, Invalid, MemoryStyle, VerticalPodAutoscaler,
    spec::Spec,
    status::{RecommendationObject, Status, merge_conditions},
    translate::translate,
};
use crate::{
    FeatureGates, Labels,
    metadata::{Metadata, object_reference},
};

const DEFAULT_RECOMMENDER: &str = "default";

pub fn api_resource() -> ApiResource {
    ApiResource::erase::<VerticalPodAutoscaler>(&())
}

/// Spec and status are parsed apart, so that a fault in one leaves the rest readable.
#[derive(Debug, Deserialize)]
pub struct AutoscalerObject {
    #[serde(default)]
    pub(super) metadata: Metadata<Labels>,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredAutoscaler {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub generation: Option<i64>,
    pub created_at: Option<Timestamp>,
    pub model: Result<Autoscaler, Invalid>,
    /// The API version in which to read the target.
    pub target_api_version: String,
    pub recommendation: Recommendation,
    resource_version: String,
    recommenders: Vec<String>,
    conditions: Vec<Condition>,
    observed_generation: Option<i64>,
}

impl AutoscalerObject {
    pub(super) fn spec(&self) -> Result<Spec, FieldError> {
        let json = self.spec.as_ref().ok_or_else(|| FieldError::new("spec", "is required"))?;
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json.get()))
            .map_err(|error| {
                let field = format!("spec.{}", error.path());
                let reason = error.inner().to_string();
                // A position within the API server's JSON means nothing to whoever wrote the YAML.
                FieldError::new(
                    field.trim_end_matches('.'),
                    reason.rsplit_once(" at line ").map_or(&*reason, |(what, _)| what),
                )
            })
    }

    pub fn into_stored(self, gates: FeatureGates) -> StoredAutoscaler {
        let spec = self.spec();
        let status: Status =
            self.status.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default();
        let model = match &spec {
            Ok(spec) => translate(&self.metadata, spec, gates),
            Err(error) => Err(Invalid(vec![error.clone()])),
        };
        let (target_api_version, recommenders) =
            spec.map(|spec| (spec.target_ref.api_version, spec.recommenders)).unwrap_or_default();
        StoredAutoscaler {
            namespace: self.metadata.namespace,
            name: self.metadata.name,
            uid: self.metadata.uid,
            generation: self.metadata.generation,
            created_at: self.metadata.creation_timestamp,
            model,
            target_api_version: target_api_version.unwrap_or_default(),
            recommendation: status.recommendation.unwrap_or_default().values(),
            resource_version: self.metadata.resource_version,
            recommenders: recommenders
                .into_iter()
                .flatten()
                .map(|recommender| recommender.name)
                .collect(),
            conditions: status.conditions.unwrap_or_default(),
            observed_generation: status.observed_generation,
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

    pub fn object_reference(&self) -> ObjectReference {
        object_reference(api_resource(), &self.namespace, &self.name, &self.uid)
    }

    /// The merge patch that brings the status up to date, or `None` if it is.
    ///
    /// It names the version that was read, so it cannot undo a write made since.
    pub fn status_patch(
        &self,
        recommendation: &Recommendation,
        findings: &[Finding],
        style: MemoryStyle,
        now: Timestamp,
    ) -> Option<Value> {
        let conditions = merge_conditions(&self.conditions, findings, self.generation, now);
        let written = || RecommendationObject::new(recommendation, style);
        let same_values =
            *recommendation == self.recommendation || written().values() == self.recommendation;
        if same_values
            && conditions == self.conditions
            && self.observed_generation == self.generation
        {
            return None;
        }
        let status = Status {
            recommendation: Some(written()),
            conditions: Some(conditions),
            observed_generation: self.generation,
        };
        Some(json!({ "metadata": { "resourceVersion": self.resource_version }, "status": status }))
    }
}
