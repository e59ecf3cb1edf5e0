//! Restores, saves and collects checkpoints.

mod ledger;
mod store;

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use plimsoll_api::checkpoint::CheckpointObject;
use plimsoll_cluster::{Process, Scope, cache::Cache, describe};
use plimsoll_core::learn::{HistorySettings, Unsaved, WorkloadHistory};
use tracing::{info, warn};

use crate::{
    flags::{Flags, Storage},
    roster::{Roster, Served},
};
pub(crate) use ledger::Ledger;
#[cfg(test)]
pub(crate) use ledger::restore;
use store::Store;

/// With new autoscalers in more namespaces than this, one list of everything is cheaper.
const MOST_SEPARATE_LISTS: usize = 5;

pub(crate) struct Checkpoints {
    /// With another storage, none is read, written or collected.
    enabled: bool,
    store: Store,
    scope: Scope,
    settings: HistorySettings,
    workers: usize,
    collect_every: Duration,
    collected_at: Instant,
}

impl Checkpoints {
    pub(crate) fn new(flags: &Flags, process: &Process) -> Self {
        Self {
            enabled: flags.storage == Storage::Checkpoint,
            store: Store::new(process.client.clone()),
            scope: process.scope.clone(),
            settings: flags.history(),
            workers: flags.update_worker_count.into(),
            collect_every: flags.checkpoints_gc_interval,
            collected_at: Instant::now(),
        }
    }

    /// Reads the checkpoints of the autoscalers that are new to the roster. The error is for users.
    pub(crate) async fn load(&self, roster: &mut Roster) -> Result<(), String> {
        if !self.enabled {
            return Ok(());
        }
        let unread = roster.iter().filter(|served| served.ledger.is_none());
        let namespaces: BTreeSet<String> =
            unread.map(|served| served.stored.namespace.clone()).collect();
        let lists: Vec<Option<&str>> = match namespaces.len() {
            ..=MOST_SEPARATE_LISTS => {
                namespaces.iter().map(|namespace| Some(namespace.as_str())).collect()
            }
            _ => vec![None],
        };
        let mut outcome = Ok(());
        for namespace in lists {
            if let Err(error) = self.load_from(namespace, roster).await {
                let error = describe(&error);
                warn!(
                    namespace,
                    error, "cannot read checkpoints; none is written until they are read"
                );
                outcome = Err(format!("the checkpoints cannot be read: {error}"));
            }
        }
        outcome
    }

    async fn load_from(&self, namespace: Option<&str>, roster: &mut Roster) -> kube::Result<()> {
        let mut ledgers: HashMap<(String, String), Ledger> = HashMap::new();
        let restore = |checkpoint: CheckpointObject| {
            if let Some(Served { ledger: None, history, .. }) =
                roster.get_mut(checkpoint.namespace(), checkpoint.autoscaler())
            {
                let key = (checkpoint.namespace().to_owned(), checkpoint.autoscaler().to_owned());
                ledgers.entry(key).or_default().take_in(&checkpoint, history, &self.settings);
            }
        };
        self.store.list(namespace, restore).await?;
        for Served { stored, ledger, .. } in roster.iter_mut() {
            if ledger.is_none() && namespace.is_none_or(|namespace| namespace == stored.namespace) {
                *ledger = Some(
                    ledgers
                        .remove(&(stored.namespace.clone(), stored.name.clone()))
                        .unwrap_or_default(),
                );
            }
        }
        Ok(())
    }

    /// Writes what has changed: new peaks first, then whatever has waited longest.
    pub(crate) async fn save(&self, roster: &mut Roster, timeout: Duration) {
        if !self.enabled {
            return;
        }
        let mut due: Vec<_> = (roster.iter_mut())
            .filter_map(|Served { stored, history, ledger, .. }| {
                Some((&**stored, history, ledger.as_mut()?))
            })
            .collect();
        due.sort_by_cached_key(|(_, history, ledger)| {
            (Reverse(most_unsaved(history)), ledger.written_at())
        });
        let writes = stream::iter(due).for_each_concurrent(
            self.workers,
            async |(stored, history, ledger)| {
                ledger.write(&self.store, stored, history, &self.settings).await;
            },
        );
        if tokio::time::timeout(timeout, writes).await.is_err() {
            warn!("ran out of time for checkpoints; the rest come first in the next pass");
        }
    }

    /// Now and then, deletes the checkpoints whose autoscaler is gone, whichever recommender served it.
    pub(crate) async fn collect_orphans(&mut self, cache: &Cache) {
        if !self.enabled || self.collected_at.elapsed() < self.collect_every {
            return;
        }
        self.collected_at = Instant::now();
        let mut suspects = Vec::new();
        let note = |checkpoint: CheckpointObject| {
            let namespace = checkpoint.namespace();
            if self.scope.contains(namespace)
                && cache.autoscalers().get(namespace, checkpoint.autoscaler()).is_none()
            {
                suspects.push((
                    namespace.to_owned(),
                    checkpoint.autoscaler().to_owned(),
                    checkpoint.handle(),
                ));
            }
        };
        if let Err(error) = self.store.list(self.scope.namespace(), note).await {
            warn!(error = describe(&error), "cannot list checkpoints to collect");
        }
        for (namespace, autoscaler, handle) in suspects {
            // The cache may lag, and a deleted history does not come back.
            let collected = match self.store.autoscaler_exists(&namespace, &autoscaler).await {
                Ok(true) => continue,
                Ok(false) => self.store.delete(&namespace, &handle).await,
                Err(error) => Err(error),
            };
            match collected {
                Ok(()) => info!(
                    namespace,
                    checkpoint = handle.name,
                    "deleted a checkpoint whose autoscaler is gone"
                ),
                Err(error) => warn!(
                    namespace,
                    checkpoint = handle.name,
                    error = describe(&error),
                    "cannot collect a checkpoint"
                ),
            }
        }
    }
}

fn most_unsaved(history: &WorkloadHistory) -> Option<Unsaved> {
    history.containers().map(|(_, container)| container.unsaved()).max()
}
