//! Usage from `external.metrics.k8s.io`, in one call for each pod and resource.

use std::collections::BTreeMap;

use clap::Args;
use jiff::Timestamp;
use kube::{Client, core::Expression};
use plimsoll_api::Labels;
use plimsoll_cluster::describe;
use plimsoll_core::{Amounts, PerResource, Quantity, Resource, learn::Sample};
use serde::Deserialize;
use tokio::time::timeout;
use tracing::{debug, warn};

use crate::clusters::differing_clusters;
use crate::request::{EXTERNAL_API, List, Url, get_text};
use crate::{PodUsage, READ_TIMEOUT, TOO_SLOW, batch::gather, prometheus::WorkloadPods};

const CONCURRENT_CALLS: usize = 16;
const CONTAINER_LABELS: [&str; 3] = ["container", "container_name", "name"];

#[derive(Args, Clone, Debug)]
pub(crate) struct ExternalFlags {
    /// The same as --usage-source=external
    #[arg(long)]
    pub(crate) use_external_metrics: bool,

    /// The external metric with containers' CPU usage in cores
    #[arg(long, value_name = "METRIC", value_parser = metric)]
    external_metrics_cpu_metric: Option<String>,

    /// The external metric with containers' memory usage in bytes
    #[arg(long, value_name = "METRIC", value_parser = metric)]
    external_metrics_memory_metric: Option<String>,
}

impl ExternalFlags {
    pub(crate) fn metrics(&self) -> Vec<(Resource, String)> {
        let names = PerResource {
            cpu: self.external_metrics_cpu_metric.as_deref(),
            memory: self.external_metrics_memory_metric.as_deref(),
        };
        let given = names.present().filter(|(_, name)| !name.is_empty());
        given.map(|(resource, name)| (resource, name.to_owned())).collect()
    }
}

fn metric(text: &str) -> Result<String, &'static str> {
    if text.starts_with('.') || text.contains(['/', '%', ' ']) {
        return Err("may not begin with '.' or contain '/', '%' or a space");
    }
    Ok(text.to_owned())
}

pub(crate) struct ExternalMetrics {
    pub(crate) client: Client,
    pub(crate) metrics: Vec<(Resource, String)>,
    /// In place of the usual ones.
    pub(crate) container_label: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    metric_labels: Labels,
    timestamp: Timestamp,
    value: String,
}

impl ExternalMetrics {
    pub(crate) async fn read(
        &self,
        workloads: &[WorkloadPods],
        record: impl FnMut(PodUsage),
    ) -> Option<String> {
        let pods: BTreeMap<(&String, &String), &WorkloadPods> = (workloads.iter())
            .flat_map(|each| each.pods.iter().map(move |pod| ((&each.namespace, pod), each)))
            .collect();
        let mut calls = Vec::new();
        for ((_, pod), workload_pods) in pods {
            calls.extend(self.metrics.iter().map(|metric| (workload_pods, pod, metric)));
        }
        let call = async |(workload_pods, pod, metric): (_, &String, _)| {
            Ok(vec![self.call(workload_pods, pod, metric).await?])
        };
        let cause = gather(calls, call, CONCURRENT_CALLS, TOO_SLOW, record).await?;
        Some(format!("the external metrics API failed: {cause}"))
    }

    async fn call(
        &self,
        workload_pods: &WorkloadPods,
        pod: &str,
        (resource, metric): &(Resource, String),
    ) -> Result<PodUsage, String> {
        let namespace = &workload_pods.namespace;
        let mut selector = workload_pods.selector.clone().unwrap_or_default();
        selector.extend([Expression::Equal("pod".into(), pod.into())]);
        let url = Url::new(EXTERNAL_API, &["namespaces", namespace, metric])?;
        let url = url.query("labelSelector", &selector.to_string());
        // Well within the whole, so that a call that hangs gives its place to another.
        let json = (timeout(READ_TIMEOUT / 3, get_text(&self.client, &url)).await)
            .map_err(|_| TOO_SLOW.to_owned())
            .and_then(|answer| answer.map_err(|error| describe(&error)))
            .inspect_err(|error| debug!(namespace, pod, metric, error, "no external metric"))?;

        let list: List = serde_json::from_str(&json).map_err(|error| describe(&error))?;
        let items: Vec<Option<Item>> = list.items().collect();
        let labels: Vec<_> = items.iter().flatten().map(|item| &item.metric_labels).collect();
        if let Some(clusters) = differing_clusters(&labels) {
            return Err(format!("it has values of one pod from several clusters ({clusters})"));
        }
        let samples: Vec<_> =
            items.into_iter().map(|item| self.sample(item?, pod, *resource)).collect();
        let count = samples.iter().filter(|sample| sample.is_none()).count();
        if count > 0 {
            warn!(namespace, pod, metric, count, "skipping unusable external metrics");
        }
        let containers = samples.into_iter().flatten().collect();
        Ok(PodUsage::new(namespace, pod.into(), containers))
    }

    fn sample(&self, item: Item, pod: &str, resource: Resource) -> Option<(String, Sample)> {
        let Item { metric_labels, timestamp, value } = item;
        // Some adapters ignore the selector.
        if metric_labels.get("pod").is_some_and(|other| other != pod) {
            return None;
        }
        let container = match &self.container_label {
            Some(label) => metric_labels.get(label)?,
            None => CONTAINER_LABELS.iter().find_map(|&label| metric_labels.get(label))?,
        };
        let quantity = value.parse().ok().filter(|quantity: &Quantity| quantity.nanos() >= 0)?;
        let mut usage = Amounts::default();
        usage[resource] = Some(resource.amount(quantity));
        Some((container.clone(), Sample { time: timestamp, usage }))
    }
}
