//! Writes autoscalers' statuses.

use std::{sync::Arc, time::Duration};

use kube::{
    Api, Client,
    api::{DynamicObject, Patch, PatchParams},
};
use plimsoll_api::autoscaler::{Kind, StoredAutoscaler};
use plimsoll_cluster::{cache::Cache, describe, status_code};
use serde_json::Value;
use tracing::{debug, warn};

/// Time for the watch to bring the write that came first.
const RETRY_DELAY: Duration = Duration::from_millis(200);
const RETRIES: usize = 3;

#[derive(Clone)]
pub(crate) struct StatusWriter {
    pub(crate) client: Client,
    pub(crate) cache: Arc<Cache>,
}

impl StatusWriter {
    /// Sends what `patch` makes of the autoscaler, if anything.
    ///
    /// A MultidimPodAutoscaler's size and count are decided apart and can meet here, so its write is
    /// tried again. Any other conflict is with someone else, and is left to the next pass.
    pub(crate) async fn write(
        &self,
        stored: &Arc<StoredAutoscaler>,
        patch: impl Fn(&StoredAutoscaler) -> Option<Value>,
    ) {
        let (namespace, autoscaler) = (&stored.namespace, &stored.name);
        let shared = stored.kind == Kind::Multidim;
        for _ in 0..=RETRIES {
            let latest = if shared {
                self.cache.autoscalers().latest(stored)
            } else {
                Some(Arc::clone(stored))
            };
            let Some(patch) = latest.and_then(|latest| patch(&latest)) else { return };
            let api = Api::<DynamicObject>::namespaced_with(
                self.client.clone(),
                namespace,
                &stored.kind.api_resource(),
            );
            match api.patch_status(autoscaler, &PatchParams::default(), &Patch::Merge(patch)).await
            {
                Ok(_) => return debug!(namespace, autoscaler, "wrote the status"),
                Err(error) if status_code(&error) != Some(409) => {
                    return warn!(
                        namespace,
                        autoscaler,
                        error = describe(&error),
                        "cannot write the status"
                    );
                }
                Err(_) if shared => tokio::time::sleep(RETRY_DELAY).await,
                Err(_) => break,
            }
        }
        debug!(
            namespace,
            autoscaler, "changed since it was read; its status will be written next time"
        );
    }
}
