//! The workloads that an autoscaler could target, each with its pods.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use clap::Args;
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{LimitRange, Pod};
use kube::core::{ApiResource, Selector, SelectorExt};
use plimsoll_api::{
    ClusterWide, Labels, LimitRangeObject, Owner,
    pod::{KnownPod, PodObject},
    workload::{BuiltinKind, Hpa, parse_selector},
};
use plimsoll_core::{
    Autoscaler, Container, Phase, PodSpec,
    fit::Constraints,
    governing,
    learn::{Coupling, HpaGoal},
    report::{Target, TargetPod},
    savings::sizable_spec,
};
use plimsoll_usage::prometheus::WorkloadPods;

use super::{
    Cluster,
    autoscalers::{self, Listed},
    owners::{Key, Owners},
};
use crate::{output::units, past::Usage};

#[derive(Args)]
pub(crate) struct ScopeFlags {
    /// Every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    /// Only the workloads with these labels, as in team=shop,tier!=batch
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = selector)]
    selector: Option<Selector>,
}

fn selector(text: &str) -> Result<Selector, &'static str> {
    match text.trim() {
        "" => Ok(Selector::default()),
        text => parse_selector(text).map_err(|_| "not a selector such as team=shop,tier!=batch"),
    }
}

impl ScopeFlags {
    /// `None` for all.
    pub(crate) fn namespace<'a>(&self, cluster: &'a Cluster) -> Option<&'a str> {
        (!self.all_namespaces).then_some(&cluster.namespace)
    }

    pub(crate) fn selector(&self) -> Selector {
        self.selector.clone().unwrap_or_default()
    }
}

pub(crate) struct Inventory {
    /// In order of namespace and name.
    pub(crate) workloads: Vec<Workload>,
    /// Or why they are not known.
    pub(crate) autoscalers: anyhow::Result<Vec<Arc<Listed>>>,
    /// Those whose target is not among the workloads.
    pub(crate) without_workload: Vec<Arc<Listed>>,
    /// The names of all pods, by namespace.
    pods: BTreeMap<String, BTreeSet<String>>,
    pub(crate) notes: Vec<String>,
}

pub(crate) struct Workload {
    pub(crate) namespace: String,
    pub(crate) owner: Owner,
    pub(crate) labels: Labels,
    selector: Option<Selector>,
    /// Its replicas, and the health of its pods.
    pub(crate) target: Target,
    /// Empty for a custom kind.
    pub(crate) template: PodSpec,
    /// Those that have not finished.
    pub(crate) pods: Vec<KnownPod>,
    pub(crate) hpa: Option<Hpa>,
    /// The one that acts, or else the oldest.
    pub(crate) autoscaler: Option<Arc<Listed>>,
    /// That autoscaler if it is valid, or else one with the cluster's defaults.
    pub(crate) model: Autoscaler,
    /// Only LimitRanges, since the room in quotas and on nodes changes.
    pub(crate) constraints: Constraints,
    /// The mean of its completed Jobs.
    pub(crate) job_length: Option<SignedDuration>,
}

impl Inventory {
    pub(crate) async fn list(
        cluster: &Cluster,
        namespace: Option<&str>,
        selector: &Selector,
        cluster_wide: &ClusterWide,
    ) -> anyhow::Result<Self> {
        // Pods first, so that each one's owner is in the later lists.
        let pods: Vec<PodObject> = cluster.list(&ApiResource::erase::<Pod>(&()), namespace).await?;
        let pods: Vec<KnownPod> = pods.into_iter().map(PodObject::into_known).collect();
        let mut notes = Vec::new();
        let owners = Owners::read(cluster, namespace, &pods, &mut notes).await?;
        let hpas = autoscalers::hpas(cluster, namespace).await;
        let autoscalers = autoscalers::list(cluster, namespace, cluster_wide).await;
        let autoscalers = autoscalers.map(|all| Vec::from_iter(all.into_iter().map(Arc::new)));
        let ranges = cluster
            .list::<LimitRangeObject>(&ApiResource::erase::<LimitRange>(&()), namespace)
            .await;
        let failures = [hpas.as_ref().err(), autoscalers.as_ref().err(), ranges.as_ref().err()];
        notes.extend(failures.into_iter().flatten().map(|error| format!("{error:#}.")));

        let mut names: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        let mut pods_of: BTreeMap<Option<Key>, Vec<KnownPod>> = BTreeMap::new();
        for pod in pods.into_iter().filter(|pod| pod.state.phase != Phase::Finished) {
            names.entry(pod.namespace.clone()).or_default().insert(pod.name.clone());
            let top =
                pod.controller.as_ref().and_then(|owner| owners.top_most(&pod.namespace, owner));
            pods_of.entry(top).or_default().push(pod);
        }
        if selector.selects_all()
            && let Some(unowned) = pods_of.get(&None)
        {
            let count = units::count(unowned.len(), "pod");
            notes.push(format!("left out {count} that no scalable workload controls."));
        }

        let mut autoscalers_of: BTreeMap<Key, Vec<Arc<Listed>>> = BTreeMap::new();
        for listed in autoscalers.iter().flatten() {
            let key = (listed.stored.namespace.clone(), listed.target.clone());
            autoscalers_of.entry(key).or_default().push(Arc::clone(listed));
        }
        let (mut workloads, job_lengths) = (Vec::new(), owners.job_lengths());
        for (key @ (namespace, workload), top) in owners.top_level() {
            let pods = pods_of.remove(&Some(key.clone())).unwrap_or_default();
            let is_finished_job =
                pods.is_empty() && BuiltinKind::of(workload) == Some(BuiltinKind::Job);
            if is_finished_job || !selector.matches(top.object.labels()) {
                continue;
            }
            let mut hpas = hpas.iter().flatten();
            let hpa = hpas.find(|(within, hpa)| within == namespace && hpa.target == *workload);
            let autoscaler = autoscalers_of.remove(key).and_then(|all| the_one(&all));
            let model = autoscaler.as_ref().and_then(|listed| listed.stored.model.clone().ok());
            let by_default = || Autoscaler {
                options: cluster_wide.defaults.clone().into(),
                ..Autoscaler::default()
            };
            let own_ranges = ranges.iter().flatten().filter(|range| range.namespace() == namespace);
            let limit_ranges = own_ranges.map(LimitRangeObject::rules).collect();
            let health = pods.iter().map(|pod| TargetPod::of(&pod.state)).collect();
            workloads.push(Workload {
                namespace: namespace.clone(),
                owner: top.owner.clone(),
                selector: top.object.pod_selector(),
                target: Target { pods: health, ..top.target.clone() },
                pods,
                hpa: hpa.map(|(_, hpa)| hpa.clone()),
                autoscaler,
                model: model.unwrap_or_else(by_default),
                labels: top.object.labels().clone(),
                template: top.template.clone(),
                constraints: Constraints { limit_ranges, ..Constraints::default() },
                job_length: job_lengths.get(key).copied(),
            });
        }
        workloads
            .sort_by_cached_key(|each| (each.namespace.clone(), each.owner.workload.name.clone()));
        let without_workload = autoscalers_of.into_values().flatten().collect();
        Ok(Self { workloads, autoscalers, without_workload, pods: names, notes })
    }

    pub(crate) fn workload_pods(&self, workload: &Workload) -> WorkloadPods {
        let pods: BTreeSet<String> = workload.pods.iter().map(|pod| pod.name.clone()).collect();
        let controllers = workload.pods.iter().filter_map(|pod| pod.controller.as_ref());
        let all = self.pods.get(&workload.namespace);
        WorkloadPods {
            selector: workload.selector.clone(),
            controllers: controllers.map(|owner| owner.workload.clone()).collect(),
            foreign_pods: all.map(|all| all - &pods).unwrap_or_default(),
            pods,
            ..WorkloadPods::new(&workload.namespace, workload.owner.workload.clone())
        }
    }
}

fn the_one(all: &[Arc<Listed>]) -> Option<Arc<Listed>> {
    let valid = all.iter().filter_map(|listed| Some((listed, listed.stored.model.as_ref().ok()?)));
    let oldest = all
        .iter()
        .min_by_key(|it| (it.stored.model.is_err(), it.stored.created_at, &it.stored.name));
    governing(valid, |(_, model)| model).map(|(listed, _)| listed).or(oldest).cloned()
}

impl Workload {
    /// Those that are not terminating.
    pub(crate) fn live_pods(&self) -> impl Iterator<Item = &KnownPod> {
        self.pods.iter().filter(|pod| pod.state.phase != Phase::Terminating)
    }

    pub(crate) fn newest_pod(&self) -> Option<&KnownPod> {
        self.live_pods().max_by_key(|pod| (pod.created_at, &pod.name))
    }

    /// What admission will see of its next pod.
    pub(crate) fn submitted(&self) -> PodSpec {
        match self.newest_pod() {
            Some(pod) => sizable_spec(&pod.state, &self.model),
            None => self.with_defaults(self.template.clone()),
        }
    }

    /// As the API server completes a pod.
    pub(crate) fn with_defaults(&self, mut spec: PodSpec) -> PodSpec {
        spec.default_requests_to_limits();
        self.constraints.limit_ranges.with_defaults(&spec)
    }

    /// By name. Pods come before the template, since admission may have changed them.
    pub(crate) fn running_containers(&self, usage: &Usage) -> Vec<Container> {
        let mut containers = self.target.running();
        if containers.is_empty() {
            let spec = PodSpec { containers: self.target.containers.clone(), ..PodSpec::default() };
            containers = self.with_defaults(spec).containers;
            containers.sort_by(|left, right| left.name.cmp(&right.name));
        }
        if containers.is_empty() {
            let names = usage.containers.keys().cloned();
            containers.extend(names.map(|name| Container { name, ..Container::default() }));
        }
        containers
    }

    pub(crate) fn sizes(&self, Container { name, role, .. }: &Container) -> bool {
        let is_injected =
            |pod: &KnownPod| pod.state.container(name).is_some() && pod.state.is_injected(name);
        self.model.sizes(*role)
            && (self.model.options.sidecars.injected || !self.newest_pod().is_some_and(is_injected))
    }

    pub(crate) fn was_oom_killed(&self, container: &str) -> bool {
        self.pods
            .iter()
            .filter_map(|pod| pod.state.container(container))
            .any(|it| it.last_oom.is_some())
    }

    pub(crate) fn coupling(&self) -> Option<Coupling> {
        let hpa = self.hpa.as_ref().map(|hpa| HpaGoal {
            min: hpa.min,
            max: hpa.max,
            targets: &hpa.utilization,
        });
        let desired = self.target.replicas.and_then(|count| u32::try_from(count).ok());
        Coupling::of(&self.model, hpa, desired.unwrap_or(self.live_pods().count() as u32))
    }
}
