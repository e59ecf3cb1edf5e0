//! The schema of a checkpoint. Doc comments become the CRD's descriptions.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use plimsoll_core::{
    PerResource,
    learn::{SavedHistogram, SavedHistory},
};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

pub(super) const FORMAT: &str = "v3";

/// Whose history this is.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "autoscaling.k8s.io",
    version = "v1",
    kind = "VerticalPodAutoscalerCheckpoint",
    shortname = "vpacheckpoint",
    namespaced,
    status = "Status",
    doc = "The usage history of one container under one autoscaler, saved by the recommender so that it outlives a restart."
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Spec {
    /// The VerticalPodAutoscaler, in the same namespace.
    vpa_object_name: Option<String>,
    /// The container's name in the workload's pods.
    container_name: Option<String>,
}

/// Whose history this is.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "autoscaling.k8s.io",
    version = "v1alpha1",
    kind = "MultidimPodAutoscalerCheckpoint",
    shortname = "mpacheckpoint",
    namespaced,
    status = "Status",
    doc = "The usage history of one container under a MultidimPodAutoscaler or an EffectiveVerticalPodAutoscaler."
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MultidimSpec {
    /// The MultidimPodAutoscaler in the same namespace, or "evpa:" and the EffectiveVerticalPodAutoscaler.
    mpa_object_name: Option<String>,
    /// The container's name in the workload's pods.
    container_name: Option<String>,
}

/// The history.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    /// When the checkpoint was written.
    pub(super) last_update_time: Option<Time>,
    /// The format of this status.
    pub(super) version: Option<String>,
    /// CPU samples.
    cpu_histogram: Option<Histogram>,
    /// The memory peak of each pod in each window that has ended.
    memory_histogram: Option<Histogram>,
    /// The time of the oldest CPU sample.
    first_sample_start: Option<Time>,
    /// The time of the newest CPU sample.
    last_sample_start: Option<Time>,
    /// How many CPU samples there have been.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "integer", default)]
    total_samples_count: Option<u64>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Histogram {
    /// The time at which a sample has its nominal weight. Later ones weigh more.
    reference_timestamp: Option<Time>,
    /// The weight of each bucket by index, scaled so that the heaviest is 10000.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object", default)]
    bucket_weights: Option<BTreeMap<usize, u32>>,
    /// The true weight of all buckets together.
    #[serde(skip_serializing_if = "Option::is_none")]
    total_weight: Option<f64>,
}

fn integer(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "integer" })
}

fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}

impl Status {
    pub(super) fn new(saved: &SavedHistory, now: Timestamp) -> Self {
        let histogram = |saved: &SavedHistogram| Histogram {
            reference_timestamp: saved.reference.map(Time),
            bucket_weights: (!saved.weights.is_empty()).then(|| saved.weights.clone()),
            total_weight: (saved.total_weight > 0.0).then_some(saved.total_weight),
        };
        Self {
            last_update_time: Some(Time(now)),
            version: Some(FORMAT.to_owned()),
            cpu_histogram: Some(histogram(&saved.histograms.cpu)),
            memory_histogram: Some(histogram(&saved.histograms.memory)),
            first_sample_start: saved.first_sample.map(Time),
            last_sample_start: saved.last_sample.map(Time),
            total_samples_count: (saved.sample_count > 0).then_some(saved.sample_count),
        }
    }
}

impl From<Status> for SavedHistory {
    fn from(status: Status) -> Self {
        let histogram = |histogram: Option<Histogram>| {
            let histogram = histogram.unwrap_or_default();
            SavedHistogram {
                reference: histogram.reference_timestamp.map(|time| time.0),
                total_weight: histogram.total_weight.unwrap_or(0.0),
                weights: histogram.bucket_weights.unwrap_or_default(),
            }
        };
        Self {
            histograms: PerResource {
                cpu: histogram(status.cpu_histogram),
                memory: histogram(status.memory_histogram),
            },
            first_sample: status.first_sample_start.map(|time| time.0),
            last_sample: status.last_sample_start.map(|time| time.0),
            sample_count: status.total_samples_count.unwrap_or(0),
            ..Self::default()
        }
    }
}
