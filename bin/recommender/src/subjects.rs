//! Describes served workloads to the sources that have to be asked pod by pod.

use plimsoll_api::Owner;
use plimsoll_cluster::cache::Cache;
use plimsoll_usage::prometheus::Subject;

use crate::roster::{Roster, Served};

/// `None` unless the autoscaler is valid and its target usable.
pub(crate) async fn subject(served: &Served, cache: &Cache) -> Option<Subject> {
    let Served { stored, target, pods, .. } = served;
    let model = stored.model.as_ref().ok().filter(|_| target.is_ok())?;
    let target =
        Owner { workload: model.target.clone(), api_version: stored.target_api_version.clone() };
    let controllers = pods.values().filter_map(|pod| pod.controller.as_ref());
    Some(Subject {
        selector: cache.selector(&stored.namespace, &target).await,
        pods: pods.keys().cloned().collect(),
        controllers: controllers.map(|owner| owner.workload.clone()).collect(),
        ..Subject::new(&stored.namespace, target.workload)
    })
}

pub(crate) async fn subjects(roster: &Roster, cache: &Cache) -> Vec<Subject> {
    let mut subjects = Vec::new();
    for served in roster.iter() {
        subjects.extend(subject(served, cache).await);
    }
    subjects
}
