//! A control plane with the CRDs, a simulated node and a stand-in for metrics-server.

pub mod adapter;
pub mod gateway;
pub mod kubelet;
mod metrics_api;
pub mod objects;
pub mod proxy;
mod space;
pub mod upstream;
mod webhook;

use std::sync::LazyLock;

use plimsoll_e2e::{Api, Cluster, block_on, node::SimulatedNode, repository};

use metrics_api::MetricsApi;
pub use metrics_api::Usage;
pub use space::Space;
pub use webhook::Webhook;

pub const MI: i64 = 1 << 20;
pub const EVERY_NAMESPACE: &str = "--vpa-object-namespace=";
pub const NODE: &str = "simulated";

pub struct Lab {
    pub cluster: Cluster,
    pub api: Api,
    pub metrics: MetricsApi,
}

impl Lab {
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Lab> = LazyLock::new(Lab::complete);
        &SHARED
    }

    /// For a test that does something to the whole cluster.
    pub fn complete() -> Self {
        let lab = Self::bare();
        lab.install_crds();
        lab.metrics.register(&lab.api);
        lab
    }

    /// With the node, but neither CRDs nor a metrics API.
    pub fn bare() -> Self {
        let cluster = Cluster::start();
        let api = cluster.api();
        let (certificate, key) =
            (cluster.path("pki/localhost.crt"), cluster.path("pki/localhost.key"));
        let metrics = block_on(async {
            let node =
                SimulatedNode::start(api.client.clone(), NODE, &certificate, &key).await.unwrap();
            let pods = node.pods();
            MetricsApi::start(pods, tokio::spawn(node.run()), &certificate, &key).await
        });
        Self { cluster, api, metrics }
    }

    pub fn install_crds(&self) {
        self.cluster.install_crds(&repository("charts/plimsoll/crds"));
    }
}
