//! Throttling and pressure stall information from Prometheus.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use plimsoll_core::learn::PressureSample;

use super::{
    Error, Prometheus, WorkloadPods,
    promql::{self, one_of, quoted, seconds, split_queries},
};
use crate::{
    batch::{ContainerPressure, PRESSURE_SERIES, gather},
    clusters::differing_clusters,
};

const CONCURRENT_QUERIES: usize = 8;
/// The last two scrapes are taken to lie within this time, unless the rate window is shorter.
const TWO_SCRAPES: SignedDuration = SignedDuration::from_mins(2);
/// The label that tells the three parts of a query apart.
const SIGNAL: &str = "plimsoll_signal";

impl Prometheus {
    /// Between the last two scrapes, with one query for each namespace.
    pub(crate) async fn current_pressure(
        &self,
        workloads: &[WorkloadPods],
        record: impl FnMut(ContainerPressure),
    ) -> Option<String> {
        let with_pods = workloads.iter().filter(|workload| !workload.pods.is_empty());
        let namespaces = BTreeSet::from_iter(with_pods.map(|workload| workload.namespace.as_str()));
        let (window, now) = (self.flags.prometheus_rate_window, Timestamp::now());
        let since = now - window.min(TWO_SCRAPES);
        let query = async |namespace: &str| {
            let rate = |series| format!("irate({series}[{}])", seconds(window));
            let query = self.pressure_query(&one_of([namespace]), &quoted(".+"), rate);
            self.pressure(&query, since, now).await.map_err(|error| error.to_string())
        };
        let too_slow = Error::TooSlow.to_string();
        gather(Vec::from_iter(namespaces), query, CONCURRENT_QUERIES, &too_slow, record).await
    }

    /// Of the workloads' present pods, over the `length` before `now`.
    pub async fn mean_pressure(
        &self,
        workloads: &[WorkloadPods],
        length: SignedDuration,
        now: Timestamp,
    ) -> Result<Vec<ContainerPressure>, Error> {
        let namespaces = one_of(workloads.iter().map(|workload| workload.namespace.as_str()));
        let pods = workloads.iter().flat_map(|workload| &workload.pods);
        let patterns = Vec::from_iter(pods.map(|pod| promql::literal(pod)));
        let rate = |series| format!("rate({series}[{}])", seconds(length));
        let mut all = Vec::new();
        if !patterns.is_empty() {
            for query in
                split_queries(&patterns, |pods| self.pressure_query(&namespaces, pods, rate))
            {
                all.extend(self.pressure(&query, now - length, now).await?);
            }
        }
        Ok(all)
    }

    fn pressure_query(
        &self,
        namespaces: &str,
        pods: &str,
        rate: impl Fn(String) -> String,
    ) -> String {
        let [periods, throttled, cpu, memory] = PRESSURE_SERIES;
        let signals =
            [("throttled", throttled, Some(periods)), ("cpu", cpu, None), ("memory", memory, None)];
        let parts = signals.map(|(signal, metric, divisor)| {
            let shares = self.schema.by_container(namespaces, pods, |matchers| {
                let rate_of = |metric| rate(promql::series(metric, matchers));
                match divisor {
                    Some(divisor) => format!("{} / ({} > 0)", rate_of(metric), rate_of(divisor)),
                    None => rate_of(metric),
                }
            });
            format!(r#"label_replace({shares}, "{SIGNAL}", "{signal}", "{SIGNAL}", "")"#)
        });
        parts.join(" or ")
    }

    /// A container with series of several clusters is left out, since none is known to be its own.
    async fn pressure(
        &self,
        query: &str,
        since: Timestamp,
        now: Timestamp,
    ) -> Result<Vec<ContainerPressure>, Error> {
        let answer = self.instant(query, now).await?;
        let mut by_container = BTreeMap::<_, (Vec<_>, PressureSample)>::new();
        for series in &answer.series {
            let key = self.schema.namespace_of(series).zip(self.schema.identify(series));
            let Some((key, point)) = key.zip(series.points.last()) else { continue };
            let (labels, sample) = by_container.entry(key).or_default();
            labels.push(&series.labels);
            let share = match series.label(SIGNAL) {
                Some("throttled") => &mut sample.throttled,
                Some("cpu") => &mut sample.stalled.cpu,
                Some("memory") => &mut sample.stalled.memory,
                _ => continue,
            };
            *share = share.max(point.value);
        }
        by_container.retain(|_, (labels, _)| differing_clusters(labels).is_none());
        let each = by_container.into_iter().map(|((namespace, (pod, container)), (_, sample))| {
            ContainerPressure {
                namespace: namespace.into(),
                pod: pod.into(),
                container: container.into(),
                reported_by: None,
                sample: PressureSample { since, ..sample },
            }
        });
        Ok(each.collect())
    }
}
