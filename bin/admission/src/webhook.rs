//! Answers reviews from the caches. Whatever goes wrong, a pod is admitted.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, FromRequest, Request as HttpRequest, State},
    http::{
        HeaderValue, StatusCode,
        header::{CONNECTION, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
};
use jiff::Timestamp;
use plimsoll_api::{
    FeatureGates,
    autoscaler::{AutoscalerObject, Invalid, Kind, review},
    pod::{PodObject, is_ignored},
};
use plimsoll_cluster::{
    Process,
    cache::{Applicant, Cache, Constraints, OwnerError, Watches},
};
use plimsoll_core::Recommendation;
use serde_json::{json, value::RawValue};
use tracing::{debug, warn};

use crate::{
    flags::Flags,
    metrics::{Metrics, Outcome, Subject},
    patch::{Order, add},
    punctuality::Punctuality,
    review::{Answer, Request},
    siblings::Siblings,
};

const LARGEST_REVIEW: usize = 5 << 20;
const SYNC_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Webhook {
    watches: Watches,
    cache: Cache,
    constraints: Constraints,
    siblings: Siblings,
    most_boost: Option<i64>,
    gates: FeatureGates,
    metrics: Metrics,
    pub(crate) punctuality: Arc<Punctuality>,
    leaving: AtomicBool,
}

/// None of these quotes the object, which may hold secrets.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("the review cannot be parsed")]
    Review,
    #[error("the object cannot be parsed")]
    Object,
    #[error("the caches are not synced yet")]
    NotSynced,
    #[error("the pod's owner {0}")]
    Owner(#[from] OwnerError),
}

impl Webhook {
    pub(crate) fn start(
        flags: &Flags,
        process: &Process,
        watches: &Watches,
    ) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            watches: watches.clone(),
            cache: Cache::start(process, watches),
            constraints: Constraints::start(watches, flags.nodes.largest_node),
            siblings: Siblings::start(watches),
            most_boost: flags.boost.most(),
            gates: process.cluster_wide.gates,
            metrics: Metrics::new(&process.registry)?,
            punctuality: Arc::default(),
            leaving: AtomicBool::new(false),
        }))
    }

    /// Every path is the webhook.
    pub(crate) fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .fallback(serve)
            .layer(DefaultBodyLimit::max(LARGEST_REVIEW))
            .with_state(Arc::clone(self))
    }

    /// Has API servers open their next connection elsewhere, before this one closes under a request.
    pub(crate) fn stop_keeping_connections(&self) {
        self.leaving.store(true, Ordering::Relaxed);
    }

    async fn answer(&self, request: &Request<'_>) -> Result<Answer, Fault> {
        match request.subject() {
            Subject::Pod => {
                self.size_pod(&request.namespace, request.object.ok_or(Fault::Object)?).await
            }
            Subject::Autoscaler(kind) => self.check_autoscaler(kind, request),
            Subject::Unknown => Ok(Answer::default()),
        }
    }

    async fn size_pod(&self, namespace: &str, json: &RawValue) -> Result<Answer, Fault> {
        let pod: PodObject = serde_json::from_str(json.get()).map_err(|_| Fault::Object)?;
        let Some(controller) = pod.controller().filter(|_| !is_ignored(pod.labels())) else {
            return Ok(Answer::default());
        };
        // A patch made without knowing every LimitRange could make the pod invalid.
        tokio::time::timeout(SYNC_PATIENCE, self.watches.synced())
            .await
            .map_err(|_| Fault::NotSynced)?;
        let claims = self.cache.claims(namespace, &controller).await;
        self.punctuality.note(!matches!(claims, Err(OwnerError::Pending(_))));
        let claims = claims?;
        let Some((stored, model)) = claims.governing(pod.labels()) else {
            return Ok(Answer::default());
        };
        debug!(namespace, autoscaler = model.name, controller = %controller.workload, "sizing a pod");
        let desired = claims.desired.unwrap_or(0);
        let surroundings = self.constraints.of(&Applicant {
            namespace,
            controller: &controller,
            scheduling: &pod.scheduling(),
            node: pod.node(),
            missing: self.siblings.missing(namespace, &controller.workload, desired),
            injected: self.siblings.injected(namespace, &controller.workload),
        });
        let applies = model.applies_at(Timestamp::now());
        let order = Order {
            autoscaler: model,
            recommendation: if applies { stored.in_force() } else { Recommendation::NONE },
            surroundings: &surroundings,
            most_boost: self.most_boost,
        };
        Ok(Answer { patch: order.patch(&pod, json), ..Answer::default() })
    }

    fn check_autoscaler(&self, kind: Kind, request: &Request<'_>) -> Result<Answer, Fault> {
        let parse =
            |json: Option<&RawValue>| serde_json::from_str::<AutoscalerObject>(json?.get()).ok();
        let new = parse(request.object).ok_or(Fault::Object)?;
        let verdict = review(kind, &new, parse(request.old_object).as_ref(), self.gates);
        let default_policy = |(field, mode)| add(["spec", field], json!({ "updateMode": mode }));
        Ok(Answer {
            patch: verdict.default_mode.map(default_policy).into_iter().collect(),
            warnings: verdict.warnings,
            denial: (!verdict.errors.is_empty())
                .then(|| (kind, request.name().to_owned(), Invalid(verdict.errors))),
        })
    }
}

async fn serve(State(webhook): State<Arc<Webhook>>, request: HttpRequest) -> Response {
    let mut timer = webhook.metrics.steps.start();
    let body = match read_body(request).await {
        Ok(body) => body,
        Err(refusal) => {
            webhook.metrics.observe(Subject::Unknown, Outcome::Error, timer.finish());
            return refusal.into_response();
        }
    };
    timer.step("read_request");

    let (subject, uid, namespace, answer) = match Request::parse(&body) {
        Ok(request) => {
            let answer = webhook.answer(&request).await;
            (request.subject(), request.uid, request.namespace, answer)
        }
        Err(uid) => (Subject::Unknown, uid, String::new(), Err(Fault::Review)),
    };
    let outcome = match &answer {
        Ok(Answer { denial: Some(_), .. }) => Outcome::Error,
        Ok(Answer { patch, .. }) if patch.is_empty() => Outcome::Skipped,
        Ok(_) => Outcome::Applied,
        Err(fault) => {
            warn!(namespace, "admitting an object unchanged, because {fault}");
            Outcome::Error
        }
    };
    timer.step("admit");

    let mut response = Json(answer.unwrap_or_default().into_review(&uid)).into_response();
    if webhook.leaving.load(Ordering::Relaxed) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    timer.step("build_response");
    webhook.metrics.observe(subject, outcome, timer.finish());
    response
}

async fn read_body(request: HttpRequest) -> Result<Bytes, (StatusCode, &'static str)> {
    let media_type = request
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok()?.split(';').next());
    if !media_type
        .is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"))
    {
        return Err((
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "a review must be sent as application/json",
        ));
    }
    Bytes::from_request(request, &()).await.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => {
            (StatusCode::PAYLOAD_TOO_LARGE, "a review may not be over 5 MiB")
        }
        status => (status, "the review cannot be read"),
    })
}
