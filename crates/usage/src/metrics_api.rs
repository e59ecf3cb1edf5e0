//! Usage from `metrics.k8s.io`, which metrics-server provides.

use jiff::Timestamp;
use kube::Client;
use plimsoll_api::ResourceList;
use plimsoll_cluster::status_code;
use plimsoll_core::learn::Sample;
use serde::Deserialize;
use serde_json::value::RawValue;
use tracing::warn;

use crate::PodUsage;

const GROUP: &str = "/apis/metrics.k8s.io";

pub struct MetricsApi {
    client: Client,
    pods_path: String,
}

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct PodMetrics {
    metadata: Identity,
    timestamp: Timestamp,
    containers: Option<Vec<ContainerMetrics>>,
}

#[derive(Deserialize)]
struct Identity {
    namespace: String,
    name: String,
}

#[derive(Deserialize)]
struct ContainerMetrics {
    name: String,
    usage: Option<ResourceList>,
}

impl MetricsApi {
    /// Without a namespace, for all of them.
    pub fn new(client: Client, namespace: Option<&str>) -> Self {
        let scope = namespace.map(|namespace| format!("/namespaces/{namespace}"));
        Self { client, pods_path: format!("{GROUP}/v1beta1{}/pods", scope.unwrap_or_default()) }
    }

    pub async fn read(&self) -> kube::Result<Vec<PodUsage>> {
        parse(&self.get(&self.pods_path).await?).map_err(kube::Error::SerdeError)
    }

    /// The API server lists a group as long as an APIService names it, whether that is up or not.
    pub async fn is_unregistered(&self) -> bool {
        self.get(GROUP).await.is_err_and(|error| status_code(&error) == Some(404))
    }

    async fn get(&self, path: &str) -> kube::Result<String> {
        self.client
            .request_text(
                http::Request::get(path).body(Vec::new()).map_err(kube::Error::HttpError)?,
            )
            .await
    }
}

fn parse(json: &str) -> serde_json::Result<Vec<PodUsage>> {
    let items = serde_json::from_str::<List<'_>>(json)?.items.unwrap_or_default();
    let pods: Vec<PodUsage> =
        items.iter().filter_map(|item| serde_json::from_str(item.get()).ok()).map(usage).collect();
    if pods.len() < items.len() {
        warn!(count = items.len() - pods.len(), "skipping unreadable PodMetrics");
    }
    Ok(pods)
}

fn usage(metrics: PodMetrics) -> PodUsage {
    let containers = metrics.containers.into_iter().flatten().map(|container| {
        let mut quantities = container.usage.unwrap_or_default().quantities();
        quantities.cpu.take_if(|cpu| cpu.nanos() < 0);
        (container.name, Sample { time: metrics.timestamp, usage: quantities.amounts() })
    });
    let Identity { namespace, name } = metrics.metadata;
    PodUsage { namespace, pod: name, reported_by: None, containers: containers.collect() }
}

#[cfg(test)]
mod tests {
    use plimsoll_core::Amounts;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_missing_resource_is_not_zero_and_a_bad_item_spoils_no_other() {
        let item = |usage| {
            json!({
                "metadata": { "namespace": "team", "name": "web" },
                "timestamp": "2026-01-01T00:00:00Z",
                "containers": [{ "name": "app", "usage": usage }],
            })
        };
        let items = [
            json!({ "cpu": "lots" }),
            json!({ "cpu": "1000001n" }),
            json!({ "cpu": "-1", "memory": "1Ki" }),
        ];
        let pods = parse(&json!({ "items": items.map(item) }).to_string()).unwrap();
        let usage: Vec<Amounts> = pods.iter().map(|pod| pod.containers[0].1.usage).collect();
        assert_eq!(
            usage,
            [Amounts { cpu: Some(2), memory: None }, Amounts { cpu: None, memory: Some(1024) }]
        );
    }
}
