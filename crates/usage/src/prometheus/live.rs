//! Current usage from Prometheus.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use plimsoll_cluster::flags::value::signed;
use plimsoll_core::{Amounts, Resource, learn::Sample};

use super::{
    Error, Prometheus, WorkloadPods,
    promql::{literal, one_of, split_queries},
};
use crate::{
    PodUsage,
    batch::{Batch, gather},
    clusters::differing_clusters,
};

const CONCURRENT_QUERIES: usize = 8;

/// `interval` is the time between passes. Returns why some or all usage is missing.
pub(crate) async fn read(
    prometheus: &Prometheus,
    workloads: &[WorkloadPods],
    interval: Duration,
    mut record: impl FnMut(PodUsage),
) -> Option<String> {
    let mut by_namespace: BTreeMap<&str, BTreeSet<&String>> = BTreeMap::new();
    for workload_pods in workloads {
        by_namespace.entry(&workload_pods.namespace).or_default().extend(&workload_pods.pods);
    }
    let mut queries = Vec::new();
    for (namespace, pods) in by_namespace {
        if pods.is_empty() {
            continue;
        }
        let pods: Vec<String> = pods.iter().map(|pod| literal(pod)).collect();
        for resource in Resource::ALL {
            let query = |pods: &str| {
                prometheus.schema.current(resource, &one_of([namespace]), pods, signed(interval))
            };
            let parts = split_queries(&pods, query);
            queries.extend(parts.into_iter().map(|query| (namespace, resource, query)));
        }
    }
    let (mut lacks_all, time) = (!queries.is_empty(), Timestamp::now());
    let query = async |(namespace, resource, query): (&str, Resource, String)| {
        let usage = read_pods(prometheus, namespace, resource, &query, time).await;
        usage.map_err(|error| error.to_string())
    };
    let too_slow = Error::TooSlow.to_string();
    let record = |pod| {
        lacks_all = false;
        record(pod);
    };
    let error = gather(queries, query, CONCURRENT_QUERIES, &too_slow, record).await;
    error.or_else(|| lacks_all.then(|| "Prometheus has no series for any pod".to_owned()))
}

async fn read_pods(
    prometheus: &Prometheus,
    namespace: &str,
    resource: Resource,
    query: &str,
    time: Timestamp,
) -> Result<Batch, Error> {
    let answer = prometheus.instant(query, time).await?;
    let mut by_pod: BTreeMap<&str, (Vec<_>, Vec<_>)> = BTreeMap::new();
    for series in &answer.series {
        let Some((pod, container)) = prometheus.schema.identify(series) else { continue };
        let mut usage = Amounts::default();
        usage[resource] = series.points.last().and_then(|point| point.amount(resource));
        let (labels, samples) = by_pod.entry(pod).or_default();
        labels.push(&series.labels);
        samples.push((container.to_owned(), Sample { time, usage }));
    }
    let mut batch = Batch::default();
    for (pod, (labels, samples)) in by_pod {
        match differing_clusters(&labels) {
            Some(clusters) => batch.error = Some(Error::SeveralClusters(clusters).to_string()),
            None => batch.reports.push(PodUsage::new(namespace, pod.to_owned(), samples)),
        }
    }
    Ok(batch)
}
