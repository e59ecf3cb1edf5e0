//! Checkpoints: one container's history, saved.

mod annotations;
mod owner;
mod schema;

use std::iter::zip;

use jiff::Timestamp;
use plimsoll_core::{WorkloadRef, learn::SavedHistory};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::{Labels, autoscaler::StoredAutoscaler, metadata::Metadata};
pub use owner::{CheckpointOwner, Family};
use schema::{FORMAT, Status};
pub(crate) use schema::{MultidimPodAutoscalerCheckpoint, VerticalPodAutoscalerCheckpoint};

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("its status cannot be read: {0}")]
    Malformed(#[from] serde_path_to_error::Error<serde_json::Error>),
    #[error("its format is {0:?}, not {FORMAT:?}")]
    Version(String),
    /// It is not corrupt, and the release that wrote it may be back.
    #[error("its format is {0:?}, which is later than {FORMAT:?}")]
    LaterVersion(String),
}

/// All that a status of any format has.
#[derive(Deserialize)]
struct AnyStatus {
    version: String,
}

/// Whether it is `v4`, `v3beta2` or the like.
fn is_later(version: &str) -> bool {
    let number = |version: &str| -> Option<u64> {
        version.strip_prefix('v')?.split(|each: char| !each.is_ascii_digit()).next()?.parse().ok()
    };
    version != FORMAT && number(version) >= number(FORMAT)
}

/// The status is parsed apart, so that a corrupt checkpoint still says whose it is.
#[derive(Debug, Deserialize)]
pub struct CheckpointObject {
    kind: String,
    metadata: Metadata<Labels>,
    #[serde(default)]
    spec: AnySpec,
    status: Option<Box<RawValue>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AnySpec {
    #[serde(rename = "vpaObjectName", alias = "mpaObjectName")]
    object_name: String,
    container_name: String,
}

/// What it takes to overwrite or delete a checkpoint: proof that this version of it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckpointHandle {
    pub family: Family,
    pub name: String,
    pub resource_version: String,
    /// Which of `annotations::OPTIONAL` it has. `None` if it has no annotations at all.
    annotations: Option<[bool; 3]>,
}

impl CheckpointObject {
    pub fn namespace(&self) -> &str {
        &self.metadata.namespace
    }

    pub fn owner(&self) -> CheckpointOwner<'_> {
        CheckpointOwner::read(self.family(), &self.spec.object_name, &self.spec.container_name)
    }

    /// For an autoscaler of its own namespace.
    pub fn belongs_to(&self, stored: &StoredAutoscaler) -> bool {
        let owner = self.owner();
        (owner.kind, owner.autoscaler) == (stored.kind, &stored.name)
    }

    pub fn handle(&self) -> CheckpointHandle {
        CheckpointHandle {
            family: self.family(),
            name: self.metadata.name.clone(),
            resource_version: self.metadata.resource_version.clone(),
            annotations: (self.metadata.annotations.as_ref())
                .map(|all| annotations::OPTIONAL.map(|key| all.contains_key(key))),
        }
    }

    /// The workload that it was last known to be of, without reading the history.
    pub fn last_target(&self) -> Option<WorkloadRef> {
        annotations::last_target(self.metadata.annotations.as_ref()?)
    }

    pub fn history(&self) -> Result<SavedHistory, Unusable> {
        let json = self.status.as_ref().map_or("{}", |status| status.get());
        let status =
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json));
        let is_ours = |status: &Status| status.version.as_deref() == Some(FORMAT);
        if !status.as_ref().is_ok_and(is_ours)
            && let Ok(AnyStatus { version }) = serde_json::from_str(json)
            && is_later(&version)
        {
            return Err(Unusable::LaterVersion(version));
        }
        let status: Status = status?;
        if !is_ours(&status) {
            return Err(Unusable::Version(status.version.unwrap_or_default()));
        }
        let written = status.last_update_time.clone();
        let mut saved = status.into();
        if let Some((annotations, written)) = self.metadata.annotations.as_ref().zip(written) {
            annotations::read(annotations, written.0, &mut saved);
        }
        Ok(saved)
    }

    fn family(&self) -> Family {
        if self.kind.starts_with("Multidim") { Family::Multidim } else { Family::Vertical }
    }
}

/// The object to create.
pub fn new_object(
    name: &str,
    owner: CheckpointOwner<'_>,
    saved: &SavedHistory,
    now: Timestamp,
) -> Value {
    let family = Family::of(owner.kind);
    let resource = family.api_resource();
    let owner_field = if family == Family::Vertical { "vpaObjectName" } else { "mpaObjectName" };
    json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": { "name": name, "annotations": annotations::write(saved, now) },
        "spec": { owner_field: owner.object_name(), "containerName": owner.container },
        "status": Status::new(saved, now),
    })
}

impl CheckpointHandle {
    /// The JSON patch that stores `saved`. It is refused if the checkpoint has changed since it was read.
    pub fn patch(&self, saved: &SavedHistory, now: Timestamp) -> Value {
        let add = |path: &str, value| {
            Value::from_iter([("op", "add".into()), ("path", path.into()), ("value", value)])
        };
        let version = json!({ "op": "replace", "path": "/metadata/resourceVersion", "value": self.resource_version });
        let mut patch = vec![version, add("/status", json!(Status::new(saved, now)))];
        if self.annotations.is_none() {
            patch.push(add("/metadata/annotations", json!({})));
        }
        let path = |key: &str| format!("/metadata/annotations/{}", key.replace('/', "~1"));
        let written = annotations::write(saved, now);
        for (key, is_there) in zip(annotations::OPTIONAL, self.annotations.unwrap_or_default()) {
            if is_there && !written.contains_key(key) {
                patch.push(json!({ "op": "remove", "path": path(key) }));
            }
        }
        patch.extend(written.into_iter().map(|(key, value)| add(&path(key), value.into())));
        patch.into()
    }
}
