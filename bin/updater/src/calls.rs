//! The API calls that change pods, and what their answers mean.

use jiff::Timestamp;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::{
    Api, Client,
    api::{DeleteParams, EvictParams, Patch, PatchParams, Preconditions},
};
use plimsoll_api::pod::KnownPod;
use plimsoll_cluster::{describe, plan::Skip, status_code};
use plimsoll_core::update::Resize;
use serde_json::{Value, json};
use tracing::warn;

pub(crate) enum Outcome {
    Done,
    /// A disruption budget blocked the eviction, and the pod was deleted.
    Deleted,
    /// The pod had gone by itself.
    Gone,
    /// Asking again is no use, but another step may be.
    Refused(Skip),
    /// As `Refused`, because the node is too small.
    Infeasible(Skip),
    /// Nothing happened, and the same step may work later.
    PutOff(Skip),
    /// With no clear answer, the step may have been taken.
    Unclear(Skip),
}

pub(crate) struct Calls(pub(crate) Client);

impl Calls {
    pub(crate) async fn evict(&self, pod: &KnownPod, or_delete: bool) -> Outcome {
        // The UID keeps a new pod of the same name from going in its place.
        let this_pod = Preconditions { uid: Some(pod.uid.clone()), resource_version: None };
        let delete = DeleteParams::default().preconditions(this_pod);
        let params = EvictParams { delete_options: Some(delete.clone()), ..EvictParams::default() };
        let result = match self.pods(pod).evict(&pod.name, &params).await {
            Err(error) if or_delete && has_cause(&error, "DisruptionBudget") => {
                self.pods(pod).delete(&pod.name, &delete).await.map(|_| Outcome::Deleted)
            }
            result => result.map(|_| Outcome::Done),
        };
        result.unwrap_or_else(|error| match status_code(&error) {
            Some(404 | 409) => Outcome::Gone,
            Some(429) => Outcome::Refused(Skip::Blocked(describe(&error))),
            Some(..500) => Outcome::Refused(Skip::EvictionFailed(describe(&error))),
            _ => Outcome::Unclear(Skip::EvictionFailed(describe(&error))),
        })
    }

    /// `answers_kill` says whether an OOM kill is the cause.
    pub(crate) async fn resize(
        &self,
        pod: &KnownPod,
        resize: &Resize,
        answers_kill: bool,
    ) -> Outcome {
        if let Some(patch) = pod.resize_patch(resize) {
            self.annotate(pod, pod.before_resize()).await;
            let (params, patch) = (PatchParams::default(), Patch::Strategic(patch));
            if let Err(error) =
                self.pods(pod).patch_subresource::<_>("resize", &pod.name, &params, &patch).await
            {
                let skip = Skip::ResizeFailed(describe(&error));
                return match status_code(&error) {
                    Some(403) if has_cause(&error, "NodeCapacity") => Outcome::Infeasible(skip),
                    // Another pod has just taken the room, which an eviction would not bring back.
                    Some(403) if describe(&error).contains("exceeded quota") => {
                        Outcome::PutOff(skip)
                    }
                    Some(401 | 408 | 409 | 429) => Outcome::PutOff(skip),
                    Some(..500) => Outcome::Refused(skip),
                    _ => Outcome::Unclear(skip),
                };
            }
        }
        self.annotate(pod, Some(pod.after_resize(resize, answers_kill, Timestamp::now()))).await;
        Outcome::Done
    }

    /// As `kubectl rollout restart` does it, which deployment tools know to leave alone.
    pub(crate) async fn surge(&self, namespace: &str, deployment: &str) -> Outcome {
        let restarted =
            json!({ "kubectl.kubernetes.io/restartedAt": format!("{:.3}", Timestamp::now()) });
        let patch = json!({ "spec": { "template": { "metadata": { "annotations": restarted } } } });
        let api = Api::<Deployment>::namespaced(self.0.clone(), namespace);
        match api.patch(deployment, &PatchParams::default(), &Patch::Merge(patch)).await {
            Ok(_) => Outcome::Done,
            Err(error) if status_code(&error).is_some_and(|code| code < 500) => {
                Outcome::Refused(Skip::SurgeFailed(describe(&error)))
            }
            Err(error) => Outcome::Unclear(Skip::SurgeFailed(describe(&error))),
        }
    }

    async fn annotate(&self, pod: &KnownPod, patch: Option<Value>) {
        let Some(patch) = patch.map(Patch::Merge) else { return };
        if let Err(error) = self.pods(pod).patch(&pod.name, &PatchParams::default(), &patch).await {
            warn!(pod.namespace, pod = pod.name, error = describe(&error), "cannot annotate a pod");
        }
    }

    fn pods(&self, pod: &KnownPod) -> Api<Pod> {
        Api::namespaced(self.0.clone(), &pod.namespace)
    }
}

fn has_cause(error: &kube::Error, cause: &str) -> bool {
    let kube::Error::Api(status) = error else { return false };
    status.details.iter().flat_map(|details| &details.causes).any(|each| each.reason == cause)
}
