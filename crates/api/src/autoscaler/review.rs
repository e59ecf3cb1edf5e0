//! What the webhook says to a new or changed autoscaler.

use std::collections::HashSet;

use plimsoll_core::{Options, Resource, message::MAX_LISTED};
use serde_json::Value;

use super::{
    ANNOTATIONS, AutoscalerObject, FieldError, Kind,
    options::{PREFIX, nearest_key},
    state_annotations,
    stored::Spec,
    vpa,
};
use crate::{FeatureGates, policy::Generated};

const RESOURCE_MAPS: [&str; 3] = [".minAllowed", ".maxAllowed", ".metricThresholds"];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct ReviewResult {
    /// The object is denied if there are any.
    pub errors: Vec<FieldError>,
    pub warnings: Vec<String>,
    /// The missing field of the spec that is to hold the default `updateMode`, and that mode.
    pub default_mode: Option<(&'static str, &'static str)>,
}

/// What the stored object already has draws a warning at most, so that nobody is locked out of
/// an object that an older or newer release accepted.
pub fn review(
    kind: Kind,
    new: &AutoscalerObject,
    old: Option<&AutoscalerObject>,
    gates: FeatureGates,
) -> ReviewResult {
    let mut result = ReviewResult::default();
    let spec = match new.spec(kind) {
        Ok(spec) => spec,
        Err(error) => return ReviewResult { errors: vec![error], ..result },
    };
    let old_spec = old.and_then(|old| old.spec(kind).ok());

    let unchanged = old_spec.as_ref() == Some(&spec);
    if let Err(invalid) = spec.translate(&new.metadata, &[], gates) {
        invalid.0.into_iter().for_each(|error| result.add_error(error, unchanged));
    }

    let stored_names: HashSet<String> =
        old_spec.iter().flat_map(unknown_resources).map(|(_, name)| name).collect();
    for (field, name) in unknown_resources(&spec) {
        let reason = format!("{name:?} cannot be controlled; use cpu or memory");
        result.add_error(FieldError::new(field, reason), stored_names.contains(&name));
    }

    if let Some(Ok(json)) = new.spec.as_ref().map(|raw| serde_json::from_str(raw.get())) {
        warn_of_unknown_keys("spec", &json, &mut result.warnings);
    }

    let stored_keys: HashSet<&str> = old.into_iter().flat_map(unknown_annotations).collect();
    for name in unknown_annotations(new) {
        let already_stored = stored_keys.contains(name);
        let earlier = if already_stored { result.warnings.len() } else { result.errors.len() };
        let mut reason = "is not an annotation that Plimsoll knows".to_owned();
        // The search is slow, and only the first few are shown.
        if earlier < MAX_LISTED {
            reason += &format!("; did you mean {}?", nearest_key(name));
        }
        let error = FieldError::new(format!("metadata.annotations[{PREFIX}{name}]"), reason);
        result.add_error(error, already_stored);
    }

    let stored_faults = old.map(|old| old.options(&Options::default()).1).unwrap_or_default();
    for fault in new.options(&Options::default()).1 {
        let already_stored = stored_faults.contains(&fault);
        result.add_error(fault, already_stored);
    }

    if let Some((before, after)) =
        generated(old, old_spec.as_ref()).zip(generated(Some(new), Some(&spec)))
        && before != after
    {
        result.warnings.push(format!(
            "the AutoscalingPolicy {} made this autoscaler, and will undo this edit. Annotate the workload, change the policy, or write your own autoscaler",
            before.policy
        ));
    }

    match &spec {
        Spec::Vertical(spec) => result.on_vertical(spec, old_spec.as_ref(), gates),
        Spec::Multidim(spec) => {
            result.default_mode = spec.missing_policy().map(|field| (field, "Auto"));
            result.warnings.extend(spec.half_a_goal().map(str::to_owned));
        }
        Spec::Effective(_) => {}
    }
    result
}

impl ReviewResult {
    fn add_error(&mut self, error: FieldError, already_stored: bool) {
        if already_stored {
            self.warnings.push(error.to_string());
        } else {
            self.errors.push(error);
        }
    }

    fn on_vertical(&mut self, spec: &vpa::spec::Spec, old: Option<&Spec>, gates: FeatureGates) {
        self.default_mode = spec.update_policy.is_none().then_some(("updatePolicy", "Recreate"));
        let in_use: HashSet<&str> = match old {
            Some(Spec::Vertical(old)) => {
                vpa::closed_gates(old, gates).into_iter().map(|(gate, _)| gate).collect()
            }
            _ => HashSet::new(),
        };
        for (gate, field) in vpa::closed_gates(spec, gates) {
            let reason = format!("needs the feature gate {gate}, which is off");
            self.add_error(FieldError::new(field, reason), in_use.contains(gate));
        }
        if spec.mode() == Some(vpa::spec::Mode::Auto) {
            self.warnings.push("spec.updatePolicy.updateMode: Auto is deprecated; use Recreate, which does the same".into());
        }
    }
}

fn generated(object: Option<&AutoscalerObject>, spec: Option<&Spec>) -> Option<Generated> {
    let Spec::Vertical(spec) = spec? else { return None };
    Generated::read(&object?.metadata, spec)
}

/// The path and the name of each controlled resource that is neither CPU nor memory.
fn unknown_resources(spec: &Spec) -> Vec<(String, String)> {
    let lists = spec.controlled_resources().into_iter();
    let names = lists.flat_map(|(path, names)| {
        names.into_iter().enumerate().map(move |(index, name)| (format!("{path}[{index}]"), name))
    });
    names.filter(|(_, name)| Resource::named(name).is_none()).collect()
}

/// The CRDs allow any key in a map of resources, and only two have an effect.
fn warn_of_unknown_keys(path: &str, value: &Value, warnings: &mut Vec<String>) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        warn_of_unknown_keys(&format!("{path}[{index}]"), item, warnings);
    }
    let of_resources = RESOURCE_MAPS.iter().any(|name| path.ends_with(name));
    for (key, field) in value.as_object().into_iter().flatten() {
        if !of_resources {
            warn_of_unknown_keys(&format!("{path}.{key}"), field, warnings);
        } else if Resource::named(key).is_none() {
            warnings.push(format!("{path}: {key:?} has no effect; use cpu or memory"));
        }
    }
}

/// The names, without their prefix, of the `plimsoll.dev/` annotations that mean nothing.
fn unknown_annotations(object: &AutoscalerObject) -> impl Iterator<Item = &str> {
    let keys = object.metadata.annotations.iter().flat_map(|annotations| annotations.keys());
    keys.filter(|key| !state_annotations::KEYS.contains(&key.as_str()))
        .filter_map(|key| key.strip_prefix(PREFIX))
        .filter(|name| ANNOTATIONS.iter().all(|known| known.name != *name))
}
