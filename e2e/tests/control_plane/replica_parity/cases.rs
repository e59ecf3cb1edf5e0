//! The cases. Unless one says otherwise, it has as many replicas as pods, each requests 500m and
//! 100Mi, the target is 50% of the CPU, and no window or rate hides what the metrics propose.

use serde_json::{Value, json};

use crate::lab::{adapter::Item, objects::with};
use State::*;

pub struct Case {
    pub name: &'static str,
    pub replicas: u32,
    pub pods: Vec<Pod>,
    pub pod_spec: Value,
    /// The HorizontalPodAutoscaler's.
    pub spec: Value,
    /// Metrics other than the pods' own.
    pub items: Vec<Item>,
    /// After each decision in turn. Only a decision that scales can have one after it, since the
    /// controller does not write the same status twice.
    pub counts: Vec<u32>,
}

#[derive(Clone)]
pub struct Pod {
    pub state: State,
    pub usage: Option<Value>,
    /// The custom metric of that name.
    pub hits: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Ready,
    /// Started lately, and ready for the whole of its sample's window.
    Young,
    /// Started lately, and ready for a part of that window.
    JustReady,
    Starting,
    NeverReady,
    NoLongerReady,
    /// As `Young`, but its node no longer says whether it is ready.
    Unknown,
    Pending,
    Failed,
    Terminating,
}

pub fn all() -> Vec<Case> {
    let groups = [utilization(), pod_classes(), requests(), other_metrics(), several(), limits()];
    groups.into_iter().flatten().collect()
}

fn utilization() -> Vec<Case> {
    let memory = Pod { usage: Some(json!({ "app": { "memory": "90Mi" } })), ..silent(Starting) };
    vec![
        case("cpu-up", [(4, cpu(400))], [7, 7]),
        case("cpu-down", [(4, cpu(100))], [2, 2]),
        case("upper-edge-of-tolerance", [(4, cpu(279))], [4]),
        case("above-tolerance", [(4, cpu(280))], [5]),
        case("lower-edge-of-tolerance", [(10, cpu(225))], [10]),
        case("below-tolerance", [(10, cpu(224))], [9]),
        case("uneven-pods", [(2, cpu(901)), (1, cpu(7))], [8]),
        case("memory-ignores-readiness", [(3, memory)], [5])
            .metrics([resource("memory", percent(60))]),
        case("cpu-average", [(3, cpu(333))], [5]).metrics([resource("cpu", average("200m"))]),
    ]
}

fn pod_classes() -> Vec<Case> {
    let busy = |state| Pod { state, ..cpu(900) };
    vec![
        case("pending-damps-a-rise", [(3, cpu(400)), (1, silent(Pending))], [5, 5]),
        case("pending-reverses-a-rise", [(2, cpu(300)), (2, silent(Pending))], [4]),
        case("pending-stays-out-of-a-fall", [(3, cpu(100)), (1, silent(Pending))], [2]),
        case("missing-damps-a-fall", [(3, cpu(50)), (1, silent(Ready))], [3, 3]),
        case("missing-damps-a-rise", [(3, cpu(600)), (1, silent(Ready))], [8]),
        case("missing-reverses-a-fall", [(2, cpu(200)), (2, silent(Ready))], [4]),
        case("missing-above-100-percent", [(2, cpu(100)), (2, silent(Ready))], [3])
            .metrics([resource("cpu", percent(200))]),
        case("correction-against-a-rise", [(2, cpu(600)), (1, silent(Ready))], [8]).replicas(8),
        case("starting", [(2, cpu(600)), (1, busy(Starting))], [5]),
        case("just-ready", [(2, cpu(600)), (1, busy(JustReady))], [5]),
        case("never-ready", [(2, cpu(600)), (1, busy(NeverReady))], [5]),
        case("young", [(2, cpu(600)), (1, busy(Young))], [9]),
        case("no-longer-ready", [(2, cpu(600)), (1, busy(NoLongerReady))], [9]),
        case("readiness-unknown", [(2, cpu(600)), (1, busy(Unknown))], [9]),
        case("gone", [(2, cpu(300)), (1, busy(Failed)), (1, busy(Terminating))], [3]),
        case("none-ready", [(2, busy(Starting))], [2]),
    ]
}

fn requests() -> Vec<Case> {
    let usage = json!({ "app": { "cpu": "600m" }, "proxy": { "cpu": "30m" } });
    let both = || [(3, Pod { usage: Some(usage.clone()), ..silent(Ready) })];
    let proxy = container("proxy", json!({ "cpu": "200m" }));
    let sidecar = with(proxy, json!({ "restartPolicy": "Always" }));
    let init = json!({ "initContainers": [container("setup", json!({ "cpu": "400m" })), sidecar] });
    let bare = json!({ "containers": [app(), container("proxy", json!({}))] });
    let pod_level = with(bare.clone(), json!({ "resources": { "requests": { "cpu": "900m" } } }));
    let of = |name: &str, target| json!({ "type": "ContainerResource", "containerResource": { "name": "cpu", "container": name, "target": target } });
    vec![
        case("sidecar", both(), [6]).pod_spec(&init),
        case("pod-level-request", both(), [5]).pod_spec(&pod_level),
        case("request-missing", both(), [3]).pod_spec(&bare),
        case("one-container", both(), [8]).pod_spec(&bare).metrics([of("app", percent(50))]),
        case("sidecar-alone", both(), [1]).pod_spec(&init).metrics([of("proxy", percent(50))]),
        case("container-average", both(), [5])
            .pod_spec(&bare)
            .metrics([of("proxy", average("20m"))]),
        case("container-unknown", both(), [3]).metrics([of("other", percent(50))]),
    ]
}

fn other_metrics() -> Vec<Case> {
    let hits = |hits| Pod { hits: Some(hits), ..silent(Ready) };
    let gets = json!({ "name": "hits", "selector": { "matchLabels": { "verb": "get" } } });
    let per_pod = json!({ "type": "Pods", "pods": { "metric": gets, "target": average("10") } });
    let object = |api_version: &str, kind: &str, target| {
        let object = json!({ "apiVersion": api_version, "kind": kind, "name": "web" });
        json!({ "type": "Object", "object": { "describedObject": object, "metric": { "name": "hits" }, "target": target } })
    };
    let some = json!({ "matchLabels": { "zone": "a" }, "matchExpressions": [{ "key": "queue", "operator": "In", "values": ["mail", "sms"] }] });
    let selected = json!({ "external": { "metric": { "name": "bus|depth", "selector": some } } });
    let depth = |value, queue, zone| {
        Item::external("bus|depth", value).label("queue", queue).label("zone", zone)
    };
    let idle = |count| [(count, silent(Ready))];
    vec![
        case("pods-up", [(2, hits("25500m")), (1, hits("3"))], [6])
            .metrics([per_pod.clone()])
            .items([Item::of_pod("web-0", "hits", "900").label("app", "web").label("verb", "put")]),
        case("pods-missing", [(3, hits("2")), (2, silent(Ready))], [3]).metrics([per_pod.clone()]),
        case("pods-unknown", idle(2), [2]).metrics([per_pod]),
        case("object-value", [(3, silent(Ready)), (1, silent(NoLongerReady))], [8])
            .metrics([object("networking.k8s.io/v1", "Ingress", value("1k"))])
            .items([Item::of_object("ingresses.networking.k8s.io/web/hits", "2500")]),
        case("object-average", idle(3), [7, 7])
            .metrics([object("v1", "Service", average("100"))])
            .items([Item::of_object("services/web/hits", "610")]),
        case("object-is-the-namespace", idle(4), [2])
            .metrics([object("v1", "Namespace", value("100"))])
            .items([Item::of_object("metrics/hits", "30")]),
        case("external-sum", idle(2), [5])
            .metrics([with(queue(value("20")), selected)])
            .items([depth("30", "mail", "a"), depth("15", "sms", "a")])
            .items([depth("99", "fax", "a"), depth("99", "mail", "b")]),
        case("external-tolerated", idle(3), [3]).metrics([queue(value("100"))]).depth("110"),
        case("external-average", idle(4), [2]).metrics([queue(average("30"))]).depth("31"),
        case("average-follows-status", idle(3), [3])
            .replicas(5)
            .metrics([queue(average("30"))])
            .depth("95"),
    ]
}

fn several() -> Vec<Case> {
    let both = || [resource("cpu", percent(50)), queue(average("10"))];
    vec![
        case("largest-rises", [(3, cpu(400))], [9]).metrics(both()).depth("85"),
        case("largest-falls", [(6, cpu(150))], [4]).metrics(both()).depth("15"),
        case("partial-failure-rises", [(3, cpu(400))], [5]).metrics(both()),
        case("partial-failure-tolerates", [(3, cpu(250))], [3]).metrics(both()),
        case("partial-failure-holds", [(3, cpu(50))], [3]).metrics(both()),
        case("total-failure", [(3, silent(Ready))], [3]).metrics(both()),
    ]
}

fn limits() -> Vec<Case> {
    let policies = |pods: u32, percent: u32, select: &str| {
        let policies = [policy("Pods", pods), policy("Percent", percent)];
        json!({ "policies": policies, "selectPolicy": select })
    };
    let up = |rules| json!({ "behavior": { "scaleUp": rules } });
    let down = |rules| json!({ "behavior": { "scaleDown": rules } });
    let (hot, cold) = (|count| [(count, cpu(2000))], |count| [(count, cpu(10))]);
    vec![
        case("no-behavior-doubles", hot(3), [6, 12]).spec(json!({ "behavior": null })),
        case("no-behavior-reaches-four", hot(1), [4, 8]).spec(json!({ "behavior": null })),
        case("no-behavior-waits-to-fall", cold(4), [4]).spec(json!({ "behavior": null })),
        case("default-rise-in-pods", hot(2), [6]).spec(up(Value::Null)),
        case("default-rise-in-percent", hot(6), [12]).spec(up(json!({ "policies": null }))),
        case("default-fall-waits", cold(4), [4]).spec(down(Value::Null)),
        case("rise-waits", hot(2), [2]).spec(up(json!({ "stabilizationWindowSeconds": 600 }))),
        case("rise-most", hot(5), [8, 8]).spec(up(policies(2, 50, "Max"))),
        case("rise-least", hot(5), [7, 7]).spec(up(policies(2, 50, "Min"))),
        case("rise-disabled", hot(2), [2]).spec(up(policies(2, 50, "Disabled"))),
        case("fall-most", cold(7), [4, 4]).spec(down(policies(1, 30, "Max"))),
        case("fall-least", cold(7), [6, 6]).spec(down(policies(1, 30, "Min"))),
        case("fall-disabled", cold(3), [3]).spec(down(policies(1, 30, "Disabled"))),
        case("held-at-max", hot(3), [5, 5]).spec(json!({ "maxReplicas": 5 })),
        case("held-at-min", cold(4), [3, 3]).spec(json!({ "minReplicas": 3 })),
        case("above-max", cold(4), [3, 1]).spec(json!({ "maxReplicas": 3 })),
        case("below-min", hot(1), [3, 8]).spec(json!({ "minReplicas": 3 })),
        case("scaled-to-zero", hot(0), [0]),
    ]
}

fn case<const N: usize, const M: usize>(
    name: &'static str,
    groups: [(usize, Pod); N],
    counts: [u32; M],
) -> Case {
    let pods: Vec<Pod> = groups.into_iter().flat_map(|(count, pod)| vec![pod; count]).collect();
    let behavior = json!({
        "scaleUp": { "policies": [policy("Pods", 100)] },
        "scaleDown": { "stabilizationWindowSeconds": 0, "policies": [policy("Percent", 100)] },
    });
    Case {
        name,
        replicas: pods.len() as u32,
        pods,
        pod_spec: json!({ "containers": [app()] }),
        spec: json!({ "maxReplicas": 50, "metrics": [resource("cpu", percent(50))], "behavior": behavior }),
        items: Vec::new(),
        counts: counts.into(),
    }
}

impl Case {
    fn replicas(self, replicas: u32) -> Self {
        Self { replicas, ..self }
    }

    fn spec(self, changes: Value) -> Self {
        Self { spec: with(self.spec, changes), ..self }
    }

    fn pod_spec(self, changes: &Value) -> Self {
        Self { pod_spec: with(self.pod_spec, changes.clone()), ..self }
    }

    fn metrics(self, metrics: impl Into<Vec<Value>>) -> Self {
        self.spec(json!({ "metrics": metrics.into() }))
    }

    fn items(mut self, items: impl IntoIterator<Item = Item>) -> Self {
        self.items.extend(items);
        self
    }

    /// The value of the metric that `queue` names.
    fn depth(self, value: &str) -> Self {
        self.items([Item::external("depth", value)])
    }
}

fn silent(state: State) -> Pod {
    Pod { state, usage: None, hits: None }
}

fn cpu(millicores: u32) -> Pod {
    Pod { usage: Some(json!({ "app": { "cpu": format!("{millicores}m") } })), ..silent(Ready) }
}

fn app() -> Value {
    container("app", json!({ "cpu": "500m", "memory": "100Mi" }))
}

fn container(name: &str, requests: Value) -> Value {
    json!({ "name": name, "image": "none", "resources": { "requests": requests } })
}

fn resource(name: &str, target: Value) -> Value {
    json!({ "type": "Resource", "resource": { "name": name, "target": target } })
}

fn queue(target: Value) -> Value {
    json!({ "type": "External", "external": { "metric": { "name": "depth" }, "target": target } })
}

fn percent(percent: u32) -> Value {
    json!({ "type": "Utilization", "averageUtilization": percent })
}

fn average(quantity: &str) -> Value {
    json!({ "type": "AverageValue", "averageValue": quantity })
}

fn value(quantity: &str) -> Value {
    json!({ "type": "Value", "value": quantity })
}

/// Its period outlasts the test, so no decision depends on just when it is made.
fn policy(kind: &str, value: u32) -> Value {
    json!({ "type": kind, "value": value, "periodSeconds": 1800 })
}
