//! The floors under the replicas over the next 24 hours, from the forecast and the schedule.

use jiff::{SignedDuration, Timestamp, Unit, Zoned};
use plimsoll_core::{
    Resource,
    forecast::{ForecastSettings, Forecaster, LoadHistory, Standing},
    replicas::{CpuTarget, Floor},
};
use serde_json::{Value, json};

use super::snapshot::Workload;
use crate::output::{Table, units};

const MINUTE: SignedDuration = SignedDuration::from_mins(1);

pub(super) struct ComingDay {
    /// `None` with a schedule alone, or without a checkpoint.
    standing: Option<Standing>,
    settings: ForecastSettings,
    hours: Vec<Hour>,
}

/// The highest of each within an hour.
struct Hour {
    start: Zoned,
    millicores: Option<i64>,
    forecast: Option<u32>,
    scheduled: Option<u32>,
}

impl ComingDay {
    /// `None` unless the autoscaler has a forecast or a schedule.
    pub(super) fn of(workload: &Workload<'_>, load: Option<LoadHistory>) -> Option<Self> {
        let Workload { model, pods, hpa, now, .. } = workload;
        let options = &model.options;
        if !options.forecasts && options.replica_schedule.is_empty() {
            return None;
        }
        let startups = pods.iter().filter_map(|pod| pod.startup());
        let settings = ForecastSettings::of(model, startups, MINUTE);
        let mut forecaster = Forecaster::default();
        let standing = load.filter(|_| options.forecasts).map(|load| {
            forecaster.absorb(&load);
            forecaster.forecast(&settings, *now).standing
        });
        let target =
            CpuTarget::of(model.replica_goal.as_deref(), hpa.as_ref().map(|hpa| &*hpa.utilization));
        let pods = Vec::from_iter(pods.iter().map(|pod| pod.for_replicas()));
        let hour = |start: Timestamp| {
            let period = standing.and_then(|standing| standing.period());
            let load = period
                .and_then(|it| forecaster.usual_load(it, &settings, start..=start + MINUTE * 59));
            let floors =
                (0..60).filter_map(|minute| Floor::at(options, None, start + MINUTE * minute));
            Hour {
                start: start.to_zoned(settings.zone.clone()),
                millicores: load.map(|load| load.round() as i64),
                forecast: load
                    .zip(target)
                    .and_then(|(load, target)| target.replicas_for(load, &pods)),
                scheduled: floors.map(Floor::replicas).max(),
            }
        };
        let this_hour = jiff::ZonedRound::new().smallest(Unit::Hour).mode(jiff::RoundMode::Trunc);
        let first = now.to_zoned(settings.zone.clone()).round(this_hour).ok()?.timestamp();
        let hours = (0..24).map(|index| hour(first + MINUTE * 60 * index)).collect();
        Some(Self { standing, settings, hours })
    }

    pub(super) fn title(&self) -> String {
        let zone = self.settings.zone.iana_name().unwrap_or("UTC");
        let title = format!("The floor under the replicas in the coming day ({zone})");
        match self.standing.and_then(|standing| standing.period()) {
            Some(_) => format!(
                "{title}, at the usual load and {} ahead of it",
                units::duration(self.settings.lead)
            ),
            None => title,
        }
    }

    /// Hours that are alike share a row.
    pub(super) fn table(&self) -> Table {
        let mut table = Table::default();
        let floors =
            |hour: &Hour| (hour.forecast.map(i64::from).or(hour.millicores), hour.scheduled);
        for run in self.hours.chunk_by(|one, next| floors(one) == floors(next)) {
            table.push_plain([
                ("From", run[0].start.strftime("%a %H:%M").to_string()),
                (
                    "CPU",
                    units::amount(Resource::Cpu, run.iter().filter_map(|it| it.millicores).max()),
                ),
                ("Forecast", units::or_none(run[0].forecast)),
                ("Schedule", units::or_none(run[0].scheduled)),
            ]);
        }
        table
    }

    pub(super) fn document(&self) -> Value {
        let hours = self.hours.iter().map(|hour| {
            json!({
                "start": hour.start.timestamp(),
                "cpuCores": hour.millicores.map(|it| Resource::Cpu.in_base_units(it)),
                "forecastReplicas": hour.forecast,
                "scheduledReplicas": hour.scheduled,
            })
        });
        json!({
            "forecast": self.standing.map(|standing| standing.reason()),
            "leadSeconds": self.settings.lead.as_secs(),
            "hours": hours.collect::<Value>(),
        })
    }
}
