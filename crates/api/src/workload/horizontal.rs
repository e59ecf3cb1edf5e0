//! HorizontalPodAutoscalers, as far as they bear on the size of pods.

use k8s_openapi::api::autoscaling::v2::{HorizontalPodAutoscalerSpec, MetricSpec};
use plimsoll_core::{Resource, WorkloadRef};
use serde::{Deserialize, de::IgnoredAny};

use super::workload_ref;
use crate::metadata::Metadata;

#[derive(Deserialize)]
pub struct HorizontalObject {
    metadata: Metadata<IgnoredAny>,
    spec: HorizontalPodAutoscalerSpec,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Horizontal {
    pub name: String,
    pub target: WorkloadRef,
    pub min: u32,
    pub max: u32,
    /// The resource, container and percentage of each metric that divides by a request.
    pub utilization: Vec<(Resource, Option<String>, u32)>,
}

impl HorizontalObject {
    pub fn namespace(&self) -> &str {
        &self.metadata.namespace
    }
}

impl From<HorizontalObject> for Horizontal {
    fn from(HorizontalObject { metadata, spec }: HorizontalObject) -> Self {
        let target = &spec.scale_target_ref;
        Self {
            name: metadata.name,
            target: workload_ref(
                target.api_version.as_deref().unwrap_or_default(),
                &target.kind,
                &target.name,
            ),
            min: spec.min_replicas.unwrap_or(1).unsigned_abs(),
            max: spec.max_replicas.unsigned_abs(),
            utilization: spec.metrics.into_iter().flatten().filter_map(utilization).collect(),
        }
    }
}

fn utilization(metric: MetricSpec) -> Option<(Resource, Option<String>, u32)> {
    let of_pod = metric.resource.map(|source| (source.name, None, source.target));
    let (name, container, target) = of_pod.or(metric
        .container_resource
        .map(|source| (source.name, Some(source.container), source.target)))?;
    Some((Resource::named(&name)?, container, target.average_utilization?.unsigned_abs()))
}
