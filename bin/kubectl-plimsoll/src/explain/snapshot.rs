//! One namespace, in the caches that the updater keeps.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{LimitRange, Node, Pod, ResourceQuota};
use kube::core::ApiResource;
use plimsoll_api::{
    autoscaler::{Kind, StoredAutoscaler},
    pod::KnownPod,
    workload::{self, BuiltinKind, ManagedPods},
};
use plimsoll_cluster::{
    Scope,
    cache::{Cache, ConstraintCache, HpaStore, Watches, watch_pods},
    describe,
    plan::{Expectations, UpdaterCache},
};
use plimsoll_core::{Autoscaler, Phase, learn::Coupling};
use tokio::time::timeout;

use super::Installation;
use crate::cluster::{Cluster, briefly};

const SYNC_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) struct Snapshot {
    pub(super) namespace: String,
    pub(super) updater: UpdaterCache,
    hpas: HpaStore,
}

/// A valid autoscaler, and what it has to do with.
pub(super) struct Workload<'a> {
    pub(super) stored: &'a StoredAutoscaler,
    pub(super) model: &'a Autoscaler,
    /// `None` if it cannot be used.
    target: Option<Arc<workload::Workload>>,
    /// Those that are not terminating, by name.
    pub(super) pods: Vec<Arc<KnownPod>>,
    pub(super) coupling: Option<Coupling>,
    pub(super) hpa: Option<Arc<workload::Hpa>>,
    pub(super) now: Timestamp,
}

impl Snapshot {
    pub(super) async fn take(
        cluster: &Cluster,
        installation: &Installation,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<Self> {
        let (namespace, reader) = (cluster.namespace.as_str(), &cluster.reader);
        // A watch that is refused would try again for ever, or go without in silence.
        let needed = [
            Kind::Vertical.api_resource(),
            ApiResource::erase::<Pod>(&()),
            ApiResource::erase::<LimitRange>(&()),
        ];
        for resource in needed.into_iter().chain(BuiltinKind::ALL.map(BuiltinKind::api_resource)) {
            let listed = reader.probe(&resource, Some(namespace)).await.map_err(briefly);
            listed.with_context(|| format!("cannot list {}", resource.plural))?;
        }
        for (resource, scope) in [
            (ApiResource::erase::<ResourceQuota>(&()), Some(namespace)),
            (ApiResource::erase::<Node>(&()), None),
            (BuiltinKind::DaemonSet.api_resource(), None),
        ] {
            if let Err(error) = reader.probe(&resource, scope).await {
                notes.push(format!(
                    "Caps from {} are left out, since they cannot be listed: {}.",
                    resource.plural,
                    describe(&error)
                ));
            }
        }

        let watches = Watches::within(reader.client.clone(), Scope::Only(namespace.to_owned()));
        let cluster_wide = installation.cluster_wide();
        let updater = UpdaterCache {
            cache: Arc::new(Cache::within(reader.client.clone(), &cluster_wide, &watches)),
            pods: watch_pods(&watches, |_, _| {}),
            failed_pods: Default::default(),
            constraints: ConstraintCache::start(&watches, installation.updater.nodes.largest_node),
            expectations: Expectations::default(),
        };
        let hpas = HpaStore::start(&watches);
        timeout(SYNC_TIMEOUT, watches.synced())
            .await
            .context("cannot read the namespace; -v=4 shows why")?;
        Ok(Self { namespace: namespace.to_owned(), updater, hpas })
    }

    pub(super) async fn workload<'a>(
        &self,
        stored: &'a StoredAutoscaler,
        model: &'a Autoscaler,
        now: Timestamp,
        notes: &mut Vec<String>,
    ) -> Workload<'a> {
        let UpdaterCache { cache, pods, .. } = &self.updater;
        let target = cache.check_target(stored, model).await;
        notes.extend(
            target.as_ref().err().map(|error| format!("Its target cannot be used: {error}.")),
        );
        let mut pods =
            cache.pods_by_autoscaler(pods, |_| true).await.remove(&stored.uid).unwrap_or_default();
        pods.retain(|pod| pod.state.phase != Phase::Terminating);
        pods.sort_by(|one, other| one.name.cmp(&other.name));
        let mut workload = Workload {
            stored,
            model,
            target: target.ok(),
            pods,
            coupling: None,
            hpa: self.hpas.on(&self.namespace, &model.target),
            now,
        };
        let coupling =
            self.hpas.coupling(&self.namespace, model, workload.managed(), workload.pods.len());
        workload.coupling = coupling.map(|(coupling, _)| coupling);
        workload
    }

    /// Why the recommendation reaches no pod, if that will not end by itself.
    pub(super) fn why_not_applied(
        &self,
        Workload { stored, model, .. }: &Workload<'_>,
    ) -> Option<String> {
        if let Some(scope) = self.updater.cache.autoscalers().pause_of(stored) {
            let what = scope.subject();
            return Some(format!("{} is paused", what.to_lowercase()));
        }
        match self.updater.cache.autoscalers().governing(&self.namespace, &model.target) {
            Some(other) if other.uid != stored.uid => {
                Some(format!("{}/{} acts in its place", other.kind.api_resource().kind, other.name))
            }
            _ => (!model.mode.sizes_new_pods()).then(|| "the mode is Off".to_owned()),
        }
    }
}

impl Workload<'_> {
    pub(super) fn managed(&self) -> Option<&ManagedPods> {
        self.target.as_ref()?.pods.as_ref()
    }
}
