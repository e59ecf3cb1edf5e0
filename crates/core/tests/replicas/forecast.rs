//! The forecast, through replays of generated load, and floors in a decision.

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use plimsoll_core::{
    Amounts, Autoscaler,
    forecast::{ForecastSettings, Forecaster, LoadHistory, Period, Standing},
    learn::Sample,
    replay::{ReplicaReplay, ReplicaSetup, replay_replicas},
    replicas::{Behavior, Floor, ReplicaGoal},
};
use proptest::{collection::vec, prelude::*};

use crate::{scene::Scene, seeded};

const DAY: i64 = 24 * 60;

/// From Monday, 16 March 2026. Europe's clocks go forward on day 13.
fn time(minute: i64) -> Timestamp {
    "2026-03-16T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_mins(minute)
}

fn replay(days: i64, zone: Option<TimeZone>, mut cores: impl FnMut(i64) -> f64) -> ReplicaReplay {
    let sample = |minute| {
        let usage = Amounts { cpu: Some((cores(minute) * 1000.0) as i64), memory: None };
        Sample { time: time(minute), usage }
    };
    let startup = SignedDuration::from_mins(3);
    let setup = ReplicaSetup {
        pod_cpu: 1000,
        target_percent: 70,
        min: 2,
        max: 200,
        startup,
        forecast_zone: zone,
    };
    replay_replicas(&Vec::from_iter((0..days * DAY).map(sample)), &setup)
}

fn forecast(days: i64, cores: impl FnMut(i64) -> f64) -> ReplicaReplay {
    replay(days, Some(TimeZone::UTC), cores)
}

fn office_hours(minute: i64) -> f64 {
    if (9 * 60..17 * 60).contains(&(minute % DAY)) { 19.5 } else { 2.0 }
}

fn ready(replay: &ReplicaReplay, day: i64, minute: i64) -> u32 {
    replay.points[(day * DAY + minute) as usize].ready
}

#[test]
fn pods_are_ready_for_a_daily_step_from_its_third_day_and_not_long_before() {
    let replay = forecast(4, office_hours);
    assert_eq!([0, 1, 2, 3].map(|day| ready(&replay, day, 9 * 60)), [3, 3, 26, 26]);
    assert_eq!([9 * 60 - 5, 17 * 60 + 10].map(|minute| ready(&replay, 3, minute)), [3, 3]);
}

#[test]
fn an_incident_is_not_replayed() {
    for day in [1, 4] {
        let incident = day * DAY + 3 * 60..day * DAY + 5 * 60;
        let replay =
            forecast(day + 2, |at| if incident.contains(&at) { 80.0 } else { office_hours(at) });
        assert!((0..8 * 60).all(|minute| ready(&replay, day + 1, minute) == 3), "day {day}");
    }
}

#[test]
fn a_holiday_costs_half_an_hour_and_a_busier_day_gets_more() {
    let holiday = forecast(6, |at| if at >= 5 * DAY { 2.0 } else { office_hours(at) });
    assert!((9 * 60 + 40..DAY).all(|minute| ready(&holiday, 5, minute) == 3));
    let busy = forecast(6, |at| office_hours(at) * if at >= 5 * DAY { 1.4 } else { 1.0 });
    assert!((30..=37).contains(&ready(&busy, 5, 9 * 60)));
}

#[test]
fn a_weekly_step_is_met_in_its_third_week() {
    let replay = forecast(17, |at| if at / DAY % 7 == 1 { office_hours(at) } else { 2.0 });
    assert_eq!([8, 15, 16].map(|day| ready(&replay, day, 9 * 60)), [3, 26, 3]);
    assert_eq!(replay.standing.unwrap().period(), Some(Period::Week));
}

#[test]
fn weekends_are_learned_and_a_holiday_is_not_replayed_a_week_later() {
    let is_off = |day| day % 7 > 4 || day == 14;
    let replay = forecast(28, |at| if is_off(at / DAY) { 2.0 } else { office_hours(at) });
    let last_week = Vec::from_iter((21..28).map(|day| ready(&replay, day, 9 * 60)));
    assert_eq!(last_week, [26, 26, 26, 26, 26, 3, 3]);
}

#[test]
fn once_the_load_has_come_there_are_as_many_pods_as_without_a_forecast() {
    let load = |at| 5.0 * office_hours(at);
    let [with, without] =
        [forecast(4, load), replay(4, None, load)].map(|it| ready(&it, 3, 12 * 60));
    assert_eq!((with, without), (140, 140));
}

#[test]
fn of_the_loads_of_two_containers_the_later_is_kept() {
    let [old, new] = [("app", 0), ("web", DAY)].map(|(name, minute)| {
        let mut history = LoadHistory::new(Some(name));
        history.record(time(minute), 100.0);
        history
    });
    for (mut first, second) in [(old.clone(), &new), (new.clone(), &old)] {
        first.absorb(second);
        assert_eq!(first, new);
    }
}

#[test]
fn it_keeps_to_local_time_when_the_clocks_change() {
    let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let load = |at| office_hours(at + i64::from(berlin.to_offset(time(at)).seconds()) / 60);
    let local = replay(15, Some(berlin.clone()), load);
    assert_eq!([12, 13, 14].map(|day| ready(&local, day, 7 * 60)), [3, 26, 26]);
    assert_eq!(ready(&forecast(15, load), 14, 7 * 60), 3);
}

#[test]
fn load_without_a_pattern_costs_under_one_percent() {
    for seed in 0..10 {
        let cores = || {
            let (mut random, mut level, mut burst) = (fastrand::Rng::with_seed(seed), 0.0_f64, 0);
            move |_| {
                level = 0.995 * level + 0.15 * (random.f64() - 0.5);
                burst = if random.f64() < 0.01 { 20 } else { burst - 1 };
                match seed % 5 {
                    0 => 20.0 * (0.7 + 0.6 * random.f64()),
                    1 => 20.0 * random.f64(),
                    2 => 15.0 * level.exp(),
                    3 => 8.0 + 22.0 * f64::from(burst > 0),
                    _ => 8.0 * (2.5 * (random.f64() - random.f64()) / 2.0).exp(),
                }
            }
        };
        let [with, without] = [forecast(8, cores()), replay(8, None, cores())]
            .map(|replay| replay.score(SignedDuration::from_hours(48)).unwrap().pods);
        assert!(with / without < 1.01, "seed {seed}: {with} against {without}");
    }
}

#[test]
fn a_pattern_that_has_ended_loses_its_place() {
    let replay = forecast(12, |at| if at < 3 * DAY { office_hours(at) } else { 2.0 });
    assert!((8 * DAY..12 * DAY).all(|minute| ready(&replay, 0, minute) == 3));
}

#[test]
fn a_floor_adds_replicas_within_the_range_even_while_a_metric_fails() {
    let mut scene = Scene::queue(4, None);
    for (floor, wanted, desired) in [(6, 5, 6), (6, 7, 7), (1, 8, 8)] {
        scene.floor = Some(Floor::Forecast(floor));
        assert_eq!(scene.want(wanted, 0).desired, desired);
    }
    let mut scene = Scene::queue(80, None);
    scene.readings = vec![Err("it is down".into())];
    for (floor, desired, reason) in
        [(3, 80, "FailedGetExternalMetric"), (500, 100, "ScheduleFloor")]
    {
        scene.floor = Some(Floor::Schedule(floor));
        let decision = scene.decide(0);
        assert_eq!((decision.desired, decision.scaling_active.unwrap().reason), (desired, reason));
    }
}

fn settings() -> ForecastSettings {
    ForecastSettings::new(TimeZone::UTC, [], SignedDuration::ZERO)
}

#[test]
fn the_lead_is_the_median_startup_and_a_decision() {
    let startups = [20, 90, 100, 86_400, -5].map(SignedDuration::from_secs);
    let settings = ForecastSettings::new(TimeZone::UTC, startups, SignedDuration::ZERO);
    assert_eq!(settings.lead.as_secs(), 150);
    let slow =
        ForecastSettings::new(TimeZone::UTC, [SignedDuration::from_mins(45)], SignedDuration::ZERO);
    assert_eq!(slow.lead.as_mins(), 31);
}

#[test]
fn a_window_for_scaling_up_lengthens_the_lead() {
    let mut behavior = Behavior::default();
    behavior.up.window = Some(SignedDuration::from_mins(3));
    let goal = ReplicaGoal { min: 1, max: 9, metrics: Vec::new(), behavior: Some(behavior) };
    let autoscaler = Autoscaler { replica_goal: Some(goal.into()), ..Autoscaler::default() };
    assert_eq!(ForecastSettings::of(&autoscaler, [], SignedDuration::ZERO).lead.as_mins(), 4);
}

#[test]
fn a_restored_history_gives_the_same_forecast_and_a_gap_is_no_zero() {
    let (mut running, now) = (Forecaster::default(), time(4 * DAY + 9 * 60 - 1));
    for minute in (0..4 * DAY + 9 * 60).step_by(5).filter(|at| !(DAY..3 * DAY).contains(at)) {
        running.record(time(minute), office_hours(minute) * 1000.0);
        running.forecast(&settings(), time(minute));
    }
    let ((start, codes), mut restored) = (running.history().save(), Forecaster::default());
    restored.absorb(&LoadHistory::restore(None, start, codes));
    let forecast = restored.forecast(&settings(), now);
    assert_eq!(forecast, running.forecast(&settings(), now));
    assert!((forecast.load * 1.1 / 19_500.0 - 1.0).abs() < 0.01, "{forecast:?}");
    assert!(restored.follow(Some("app")));
    assert_eq!(restored.forecast(&settings(), now).standing, Standing::ShortHistory);
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn any_samples_at_any_times_leave_it_bounded(
        samples in vec((-30 * DAY..30 * DAY, prop_oneof![any::<f64>(), 0.0..1e5]), 0..12),
    ) {
        let mut forecaster = Forecaster::default();
        (0..3 * DAY).step_by(5).for_each(|at| forecaster.record(time(at), office_hours(at)));
        for (minute, load) in samples {
            forecaster.record(time(minute), load);
            let forecast = forecaster.forecast(&settings(), time(minute));
            prop_assert!(forecast.load.is_finite() && forecast.load >= 0.0);
            prop_assert!(forecaster.history().save().1.count() <= 4056);
        }
    }
}
