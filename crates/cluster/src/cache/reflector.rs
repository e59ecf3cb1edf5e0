//! Lists and watches one kind, and keeps track of how old that view is.
//!
//! A stalled watch and a quiet one look alike, and bookmarks are not promised:
//! <https://kubernetes.io/docs/reference/using-api/api-concepts/#watch-bookmarks>. So each watch
//! asks to be ended after a while. That end comes behind the events, and so shows that the
//! connection has delivered them. kube's `watcher` reports neither that end nor its own timeout.

use std::{io, pin::pin, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{AsyncBufReadExt, AsyncReadExt};
use http::{HeaderValue, header::ACCEPT_ENCODING};
use kube::{
    Client,
    api::{ListParams, WatchParams},
    core::{ListMeta, Request, WatchEvent},
};
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, info, warn};

use super::{lag::Lag, raw_object::RawObject};
use crate::{client::retry_while_busy, describe, status_code};

/// A page of each kind is in memory at once, which sets the peak of memory.
const PAGE_SIZE: u32 = 100;
/// From the head of a page's response to its end.
const PAGE_TIMEOUT: Duration = Duration::from_secs(30);
/// The shortest that the API allows. It shows soonest that a watch works again.
const MIN_WATCH: Duration = Duration::from_secs(1);
/// Well within the client's read timeout.
const MAX_WATCH: Duration = Duration::from_secs(200);
/// How late the end of a watch may be. A busy API server queues a request for up to 15 s.
const MAX_GRACE: Duration = Duration::from_secs(20);
const MAX_DELAY: Duration = Duration::from_secs(5);
/// Jitter lengthens each delay by up to as much again, so a watch retries within 10 s.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(MAX_DELAY)
    .with_jitter()
    .without_max_times();

pub(super) enum Change<'a> {
    ListBegan,
    Object { object: &'a RawObject<'a>, is_deleted: bool },
    ListEnded,
}

pub(super) struct Reflector {
    pub(super) list_client: Client,
    pub(super) watch_client: Client,
    pub(super) requests: Request,
    pub(super) field_selector: Option<String>,
    pub(super) optional: bool,
    pub(super) lag: Arc<Lag>,
    pub(super) apply: Box<dyn FnMut(Change<'_>) + Send>,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<RawObject<'a>>>,
}

/// None of these quotes an object, which may hold secrets.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{}", describe(.0))]
    Api(#[from] kube::Error),
    #[error("the API server has gone silent")]
    Silent,
    #[error("the answer cannot be parsed")]
    Malformed,
    /// As when a load balancer ends an idle connection.
    #[error("the answer was cut short")]
    Interrupted,
}

impl Reflector {
    /// Never returns.
    pub(super) async fn run(mut self) {
        let lag = Arc::clone(&self.lag);
        let resource = &lag.resource;
        // Where to watch from, or `None` to list.
        let mut version = None;
        // After a watch has failed, a list does not show that the next one works.
        let mut awaits_watch = false;
        let mut delays = None;
        loop {
            let (was_watching, began) = (version.is_some(), Instant::now());
            let result = match &mut version {
                Some(version) => self.watch(version).await,
                None => self.list().await.map(|listed| version = Some(listed)),
            };
            let Err(failure) = result else {
                if was_watching && delays.take().is_some() && lag.is_down() {
                    info!(resource, "watching again");
                }
                awaits_watch &= !was_watching;
                lag.set_down(awaits_watch);
                continue;
            };

            if self.optional && matches!(failure.status_code(), Some(403 | 404)) {
                (version, awaits_watch) = (None, false);
                if was_watching {
                    warn!(resource, error = %failure, "cannot watch; will list instead");
                } else {
                    self.do_without(&failure);
                }
            } else if was_watching && matches!(failure, Failure::Interrupted) {
                debug!(resource, "a watch ended early");
                if began.elapsed() >= MIN_WATCH {
                    continue;
                }
            } else {
                warn!(resource, error = %failure, "cannot watch; will try again");
                lag.set_down(true);
                awaits_watch |= was_watching;
                if matches!(failure, Failure::Malformed) || failure.status_code() == Some(410) {
                    version = None;
                }
            }
            sleep(delays.get_or_insert_with(|| BACKOFF.build()).next().unwrap_or(MAX_DELAY)).await;
        }
    }

    fn do_without(&mut self, why: &Failure) {
        if !self.lag.is_absent() {
            info!(resource = self.lag.resource, %why, "running without this kind");
            (self.apply)(Change::ListBegan);
            (self.apply)(Change::ListEnded);
        }
        self.lag.set_absent();
    }

    /// Returns the version that was listed.
    async fn list(&mut self) -> Result<String, Failure> {
        let mut parameters = ListParams {
            field_selector: self.field_selector.clone(),
            limit: Some(PAGE_SIZE),
            ..ListParams::default()
        };
        (self.apply)(Change::ListBegan);
        // Every page is of the moment at which the first was read.
        let mut listed_at = None;
        let mut json = Vec::new();
        loop {
            let Page { metadata, items } = self.page(&parameters, &mut json).await?;
            let listed_at = *listed_at.get_or_insert_with(Instant::now);
            for object in items.iter().flatten() {
                (self.apply)(Change::Object { object, is_deleted: false });
            }
            parameters.continue_token = metadata.continue_.filter(|token| !token.is_empty());
            if parameters.continue_token.is_none() {
                let version = metadata.resource_version.filter(|version| !version.is_empty());
                let version = version.ok_or(Failure::Malformed)?;
                self.lag.set_current_at(listed_at);
                (self.apply)(Change::ListEnded);
                return Ok(version);
            }
        }
    }

    async fn page<'a>(
        &mut self,
        parameters: &ListParams,
        json: &'a mut Vec<u8>,
    ) -> Result<Page<'a>, Failure> {
        let request = self.requests.list(parameters).map_err(kube::Error::BuildRequest)?;
        let client = self.list_client.clone();
        let mut body = pin!(retry_while_busy(|| client.request_stream(request.clone())).await?);
        json.clear();
        timeout(PAGE_TIMEOUT, body.read_to_end(json)).await.or(Err(Failure::Silent))??;
        serde_json::from_slice(json).or(Err(Failure::Malformed))
    }

    /// One watch, which moves `version` on. It succeeds if the API server ends it on time.
    async fn watch(&mut self, version: &mut String) -> Result<(), Failure> {
        let began = Instant::now();
        let grace = MAX_GRACE.min(self.lag.max_age / 2);
        let time_left = (self.lag.max_age - grace).saturating_sub(self.lag.age(began));
        let length = if self.lag.is_down() { MIN_WATCH } else { time_left };
        let seconds = length.clamp(MIN_WATCH, MAX_WATCH).as_secs_f64().round() as u32;
        let length = Duration::from_secs(seconds.into());

        timeout(length + grace, self.follow(version, seconds)).await.or(Err(Failure::Silent))??;
        // The margin is for two clocks that do not run quite alike.
        if began.elapsed() < length.mul_f64(0.95) {
            return Err(Failure::Interrupted);
        }
        self.lag.set_current_at(Instant::now().min(began + length));
        Ok(())
    }

    async fn follow(&mut self, version: &mut String, seconds: u32) -> Result<(), Failure> {
        let parameters = WatchParams {
            field_selector: self.field_selector.clone(),
            timeout: Some(seconds),
            ..WatchParams::default()
        };
        let mut request =
            self.requests.watch(&parameters, version).map_err(kube::Error::BuildRequest)?;
        // Kubernetes 1.37 compresses each event by itself, of which kube would read only the first.
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let mut body = pin!(self.watch_client.request_stream(request).await?);
        let mut line = Vec::new();
        while body.read_until(b'\n', &mut line).await? > 0 {
            let event: WatchEvent<RawObject<'_>> = match serde_json::from_slice(&line) {
                Ok(event) => event,
                Err(error) if error.is_eof() => return Err(Failure::Interrupted),
                Err(_) => return Err(Failure::Malformed),
            };
            let is_deleted = matches!(event, WatchEvent::Deleted(_));
            *version = match event {
                WatchEvent::Added(object)
                | WatchEvent::Modified(object)
                | WatchEvent::Deleted(object) => {
                    (self.apply)(Change::Object { object: &object, is_deleted });
                    object.metadata.resource_version
                }
                WatchEvent::Bookmark(bookmark) => bookmark.metadata.resource_version,
                WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
            };
            if version.is_empty() {
                return Err(Failure::Malformed);
            }
            line.clear();
        }
        Ok(())
    }
}

impl Failure {
    fn status_code(&self) -> Option<u16> {
        match self {
            Self::Api(error) => status_code(error),
            _ => None,
        }
    }
}

impl From<io::Error> for Failure {
    fn from(_: io::Error) -> Self {
        Self::Interrupted
    }
}
