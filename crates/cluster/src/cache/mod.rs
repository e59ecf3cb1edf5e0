//! The cluster as the watches show it, and the one way from a pod to its autoscalers.

mod lookup;
mod owners;
mod store;
mod watch;

use std::sync::Arc;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{LimitRange, Pod};
use kube::core::{ApiResource, Selector, SelectorExt};
use plimsoll_api::{
    Labels, LimitRangeObject, Owner,
    pod::{KnownPod, PodObject},
    vpa::{self, AutoscalerObject, StoredAutoscaler},
    workload::Workload,
};
use plimsoll_core::{
    Autoscaler, Phase,
    fit::{LimitRanges, Surroundings},
    governing,
};

use crate::Process;
use owners::Owners;
pub use owners::{OwnerError, TargetError};
pub use store::Store;
pub use watch::{Arrival, Watches};

/// How many chains of owners are followed at once, for when some need a look-up.
const CONCURRENT_WALKS: usize = 32;

pub type Pods = Store<KnownPod>;

/// Autoscalers and the workloads that they target.
pub struct Cache {
    autoscalers: Arc<Store<StoredAutoscaler>>,
    owners: Owners,
}

/// The pods of one controller.
pub struct PodGroup {
    pub pods: Vec<Arc<KnownPod>>,
    pub claims: Claims,
}

/// The valid autoscalers that target a top-most owner of some controller's pods.
#[derive(Default)]
pub struct Claims {
    autoscalers: Vec<(Arc<StoredAutoscaler>, Arc<Workload>)>,
    /// How many pods that controller wants, if it says.
    pub desired: Option<u32>,
}

impl Cache {
    pub fn start(process: &Process, watches: &Watches) -> Self {
        let gates = process.gates;
        let store = Store::indexed_by(|stored: &StoredAutoscaler| {
            stored.model.as_ref().ok().map(|model| &model.target)
        });
        let autoscalers =
            watches.fill(store, vpa::api_resource(), "", move |object: AutoscalerObject, _| {
                Some(object.into_stored(gates))
            });
        Self { autoscalers, owners: Owners::start(process.client.clone(), watches) }
    }

    pub fn autoscalers(&self) -> &Store<StoredAutoscaler> {
        &self.autoscalers
    }

    pub async fn claims(&self, namespace: &str, controller: &Owner) -> Result<Claims, OwnerError> {
        if !self.autoscalers.has_any_in(namespace) {
            return Ok(Claims::default());
        }
        let chain = self.owners.chain(namespace, controller).await?;
        let autoscalers = chain.tops().flat_map(|(top, workload)| {
            self.autoscalers
                .of_workload(namespace, top)
                .into_iter()
                .map(|stored| (stored, Arc::clone(workload)))
        });
        Ok(Claims { autoscalers: autoscalers.collect(), desired: chain.desired_by_first() })
    }

    /// Whether a valid autoscaler's target is something that can be autoscaled.
    pub async fn check_target(
        &self,
        stored: &StoredAutoscaler,
        model: &Autoscaler,
    ) -> Result<(), TargetError> {
        let target = Owner {
            workload: model.target.clone(),
            api_version: stored.target_api_version.clone(),
        };
        self.owners.check_target(&stored.namespace, &target).await
    }

    /// What a workload selects its pods by.
    pub async fn selector(&self, namespace: &str, workload: &Owner) -> Option<Selector> {
        self.owners.chain(namespace, workload).await.ok()?.selector_of_first().cloned()
    }

    /// The groups of pods that some autoscaler claims.
    pub async fn claimed_groups(&self, pods: &Pods) -> Vec<PodGroup> {
        let groups = pods.grouped(|namespace| self.autoscalers.has_any_in(namespace));
        let claimed = stream::iter(groups).map(async |pods| {
            let first = pods.first()?;
            let claims = self.claims(&first.namespace, first.controller.as_ref()?).await;
            let claims = claims.inspect_err(
                |error| tracing::debug!(first.namespace, pod = first.name, %error, "no autoscaler"),
            );
            claims
                .ok()
                .filter(|claims| !claims.autoscalers.is_empty())
                .map(|claims| PodGroup { pods, claims })
        });
        claimed.buffer_unordered(CONCURRENT_WALKS).filter_map(std::future::ready).collect().await
    }
}

impl Claims {
    /// Those whose target also selects a pod with these labels.
    pub fn matching<'a>(
        &'a self,
        labels: &Labels,
    ) -> impl Iterator<Item = (&'a Arc<StoredAutoscaler>, &'a Autoscaler)> {
        self.autoscalers.iter().filter_map(move |(stored, target)| {
            let selector = target.pods.as_ref()?.selector.as_ref().ok()?;
            Some((stored, stored.model.as_ref().ok()?)).filter(|_| selector.matches(labels))
        })
    }

    /// The one that sizes a pod with these labels.
    pub fn governing(&self, labels: &Labels) -> Option<(&Arc<StoredAutoscaler>, &Autoscaler)> {
        governing(self.matching(labels), |(_, model)| model)
    }
}

/// Keeps the pods that have a controller and have not finished.
///
/// `observe` sees each version of such a pod, its last included, beside the version before.
pub fn watch_pods(
    watches: &Watches,
    mut observe: impl FnMut(&KnownPod, Option<&KnownPod>) + Send + 'static,
) -> Arc<Pods> {
    let store =
        Store::indexed_by(|pod: &KnownPod| pod.controller.as_ref().map(|owner| &owner.workload));
    let resource = ApiResource::erase::<Pod>(&());
    watches.fill(store, resource, "status.phase!=Succeeded", move |object: PodObject, arrival| {
        let pod = Some(object.into_known()).filter(|pod| pod.controller.is_some())?;
        observe(&pod, arrival.previous.filter(|previous| previous.uid == pod.uid));
        (pod.state.phase != Phase::Finished).then_some(pod)
    })
}

/// What constrains the pods of each namespace.
pub struct Constraints {
    limit_ranges: Arc<Store<LimitRanges>>,
}

impl Constraints {
    pub fn start(watches: &Watches) -> Self {
        let resource = ApiResource::erase::<LimitRange>(&());
        let limit_ranges =
            watches.fill(Store::default(), resource, "", |object: LimitRangeObject, _| {
                Some(object.rules())
            });
        Self { limit_ranges }
    }

    pub fn of(&self, namespace: &str) -> Surroundings {
        let ranges = self.limit_ranges.in_namespace(namespace);
        Surroundings { limit_ranges: ranges.iter().map(|range| **range).collect() }
    }
}
