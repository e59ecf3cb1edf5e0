//! What the webhook says to a new or changed VerticalPodAutoscaler.

use plimsoll_core::Resource;

use super::{
    AutoscalerObject, FieldError,
    spec::{Mode, Spec},
    translate::translate,
};
use crate::FeatureGates;

const ANNOTATION_PREFIX: &str = "plimsoll.dev/";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    /// The object is denied if there are any.
    pub errors: Vec<FieldError>,
    pub warnings: Vec<String>,
    /// Whether to add an `updatePolicy` with the default mode.
    pub lacks_update_policy: bool,
}

/// What the stored object already has draws a warning at most, so that nobody is locked out of
/// an object that an older or newer release accepted.
pub fn review(
    new: &AutoscalerObject,
    old: Option<&AutoscalerObject>,
    gates: FeatureGates,
) -> Verdict {
    let mut verdict = Verdict::default();
    let spec = match new.spec() {
        Ok(spec) => spec,
        Err(error) => return Verdict { errors: vec![error], ..verdict },
    };
    let old_spec = old.and_then(|old| old.spec().ok());
    verdict.lacks_update_policy = spec.update_policy.is_none();

    let unchanged = old_spec.as_ref() == Some(&spec);
    for error in
        translate(&new.metadata, &spec, gates).err().into_iter().flat_map(|invalid| invalid.0)
    {
        verdict.object(error, unchanged);
    }

    let gates_in_use: Vec<&str> =
        old_spec.iter().flat_map(|old| closed_gates(old, gates)).map(|(gate, _)| gate).collect();
    for (gate, field) in closed_gates(&spec, gates) {
        let error =
            FieldError::new(field, format_args!("needs the feature gate {gate}, which is off"));
        verdict.object(error, gates_in_use.contains(&gate));
    }

    let stored_names: Vec<&str> =
        old_spec.iter().flat_map(unknown_resources).map(|(_, name)| name).collect();
    for (field, name) in unknown_resources(&spec) {
        let error = FieldError::new(
            field,
            format_args!("{name:?} cannot be controlled; use cpu or memory"),
        );
        verdict.object(error, stored_names.contains(&name));
    }

    for key in own_annotations(new) {
        let error = FieldError::new(
            format!("metadata.annotations[{key}]"),
            "is not an annotation that Plimsoll knows",
        );
        verdict
            .object(error, old.into_iter().flat_map(own_annotations).any(|stored| stored == key));
    }

    if spec.mode() == Some(Mode::Auto) {
        verdict.warnings.push(
            "spec.updatePolicy.updateMode: Auto is deprecated; use Recreate, which does the same"
                .into(),
        );
    }
    verdict
}

impl Verdict {
    fn object(&mut self, error: FieldError, already_stored: bool) {
        if already_stored {
            self.warnings.push(error.to_string());
        } else {
            self.errors.push(error);
        }
    }
}

/// The gate and the path of each field that is set although its gate is off.
fn closed_gates(spec: &Spec, gates: FeatureGates) -> Vec<(&'static str, String)> {
    let per_vpa = ("PerVPAConfig", gates.per_vpa_config);
    let boost = ("CPUStartupBoost", false);
    let mut closed = Vec::new();
    let mut check = |(gate, open): (&'static str, bool), parent: &str, field: &str, set: bool| {
        if set && !open {
            closed.push((gate, format!("{parent}.{field}")));
        }
    };
    let quick_oom = spec.update_policy.as_ref().and_then(|policy| policy.evict_after_oom_seconds);
    check(
        ("InPlace", gates.in_place),
        "spec.updatePolicy",
        "updateMode",
        spec.mode() == Some(Mode::InPlace),
    );
    check(per_vpa, "spec.updatePolicy", "evictAfterOOMSeconds", quick_oom.is_some());
    check(boost, "spec", "startupBoost", spec.startup_boost.is_some());
    for (path, policy) in spec.container_policies() {
        check(per_vpa, &path, "oomBumpUpRatio", policy.oom_bump_up_ratio.is_some());
        check(per_vpa, &path, "oomMinBumpUp", policy.oom_min_bump_up.is_some());
        check(
            per_vpa,
            &path,
            "memoryAggregationIntervalSeconds",
            policy.memory_aggregation_interval_seconds.is_some(),
        );
        check(
            per_vpa,
            &path,
            "memoryAggregationIntervalCount",
            policy.memory_aggregation_interval_count.is_some(),
        );
        check(boost, &path, "startupBoost", policy.startup_boost.is_some());
    }
    closed
}

fn unknown_resources(spec: &Spec) -> impl Iterator<Item = (String, &str)> {
    spec.container_policies().flat_map(|(path, policy)| {
        let names = policy.controlled_resources.iter().flatten().enumerate();
        names.filter(|(_, name)| Resource::named(name).is_none()).map(move |(index, name)| {
            (format!("{path}.controlledResources[{index}]"), name.as_str())
        })
    })
}

fn own_annotations(object: &AutoscalerObject) -> impl Iterator<Item = &String> {
    let keys = object.metadata.annotations.iter().flat_map(|annotations| annotations.keys());
    keys.filter(|key| key.starts_with(ANNOTATION_PREFIX))
}
