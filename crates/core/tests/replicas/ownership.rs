//! Who may set the replicas, and whose goal the requests are coupled to.

use plimsoll_core::{
    Autoscaler, Resource,
    UpdateMode::{self, Initial, Off, Recreate},
    learn::{Coupling, HpaGoal},
    replicas::{Governing, OtherScalers, ReplicaGoal, goal_to_follow, may_scale},
};

use crate::scene::utilization;

/// Aims at 50% of CPU, with 2 to 10 replicas.
fn autoscaler(mode: UpdateMode, has_goal: bool) -> Autoscaler {
    let goal = ReplicaGoal { min: 2, max: 10, metrics: vec![utilization(50)], behavior: None };
    Autoscaler { mode, replica_goal: has_goal.then(|| goal.into()), ..Autoscaler::default() }
}

#[test]
fn only_the_governing_autoscaler_scales_and_never_beside_an_hpa() {
    let other = || Governing::Other("VerticalPodAutoscaler old".into());
    // The mode, a goal, an HPA and who governs; why there is no decision, and whether one is applied.
    for (mode, has_goal, has_hpa, governing, refusal, scales) in [
        (Recreate, true, false, Governing::This, None, true),
        (Recreate, true, true, Governing::This, Some("HorizontalPodAutoscalerPresent"), false),
        (Recreate, true, false, other(), Some("NotGoverning"), false),
        (Recreate, true, false, Governing::None, None, false),
        (Recreate, false, false, Governing::This, Some("NoReplicaRange"), false),
        (Initial, true, false, Governing::This, None, false),
        (Initial, true, false, other(), Some("NotGoverning"), false),
        (Off, true, false, other(), None, false),
        (Off, true, true, Governing::None, Some("HorizontalPodAutoscalerPresent"), false),
    ] {
        let autoscaler = autoscaler(mode, has_goal);
        let others = OtherScalers { hpa: has_hpa.then(|| "web".into()), governing };
        let reason = goal_to_follow(&autoscaler, &others).err().map(|condition| condition.reason);
        assert_eq!(reason, refusal, "{mode:?} {others:?}");
        assert_eq!(may_scale(&autoscaler, &others, 3, 4), scales, "{mode:?} {others:?}");
    }
}

#[test]
fn only_a_change_into_the_range_is_applied_and_never_from_zero() {
    let alone = OtherScalers { hpa: None, governing: Governing::This };
    for (from, to, scales) in
        [(3, 2, true), (20, 10, true), (3, 3, false), (0, 2, false), (3, 1, false), (3, 11, false)]
    {
        assert_eq!(
            may_scale(&autoscaler(Recreate, true), &alone, from, to),
            scales,
            "{from} to {to}"
        );
    }
}

#[test]
fn requests_are_coupled_to_an_hpa_or_else_to_the_autoscalers_own_goal() {
    let hpa = Some(HpaGoal { min: 1, max: 4, targets: &[(Resource::Cpu, None, 80)] });
    // The utilisation aimed at, and whether the replicas are at their minimum and their maximum.
    for (mode, has_goal, hpa, replicas, expected) in [
        (Recreate, false, None, 3, None),
        (Initial, true, None, 3, None),
        (Off, true, None, 3, Some((0.5, false, false))),
        (Recreate, true, None, 2, Some((0.5, true, false))),
        (Recreate, true, None, 10, Some((0.5, false, true))),
        (Recreate, true, hpa, 4, Some((0.8, false, true))),
        (Initial, false, hpa, 2, Some((0.8, false, false))),
    ] {
        let found = Coupling::of(&autoscaler(mode, has_goal), hpa, replicas).map(|coupling| {
            assert_eq!(coupling.target_utilization("app", Resource::Memory), None);
            (
                coupling.target_utilization("app", Resource::Cpu).unwrap(),
                coupling.at_min,
                coupling.at_max,
            )
        });
        assert_eq!(found, expected, "{mode:?} with {replicas} replicas and {hpa:?}");
    }
}
