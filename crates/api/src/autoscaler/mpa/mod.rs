//! The MultidimPodAutoscaler, in its flat and its nested shape.

mod entry;
mod spec;

use std::collections::BTreeSet;

use k8s_openapi::api::autoscaling::v2::MetricSpec;
use plimsoll_core::{Autoscaler, ContainerPolicy, Resource, UpdateMode, replicas::ReplicaGoal};

use super::check::Checker;
use super::vpa::spec::{ContainerPolicy as VpaPolicy, with_paths};
use crate::{
    Labels,
    metadata::Metadata,
    replica_goal::{self, GoalFields},
};
use entry::Entry;
use spec::Policy;
pub(crate) use spec::{Mode, MultidimPodAutoscaler, Spec};

pub(super) fn translate(
    check: &mut Checker,
    metadata: &Metadata<Labels>,
    spec: &Spec,
) -> Autoscaler {
    let recommenders = spec.recommenders.as_deref().unwrap_or_default();
    let common =
        check.common(metadata, "spec.scaleTargetRef", &spec.scale_target_ref, recommenders);
    let mut mode = |policy: Option<Policy>, path| {
        let mode = policy.and_then(|policy| policy.update_mode);
        let has_mode = policy.is_none() || mode.is_some();
        check.require(has_mode, path, "is required when its policy is given");
        (mode.map(UpdateMode::from), path)
    };
    let flat = mode(spec.update_policy, "spec.updatePolicy.updateMode");
    let nested = mode(spec.policy, "spec.policy.updateMode");
    Autoscaler {
        mode: check.agreed(flat, nested).0.unwrap_or_default(),
        container_policies: container_policies(check, spec),
        manages_replicas: true,
        replica_goal: goal(check, spec).map(Box::new),
        ..common
    }
}

/// `Auto` is the ordinary name here, and not a deprecated one.
impl From<Mode> for UpdateMode {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Off => Self::Off,
            Mode::Initial => Self::Initial,
            Mode::Recreate | Mode::Auto => Self::Recreate,
        }
    }
}

/// `None` without `maxReplicas`.
fn goal(check: &mut Checker, spec: &Spec) -> Option<ReplicaGoal> {
    let constraints = spec.constraints.clone().unwrap_or_default();
    let (flat, nested) = (constraints.replicas, constraints.global.unwrap_or_default());
    let min = check.agreed(
        (flat.min_replicas, "spec.constraints.minReplicas"),
        (nested.min_replicas, "spec.constraints.global.minReplicas"),
    );
    let (max, max_path) = check.agreed(
        (flat.max_replicas, "spec.constraints.maxReplicas"),
        (nested.max_replicas, "spec.constraints.global.maxReplicas"),
    );
    let behavior = check.agreed(
        (flat.behavior.as_ref(), "spec.constraints.behavior"),
        (nested.behavior.as_ref(), "spec.constraints.global.behavior"),
    );
    let [flat, nested] = spec.metrics();
    let metrics = check.agreed((flat, "spec.metrics"), (nested, "spec.goals.metrics"));

    let fields = GoalFields { min, max: (max.or(Some(i32::MAX)), max_path), metrics, behavior };
    max.and(replica_goal::translate(fields).map_err(|errors| check.errors.extend(errors)).ok())
}

fn container_policies(check: &mut Checker, spec: &Spec) -> Vec<(String, ContainerPolicy)> {
    let written: Vec<_> = spec.resource_policies().collect();
    let flat: Vec<Entry> =
        written.iter().map(|(path, policy)| Entry::new(check, path.clone(), policy)).collect();
    let constraints = spec.constraints.as_ref();
    let containers = constraints.iter().flat_map(|each| &each.container).flatten().enumerate();
    let nested: Vec<Entry> =
        containers.map(|(index, each)| Entry::of_constraint(check, index, each)).collect();
    let names: BTreeSet<&String> = flat.iter().chain(&nested).map(|entry| &entry.name).collect();
    let merged = names.into_iter().filter_map(|name| {
        let policy = match [&flat, &nested].map(|entries| Entry::covering(entries, name)) {
            [Some(flat), Some(nested)] => flat.merged_with(nested, check),
            [flat, nested] => flat.or(nested)?.policy.clone(),
        };
        Some((name.clone(), policy))
    });
    let mut policies: Vec<_> = merged.collect();

    let controlled = constraints.and_then(|each| each.container_controlled_resources.as_ref());
    let Some(controlled) = controlled else { return policies };
    policies.insert(0, ("*".to_owned(), ContainerPolicy::default()));
    for resource in Resource::ALL {
        let is_in = |names: &Vec<String>| names.iter().any(|name| name == resource.name());
        if is_in(controlled) {
            continue;
        }
        policies.iter_mut().for_each(|(_, policy)| policy.controlled[resource] = false);
        for (path, policy) in &written {
            let listed = policy.controlled_resources.as_ref().is_some_and(is_in);
            let field = format!("{path}.controlledResources");
            check.require(!listed, &field, format_args!("contradicts {CONTROLLED_RESOURCES}"));
        }
    }
    policies
}

const CONTROLLED_RESOURCES: &str = "spec.constraints.containerControlledResources";

impl Spec {
    /// The flat and the nested list, where not empty.
    fn metrics(&self) -> [Option<&[MetricSpec]>; 2] {
        let nested = self.goals.as_ref().and_then(|goals| goals.metrics.as_deref());
        [self.metrics.as_deref(), nested]
            .map(|metrics| metrics.filter(|metrics| !metrics.is_empty()))
    }

    /// The entries of `resourcePolicy`, with their paths.
    pub(super) fn resource_policies(&self) -> impl Iterator<Item = (String, VpaPolicy)> {
        let policies = self.resource_policy.iter().flat_map(|policy| &policy.container_policies);
        with_paths(policies.flatten().cloned().map(|policy| VpaPolicy {
            container_name: policy.container_name,
            mode: policy.mode,
            min_allowed: policy.bounds.min_allowed,
            max_allowed: policy.bounds.max_allowed,
            controlled_resources: policy.controlled_resources,
            controlled_values: policy.controlled_values,
            ..Default::default()
        }))
    }

    pub(super) fn controlled_resources(&self) -> (String, Vec<String>) {
        let constraints = self.constraints.as_ref();
        let names = constraints.and_then(|each| each.container_controlled_resources.clone());
        (CONTROLLED_RESOURCES.to_owned(), names.unwrap_or_default())
    }

    /// Where the mode belongs in the shape that this spec has, if it has no mode.
    pub(super) fn missing_policy(&self) -> Option<&'static str> {
        let nested = self.goals.is_some()
            || self.constraints.as_ref().is_some_and(|constraints| constraints.global.is_some());
        let field = if nested { "policy" } else { "updatePolicy" };
        (self.policy.is_none() && self.update_policy.is_none()).then_some(field)
    }

    /// A warning if replicas will not follow any metric.
    pub(super) fn half_a_goal(&self) -> Option<&'static str> {
        let constraints = self.constraints.iter();
        let mut places = constraints.flat_map(|each| each.global.iter().chain([&each.replicas]));
        if !places.any(|place| place.max_replicas.is_some()) {
            Some("spec.constraints: without maxReplicas, the number of replicas is left alone")
        } else {
            (self.metrics() == [None, None])
                .then_some("spec: without metrics, replicas are only kept within their range")
        }
    }
}
