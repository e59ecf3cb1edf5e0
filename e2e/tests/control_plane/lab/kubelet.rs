//! A test in the part of the kubelet, for what the simulated node never reports.

use jiff::{SignedDuration, Timestamp};
use plimsoll_e2e::node::HANDS_OFF;
use serde_json::{Value, json};

use super::{Space, objects::name};

pub fn ago(minutes: i64) -> String {
    format!("{:.0}", Timestamp::now() - SignedDuration::from_mins(minutes))
}

/// For a pod or a template.
pub fn hands_off() -> Value {
    json!({ "metadata": { "annotations": { HANDS_OFF: "" } } })
}

impl Space<'_> {
    /// Sets the status of a pod, which the simulated node leaves alone from now on.
    pub fn report(&self, pod: &Value, status: Value) {
        self.patch("Pod", name(pod), hands_off());
        self.patch("Pod", &format!("{}/status", name(pod)), json!({ "status": status }));
    }

    /// Has the container `app` wait to be restarted, after it ended for `reason` a moment ago.
    pub fn crash(&self, pod: &Value, reason: &str) {
        let end =
            json!({ "reason": reason, "exitCode": 137, "startedAt": ago(1), "finishedAt": ago(0) });
        let container = json!({
            "name": "app", "image": "none", "imageID": "", "ready": false, "restartCount": 2,
            "state": { "waiting": { "reason": "CrashLoopBackOff" } }, "lastState": { "terminated": end },
            "resources": pod["spec"]["containers"][0]["resources"],
        });
        let unready = json!({ "type": "Ready", "status": "False", "lastTransitionTime": ago(0) });
        self.report(pod, json!({ "phase": "Running", "conditions": [unready], "containerStatuses": [container] }));
    }

    /// Answers a pod's resize with the condition `PodResizePending`.
    pub fn put_off_resize(&self, pod: &Value, reason: &str, minutes_ago: i64) {
        let pending = json!({ "type": "PodResizePending", "status": "True", "reason": reason, "lastTransitionTime": ago(minutes_ago) });
        self.report(pod, json!({ "conditions": [{ "type": "Ready", "status": "True" }, pending] }));
    }
}
