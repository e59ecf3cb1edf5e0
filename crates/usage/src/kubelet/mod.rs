//! Usage and pressure straight from each kubelet.
//!
//! Every node is scraped in a task of its own. A pass waits for them only briefly, and what comes
//! late is handed to the next.

mod cadvisor;
mod connection;
mod exposition;
mod node;
mod rate;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::{Arc, OnceLock},
    time::Duration,
};

use k8s_openapi::api::core::v1::Node;
use kube::core::ApiResource;
use plimsoll_cluster::{
    Process, Scope,
    cache::{Store, Watches},
};
use tokio::{
    sync::Semaphore,
    task::JoinSet,
    time::{Instant, timeout, timeout_at},
};

use crate::TOO_SLOW;
pub(crate) use cadvisor::PressureCounters;
use connection::Connection;
pub(crate) use connection::KubeletFlags;
use exposition::{Endpoint, Scrape};
use node::{AddressType, NodeObject};
pub(crate) use rate::Rates;

const MAX_WAIT: Duration = Duration::from_secs(5);
const MAX_SCRAPES: usize = 128;
/// Each scrape takes buffers, so only a few are begun at once: one for so many nodes,
const NODES_A_TURN: usize = 16;
const MIN_TURNS: usize = 8;
/// and another for each that is still running after this long.
const TURN: Duration = Duration::from_millis(250);

/// How kubelets are found and reached. Clones share their watch of the nodes.
#[derive(Clone)]
pub(crate) struct Kubelets {
    connection: Connection,
    address_types: Vec<AddressType>,
    watches: Watches,
    /// Each kubelet's `host:port`. Nodes are not watched until a kubelet is needed.
    addresses: Arc<OnceLock<Arc<Store<String>>>>,
    timeout: Duration,
}

/// Reads one endpoint of them all.
pub(crate) struct Scraper<E, const N: usize> {
    kubelets: Kubelets,
    nodes: BTreeMap<String, NodeState<E>>,
    scrapes: JoinSet<(String, Result<Scrape<N>, String>)>,
    permits: Arc<Semaphore>,
}

#[derive(Default)]
struct NodeState<E> {
    endpoint: E,
    being_scraped: bool,
    error: Option<String>,
}

impl Kubelets {
    pub(crate) fn new(
        flags: &KubeletFlags,
        process: &Process,
        interval: Duration,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            connection: Connection::new(flags, process.config.clone())?,
            address_types: flags.kubelet_preferred_address_types.clone(),
            watches: Watches::within(process.client.clone(), Scope::AllBut(BTreeSet::new())),
            addresses: Arc::default(),
            timeout: (interval / 2).min(MAX_WAIT),
        })
    }

    fn addresses(&self) -> Arc<Store<String>> {
        let addresses = self.addresses.get_or_init(|| {
            let (resource, types) = (ApiResource::erase::<Node>(&()), self.address_types.clone());
            self.watches.fill(Store::default(), resource, "", move |node: NodeObject, _| {
                node.kubelet(&types)
            })
        });
        Arc::clone(addresses)
    }
}

impl<E: Endpoint<N>, const N: usize> Scraper<E, N> {
    pub(crate) fn new(kubelets: Kubelets) -> Self {
        let permits = Arc::new(Semaphore::new(MAX_SCRAPES));
        Self { kubelets, nodes: BTreeMap::new(), scrapes: JoinSet::new(), permits }
    }

    /// Scrapes those of the `wanted` nodes that are due, by their index and name, and any new one.
    /// Hands over the reports node by node, and returns why some or all are missing.
    pub(crate) async fn read(
        &mut self,
        wanted: &BTreeSet<String>,
        is_due: impl Fn(usize, &str) -> bool,
        mut record: impl FnMut(E::Report),
    ) -> Option<String> {
        let deadline = Instant::now() + self.kubelets.timeout;
        let addresses = self.kubelets.addresses();
        if timeout_at(deadline, self.kubelets.watches.synced()).await.is_err() {
            return Some("the cluster's Nodes have not been listed yet".into());
        }
        self.nodes.retain(|name, state| state.being_scraped || wanted.contains(name));

        while let Some(late) = self.scrapes.try_join_next() {
            if let Ok((node, scrape)) = late {
                self.record_scrape(&node, scrape).into_iter().for_each(&mut record);
            }
        }
        // A node that was slow or failing last time is not waited for again.
        let mut awaited = HashSet::new();
        let turns = Arc::new(Semaphore::new((wanted.len() / NODES_A_TURN).max(MIN_TURNS)));
        for (index, node) in wanted.iter().enumerate() {
            let is_due = is_due(index, node) || !self.nodes.contains_key(node);
            if is_due && self.start_scrape(node, addresses.get("", node), Arc::clone(&turns)) {
                awaited.insert(node);
            }
        }
        while !awaited.is_empty()
            && let Ok(Some(finished)) = timeout_at(deadline, self.scrapes.join_next()).await
        {
            if let Ok((node, scrape)) = finished {
                awaited.remove(&node);
                self.record_scrape(&node, scrape).into_iter().for_each(&mut record);
            }
        }

        let mut errors =
            self.nodes.iter().filter_map(|(node, state)| Some((node, state.error.as_ref()?)));
        errors.next().map(|(node, error)| match errors.count() {
            0 => format!("the kubelet of {node} failed: {error}"),
            others => format!("the kubelets of {node} and {others} more failed: {error}"),
        })
    }

    /// Returns whether an answer is to be expected soon.
    fn start_scrape(
        &mut self,
        node: &str,
        address: Option<Arc<String>>,
        turns: Arc<Semaphore>,
    ) -> bool {
        let state = self.nodes.entry(node.to_owned()).or_default();
        let Some(address) = address else {
            state.error = Some("its Node is missing or has no usable address".into());
            return false;
        };
        if std::mem::replace(&mut state.being_scraped, true) {
            state.error.get_or_insert_with(|| TOO_SLOW.into());
            return false;
        }
        let (node, connection, permits) =
            (node.to_owned(), self.kubelets.connection.clone(), Arc::clone(&self.permits));
        let (path, series) = (E::PATH, E::SERIES);
        self.scrapes.spawn(async move {
            let (turn, _permit) = (turns.acquire().await, permits.acquire().await);
            let mut scrape = Box::pin(connection.get(&address, path, series));
            let quick = timeout(TURN, &mut scrape).await;
            drop(turn);
            match quick {
                Ok(result) => (node, result),
                Err(_) => (node, scrape.await),
            }
        });
        state.error.is_none()
    }

    fn record_scrape(&mut self, node: &str, scrape: Result<Scrape<N>, String>) -> Vec<E::Report> {
        let Some(state) = self.nodes.get_mut(node) else { return Vec::new() };
        state.being_scraped = false;
        state.error = scrape.as_ref().err().cloned();
        scrape.map(|scrape| state.endpoint.advance(node, scrape)).unwrap_or_default()
    }
}
