//! The VerticalPodAutoscalerCheckpoint: one container's history, saved.

mod open_peaks;
mod schema;

use jiff::Timestamp;
use kube::core::ApiResource;
use plimsoll_core::learn::SavedHistory;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::{Labels, metadata::Metadata};
pub(crate) use schema::VerticalPodAutoscalerCheckpoint;
use schema::{FORMAT, Spec, Status};

const LONGEST_NAME: usize = 253;

pub fn api_resource() -> ApiResource {
    ApiResource::erase::<VerticalPodAutoscalerCheckpoint>(&())
}

/// The names that a checkpoint may take, best first.
///
/// `a-b` + `c` and `a` + `b-c` want the same plain name, so there is a second that ends in a hash.
pub fn names(autoscaler: &str, container: &str) -> Vec<String> {
    let plain = format!("{autoscaler}-{container}");
    // FNV-1a, spelled out because the result is stored and may never change.
    let hash = format!("{autoscaler}/{container}")
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
    let stem = plain[..plain.floor_char_boundary(LONGEST_NAME - 17)].trim_end_matches(['-', '.']);
    let hashed = format!("{stem}-{hash:016x}");
    if plain.len() <= LONGEST_NAME { vec![plain, hashed] } else { vec![hashed] }
}

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("its status cannot be read: {0}")]
    Malformed(#[from] serde_path_to_error::Error<serde_json::Error>),
    #[error("its format is {0:?}, not {FORMAT:?}")]
    Version(String),
}

/// The status is parsed apart, so that a corrupt checkpoint still says whose it is.
#[derive(Debug, Deserialize)]
pub struct CheckpointObject {
    metadata: Metadata<Labels>,
    #[serde(default)]
    spec: Spec,
    status: Option<Box<RawValue>>,
}

/// What it takes to overwrite or delete a checkpoint: proof that this version of it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckpointHandle {
    pub name: String,
    pub resource_version: String,
    has_annotations: bool,
}

impl CheckpointObject {
    pub fn namespace(&self) -> &str {
        &self.metadata.namespace
    }

    pub fn autoscaler(&self) -> &str {
        self.spec.vpa_object_name.as_deref().unwrap_or_default()
    }

    pub fn container(&self) -> &str {
        self.spec.container_name.as_deref().unwrap_or_default()
    }

    pub fn handle(&self) -> CheckpointHandle {
        CheckpointHandle {
            name: self.metadata.name.clone(),
            resource_version: self.metadata.resource_version.clone(),
            has_annotations: self.metadata.annotations.is_some(),
        }
    }

    pub fn history(&self) -> Result<SavedHistory, Unusable> {
        let json = self.status.as_ref().map_or("{}", |status| status.get());
        let status: Status =
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))?;
        if status.version.as_deref() != Some(FORMAT) {
            return Err(Unusable::Version(status.version.unwrap_or_default()));
        }
        let annotation =
            self.metadata.annotations.as_ref().and_then(|all| all.get(open_peaks::KEY));
        let open_windows = annotation.zip(status.last_update_time.as_ref());
        let open_windows =
            open_windows.and_then(|(json, updated)| open_peaks::read(json, updated.0));
        Ok(SavedHistory { open_windows: open_windows.unwrap_or_default(), ..status.into() })
    }
}

/// The object to create.
pub fn new_object(
    name: &str,
    autoscaler: &str,
    container: &str,
    saved: &SavedHistory,
    now: Timestamp,
) -> Value {
    let resource = api_resource();
    json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": { "name": name, "annotations": { open_peaks::KEY: open_peaks::write(saved, now) } },
        "spec": Spec { vpa_object_name: Some(autoscaler.to_owned()), container_name: Some(container.to_owned()) },
        "status": Status::new(saved, now),
    })
}

impl CheckpointHandle {
    /// The JSON patch that stores `saved`. It is refused if the checkpoint has changed since it was read.
    pub fn patch(&self, saved: &SavedHistory, now: Timestamp) -> Value {
        let peaks = open_peaks::write(saved, now);
        let (path, annotation) = if self.has_annotations {
            (format!("/metadata/annotations/{}", open_peaks::KEY.replace('/', "~1")), json!(peaks))
        } else {
            ("/metadata/annotations".to_owned(), json!({ open_peaks::KEY: peaks }))
        };
        json!([
            { "op": "replace", "path": "/metadata/resourceVersion", "value": self.resource_version },
            { "op": "add", "path": path, "value": annotation },
            { "op": "add", "path": "/status", "value": Status::new(saved, now) },
        ])
    }
}
