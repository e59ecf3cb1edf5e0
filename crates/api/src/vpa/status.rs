//! The status of a VerticalPodAutoscaler. Doc comments on its fields become the CRD's descriptions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use plimsoll_core::{Amounts, ContainerRecommendation, Recommendation, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::QuantityMap;
use crate::quantity::QuantityText;

/// What the recommender last concluded.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    /// The resources that the pods should request.
    pub(super) recommendation: Option<RecommendationObject>,
    /// Whether there is a recommendation, and what stands in its way.
    pub(super) conditions: Option<Vec<Condition>>,
    /// The generation of the spec that this status answers.
    #[schemars(range(min = 0))]
    pub(super) observed_generation: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct RecommendationObject {
    /// One entry for each container that is sized, in order of name.
    container_recommendations: Option<Vec<ContainerEntry>>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ContainerEntry {
    /// The container that this entry is for.
    container_name: Option<String>,
    /// The requests that a new pod gets.
    target: QuantityMap,
    /// A pod that requests less than this is replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    lower_bound: Option<QuantityMap>,
    /// A pod that requests more than this is replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    upper_bound: Option<QuantityMap>,
    /// What the target would be without minAllowed and maxAllowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    uncapped_target: Option<QuantityMap>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What the condition is about.
    #[serde(rename = "type")]
    kind: String,
    /// True, False or Unknown.
    status: String,
    /// When the status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_transition_time: Option<Time>,
    /// The cause, as one word for programs.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// The cause, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    /// The generation of the spec that the condition was set for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    observed_generation: Option<i64>,
}

/// The conditions that the recommender owns. It keeps all others as it finds them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionType {
    ConfigDeprecated,
    ConfigUnsupported,
    FetchingHistory,
    LowConfidence,
    NoPodsMatched,
    RecommendationHeld,
    RecommendationProvided,
}

impl ConditionType {
    const ALL: [Self; 7] = [
        Self::ConfigDeprecated,
        Self::ConfigUnsupported,
        Self::FetchingHistory,
        Self::LowConfidence,
        Self::NoPodsMatched,
        Self::RecommendationHeld,
        Self::RecommendationProvided,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::ConfigDeprecated => "ConfigDeprecated",
            Self::ConfigUnsupported => "ConfigUnsupported",
            Self::FetchingHistory => "FetchingHistory",
            Self::LowConfidence => "LowConfidence",
            Self::NoPodsMatched => "NoPodsMatched",
            Self::RecommendationHeld => "RecommendationHeld",
            Self::RecommendationProvided => "RecommendationProvided",
        }
    }
}

/// A condition before it is given its times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub kind: ConditionType,
    pub holds: bool,
    pub reason: Option<&'static str>,
    pub message: Option<String>,
}

/// `stored` with the recommender's own conditions replaced by `findings`, in order of type.
pub(super) fn merge_conditions(
    stored: &[Condition],
    findings: &[Finding],
    generation: Option<i64>,
    now: Timestamp,
) -> Vec<Condition> {
    let foreign =
        |condition: &&Condition| ConditionType::ALL.iter().all(|own| own.name() != condition.kind);
    let own = findings.iter().map(|finding| {
        let (kind, status) = (finding.kind.name(), if finding.holds { "True" } else { "False" });
        let before = stored.iter().find(|stored| stored.kind == kind && stored.status == status);
        Condition {
            kind: kind.to_owned(),
            status: status.to_owned(),
            last_transition_time: before
                .and_then(|before| before.last_transition_time.clone())
                .or(Some(Time(now))),
            reason: finding.reason.map(str::to_owned),
            message: finding.message.clone(),
            observed_generation: generation,
        }
    });
    let mut merged: Vec<Condition> = stored.iter().filter(foreign).cloned().chain(own).collect();
    merged.sort_by(|left, right| left.kind.cmp(&right.kind));
    merged
}

/// How memory is written in a status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryStyle {
    Exact,
    /// To two decimals of the largest binary unit, unless that is inexact for a whole number of Mi.
    Humanized,
}

impl MemoryStyle {
    fn text(self, resource: Resource, amount: i64) -> QuantityText {
        let units = [(40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")];
        let rounds =
            self == Self::Humanized && resource == Resource::Memory && amount % (1 << 20) != 0;
        QuantityText(match units.into_iter().find(|(bits, _)| rounds && amount >> bits > 0) {
            Some((bits, suffix)) => {
                format!("{:.2}{suffix}", amount as f64 / (1_i64 << bits) as f64)
            }
            None => resource.quantity(amount).to_string(),
        })
    }
}

impl RecommendationObject {
    pub(super) fn new(recommendation: &Recommendation, style: MemoryStyle) -> Self {
        let map = |amounts: &Amounts| -> QuantityMap {
            let entries = amounts.present();
            entries
                .map(|(resource, amount)| {
                    (resource.name().to_owned(), style.text(resource, amount))
                })
                .collect()
        };
        let optional = |amounts| Some(map(amounts)).filter(|map| !map.is_empty());
        let entries = recommendation.containers.iter().map(|container| ContainerEntry {
            container_name: Some(container.name.clone()),
            target: map(&container.target),
            lower_bound: optional(&container.lower_bound),
            upper_bound: optional(&container.upper_bound),
            uncapped_target: optional(&container.uncapped_target),
        });
        Self {
            container_recommendations: (!recommendation.containers.is_empty())
                .then(|| entries.collect()),
        }
    }

    /// A value that is negative or does not parse counts as absent.
    pub(super) fn values(&self) -> Recommendation {
        let amounts = |map: Option<&QuantityMap>| {
            Amounts::from_fn(|resource| {
                let quantity = map?.get(resource.name())?.parse().ok()?;
                (quantity.nanos() >= 0).then(|| resource.amount(quantity))
            })
        };
        let containers =
            self.container_recommendations.iter().flatten().map(|entry| ContainerRecommendation {
                name: entry.container_name.clone().unwrap_or_default(),
                target: amounts(Some(&entry.target)),
                lower_bound: amounts(entry.lower_bound.as_ref()),
                upper_bound: amounts(entry.upper_bound.as_ref()),
                uncapped_target: amounts(entry.uncapped_target.as_ref()),
            });
        Recommendation { containers: containers.collect() }
    }
}
