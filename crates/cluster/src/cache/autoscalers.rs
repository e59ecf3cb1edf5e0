//! The autoscalers of every kind, and the HorizontalPodAutoscalers beside them.

use std::sync::Arc;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::core::ApiResource;
use plimsoll_api::{
    ClusterWide,
    autoscaler::{AutoscalerObject, Kind, StoredAutoscaler},
    pause::PauseScope,
    workload::{BuiltinKind, Hpa, ManagedPods, WatchedHpa},
};
use plimsoll_core::{
    Autoscaler, Shared, WorkloadRef, governing,
    learn::{Coupling, HpaGoal},
    replicas::{Governing, OtherScalers},
};

use super::{Pauses, Store, Watches};

pub struct Autoscalers {
    /// One for each of `Kind::ALL`.
    stores: [Arc<Store<StoredAutoscaler>>; 3],
    pauses: Pauses,
}

impl Autoscalers {
    pub(super) fn start(watches: &Watches, cluster_wide: &ClusterWide) -> Self {
        let pauses = Pauses::start(watches);
        let stores = Kind::ALL.map(|kind| {
            let store = Store::indexed_by(|stored: &StoredAutoscaler| {
                stored.model.as_ref().ok().map(|model| &model.target)
            });
            let watches = if kind.is_optional() { watches.optional() } else { watches.clone() };
            let (cluster_wide, changes) = (cluster_wide.clone(), pauses.changes.clone());
            // Most autoscalers have the same options as the one before them.
            let mut last_options = Shared::default();
            watches.fill(
                store,
                kind.api_resource(),
                "",
                move |object: AutoscalerObject, context| {
                    let mut stored =
                        object.into_stored(kind, &cluster_wide).with_previous(context.previous);
                    if let Ok(model) = &mut stored.model {
                        model.options.share(&last_options);
                        last_options = model.options.clone();
                    }
                    if stored.state.paused != context.previous.is_some_and(|last| last.state.paused)
                    {
                        changes.send_modify(|count| *count += 1);
                    }
                    Some(stored)
                },
            )
        });
        Self { stores, pauses }
    }

    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<Arc<StoredAutoscaler>> {
        self.stores[kind as usize].get(namespace, name)
    }

    /// The latest version, unless the object has been replaced or its spec changed. A new
    /// generation need not be an edit: the webhook adds the default mode to any write.
    pub fn latest(&self, known: &StoredAutoscaler) -> Option<Arc<StoredAutoscaler>> {
        self.same_object(known)
            .filter(|latest| latest.generation == known.generation || latest.model == known.model)
    }

    /// Its latest version, whatever has been edited.
    pub fn same_object(&self, known: &StoredAutoscaler) -> Option<Arc<StoredAutoscaler>> {
        self.get(known.kind, &known.namespace, &known.name).filter(|latest| latest.uid == known.uid)
    }

    /// Those whose status holds a decision on replicas.
    pub fn with_replica_status(&self) -> Vec<Arc<StoredAutoscaler>> {
        let kinds = Kind::ALL.into_iter().filter(|kind| kind.has_replica_status());
        kinds.flat_map(|kind| self.stores[kind as usize].all()).collect()
    }

    /// The widest pause that covers this autoscaler.
    pub fn pause_of(&self, stored: &StoredAutoscaler) -> Option<PauseScope> {
        self.pauses.of(stored)
    }

    pub fn pauses(&self) -> &Pauses {
        &self.pauses
    }

    pub fn all(&self) -> impl Iterator<Item = Arc<StoredAutoscaler>> {
        self.stores.iter().flat_map(|store| store.all())
    }

    /// The one autoscaler that may act on a workload.
    pub fn governing(
        &self,
        namespace: &str,
        target: &WorkloadRef,
    ) -> Option<Arc<StoredAutoscaler>> {
        let all: Vec<_> = self.of_workload(namespace, target).collect();
        let valid = all.iter().filter_map(|stored| Some((stored, stored.model.as_ref().ok()?)));
        governing(valid, |(_, model)| model).map(|(stored, _)| Arc::clone(stored))
    }

    pub(super) fn has_any_in(&self, namespace: &str) -> bool {
        self.stores.iter().any(|store| store.has_any_in(namespace))
    }

    pub(super) fn of_workload(
        &self,
        namespace: &str,
        workload: &WorkloadRef,
    ) -> impl Iterator<Item = Arc<StoredAutoscaler>> {
        self.stores.iter().flat_map(move |store| store.of_workload(namespace, workload))
    }
}

#[derive(Clone)]
pub struct HpaStore(Arc<Store<Hpa>>);

impl HpaStore {
    pub fn start(watches: &Watches) -> Self {
        let store = Store::indexed_by(|hpa: &Hpa| Some(&hpa.target));
        let resource = ApiResource::erase::<HorizontalPodAutoscaler>(&());
        Self(
            watches
                .optional()
                .fill(store, resource, "", |object: WatchedHpa, _| Some(object.into())),
        )
    }

    /// The first by name.
    pub fn on(&self, namespace: &str, target: &WorkloadRef) -> Option<Arc<Hpa>> {
        self.0.of_workload(namespace, target).into_iter().next()
    }

    /// What else has the target of `stored`.
    pub fn other_scalers(
        &self,
        autoscalers: &Autoscalers,
        stored: &StoredAutoscaler,
        model: &Autoscaler,
    ) -> OtherScalers {
        let governing = match autoscalers.governing(&stored.namespace, &model.target) {
            Some(this) if this.uid == stored.uid => Governing::This,
            Some(other) => {
                Governing::Other(format!("{} {}", other.kind.api_resource().kind, other.name))
            }
            None => Governing::None,
        };
        let hpa = self.on(&stored.namespace, &model.target).map(|hpa| hpa.name.clone());
        OtherScalers { hpa, governing }
    }

    /// How the replicas of an autoscaler's target follow utilisation, and the HPA that has them do
    /// so, if one does. `live` is how many of its pods are not terminating.
    pub fn coupling(
        &self,
        namespace: &str,
        model: &Autoscaler,
        target: Option<&ManagedPods>,
        live: usize,
    ) -> Option<(Coupling, Option<Arc<Hpa>>)> {
        let hpa = self.on(namespace, &model.target);
        let goal = hpa.as_ref().map(|hpa| HpaGoal {
            min: hpa.min,
            max: hpa.max,
            targets: &hpa.utilization,
        });
        // What is cached of a custom kind may be minutes old, but its pods are not.
        let replicas = match target.and_then(|pods| pods.desired) {
            Some(desired) if BuiltinKind::of(&model.target).is_some() => desired,
            _ => live as u32,
        };
        Some((Coupling::of(model, goal, replicas)?, hpa))
    }
}
