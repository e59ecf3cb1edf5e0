//! The workloads that an autoscaler could target, each with its pods.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use kube::{
    api::GetParams,
    core::{ApiResource, Selector, SelectorExt},
};
use plimsoll_api::{
    Owner,
    pod::{KnownPod, PodObject},
    rules::TargetObject,
    workload::{BuiltinKind, Horizontal, WorkloadObject},
};
use plimsoll_cluster::{
    reader::{is_segment, requests},
    unless_missing,
};
use plimsoll_core::{
    Phase, WorkloadRef,
    replicas::ReadyStatus,
    report::{Target, TargetPod},
};
use plimsoll_usage::prometheus::Subject;

use crate::cluster::{
    Cluster,
    autoscalers::{self, ALL_GATES, Listed},
    briefly,
};

const LONGEST_CHAIN: usize = 16;

/// A namespace, and an object in it.
type Key = (String, WorkloadRef);

pub(super) struct Inventory {
    /// In order of namespace and name.
    pub(super) workloads: Vec<Workload>,
    /// Or why they are not known.
    pub(super) autoscalers: anyhow::Result<Vec<Listed>>,
    /// The names of all pods, by namespace.
    pods: BTreeMap<String, BTreeSet<String>>,
    pub(super) notes: Vec<String>,
}

pub(super) struct Workload {
    pub(super) namespace: String,
    pub(super) owner: Owner,
    selector: Option<Selector>,
    /// Its template and replicas, and the health of its pods.
    pub(super) target: Target,
    /// Those that have not finished.
    pub(super) pods: Vec<KnownPod>,
    pub(super) horizontal: Option<Horizontal>,
    /// As in `VerticalPodAutoscaler/web`.
    pub(super) autoscaler: Option<String>,
}

/// An object that manages pods.
struct Manager {
    owner: Owner,
    object: TargetObject,
    /// Of a custom kind, whose spec may call them anything.
    replicas: Option<u32>,
}

impl Inventory {
    pub(super) async fn take(
        cluster: &Cluster,
        namespace: Option<&str>,
        selector: &Selector,
    ) -> anyhow::Result<Self> {
        // Pods first, so that each one's owner is in the later lists.
        let pods: Vec<PodObject> = cluster.list(&ApiResource::erase::<Pod>(&()), namespace).await?;
        let pods: Vec<KnownPod> = pods.into_iter().map(PodObject::into_known).collect();
        let mut notes = Vec::new();
        let mut managers = builtin_managers(cluster, namespace).await?;
        add_custom_managers(cluster, &mut managers, &pods, &mut notes).await;
        let horizontals = autoscalers::horizontals(cluster, namespace).await;
        let autoscalers = autoscalers::list(cluster, namespace, ALL_GATES).await;
        let failures = [horizontals.as_ref().err(), autoscalers.as_ref().err()];
        notes.extend(failures.into_iter().flatten().map(|error| format!("{error:#}.")));

        let mut names: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        let mut pods_of: BTreeMap<Option<&Key>, Vec<KnownPod>> = BTreeMap::new();
        for pod in pods.into_iter().filter(|pod| pod.state.phase != Phase::Finished) {
            names.entry(pod.namespace.clone()).or_default().insert(pod.name.clone());
            let top = pod
                .controller
                .as_ref()
                .and_then(|owner| top_most(&managers, &pod.namespace, owner));
            pods_of.entry(top).or_default().push(pod);
        }
        if let Some(loose) = pods_of.get(&None).filter(|_| selector.selects_all()) {
            let count = crate::output::units::count(loose.len(), "pod");
            notes.push(format!("left out {count} that no scalable workload controls."));
        }

        let mut workloads = Vec::new();
        for (key @ (namespace, workload), manager) in &managers {
            let pods = pods_of.remove(&Some(key)).unwrap_or_default();
            let is_over = pods.is_empty() && BuiltinKind::of(workload) == Some(BuiltinKind::Job);
            let is_top = top_most(&managers, namespace, &manager.owner) == Some(key);
            if is_top && !is_over && selector.matches(manager.object.labels()) {
                let mut horizontals = horizontals.iter().flatten();
                let horizontal =
                    horizontals.find(|(its, it)| its == namespace && it.target == *workload);
                let autoscaler = autoscalers.iter().flatten().find(|Listed { stored, .. }| {
                    stored.namespace == *namespace
                        && stored.model.as_ref().is_ok_and(|it| it.target == *workload)
                });
                workloads.push(Workload {
                    horizontal: horizontal.map(|(_, horizontal)| horizontal.clone()),
                    autoscaler: autoscaler.map(Listed::title),
                    ..manager.with(pods)
                });
            }
        }
        workloads
            .sort_by_cached_key(|each| (each.namespace.clone(), each.owner.workload.name.clone()));
        Ok(Self { workloads, autoscalers, pods: names, notes })
    }

    pub(super) fn subject(&self, workload: &Workload) -> Subject {
        let pods: BTreeSet<String> = workload.pods.iter().map(|pod| pod.name.clone()).collect();
        let controllers = workload.pods.iter().filter_map(|pod| pod.controller.as_ref());
        Subject {
            selector: workload.selector.clone(),
            controllers: controllers.map(|owner| owner.workload.clone()).collect(),
            strangers: self
                .pods
                .get(&workload.namespace)
                .map(|all| all - &pods)
                .unwrap_or_default(),
            pods,
            ..Subject::new(&workload.namespace, workload.owner.workload.clone())
        }
    }
}

impl Manager {
    fn with(&self, pods: Vec<KnownPod>) -> Workload {
        let health = pods.iter().map(|pod| {
            let ready = pod
                .state
                .ready
                .filter(|it| it.status == ReadyStatus::True && pod.state.phase == Phase::Running);
            TargetPod {
                ready_since: ready.map(|ready| ready.since.unwrap_or_default()),
                oom_kills: Vec::new(),
            }
        });
        let mut target = self.object.with_pods(health.collect());
        target.replicas = self.replicas.map(u32::cast_signed).or(target.replicas);
        Workload {
            namespace: self.object.namespace().to_owned(),
            owner: self.owner.clone(),
            selector: self.object.pod_selector(),
            target,
            pods,
            horizontal: None,
            autoscaler: None,
        }
    }
}

async fn builtin_managers(
    cluster: &Cluster,
    namespace: Option<&str>,
) -> anyhow::Result<BTreeMap<Key, Manager>> {
    let mut managers = BTreeMap::new();
    for resource in BuiltinKind::ALL.map(BuiltinKind::api_resource) {
        for object in cluster.list::<TargetObject>(&resource, namespace).await? {
            let owner = Owner::new(&resource.api_version, &resource.kind, object.name());
            let key = (object.namespace().to_owned(), owner.workload.clone());
            managers.insert(key, Manager { owner, object, replicas: None });
        }
    }
    Ok(managers)
}

/// Follows the owners that are of no built-in kind. One that cannot be read ends its chain.
async fn add_custom_managers(
    cluster: &Cluster,
    managers: &mut BTreeMap<Key, Manager>,
    pods: &[KnownPod],
    notes: &mut Vec<String>,
) {
    let of_pods = pods.iter().map(|pod| (pod.namespace.clone(), pod.controller.clone()));
    let of_managers =
        managers.iter().map(|((namespace, _), it)| (namespace.clone(), it.object.controller()));
    let (mut pending, mut asked) = (Vec::from_iter(of_pods.chain(of_managers)), BTreeSet::new());
    while let Some((namespace, owner)) = pending.pop() {
        let Some(owner) = owner.filter(|owner| BuiltinKind::of(&owner.workload).is_none()) else {
            continue;
        };
        let key = (namespace.clone(), owner.workload.clone());
        if !asked.insert(key.clone()) {
            continue;
        }
        match custom_manager(cluster, &namespace, owner).await {
            Ok(Some(manager)) => {
                pending.push((namespace, manager.object.controller()));
                managers.insert(key, manager);
            }
            Ok(None) => {}
            Err(error) => {
                notes.push(format!("cannot read {namespace}/{}: {}.", key.1, briefly(error)))
            }
        }
    }
}

/// `None` unless it exists and has `/scale`.
async fn custom_manager(
    cluster: &Cluster,
    namespace: &str,
    owner: Owner,
) -> kube::Result<Option<Manager>> {
    let (reader, name) = (&cluster.reader, &owner.workload.name);
    let resource = reader.kind(&owner.workload, &owner.api_version).await?;
    let Some(resource) = resource.filter(|_| is_segment(name)) else { return Ok(None) };
    let requests = requests(&resource, Some(namespace));
    let scale = reader.send::<WorkloadObject>(requests.get_subresource("scale", name)).await;
    let Some(scale) = unless_missing(scale)? else { return Ok(None) };
    let object = reader.send(requests.get_metadata(name, &GetParams::default())).await?;
    Ok(Some(Manager { owner, object, replicas: scale.into_scale().desired }))
}

fn top_most<'a>(
    managers: &'a BTreeMap<Key, Manager>,
    namespace: &str,
    first: &Owner,
) -> Option<&'a Key> {
    let find =
        |owner: &Owner| managers.get_key_value(&(namespace.to_owned(), owner.workload.clone()));
    let chain = std::iter::successors(find(first), |(_, below)| find(&below.object.controller()?));
    chain.take(LONGEST_CHAIN).last().map(|(key, _)| key)
}
