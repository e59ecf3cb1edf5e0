//! A decision's measurements as `status.currentMetrics`.

use k8s_openapi::{
    api::autoscaling::v2::{
        ContainerResourceMetricStatus, CrossVersionObjectReference, ExternalMetricStatus,
        MetricStatus, MetricValueStatus, ObjectMetricStatus, PodsMetricStatus,
        ResourceMetricStatus,
    },
    apimachinery::pkg::api::resource::Quantity as Text,
};
use plimsoll_core::{
    Format, Quantity,
    replicas::{Current, Decision, Metric, ObjectRef, ReplicaGoal, TotalTarget},
};

use super::series::identifier;

/// In the goal's order. A metric that failed has no entry.
pub fn metric_statuses(goal: &ReplicaGoal, decision: &Decision) -> Vec<MetricStatus> {
    let each = goal.metrics.iter().zip(&decision.metrics);
    each.filter_map(|(metric, current)| Some(status(metric, *current.as_ref().ok()?))).collect()
}

fn status(metric: &Metric, current: Current) -> MetricStatus {
    let current = value(metric, current);
    let of_type = |name: &str| MetricStatus { type_: name.to_owned(), ..MetricStatus::default() };
    match metric {
        Metric::Resource { resource, container: None, .. } => MetricStatus {
            resource: Some(ResourceMetricStatus { name: resource.to_string(), current }),
            ..of_type("Resource")
        },
        Metric::Resource { resource, container: Some(container), .. } => MetricStatus {
            container_resource: Some(ContainerResourceMetricStatus {
                name: resource.to_string(),
                container: container.clone(),
                current,
            }),
            ..of_type("ContainerResource")
        },
        Metric::Pods { series, .. } => MetricStatus {
            pods: Some(PodsMetricStatus { metric: identifier(series), current }),
            ..of_type("Pods")
        },
        Metric::Object { object, series, .. } => {
            let ObjectRef { api_version, kind, name } = object.clone();
            let described_object = CrossVersionObjectReference { api_version, kind, name };
            let object =
                ObjectMetricStatus { described_object, metric: identifier(series), current };
            MetricStatus { object: Some(object), ..of_type("Object") }
        }
        Metric::External { series, .. } => MetricStatus {
            external: Some(ExternalMetricStatus { metric: identifier(series), current }),
            ..of_type("External")
        },
    }
}

fn value(metric: &Metric, current: Current) -> MetricValueStatus {
    let exact = Quantity::from_millis(current.millis, Format::Decimal);
    let text = |quantity: Quantity| Some(Text(quantity.to_string()));
    let none = MetricValueStatus::default();
    match metric {
        Metric::Resource { resource, .. } => MetricValueStatus {
            average_utilization: current
                .utilization
                .map(|used| used.try_into().unwrap_or(i32::MAX)),
            // Whole bytes, since thousandths of them would only puzzle a reader.
            average_value: text(resource.quantity(resource.amount(exact))),
            ..none
        },
        Metric::Object { target: TotalTarget::Value(_), .. }
        | Metric::External { target: TotalTarget::Value(_), .. } => {
            MetricValueStatus { value: text(exact), ..none }
        }
        _ => MetricValueStatus { average_value: text(exact), ..none },
    }
}
