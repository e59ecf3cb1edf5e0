//! The API calls for checkpoints.

use kube::{
    Api, Client, Resource,
    api::{
        DeleteParams, DynamicObject, GetParams, ListParams, Patch, PatchParams, PostParams,
        Preconditions,
    },
    core::{ListMeta, Request},
};
use plimsoll_api::{
    autoscaler::Kind,
    checkpoint::{CheckpointHandle, CheckpointObject, Family},
};
use plimsoll_cluster::{status_code, unless_missing};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, value::RawValue};
use tracing::warn;

const PAGE_SIZE: u32 = 100;

pub(super) struct Store {
    client: Client,
}

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Vec<Box<RawValue>>,
}

impl Store {
    pub(super) fn new(client: Client) -> Self {
        Self { client }
    }

    /// Hands over each checkpoint of a namespace or of the cluster, holding one page at a time.
    pub(super) async fn list(
        &self,
        family: Family,
        namespace: Option<&str>,
        mut visit: impl FnMut(CheckpointObject),
    ) -> kube::Result<()> {
        let mut params = ListParams::default().limit(PAGE_SIZE);
        loop {
            let page: Page = match self.send(requests(family, namespace).list(&params)).await {
                // A cluster may have the other kinds' CRDs and not this one.
                Err(error) if family == Family::Multidim && status_code(&error) == Some(404) => {
                    return Ok(());
                }
                page => page?,
            };
            for item in page.items {
                match serde_json::from_str(item.get()) {
                    Ok(checkpoint) => visit(checkpoint),
                    Err(error) => warn!(namespace, %error, "skipping an unreadable checkpoint"),
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    pub(super) async fn get(
        &self,
        family: Family,
        namespace: &str,
        name: &str,
    ) -> kube::Result<Option<CheckpointObject>> {
        unless_missing(
            self.send(requests(family, Some(namespace)).get(name, &GetParams::default())).await,
        )
    }

    pub(super) async fn create(
        &self,
        family: Family,
        namespace: &str,
        object: &Value,
    ) -> kube::Result<CheckpointHandle> {
        let request = requests(family, Some(namespace))
            .create(&PostParams::default(), object.to_string().into_bytes());
        Ok(self.send::<CheckpointObject>(request).await?.handle())
    }

    pub(super) async fn patch(
        &self,
        namespace: &str,
        handle: &CheckpointHandle,
        patch: &Value,
    ) -> kube::Result<CheckpointHandle> {
        let patch =
            Patch::<()>::Json(Deserialize::deserialize(patch).map_err(kube::Error::SerdeError)?);
        let request = requests(handle.family, Some(namespace)).patch(
            &handle.name,
            &PatchParams::default(),
            &patch,
        );
        Ok(self.send::<CheckpointObject>(request).await?.handle())
    }

    /// Refused if the checkpoint has changed since it was read.
    pub(super) async fn delete(
        &self,
        namespace: &str,
        handle: &CheckpointHandle,
    ) -> kube::Result<()> {
        let unchanged =
            Preconditions { resource_version: Some(handle.resource_version.clone()), uid: None };
        let request = requests(handle.family, Some(namespace))
            .delete(&handle.name, &DeleteParams::default().preconditions(unchanged));
        unless_missing(self.send::<IgnoredAny>(request).await).map(drop)
    }

    pub(super) async fn autoscaler_exists(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> kube::Result<bool> {
        let api = Api::<DynamicObject>::namespaced_with(
            self.client.clone(),
            namespace,
            &kind.api_resource(),
        );
        match api.get_opt(name).await {
            // Nothing can have a name that does not fit in a path.
            Err(kube::Error::BuildRequest(_)) => Ok(false),
            found => Ok(found?.is_some()),
        }
    }

    async fn send<T: DeserializeOwned>(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> kube::Result<T> {
        self.client.request(request.map_err(kube::Error::BuildRequest)?).await
    }
}

fn requests(family: Family, namespace: Option<&str>) -> Request {
    Request::new(DynamicObject::url_path(&family.api_resource(), namespace))
}
