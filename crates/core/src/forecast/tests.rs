use std::f64::consts::TAU;

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const STEP: SignedDuration = SignedDuration::from_mins(30);

/// `usage` takes the time in days.
fn history(days: i64, mut usage: impl FnMut(f64) -> f64) -> Vec<Point> {
    let point = |step| (Timestamp::from_second(step * 1800).unwrap(), usage(step as f64 / 48.0));
    (0..days * 48).map(point).collect()
}

fn daily(day: f64) -> f64 {
    3.0 + 2.0 * (TAU * day).sin()
}

#[test]
fn a_daily_cycle_goes_on_from_the_last_sample_with_the_least_margin() {
    let Forecast { period, points } = forecast(&history(7, daily), STEP).unwrap();
    assert_eq!((period.as_hours(), points.len()), (24, 7 * 48));
    for (forecast, actual) in points.iter().zip(&history(14, daily)[7 * 48..]) {
        assert_eq!(forecast.0, actual.0);
        assert!((forecast.1 / actual.1 - 1.01).abs() < 1e-6);
    }
}

#[test]
fn a_noisy_week_of_minutes_with_office_hours_is_found_to_be_daily() {
    let mut random = fastrand::Rng::with_seed(2);
    let point = |minute: i64| {
        let (day, hour) = (minute / 1440, minute / 60 % 24);
        let load = if (9..17).contains(&hour) { if day < 5 { 4.0 } else { 2.0 } } else { 1.0 };
        (Timestamp::from_second(minute * 60).unwrap(), load * (0.8 + 0.4 * random.f64()))
    };
    let week: Vec<_> = (0..7 * 1440).map(point).collect();
    let Forecast { period, points } = forecast(&week, SignedDuration::from_mins(1)).unwrap();
    assert_eq!((period.as_hours(), points.len()), (24, week.len()));
    assert!(points[13 * 60].1 > 1.5 * points[3 * 60].1);
}

#[test]
fn growing_usage_earns_a_wider_margin() {
    let history = history(4, |day| daily(day) * 1.15_f64.powf(day.floor()));
    let first = forecast(&history, STEP).unwrap().points[0].1;
    assert!((first / history[3 * 48].1 - 1.15).abs() < 1e-6);
}

#[test]
fn quiet_weekends_make_a_weekly_period_given_two_weeks() {
    let usage = |day: f64| if day % 7.0 < 5.0 { daily(day) + 4.0 } else { 1.0 };
    assert_eq!(forecast(&history(15, usage), STEP).unwrap().period.as_hours(), 7 * 24);
}

#[test]
fn other_rhythms_noise_and_constants_have_no_period() {
    let mut random = fastrand::Rng::with_seed(1);
    for history in [
        history(7, |day| daily(day * 4.0)),
        history(7, |_| random.f64()),
        history(7, |day| day),
        history(7, |_| 0.3),
        history(7, |_| 0.0),
    ] {
        assert_eq!(forecast(&history, STEP), Err(NoForecast::NoPeriod));
    }
}

#[test]
fn under_two_unbroken_days_are_too_short() {
    let mut broken = history(7, daily);
    broken.drain(6 * 48..6 * 48 + 3);
    for history in [&broken[..], &history(2, daily)[1..], &[]] {
        assert_eq!(forecast(history, STEP), Err(NoForecast::TooShort));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1876),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_forecast_is_the_same_every_time_and_in_any_unit(
        seed: u64, days in 2..8_i64, unit in prop::sample::select(vec![1e-4, 1e3, 1e9]),
    ) {
        let mut random = fastrand::Rng::with_seed(seed);
        let cores = history(days, |day| daily(day) + random.f64() / 2.0);
        let scaled: Vec<_> = cores.iter().map(|&(time, value)| (time, value * unit)).collect();
        let expected = forecast(&cores, STEP).unwrap();
        prop_assert_eq!(&forecast(&cores, STEP).unwrap(), &expected);
        for (one, other) in expected.points.iter().zip(forecast(&scaled, STEP).unwrap().points) {
            prop_assert!((other.1 / unit / one.1 - 1.0).abs() < 1e-6);
        }
    }

    #[test]
    fn wild_samples_give_a_refusal_or_a_positive_forecast(
        wild in prop::collection::vec((0..144_usize, prop::num::f64::POSITIVE
            | prop::num::f64::INFINITE | prop::num::f64::QUIET_NAN | prop::num::f64::ZERO), 0..4),
    ) {
        let mut history = history(3, daily);
        wild.into_iter().for_each(|(index, value)| history[index].1 = value);
        let points = forecast(&history, STEP).map(|forecast| forecast.points).unwrap_or_default();
        prop_assert!(points.iter().all(|(_, value)| *value > 0.0));
    }
}
