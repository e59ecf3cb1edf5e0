//! The autoscalers that this recommender serves, each with its pods and its history.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use plimsoll_api::{pod::KnownPod, vpa::StoredAutoscaler};
use plimsoll_cluster::cache::{Cache, Pods, TargetError};
use plimsoll_core::{
    Phase,
    learn::{HistorySettings, WorkloadHistory},
};

use crate::{backfill::Progress, checkpoints::Ledger};

const CONCURRENT_TARGET_CHECKS: usize = 32;

/// By namespace, then by name.
#[derive(Default)]
pub(crate) struct Roster(BTreeMap<String, BTreeMap<String, Served>>);

pub(crate) struct Served {
    pub(crate) stored: Arc<StoredAutoscaler>,
    pub(crate) target: Result<(), TargetError>,
    /// By name. Filled for the length of a pass.
    pub(crate) pods: HashMap<String, Arc<KnownPod>>,
    pub(crate) history: WorkloadHistory,
    /// `None` until the autoscaler's checkpoints have been read.
    pub(crate) ledger: Option<Ledger>,
    pub(crate) backfill: Progress,
}

impl Roster {
    /// Takes on new autoscalers, lets go of those that are gone or another's, and finds everyone's pods.
    pub(crate) async fn refresh(&mut self, cache: &Cache, pods: &Pods, recommender: &str) {
        let mut before = std::mem::take(self);
        for stored in
            cache.autoscalers().all().into_iter().filter(|stored| stored.is_served_by(recommender))
        {
            let known =
                before.0.get_mut(&stored.namespace).and_then(|names| names.remove(&stored.name));
            let (history, ledger, backfill) = known
                .map(|known| (known.history, known.ledger, known.backfill))
                .unwrap_or_default();
            let names = self.0.entry(stored.namespace.clone()).or_default();
            names.insert(
                stored.name.clone(),
                Served { stored, target: Ok(()), pods: HashMap::new(), history, ledger, backfill },
            );
        }

        let checks = stream::iter(self.iter_mut()).for_each_concurrent(
            CONCURRENT_TARGET_CHECKS,
            async |served| {
                if let Ok(model) = &served.stored.model {
                    served.target = cache.check_target(&served.stored, model).await;
                }
            },
        );
        checks.await;

        for group in cache.claimed_groups(pods).await {
            for pod in &group.pods {
                for (stored, _) in group.claims.matching(&pod.labels) {
                    if let Some(served) = self.get_mut(&stored.namespace, &stored.name) {
                        served.pods.insert(pod.name.clone(), Arc::clone(pod));
                    }
                }
            }
        }
    }

    pub(crate) fn get_mut(&mut self, namespace: &str, name: &str) -> Option<&mut Served> {
        self.0.get_mut(namespace)?.get_mut(name)
    }

    pub(crate) fn in_namespace(&mut self, namespace: &str) -> impl Iterator<Item = &mut Served> {
        self.0.get_mut(namespace).into_iter().flat_map(BTreeMap::values_mut)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Served> {
        self.0.values().flat_map(BTreeMap::values)
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Served> {
        self.0.values_mut().flat_map(BTreeMap::values_mut)
    }

    /// The nodes that the served pods run on.
    pub(crate) fn nodes(&self) -> BTreeSet<&str> {
        self.iter()
            .flat_map(|served| served.pods.values())
            .filter_map(|pod| pod.node.as_deref())
            .collect()
    }
}

impl Served {
    /// The names of the containers in the pods that are not on their way out.
    pub(crate) fn running(&self) -> BTreeSet<&str> {
        container_names(&self.pods)
    }

    /// Lets go of departed pods and long-removed containers. A target that cannot be found may
    /// be back in a moment, so then nothing is let go.
    pub(crate) fn tidy(&mut self, settings: &HistorySettings, now: Timestamp) {
        if let (Ok(model), Ok(()), Some(ledger)) =
            (&self.stored.model, &self.target, &mut self.ledger)
        {
            self.history.retire_pods(|pod| self.pods.contains_key(pod), now);
            for container in self.history.expire(&container_names(&self.pods), model, settings, now)
            {
                ledger.discard(&container);
            }
        }
    }
}

fn container_names(pods: &HashMap<String, Arc<KnownPod>>) -> BTreeSet<&str> {
    let staying = pods.values().filter(|pod| pod.state.phase != Phase::Terminating);
    staying.flat_map(|pod| &pod.state.containers).map(|container| container.name.as_str()).collect()
}
