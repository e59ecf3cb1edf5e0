//! Merge patches that bring a status or a state annotation up to date.
//!
//! Each names the version that was read, so it cannot undo a write made since.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use plimsoll_core::{
    LimitFloors, Resource, breaker::Breaker, learn::RecommendResult, trial::TrialState,
};
use serde_json::{Value, json};

use super::{
    ConditionType, ConditionUpdate, Kind, MemoryStyle, PackedGroups, ReplicaStatus,
    StoredAutoscaler,
    conditions::{Condition, status_message},
    evpa,
    state_annotations::{
        BREAKER, GROUP_SIZES, LIMIT_FLOORS, MEMORY_IN_USE, RESET_AT, RESET_REQUESTED, TRIALS,
        UNDER_PRESSURE, write_amounts, write_breaker, write_pods, write_trials,
    },
    status::RecommendationObject,
};

impl StoredAutoscaler {
    /// For the recommendation and its conditions. `None` if they are up to date, or if only the
    /// recommendation differs and that `can_wait`.
    pub fn status_patch(
        &self,
        result: &RecommendResult,
        can_wait: bool,
        updates: &[ConditionUpdate],
        style: MemoryStyle,
        now: Timestamp,
    ) -> Option<Value> {
        let conditions = self.merge_conditions(updates, ConditionType::OF_RECOMMENDATION, now);
        let written = || RecommendationObject::new(&result.recommendation, style);
        let same_values = can_wait
            || result.recommendation == self.recommendation
            || (style != MemoryStyle::Exact && written().values() == self.recommendation);
        let own_fields = match self.kind {
            Kind::Vertical => (self.observed_generation != self.generation)
                .then(|| json!({ "observedGeneration": self.generation })),
            // The schema demands both counts. These ask for no change.
            Kind::Multidim => self
                .replicas
                .is_none()
                .then(|| json!({ "currentReplicas": 0, "desiredReplicas": 0 })),
            Kind::Effective if self.model.is_err() => None,
            Kind::Effective => evpa::updated_estimators(&self.estimators, &result.estimates, now)
                .map(|all| json!({ "currentEstimators": all })),
        };
        if same_values && conditions == *self.conditions && own_fields.is_none() {
            return None;
        }
        let mut status = own_fields.unwrap_or_default();
        status["recommendation"] = json!(written());
        status["conditions"] = json!(conditions);
        Some(self.patch(status))
    }

    /// For the replica counts and their conditions. `None` if they are up to date.
    pub fn replicas_patch(
        &self,
        replicas: &ReplicaStatus,
        updates: &[ConditionUpdate],
        now: Timestamp,
    ) -> Option<Value> {
        let conditions = self.merge_conditions(updates, &[], now);
        (self.replicas.as_ref() != Some(replicas) || conditions != *self.conditions).then(|| {
            self.patch(json!({
                "currentReplicas": replicas.current,
                "desiredReplicas": replicas.desired,
                "currentMetrics": replicas.metrics,
                "lastScaleTime": replicas.last_scale_time.map(Time),
                "decisionTime": replicas.decided_at.map(Time),
                "conditions": conditions,
            }))
        })
    }

    /// For the updater's conditions. `None` if they are up to date.
    pub fn updates_patch(&self, updates: &[ConditionUpdate], now: Timestamp) -> Option<Value> {
        if updates.is_empty() && !self.has_update_state() {
            return None;
        }
        let own = ConditionType::OF_UPDATES;
        let conditions = self.merge_conditions(updates, own, now);
        let changed =
            own.iter().any(|kind| kind.within(&conditions) != kind.within(&self.conditions));
        changed.then(|| self.patch(json!({ "conditions": conditions })))
    }

    /// These five are `None` if the annotation is up to date.
    pub fn breaker_patch(&self, breaker: &Breaker) -> Option<Value> {
        (*breaker != self.state.breaker).then(|| self.annotate(BREAKER, write_breaker(breaker)))
    }

    pub fn memory_in_use_patch(&self, bytes: &BTreeMap<String, i64>) -> Option<Value> {
        (*bytes != self.state.memory_in_use)
            .then(|| self.annotate(MEMORY_IN_USE, write_amounts(Resource::Memory, bytes.clone())))
    }

    pub fn under_pressure_patch(&self, pods: &BTreeSet<String>) -> Option<Value> {
        (*pods != self.state.under_pressure)
            .then(|| self.annotate(UNDER_PRESSURE, write_pods(pods)))
    }

    pub fn group_sizes_patch(&self, groups: &PackedGroups) -> Option<Value> {
        let published = &self.model.as_ref().ok()?.group_sizes;
        (groups.sizes != **published).then(|| self.annotate(GROUP_SIZES, groups.annotation.clone()))
    }

    pub fn limit_floors_patch(&self, floors: &LimitFloors) -> Option<Value> {
        if *floors == self.state.limit_floors {
            return None;
        }
        let [cpu, memory] = Resource::ALL.map(|resource| {
            let own = floors.iter().filter_map(|(name, all)| Some((name.clone(), all[resource]?)));
            write_amounts(resource, own.collect())
        });
        let mut patch = self.annotate(LIMIT_FLOORS.cpu, cpu);
        patch["metadata"]["annotations"][LIMIT_FLOORS.memory] = json!(memory);
        Some(patch)
    }

    pub fn trials_patch(&self, state: &TrialState) -> Value {
        let target = self.model.as_ref().ok().map(|model| &model.target);
        self.annotate(TRIALS, write_trials(state, target))
    }

    /// Asks the recommender to delete the history, whatever has been written since.
    pub fn reset_request_patch(&self) -> Value {
        json!({ "metadata": { "uid": self.uid, "annotations": { RESET_REQUESTED: "true" } } })
    }

    /// The next step of a requested reset, once the checkpoints are gone. The size is withdrawn
    /// before the floors are, so that no pod gets a size that was rolled back.
    pub fn reset_patch(&self, now: Timestamp) -> Option<Value> {
        if !self.state.reset_requested {
            return None;
        }
        if !self.recommendation.containers.is_empty() {
            return Some(self.patch(json!({ "recommendation": null })));
        }
        let mut patch = self.annotate(RESET_AT, Some(format!("{now:.0}")));
        for key in [
            RESET_REQUESTED,
            TRIALS,
            GROUP_SIZES,
            LIMIT_FLOORS.cpu,
            LIMIT_FLOORS.memory,
            MEMORY_IN_USE,
        ] {
            patch["metadata"]["annotations"][key] = Value::Null;
        }
        Some(patch)
    }

    fn annotate(&self, key: &str, value: Option<String>) -> Value {
        let annotations = json!({ key: value });
        json!({ "metadata": { "resourceVersion": self.resource_version, "annotations": annotations } })
    }

    /// Whether the updater has left anything on it.
    pub fn has_update_state(&self) -> bool {
        self.state.breaker != Default::default()
            || self.trials().is_some_and(|state| *state != TrialState::default())
            || ConditionType::OF_UPDATES.iter().any(|kind| kind.within(&self.conditions).is_some())
    }

    /// The stored conditions with `updates` in place of their types, and without the types in `transient`
    /// that are not among them; in order of type.
    fn merge_conditions(
        &self,
        updates: &[ConditionUpdate],
        transient: &[ConditionType],
        now: Timestamp,
    ) -> Vec<Condition> {
        let stored = &self.conditions;
        let replaced = updates.iter().map(|update| &update.kind).chain(transient);
        let stays =
            |condition: &&Condition| replaced.clone().all(|own| own.name() != condition.kind);
        let own = updates.iter().map(|update| {
            let (kind, status) = (update.kind.name(), if update.status { "True" } else { "False" });
            let before =
                stored.iter().find(|stored| stored.kind == kind && stored.status == status);
            // Another's CRD for the MultidimPodAutoscaler drops the generation, which is no cause to write again.
            let dropped = self.kind == Kind::Multidim
                && before.is_some_and(|before| before.observed_generation.is_none());
            // Crane's schema demands both words.
            let demanded =
                |fallback: &str| (self.kind == Kind::Effective).then(|| fallback.to_owned());
            Condition {
                kind: kind.to_owned(),
                status: status.to_owned(),
                last_transition_time: before
                    .and_then(|before| before.last_transition_time.clone())
                    .or(Some(Time(now))),
                reason: update.reason.map(str::to_owned).or_else(|| demanded(kind)),
                message: update.message.as_deref().map(status_message).or_else(|| demanded("")),
                observed_generation: if dropped { None } else { self.generation },
            }
        });
        let mut merged: Vec<Condition> = stored.iter().filter(stays).cloned().chain(own).collect();
        merged.sort_by(|left, right| left.kind.cmp(&right.kind));
        merged
    }

    fn patch(&self, status: Value) -> Value {
        let mut patch = json!({ "metadata": { "resourceVersion": self.resource_version } });
        // `json!` would copy it.
        patch["status"] = status;
        patch
    }
}
