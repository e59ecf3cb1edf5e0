//! A stand-in for a metrics adapter: custom metrics, external metrics and usage pod by pod, reached
//! through the API server. It answers with what a test has set, filtered by the request's selectors.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json, Router,
    http::{StatusCode, Uri},
};
use jiff::Timestamp;
use parking_lot::Mutex;
use plimsoll_e2e::{block_on, eventually, node};
use serde_json::{Value, json};

use super::{Lab, objects::with};

pub const CUSTOM: &str = "custom.metrics.k8s.io/v1beta2";
pub const EXTERNAL: &str = "external.metrics.k8s.io/v1beta1";
/// Only for a lab that has not registered its own.
pub const RESOURCE: &str = "metrics.k8s.io/v1beta1";

/// One item of an answer.
#[derive(Clone)]
pub struct Item {
    api: &'static str,
    /// Below the namespace.
    path: String,
    labels: BTreeMap<String, String>,
    body: Value,
}

impl Item {
    /// What each container of a pod used in the 30 seconds before `time`, as `{ name: resources }`.
    pub fn usage(pod: &str, containers: &Value, time: Timestamp) -> Self {
        let each = containers.as_object().unwrap().iter();
        let containers: Vec<_> =
            each.map(|(name, usage)| json!({ "name": name, "usage": usage })).collect();
        let body = json!({ "metadata": { "name": pod }, "timestamp": time, "window": "30s", "containers": containers });
        Self { api: RESOURCE, path: "pods".into(), labels: BTreeMap::new(), body }
    }

    pub fn of_pod(pod: &str, metric: &str, value: &str) -> Self {
        let item = Self::of_object(&format!("pods/*/{metric}"), value);
        Self { body: with(item.body, json!({ "describedObject": { "name": pod } })), ..item }
    }

    /// `path` is such as `services/web/hits`, or `metrics/hits` for the namespace itself.
    pub fn of_object(path: &str, value: &str) -> Self {
        let body = json!({ "timestamp": Timestamp::now(), "value": value });
        Self { api: CUSTOM, path: path.into(), labels: BTreeMap::new(), body }
    }

    pub fn external(metric: &str, value: &str) -> Self {
        Self { api: EXTERNAL, ..Self::of_object(metric, value) }
    }

    /// A label of the series or of its pod. A selector that it fails leaves the item out.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Understands `key=value` and `key in (values)`.
    fn satisfies(&self, selector: &str) -> bool {
        let mut in_set = false;
        let mut terms = selector.split(|character| {
            in_set = (in_set || character == '(') && character != ')';
            character == ',' && !in_set
        });
        terms.all(|term| {
            let (key, values) = term.split_once(" in ").or(term.split_once('=')).unwrap();
            let mut values = values.trim_matches(['(', ')']).split(',');
            self.labels.get(key).is_some_and(|label| values.any(|value| value == label))
        })
    }
}

type Items = BTreeMap<String, Vec<Item>>;

pub struct Adapter {
    items: Arc<Mutex<Items>>,
}

impl Adapter {
    /// Serves each of `apis` in the lab's cluster, which can have one adapter.
    pub fn start(lab: &Lab, apis: &[&str]) -> Self {
        let items = Arc::<Mutex<Items>>::default();
        let served = Arc::clone(&items);
        let routes = Router::new().fallback(async move |uri: Uri| {
            answer(&served.lock(), &uri).map(Json).ok_or(StatusCode::NOT_FOUND)
        });
        let [certificate, key] =
            ["pki/localhost.crt", "pki/localhost.key"].map(|name| lab.cluster.path(name));
        let port = block_on(node::serve(routes, &certificate, &key)).unwrap();

        let service = json!({ "metadata": { "name": "adapter" }, "spec": { "type": "ExternalName", "externalName": "localhost" } });
        lab.api.create("/api/v1/namespaces/kube-system/services", &service);
        for api in apis {
            let (group, version) = api.split_once('/').unwrap();
            let spec = json!({
                "group": group,
                "version": version,
                "service": { "namespace": "kube-system", "name": "adapter", "port": port },
                "insecureSkipTLSVerify": true,
                "groupPriorityMinimum": 100,
                "versionPriority": 100,
            });
            lab.api.create(
                "/apis/apiregistration.k8s.io/v1/apiservices",
                &json!({ "metadata": { "name": format!("{version}.{group}") }, "spec": spec }),
            );
        }
        for api in apis {
            eventually(api, || lab.api.try_get(&format!("/apis/{api}")));
        }
        Self { items }
    }

    /// Replaces all that is known of a namespace. A metric without items is not found.
    pub fn set(&self, namespace: &str, items: Vec<Item>) {
        self.items.lock().insert(namespace.to_owned(), items);
    }
}

fn answer(items: &Items, uri: &Uri) -> Option<Value> {
    let kinds = [
        (CUSTOM, "MetricValueList"),
        (EXTERNAL, "ExternalMetricValueList"),
        (RESOURCE, "PodMetricsList"),
    ];
    let path = unescape(uri.path());
    let (api, kind, rest) = kinds.into_iter().find_map(|(api, kind)| {
        Some((api, kind, path.strip_prefix("/apis/")?.strip_prefix(api)?))
    })?;
    if rest.is_empty() {
        let resource = json!({ "name": "stand-in", "singularName": "", "kind": kind, "namespaced": true, "verbs": ["get"] });
        return Some(
            json!({ "kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api, "resources": [resource] }),
        );
    }
    let (namespace, path) = rest.strip_prefix("/namespaces/")?.split_once('/')?;
    let selectors: Vec<String> = (uri.query().unwrap_or_default().split('&'))
        .filter_map(|pair| Some(unescape(&pair.split_once("Selector=")?.1.replace('+', " "))))
        .filter(|selector| !selector.is_empty())
        .collect();
    let found: Vec<&Value> = (items.get(namespace)?.iter())
        .filter(|item| item.api == api && item.path == path)
        .filter(|item| selectors.iter().all(|selector| item.satisfies(selector)))
        .map(|item| &item.body)
        .collect();
    (!found.is_empty()).then(|| json!({ "kind": kind, "apiVersion": api, "items": found }))
}

/// For ASCII only.
fn unescape(text: &str) -> String {
    let mut pieces = text.split('%');
    let first = pieces.next().unwrap().to_owned();
    pieces.fold(first, |text, piece| {
        let byte = u8::from_str_radix(&piece[..2], 16).unwrap();
        format!("{text}{}{}", char::from(byte), &piece[2..])
    })
}
