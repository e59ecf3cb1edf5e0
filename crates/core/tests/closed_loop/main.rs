//! Size and count do not chase each other: 14 simulated days, at three target utilisations.
#![cfg(test)]

mod one_step;
mod workload;

use std::f64::consts::TAU;

use workload::{FIRST_REQUEST, Moment, STEPS_A_DAY, Setup, simulate};

fn setups() -> impl Iterator<Item = Setup> {
    [30, 50, 80].into_iter().map(|percent| Setup {
        percent,
        min: 2,
        max: 30,
        unevenness: 0.05,
        with_rule: true,
    })
}

/// The load that `pods` of the first size carry at the target utilisation.
fn load_for(pods: f64, setup: Setup) -> f64 {
    pods * FIRST_REQUEST as f64 * f64::from(setup.percent) / 100.0
}

/// Counted from 1.
fn day(moments: &[Moment], number: usize) -> &[Moment] {
    moments.chunks(STEPS_A_DAY).nth(number - 1).unwrap()
}

fn near(left: f64, right: f64, fraction: f64) -> bool {
    (left - right).abs() <= right * fraction
}

#[track_caller]
fn assert_settled_from(moments: &[Moment], first_day: usize) -> Moment {
    let last = moments[moments.len() - 1];
    let moved = moments[(first_day - 1) * STEPS_A_DAY..]
        .iter()
        .find(|moment| (moment.replicas, moment.request) != (last.replicas, last.request));
    assert_eq!(moved, None, "it ended at {last:?}");
    last
}

#[test]
fn under_constant_load_requests_and_replicas_settle_and_stay() {
    for setup in setups() {
        let settled = assert_settled_from(&simulate(setup, |_| load_for(14.0, setup)), 2);
        assert_eq!(settled.request, FIRST_REQUEST as f64);
        assert!(near(settled.utilization, setup.percent.into(), 0.1), "{settled:?}");
    }
}

#[test]
fn under_a_daily_cycle_day_14_matches_day_7() {
    // The second cycle would take fewer replicas than the minimum at night, and more than the maximum by day.
    for (setup, (mean, swing)) in
        setups().flat_map(|setup| [(setup, (12.0, 0.6)), (setup, (20.0, 0.95))])
    {
        let moments =
            simulate(setup, |time| load_for(mean, setup) * (1.0 + swing * (TAU * time).sin()));
        let summary = |number| {
            let mean = |value: fn(&Moment) -> f64| {
                day(&moments, number).iter().map(value).sum::<f64>() / STEPS_A_DAY as f64
            };
            let peak =
                day(&moments, number).iter().map(|moment| moment.replicas).fold(0.0, f64::max);
            [mean(|moment| moment.replicas), mean(|moment| moment.request), peak]
        };
        println!(
            "{}%, around {mean} pods: day 7 {:.1?}, day 14 {:.1?}",
            setup.percent,
            summary(7),
            summary(14)
        );
        assert!(
            summary(14).into_iter().zip(summary(7)).all(|(late, early)| near(late, early, 0.1))
        );
    }
}

#[test]
fn pinned_at_either_bound_size_takes_over() {
    for (setup, pods) in setups()
        .flat_map(|setup| [(Setup { max: 8, ..setup }, 20.0), (Setup { min: 10, ..setup }, 3.0)])
    {
        let settled = assert_settled_from(&simulate(setup, |_| load_for(pods, setup)), 3);
        println!("{}%, the load of {pods} pods: {settled:.1?}", setup.percent);
        assert!(
            near(settled.replicas * settled.request, pods * FIRST_REQUEST as f64, 0.2),
            "{settled:?}"
        );
        assert!(
            near(settled.replicas, pods.clamp(setup.min.into(), setup.max.into()), 0.15),
            "{settled:?}"
        );
    }
}

#[test]
fn without_the_rule_pods_shrink_and_replicas_climb_under_constant_load() {
    for setup in setups().filter(|setup| setup.percent < 80) {
        let last =
            simulate(Setup { with_rule: false, ..setup }, |_| load_for(10.0, setup)).pop().unwrap();
        println!("{}% without the rule: {last:.1?}", setup.percent);
        assert!(
            last.replicas == f64::from(setup.max) && last.request < FIRST_REQUEST as f64 / 3.0,
            "{last:?}"
        );
    }
}

/// With even pods, a target of 80% all but cancels the margin, and there is little drift either way.
#[test]
fn without_the_rule_uneven_pods_grow_and_replicas_fall_at_a_high_target() {
    let setup = Setup { percent: 80, min: 2, max: 30, unevenness: 0.3, with_rule: true };
    let end = |setup| simulate(setup, |_| load_for(10.0, setup)).pop().unwrap();
    let (with, without) = (end(setup), end(Setup { with_rule: false, ..setup }));
    println!("80%, uneven: {with:.1?} with the rule, {without:.1?} without");
    assert_eq!(with.request, FIRST_REQUEST as f64);
    assert!(without.request > with.request * 1.5 && without.replicas < with.replicas / 1.5);
}
