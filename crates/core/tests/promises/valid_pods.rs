//! A valid pod stays valid, and still gets as near its target as is valid.

use plimsoll_core::fit::Reason;
use proptest::prelude::*;

use crate::{
    pods::{Member, Range, Scenario, scenario},
    seeded,
};

/// More than rounding can leave unused: each container loses under a millicore, times its ratio.
const STEP: i64 = 20;

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn a_valid_pod_stays_valid_and_is_still_sized(scenario in scenario()) {
        prop_assert!(scenario.admits(&scenario.submitted()));
        prop_assert!(scenario.admits(&scenario.patched()), "{:?}", scenario.patched());
        for (member, sizing) in scenario.members.iter().zip(scenario.fit().containers) {
            prop_assert_eq!(sizing.cpu.request.is_some(), member.target.is_some());
            prop_assert!(member.scales_limits || sizing.cpu.limit.is_none());
        }
    }

    #[test]
    fn no_request_could_go_nearer_its_target(scenario in scenario()) {
        let (fit, patched) = (scenario.fit(), scenario.patched());
        // What a container's own maximum cuts from its share of a pod's maximum is not handed on.
        let any = |reason| fit.containers.iter().any(|sizing| sizing.cpu.reasons.contains(&reason));
        if any(Reason::ContainerRangeMax) && any(Reason::PodMaximum) {
            return Ok(());
        }
        for (index, member) in scenario.members.iter().enumerate() {
            let (Some(wish), (Some(request), limit)) = (member.wish(), patched[index]) else { continue };
            if wish.abs_diff(request) < STEP as u64 {
                continue;
            }
            let nearer = request + STEP * (wish - request).signum();
            let mut trial = patched.clone();
            trial[index] = match member.submitted {
                (Some(request), Some(limit)) if member.scales_limits => (Some(nearer), Some(limit * nearer / request)),
                _ => (Some(nearer), limit),
            };
            prop_assert!(!scenario.admits(&trial), "{patched:?} could be {trial:?}");
        }
    }

    #[test]
    fn a_request_that_misses_its_target_has_a_reason(scenario in scenario()) {
        for (member, sizing) in scenario.members.iter().zip(scenario.fit().containers) {
            let explained = sizing.cpu.reasons.iter().any(|reason| *reason != Reason::NoLimitToScale);
            prop_assert!(explained || (sizing.cpu.request.is_some() && sizing.cpu.request == member.target));
        }
    }
}

#[test]
fn a_tight_pod_ratio_raises_only_the_requests_that_can_meet_it() {
    let member = |submitted, scales_limits, max| Member {
        submitted,
        target: Some(1),
        spread: (0, 100),
        scales_limits,
        allowed: (None, max),
    };
    let open = Range { min: None, max: None, ratio: None };
    for ratio in [1000, 1001] {
        let scenario = Scenario {
            members: vec![
                member((Some(45), Some(45)), true, None),
                member((Some(44), Some(44)), false, Some(1)),
            ],
            init: None,
            container: open,
            pod: Range { ratio: Some(ratio), ..open },
        };
        assert_eq!(scenario.patched(), [(Some(1), Some(1)), (Some(44), Some(44))]);
    }
}
