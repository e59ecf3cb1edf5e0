//! Harm is undone, and a size that failed is not given again.

use jiff::SignedDuration;
use plimsoll_core::{
    Autoscaler, Options, Resource,
    UpdateMode::{self, InPlace, InPlaceOrRecreate, Initial, Recreate},
    trial::{TrialEvent, TrialState},
};
use proptest::{collection::vec, option, prelude::*, sample::select};

use crate::{
    seeded,
    simulation::{HOUR, MI, Needs, Simulation, memory},
};

const SUBMITTED: i64 = 1000;
const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

fn simulation(mode: UpdateMode, replicas: usize, needs: Needs) -> Simulation {
    Simulation::new(Autoscaler { mode, ..Autoscaler::default() }, replicas, SUBMITTED, needs)
}

fn mode() -> impl Strategy<Value = UpdateMode> {
    select(&[Initial, Recreate, InPlaceOrRecreate, InPlace][..])
}

fn needs(most: i64) -> impl Strategy<Value = Needs> {
    let need = || prop_oneof![Just(0), 0..=most];
    (need(), need(), need()).prop_map(|(to_start, to_be_ready, in_a_burst)| Needs {
        to_start,
        to_be_ready,
        in_a_burst,
    })
}

/// For each of a few ticks that repeat, after how many steps the updater is killed, if it is.
fn stops() -> impl Strategy<Value = Vec<Option<usize>>> {
    vec(option::weighted(0.3, 0..3_usize), 0..12).prop_map(|stops| [stops, vec![None]].concat())
}

/// An hour at each target, which ends with a drain.
fn follow(simulation: &mut Simulation, targets: &[i64], stops: &[Option<usize>]) {
    for &target in targets {
        simulation.recommend(target);
        stops.iter().cycle().take(HOUR).for_each(|&stop| simulation.tick(stop));
        simulation.recreate_all();
    }
    stops.iter().cycle().take(HOUR).for_each(|&stop| simulation.tick(stop));
}

fn floor(simulation: &Simulation) -> Option<i64> {
    Some(simulation.autoscaler.trials.floor("app", Resource::Memory)?.size.request / MI)
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn a_workload_recovers_and_never_gets_a_failed_size_again(
        mode in mode(), replicas in 1..5_usize, needs in needs(SUBMITTED), targets in vec(50..1200_i64, 1..4), stops in stops(),
    ) {
        let mut simulation = simulation(mode, replicas, needs);
        follow(&mut simulation, &targets, &stops);
        let changes = simulation.given.len();
        for _ in 0..HOUR {
            simulation.tick(None);
            prop_assert!(simulation.is_healthy(), "{:?} {:?}", simulation.requests(), simulation.events);
        }
        prop_assert_eq!(simulation.given.len(), changes, "rollback ends");
        prop_assert_eq!(simulation.count("SizeNotBlamed"), 0);
        for event in &simulation.events {
            let TrialEvent::RolledBack { floors, .. } = event else { continue };
            let floor = floors.memory.unwrap();
            let later = simulation.given.iter().filter(|(at, _)| *at > floor.since);
            prop_assert!(later.map(|(_, size)| size.limit).all(|limit| limit > floor.failed.limit));
        }
    }

    #[test]
    fn a_healthy_workload_is_never_rolled_back_and_costs_no_write(
        mode in mode(), replicas in 1..5_usize, needs in needs(200), targets in vec(200..1200_i64, 1..4), stops in stops(),
    ) {
        let mut simulation = simulation(mode, replicas, needs);
        follow(&mut simulation, &targets, &stops);
        prop_assert_eq!((simulation.saves, &simulation.autoscaler.trials), (0, &TrialState::default()));
        prop_assert_eq!(simulation.requests(), vec![*targets.last().unwrap(); replicas]);
    }

    #[test]
    fn a_release_that_fails_at_any_size_leaves_no_floor_and_is_then_left_alone(
        mode in mode(), replicas in 1..5_usize, crashes: bool, stops in stops(),
    ) {
        let mut simulation = simulation(mode, replicas, Needs::default());
        follow(&mut simulation, &[300], &stops);
        simulation.needs = if crashes { Needs { to_start: i64::MAX, ..Needs::default() } } else { Needs { to_be_ready: i64::MAX, ..Needs::default() } };
        simulation.revision = "bad";
        simulation.recreate_all();
        follow(&mut simulation, &[], &stops);
        prop_assert_eq!((simulation.count("SizeNotBlamed"), floor(&simulation)), (1, None));
        let changes = simulation.given.len();
        simulation.run(HOUR);
        prop_assert_eq!(simulation.given.len(), changes);

        (simulation.needs, simulation.revision) = (Needs::default(), "mended");
        simulation.recreate_all();
        simulation.run(HOUR);
        prop_assert_eq!(simulation.requests(), vec![300; replicas]);
    }

    #[test]
    fn requests_fall_by_one_step_at_most_and_in_one_pod_first(
        mode in select(&[Recreate, InPlaceOrRecreate][..]), replicas in 2..5_usize, target in 150..600_i64, stops in stops(),
    ) {
        let mut simulation = in_steps(mode, replicas, Needs::default());
        simulation.recommend(target);
        let (mut lowest, mut since) = (SUBMITTED * MI, simulation.now);
        for &stop in stops.iter().cycle().take(4 * HOUR) {
            simulation.tick(stop);
            let sizes: Vec<i64> = simulation.pods.iter().map(|(.., pod)| memory(pod).request).collect();
            let least = *sizes.iter().min().unwrap();
            if least < lowest {
                prop_assert!(least * 10 >= lowest * 7);
                (lowest, since) = (least, simulation.now);
            }
            if lowest < SUBMITTED * MI && simulation.now.duration_since(since) < SignedDuration::from_mins(10) {
                prop_assert_eq!(sizes.iter().filter(|&&size| size == lowest).count(), 1);
            }
        }
        prop_assert!(simulation.requests().iter().all(|&size| size >= target && size * 9 <= target * 10), "{:?}", simulation.requests());
    }
}

fn in_steps(mode: UpdateMode, replicas: usize, needs: Needs) -> Simulation {
    let canary_period = SignedDuration::from_mins(10);
    let options = Options { largest_step: 0.3, canary_period, ..Options::default() }.into();
    Simulation::new(
        Autoscaler { mode, options, ..Autoscaler::default() },
        replicas,
        SUBMITTED,
        needs,
    )
}

#[test]
fn a_canary_that_does_worse_than_its_siblings_goes_back_and_no_other_follows() {
    let mut simulation = in_steps(InPlace, 3, Needs { in_a_burst: 600, ..Needs::default() });
    simulation.recommend(200);
    simulation.run(3 * HOUR);
    let too_small = simulation.given.iter().filter(|(_, size)| size.limit < 600 * MI);
    assert_eq!((too_small.count(), simulation.requests()), (1, vec![700; 3]));
    assert!(simulation.events.last().unwrap().to_string().contains("did worse than"));
}

#[test]
fn a_rollback_goes_to_the_last_size_that_a_start_has_proven() {
    for (mode, expected) in [(Recreate, 600), (InPlace, SUBMITTED)] {
        let mut simulation = simulation(mode, 2, Needs { to_start: 500, ..Needs::default() });
        for target in [600, 300] {
            simulation.recommend(target);
            simulation.run(HOUR);
        }
        simulation.recreate_all();
        simulation.run(12);
        assert!(simulation.is_healthy());
        assert_eq!(simulation.requests(), [expected; 2], "{mode:?}");
    }
}

#[test]
fn a_floor_comes_down_by_half_each_week_but_stays_a_quarter_above_what_failed() {
    let mut simulation = simulation(Recreate, 2, Needs { to_start: 220, ..Needs::default() });
    follow(&mut simulation, &[200], &[None]);
    let floors = [0; 6].map(|_| {
        let before = floor(&simulation);
        let since = simulation.autoscaler.trials.floor("app", Resource::Memory).unwrap().since;
        simulation.now = simulation.now.max(since + WEEK - SignedDuration::from_hours(2));
        simulation.run(HOUR);
        assert_eq!(floor(&simulation), before, "not before a week is over");
        simulation.run(2 * HOUR);
        floor(&simulation).unwrap()
    });
    assert_eq!(floors, [600, 400, 300, 250, 250, 250]);
}

#[test]
fn a_template_that_is_raised_is_obeyed_and_one_that_is_lowered_keeps_the_floor() {
    for (submitted, expected) in [(1500, 1500), (400, SUBMITTED)] {
        let mut simulation = simulation(Recreate, 2, Needs { to_start: 500, ..Needs::default() });
        follow(&mut simulation, &[200], &[None]);
        (simulation.submitted, simulation.revision) = (submitted, "second");
        simulation.recreate_all();
        assert_eq!(simulation.requests(), [expected; 2]);
        simulation.run(HOUR);
        assert_eq!(simulation.requests(), [expected; 2]);
    }
}

#[test]
fn a_raise_of_the_template_that_is_undone_leaves_the_floor_as_it_was() {
    let mut simulation = simulation(Recreate, 2, Needs { to_start: 500, ..Needs::default() });
    follow(&mut simulation, &[200], &[None]);
    for (submitted, revision) in [(4000, "raised"), (SUBMITTED, "first")] {
        (simulation.submitted, simulation.revision) = (submitted, revision);
        simulation.recreate_all();
        assert_eq!(simulation.requests(), [submitted; 2]);
        simulation.run(HOUR);
        assert_eq!(floor(&simulation), Some(submitted));
    }
}

#[test]
fn a_size_that_fails_is_rolled_back_even_after_an_outage_has_hidden_that() {
    for mode in [Initial, Recreate, InPlaceOrRecreate, InPlace] {
        let mut simulation = simulation(mode, 2, Needs { to_start: i64::MAX, ..Needs::default() });
        simulation.recommend(200);
        simulation.recreate_all();
        simulation.run(HOUR);
        assert_eq!((simulation.count("SizeNotBlamed"), floor(&simulation)), (1, None));
        simulation.needs.to_start = 500;
        simulation.recreate_all();
        simulation.run(18);
        assert!(simulation.is_healthy(), "{mode:?} {:?}", simulation.events);
    }
}

#[test]
fn with_rollback_off_nothing_goes_back() {
    let mut simulation = simulation(Recreate, 2, Needs { to_start: 500, ..Needs::default() });
    simulation.autoscaler.options.rollback = false;
    follow(&mut simulation, &[200], &[None]);
    assert_eq!((simulation.saves, simulation.requests()), (0, vec![200; 2]));
}
