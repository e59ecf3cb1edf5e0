//! The HPA recommender: bounds and a CPU target, for workloads whose load varies through the day.

use jiff::Timestamp;

use super::{
    History, Needs, Proposal, Refusal, Report, Target,
    config::{self, Reader},
    history::Series,
    replicas::{self, Count, WEEK, round_up},
};
use crate::{PerResource, Resource, forecast::percentile, learn::LinearShape};

pub(super) const NEEDS: Needs =
    Needs { totals: Some(WEEK), containers: PerResource { cpu: Some(WEEK), memory: None } };
const CONTAINER_PERCENTILE: f64 = 0.99;
const CONTAINER_MARGIN: f64 = 1.15;
/// In cores: what an hour without any usage counts as.
const IDLE_HOUR: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HpaProposal {
    pub min_replicas: i32,
    pub max_replicas: i32,
    /// In percent of the request.
    pub cpu_utilization: i32,
    pub has_forecast: bool,
    /// Whether an existing HPA's other metrics stay.
    pub keeps_other_metrics: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) replicas: replicas::Settings,
    least_peak: f64,
    least_fluctuation: f64,
    wants_forecast: bool,
    least_utilization: i32,
    most_utilization: i32,
    headroom: f64,
    keeps_other_metrics: bool,
}

impl Settings {
    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, Refusal> {
        let settings = Self {
            replicas: replicas::Settings::read(reader)?,
            least_peak: reader.get("min-cpu-usage-threshold", 1.0, config::non_negative)?,
            least_fluctuation: reader.get("fluctuation-threshold", 1.5, config::non_negative)?,
            wants_forecast: reader.get("predictable", false, config::boolean)?,
            least_utilization: reader.get("min-cpu-target-utilization", 30, config::percent)?,
            most_utilization: reader.get("max-cpu-target-utilization", 75, config::percent)?,
            headroom: reader.get("max-replicas-factor", 3.0, config::positive)?,
            keeps_other_metrics: reader.get("reference-hpa", true, config::boolean)?,
        };
        if settings.least_utilization > settings.most_utilization {
            return Err(Refusal::Setting {
                key: "min-cpu-target-utilization".to_owned(),
                value: settings.least_utilization.to_string(),
                expected: "no more than max-cpu-target-utilization",
            });
        }
        Ok(settings)
    }

    pub(super) fn recommend(
        &self,
        target: &Target,
        history: &History,
        now: Timestamp,
    ) -> Result<Report, Refusal> {
        let Count { replicas, cpu, forecast, mut notes } =
            self.replicas.count(target, history, now)?;
        self.check_worthwhile(&history.total(Resource::Cpu))?;
        let has_forecast = match forecast {
            Err(why) if self.wants_forecast => return Err(Refusal::Unpredictable(why)),
            forecast => forecast.is_ok(),
        };

        let (request, shape) =
            (target.request(Resource::Cpu)?, LinearShape::standard(Resource::Cpu));
        let mut busy_pod = 0.0;
        for container in &target.containers {
            let series = history.container(&container.name, Resource::Cpu);
            let estimate = series.estimate(shape, CONTAINER_PERCENTILE, CONTAINER_MARGIN)?;
            busy_pod += Resource::Cpu.in_base_units(estimate);
        }
        let busy_percent = round_up(100.0 * busy_pod / request);
        notes.push(format!("A busy pod uses {busy_percent}% of its CPU request, with the margin."));
        let cpu_utilization = busy_percent.max(self.least_utilization).min(self.most_utilization);
        let most = round_up(cpu * self.headroom / (request * f64::from(cpu_utilization) / 100.0));
        let proposal = Proposal::Hpa(HpaProposal {
            min_replicas: replicas,
            max_replicas: most.max(replicas),
            cpu_utilization,
            has_forecast,
            keeps_other_metrics: self.keeps_other_metrics,
        });
        Ok(Report { proposal, notes })
    }

    fn check_worthwhile(&self, cpu: &Series) -> Result<(), Refusal> {
        let peak = cpu.values().fold(0.0, f64::max);
        if peak < self.least_peak {
            return Err(Refusal::TooIdle { peak, least: self.least_peak });
        }
        let ratio = fluctuation(cpu);
        if ratio < self.least_fluctuation {
            return Err(Refusal::TooSteady { ratio, least: self.least_fluctuation });
        }
        Ok(())
    }
}

/// The largest median of an hour of the day, over the smallest.
fn fluctuation(cpu: &Series) -> f64 {
    let mut hours: [Vec<f64>; 24] = Default::default();
    for &(time, value) in &cpu.points {
        hours[time.as_second().div_euclid(3600).rem_euclid(24) as usize].push(value);
    }
    let medians = hours.into_iter().filter_map(|values| percentile(values, 0.5));
    let (least, most) =
        medians.fold((f64::INFINITY, 0.0), |(least, most), each| (each.min(least), each.max(most)));
    most / if least > 0.0 { least } else { IDLE_HOUR }
}
