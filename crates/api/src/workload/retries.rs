//! How many more pods a Job may lose before it fails.

use serde::Deserialize;

use super::{Condition, WorkloadObject};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct FailurePolicy {
    rules: Vec<Rule>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    action: String,
    on_pod_conditions: Option<Vec<Condition>>,
}

impl WorkloadObject {
    /// `None` if evictions do not count as failures.
    pub(super) fn retries(&self) -> Option<u32> {
        let mut rules = self.spec.pod_failure_policy.iter().flat_map(|policy| &policy.rules);
        match rules.find(|rule| rule.is_about_evictions()).map(|rule| &*rule.action) {
            Some("Ignore") => None,
            Some("FailJob" | "FailIndex") => Some(0),
            _ => {
                let limits = [self.spec.backoff_limit, self.spec.backoff_limit_per_index];
                Some(limits.into_iter().flatten().min()?.saturating_sub(self.status.failed))
            }
        }
    }
}

impl Rule {
    fn is_about_evictions(&self) -> bool {
        let mut conditions = self.on_pod_conditions.iter().flatten();
        conditions.any(|it| it.r#type == "DisruptionTarget" && it.status != "False")
    }
}
