//! Instant and range queries.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use plimsoll_core::{PerResource, Resource};
use prometheus::Registry;
use serde::{Deserialize, de::IgnoredAny};
use tokio::{
    sync::Mutex,
    task::spawn_blocking,
    time::{Instant, timeout},
};
use tracing::{debug, warn};

use super::{
    Error, PrometheusFlags, QueryResult, Span, connection::Connection, pod_labels::PodLabels,
    schema::Schema,
};
use crate::ImpossibleCounter;

/// About 64 MiB, over all the pieces of one range, and all its queries.
const MAX_POINTS: usize = 3_000_000;
/// The query for pods' labels covers the whole cluster, so one answer serves many workloads.
const POD_LABELS_TTL: Duration = Duration::from_secs(10 * 60);
const LABELS_TIMEOUT: Duration = Duration::from_secs(10);

/// Clones share their connections.
#[derive(Clone)]
pub struct Prometheus {
    pub(super) flags: Arc<PrometheusFlags>,
    connection: Arc<Connection>,
    pub(super) schema: Arc<Schema>,
    pub(super) impossible: ImpossibleCounter,
    pod_labels: Arc<Mutex<(Option<Instant>, Arc<PodLabels>)>>,
    /// A parsed answer takes several times the room of its text, so one is parsed at a time.
    parsing: Arc<Mutex<()>>,
}

impl Prometheus {
    /// Sends nothing yet. Call it once for a registry, and clone the result.
    pub fn new(flags: &PrometheusFlags, registry: &Registry) -> anyhow::Result<Self> {
        Ok(Self {
            flags: Arc::new(flags.clone()),
            connection: Arc::new(Connection::new(flags, registry)?),
            schema: Arc::new(Schema::new(flags)),
            impossible: ImpossibleCounter::new(registry, "history")?,
            pod_labels: Arc::default(),
            parsing: Arc::default(),
        })
    }

    /// The query may give an instant vector or a range vector. Series that the selector rules out are dropped.
    pub async fn instant(&self, query: &str, time: Timestamp) -> Result<QueryResult, Error> {
        let time = format!("{:.3}", time.as_millisecond() as f64 / 1e3);
        let mut answer = self.send("query", &[("query", query), ("time", &time)]).await?;
        answer.series.retain(|series| !self.flags.prometheus_selector.rules_out(&series.labels));
        Ok(log_warnings(answer, query))
    }

    /// How many containers have a series at that time, under the names that the flags give.
    pub async fn count_containers(&self, time: Timestamp) -> Result<PerResource<usize>, Error> {
        let mut counts = PerResource::default();
        for resource in Resource::ALL {
            let answer = self.instant(&self.schema.count(resource), time).await?;
            let points = answer.series.iter().flat_map(|series| &series.points);
            counts[resource] = points.map(|point| point.value as usize).sum();
        }
        Ok(counts)
    }

    /// For many queries within one span. Asking in every style of labels doubles the server's
    /// work, so those that no series has are left out, if the server says which.
    pub async fn for_span(self, span: Span) -> Self {
        #[derive(Deserialize)]
        struct Names {
            data: Vec<String>,
            warnings: Option<IgnoredAny>,
            #[serde(rename = "isPartial", default)]
            is_partial: bool,
        }

        let ([start, end, _], [cpu, memory]) = (span.parameters(), self.schema.metrics());
        let fields = [("match[]", &*cpu), ("match[]", &memory), ("start", &start), ("end", &end)];
        let answer = timeout(LABELS_TIMEOUT, self.connection.post("labels", &fields)).await;
        let Ok(Ok((_, body))) = answer else { return self };
        match serde_json::from_slice(&body) {
            Ok(Names { data, warnings: None, is_partial: false }) => {
                Self { schema: Arc::new(self.schema.narrowed_to(&data)), ..self }
            }
            _ => self,
        }
    }

    /// Asks for one piece of the span at a time, and halves a piece that proves too large.
    pub(super) async fn range(&self, queries: &[String], span: Span) -> Result<QueryResult, Error> {
        let (mut pending, mut answers, mut points) = (Vec::new(), Vec::new(), 0);
        for piece in span.pieces() {
            pending.extend(queries.iter().map(|query| (query.as_str(), piece)));
        }
        while let Some((query, piece)) = pending.pop() {
            let [start, end, step] = piece.parameters();
            let fields = [("query", query), ("start", &start), ("end", &end), ("step", &step)];
            match self.send("query_range", &fields).await {
                Ok(answer) => {
                    points += answer.series.iter().map(|each| each.points.len()).sum::<usize>();
                    answers.push(answer);
                }
                Err(Error::TooLarge) => {
                    let halves = piece.halves().ok_or(Error::TooLarge)?;
                    pending.extend(halves.into_iter().map(|half| (query, half)));
                }
                Err(error) => return Err(error),
            }
            if points > MAX_POINTS {
                return Err(Error::TooLarge);
            }
        }
        Ok(log_warnings(QueryResult::joined(answers), queries.first().map_or("", String::as_str)))
    }

    pub(super) async fn pod_labels(&self) -> Result<Arc<PodLabels>, Error> {
        let query = &self.flags.metric_for_pod_labels;
        let (read_at, labels) = &mut *self.pod_labels.lock().await;
        if !query.is_empty() && read_at.is_none_or(|time| time.elapsed() >= POD_LABELS_TTL) {
            let query = self.flags.prometheus_selector.add_to(query);
            let series = match self.instant(&query, Timestamp::now()).await {
                // Asking again would not help, and owners and names find most pods.
                Err(Error::TooLarge) => {
                    warn!("doing without --metric-for-pod-labels, whose answer is too large");
                    Vec::new()
                }
                answer => answer?.series,
            };
            *labels = Arc::new(PodLabels::read(&self.flags, series));
            *read_at = Some(Instant::now());
        }
        Ok(Arc::clone(labels))
    }

    async fn send(&self, endpoint: &str, fields: &[(&str, &str)]) -> Result<QueryResult, Error> {
        debug!(?fields, "asking Prometheus");
        let (status, body) = self.connection.post(endpoint, fields).await?;
        let parsing = Arc::clone(&self.parsing);
        // In a task, so that a caller that is not being polled cannot keep the lock.
        let parsed = tokio::spawn(async move {
            let _turn = parsing.lock().await;
            // Megabytes of JSON would block the thread that runs the passes.
            spawn_blocking(move || QueryResult::parse(status, &body)).await
        });
        parsed.await.flatten().unwrap_or(Err(Error::Unreadable))
    }
}

fn log_warnings(answer: QueryResult, query: &str) -> QueryResult {
    if answer.skipped > 0 {
        warn!(count = answer.skipped, query, "skipping series without a usable value");
    }
    for warning in &answer.warnings {
        warn!(warning, query, "Prometheus answered with a warning");
    }
    answer
}
