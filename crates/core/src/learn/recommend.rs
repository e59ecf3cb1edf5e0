//! The recommendation for one autoscaler: estimate, round, hold, cap.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{
    ContainerHistory, EstimationSettings, WorkloadHistory,
    estimator::{Doubt, Estimator, Evidence, constant, percentile},
    settings::DAY,
};
use crate::{Autoscaler, ContainerRecommendation, Recommendation, Resource};

/// Everything but the settings that a recommendation depends on.
pub struct Situation<'a> {
    pub autoscaler: &'a Autoscaler,
    pub history: &'a WorkloadHistory,
    /// The names of the containers in the workload's pods.
    pub running: &'a BTreeSet<&'a str>,
    /// What the status says at present.
    pub published: &'a Recommendation,
    pub now: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Advice {
    pub recommendation: Recommendation,
    /// The resources, by container, that have no current samples and so were not let shrink.
    pub unsampled: Vec<(String, Resource)>,
    /// Whether some container has less than a day of history.
    pub low_confidence: bool,
}

pub fn recommend(situation: &Situation<'_>, settings: &EstimationSettings) -> Advice {
    let names = situation.container_names();
    let share = 1.0 / names.len() as f64;
    let mut advice = Advice::default();
    for name in names {
        let policy = situation.autoscaler.policy(name);
        let history = situation.history.container(name);
        let published = situation.published.container(name);
        let mut entry = ContainerRecommendation { name: name.to_owned(), ..Default::default() };
        for resource in Resource::ALL.into_iter().filter(|&resource| policy.controls(resource)) {
            let floor = (settings.pod_floor[resource] as f64 * share) as i64;
            let mut figures = history
                .and_then(|history| {
                    estimate(history, resource, floor, published.is_none(), settings)
                })
                .map_or_else(Figures::default, |figures| {
                    situation.round(figures, name, resource, settings)
                });

            let fed_at = history.and_then(|history| history.fed_at(resource));
            if fed_at.is_none_or(|time| situation.now.duration_since(time) > settings.stale_after) {
                advice.unsampled.push((name.to_owned(), resource));
                if let Some(published) = published {
                    figures = figures.at_least(published, resource);
                }
            }

            let least = policy.min_allowed[resource].unwrap_or(0);
            let most = policy.max_allowed[resource]
                .or(settings.max_allowed[resource].map(|most| most.max(least)));
            let cap = |amount: i64| amount.max(least).min(most.unwrap_or(i64::MAX));
            entry.uncapped_target[resource] = figures.uncapped_target;
            entry.target[resource] = figures.target.map(cap);
            entry.lower_bound[resource] = figures.lower_bound.map(cap);
            entry.upper_bound[resource] = figures.upper_bound.map(cap);
        }
        if entry.target.present().next().is_some() {
            advice.low_confidence |= history.is_none_or(|history| history.span() < DAY);
            advice.recommendation.containers.push(entry);
        }
    }
    advice
}

impl Situation<'_> {
    /// The containers to recommend for, in order: those that run, else those that last did.
    fn container_names(&self) -> BTreeSet<&str> {
        let mut names = if !self.running.is_empty() {
            self.running.clone()
        } else if !self.published.containers.is_empty() {
            self.published.containers.iter().map(|container| container.name.as_str()).collect()
        } else {
            self.history.containers().map(|(name, _)| name).collect()
        };
        names.retain(|name| {
            let known =
                self.history.container(name).is_some() || self.published.container(name).is_some();
            known && self.autoscaler.policy(name).enabled
        });
        names
    }

    fn round(
        &self,
        figures: Figures,
        name: &str,
        resource: Resource,
        settings: &EstimationSettings,
    ) -> Figures {
        let rounded = figures.map(|amount| round_up(amount, settings.round_up_to[resource]));
        if resource == Resource::Cpu
            && settings.integer_cpu
            && self.autoscaler.integer_cpu.contains(name)
        {
            rounded.map(|millicores| round_up(millicores, 1000))
        } else {
            rounded
        }
    }
}

/// One resource's column of a container's recommendation.
#[derive(Clone, Copy, Default)]
struct Figures {
    lower_bound: Option<i64>,
    target: Option<i64>,
    upper_bound: Option<i64>,
    uncapped_target: Option<i64>,
}

impl Figures {
    fn map(self, change: impl Fn(i64) -> i64) -> Self {
        Self {
            lower_bound: self.lower_bound.map(&change),
            target: self.target.map(&change),
            upper_bound: self.upper_bound.map(&change),
            uncapped_target: self.uncapped_target.map(&change),
        }
    }

    fn at_least(self, published: &ContainerRecommendation, resource: Resource) -> Self {
        let target = self.target.max(published.target[resource]);
        let upper_bound = self.upper_bound.max(published.upper_bound[resource]);
        Self {
            lower_bound: self.lower_bound.max(published.lower_bound[resource]),
            target,
            upper_bound: upper_bound.and(upper_bound.max(target)),
            uncapped_target: self.uncapped_target.max(published.uncapped_target[resource]),
        }
    }
}

/// `None` if nothing is known of the resource. The exception is a checkpoint with no status yet:
/// there an empty histogram gives the floor, as it does for the recommender that wrote it.
fn estimate(
    history: &ContainerHistory,
    resource: Resource,
    floor: i64,
    unpublished: bool,
    settings: &EstimationSettings,
) -> Option<Figures> {
    let histogram = history.histogram(resource);
    if histogram.is_empty() && !(unpublished && history.was_restored_with_samples()) {
        return None;
    }
    let evidence =
        Evidence { histogram: &histogram, span: history.span(), samples: history.sample_count() };
    let (percentiles, interval) =
        (settings.percentiles[resource], settings.confidence_interval[resource]);
    let usage = |fraction| {
        percentile(fraction).with_margin(settings.margin_fraction, settings.min_margin[resource])
    };
    let bound = |fraction, doubt| {
        usage(fraction)
            .with_confidence(doubt, interval)
            .at_least(constant(floor))
            .estimate(&evidence)
    };
    let target = Some(usage(percentiles.target).at_least(constant(floor)).estimate(&evidence));
    Some(Figures {
        lower_bound: Some(bound(percentiles.lower_bound, Doubt::Lowers)),
        target,
        upper_bound: Some(bound(percentiles.upper_bound, Doubt::Raises)),
        uncapped_target: target,
    })
}

fn round_up(amount: i64, step: i64) -> i64 {
    let step = step.max(1);
    amount.saturating_add(step - 1) / step * step
}
