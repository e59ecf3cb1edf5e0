//! The updater's part: a dry run of its next pass.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::{
    ResourceExt,
    core::{ApiResource, Selector, SelectorExt},
};
use plimsoll_api::pod::KnownPod;
use plimsoll_cluster::{
    own_namespace,
    plan::{AdmissionLease, WorkloadObjects},
};
use plimsoll_core::{
    Amounts, BlockedReason, Container,
    update::{Action, Outcome, Plan, Step, Verdict},
};
use plimsoll_usage::MemoryProbe;

use super::{
    settings::Installation,
    snapshot::{Snapshot, Workload},
};
use crate::cluster::{Cluster, installation::Role};

pub(super) struct RunningPod {
    pub(super) name: String,
    pub(super) group: Option<String>,
    pub(super) containers: Vec<RunningContainer>,
    /// Or why the updater does not look at the pod for this autoscaler.
    pub(super) verdict: Result<Verdict, String>,
}

/// With the resources in force.
pub(super) struct RunningContainer {
    pub(super) name: String,
    pub(super) requests: Amounts,
    pub(super) limits: Amounts,
    pub(super) submitted_limits: Amounts,
}

pub(super) async fn dry_run(
    cluster: &Cluster,
    snapshot: &Snapshot,
    workload: &Workload<'_>,
    installation: &Installation,
) -> Vec<RunningPod> {
    let all = snapshot.updater.workloads(|_| true).await;
    let ignored = installation.why_ignored(Role::Updater);
    let mut verdicts = match all.iter().find(|each| each.autoscaler.uid == workload.stored.uid) {
        Some(objects) if ignored.is_none() => {
            run_plan(cluster, snapshot, objects, installation, workload.now).await
        }
        _ => HashMap::new(),
    };
    let idle = ignored
        .or_else(|| snapshot.why_not_applied(workload))
        .unwrap_or_else(|| "another autoscaler sizes it".to_owned());
    let pods = workload.pods.iter().map(|pod| {
        let containers = pod.state.containers.iter().map(|each| {
            let submitted = pod.state.submitted.containers.iter().find(|it| it.name == each.name);
            RunningContainer {
                name: each.name.clone(),
                requests: each.requests.amounts(),
                limits: each.limits.amounts(),
                submitted_limits: submitted.map_or(each.limits, |it| it.resources.limits).amounts(),
            }
        });
        RunningPod {
            name: pod.name.clone(),
            group: snapshot.updater.constraints.group_of(pod.identity(), workload.model),
            containers: containers.collect(),
            verdict: verdicts.remove(&pod.uid).ok_or_else(|| idle.clone()),
        }
    });
    pods.collect()
}

/// The verdicts by UID.
async fn run_plan(
    cluster: &Cluster,
    snapshot: &Snapshot,
    objects: &WorkloadObjects,
    installation: &Installation,
    now: Timestamp,
) -> HashMap<String, Verdict> {
    let (client, flags) = (&cluster.reader.client, &installation.updater.update);
    let home = installation.namespace_of(Role::Updater).map_or_else(own_namespace, str::to_owned);
    let admission = AdmissionLease::new(flags, client.clone(), &home).status().await;
    // Only the API server's answer to an eviction is final, so these may be missing.
    let resource = ApiResource::erase::<PodDisruptionBudget>(&());
    let mut budgets = cluster.list(&resource, Some(&cluster.namespace)).await.unwrap_or_default();
    let mut probe = MemoryProbe::new(client.clone());

    let settings = flags.settings(installation.cluster_wide().gates);
    let mut plan = Plan::new(
        [objects.snapshot(&snapshot.updater.constraints)],
        snapshot.updater.nodes(),
        settings,
        now,
    );
    while let Some(step) = plan.next() {
        plan.record(match step {
            // The updater saves that first, and then plans anew.
            Step::SaveTrials { .. } => Outcome::Done,
            Step::ReadMemory(index) => {
                let pod = &objects.pods[index.pod];
                Outcome::MemoryInUse(probe.memory_of(&pod.namespace, &pod.name).await)
            }
            Step::Apply(index, action) => match admission.check(&cluster.namespace) {
                Ok(()) => predict(&action, &objects.pods[index.pod], &mut budgets),
                Err(reason) => Outcome::Postponed(reason),
            },
        });
    }
    let verdict = |index| plan.workloads()[0].verdict(index).clone();
    objects.pods.iter().enumerate().map(|(index, pod)| (pod.uid.clone(), verdict(index))).collect()
}

/// What the API server would answer, as far as PodDisruptionBudgets tell.
fn predict(action: &Action, pod: &KnownPod, budgets: &mut [PodDisruptionBudget]) -> Outcome {
    if *action != (Action::Evict { or_delete: false }) || !pod.state.is_healthy() {
        return Outcome::Done;
    }
    let covering = budgets.iter_mut().find(|budget| {
        let selector =
            budget.spec.as_ref().and_then(|spec| Selector::try_from(spec.selector.clone()?).ok());
        selector.is_some_and(|selector| selector.matches(&pod.labels))
    });
    let Some(budget) = covering else { return Outcome::Done };
    let allowed = &mut budget.status.get_or_insert_default().disruptions_allowed;
    if *allowed < 1 {
        let why = format!("the PodDisruptionBudget {} allows no more", budget.name_any());
        return Outcome::Refused(BlockedReason::EvictionBlocked(why));
    }
    *allowed -= 1;
    Outcome::Done
}

impl RunningPod {
    pub(super) fn action(&self) -> &'static str {
        match &self.verdict {
            Ok(Verdict::Updated(update)) => match &update.action {
                Action::Resize(resize) if resize.restarts => "resize-and-restart",
                Action::Resize(_) => "resize",
                Action::Evict { .. } => "evict",
                Action::Surge => "roll-out",
            },
            Ok(Verdict::Blocked(..)) => "hold",
            Ok(Verdict::Keep(_)) | Err(_) => "keep",
        }
    }

    pub(super) fn because(&self) -> String {
        match &self.verdict {
            Ok(Verdict::Updated(update)) => update.reason(),
            Ok(Verdict::Blocked(trigger, reason)) => format!("{trigger}, but {reason}"),
            Ok(Verdict::Keep(reason)) => reason.to_string(),
            Err(idle) => idle.clone(),
        }
    }

    /// The containers that get new resources.
    pub(super) fn changes(&self) -> &[Container] {
        if let Ok(Verdict::Updated(update)) = &self.verdict { &update.containers } else { &[] }
    }
}
