//! Room on nodes, beside other workloads' pods.

use std::sync::Arc;

use plimsoll_core::{
    LastResize, Phase, Pod, ResizeState, Resizing, Resource,
    UpdateMode::{self, InPlace, InPlaceOrRecreate, Recreate},
    breaker::{Batch, Failure},
    placement::{Node, NodeIndex, Resources},
    trial::TrialEvent,
    update::{NodeRequests, Nodes, Plan, Step, Verdict},
};

use crate::fixture::{MI, NOW, Workload, ago, memory, plan_on, pod, verdicts};

const SKIPPED: &str = "InPlaceResizeSkipped";

/// The workload's node has 2000Mi, of which `others` take some.
fn nodes(workload: &Workload, others: &[Pod], on_demand: bool) -> Nodes {
    let allocatable = Resources { cpu: 1000, memory: 2000 * MI };
    let node = Node { name: "node".into(), allocatable, ..Node::default() };
    let index = NodeIndex::new(vec![node.into()], &[], on_demand.then_some(allocatable));
    let pods = workload.pods.iter().map(|(_, pod)| pod).chain(others);
    let requests = NodeRequests::of(
        pods.map(|pod| (pod.unschedulable_since.is_none().then_some("node"), pod)),
    );
    Nodes::new(Arc::new(index), || requests)
}

/// For each pod, the MiB that it is resized to, or else its verdict.
fn sizes(plan: &Plan<'_>) -> Vec<String> {
    let size = |(index, word): (usize, &str)| match plan.workloads()[0].verdict(index) {
        Verdict::Updated(update) if word == "resize" => {
            (update.containers[0].size(Resource::Memory).request / MI).to_string()
        }
        _ => word.to_owned(),
    };
    verdicts(plan).into_iter().enumerate().map(size).collect()
}

fn run(workload: &Workload, others: &[Pod], on_demand: bool) -> Vec<String> {
    let mut plan = plan_on(nodes(workload, others, on_demand), workload.snapshot());
    plan.simulate();
    sizes(&plan)
}

fn lone(mode: UpdateMode, pod: Pod) -> Workload {
    let mut workload = Workload::new(mode, [pod]);
    workload.autoscaler.min_replicas = Some(1);
    workload
}

/// It has 100Mi, and asked for 400Mi so many minutes ago.
fn deferred(minutes: i64) -> Pod {
    let mut pod = pod(100);
    let asked = &mut pod.spec.containers[0].resources;
    (asked.requests, asked.limits) = (memory(400), memory(800));
    pod.resizing = Some(Resizing { state: ResizeState::Deferred, since: Some(ago(minutes)) });
    pod.last_resize = Some(LastResize {
        at: ago(minutes),
        handled_oom_kill: None,
        made_room: false,
        limit_refused_at: None,
        failed_rescues: 0,
    });
    pod
}

#[test]
fn a_resize_takes_what_fits_and_then_leaves_a_twentieth_of_the_node() {
    for (others, expected) in [(1600, "400"), (1601, "299"), (1780, "120"), (1795, SKIPPED)] {
        assert_eq!(run(&lone(InPlace, pod(100)), &[pod(others)], false), [expected], "{others}");
    }
}

#[test]
fn each_resize_of_a_pass_counts_against_the_next() {
    let workload =
        Workload::new(InPlace, [pod(100), pod(100), pod(100), pod(400), pod(400), pod(400)]);
    assert_eq!(run(&workload, &[], false)[..3], ["400", "200", SKIPPED]);
}

#[test]
fn the_last_working_pod_is_evicted_only_if_a_node_has_room_now_or_can_be_added() {
    const NO_ROOM: &str = "NoRoomForReplacement";
    for (mode, others, on_demand, expected) in [
        (Recreate, 1600, false, "evict"),
        (Recreate, 1601, false, NO_ROOM),
        (Recreate, 1601, true, "evict"),
        (InPlaceOrRecreate, 1900, false, NO_ROOM),
        (InPlaceOrRecreate, 1900, true, "evict"),
    ] {
        assert_eq!(
            run(&lone(mode, pod(100)), &[pod(others)], on_demand),
            [expected],
            "{mode:?} {others}"
        );
    }
    // Its replacement may have a node autoscaler add a node, while the sibling works.
    assert_eq!(run(&Workload::starved(Recreate, 2), &[pod(1800)], false)[0], "evict");
}

#[test]
fn a_deferred_resize_is_cut_to_what_fits_or_taken_back_once_it_keeps_others_out() {
    const PENDING: &str = "InPlaceResizePending";
    let waiting = Pod { unschedulable_since: Some(NOW), ..pod(10) };
    for (minutes, others, expected) in [
        (0, vec![pod(1700)], "200"),
        (0, vec![pod(1900)], "100"),
        (2, vec![], PENDING),
        (0, vec![waiting.clone()], PENDING),
        (2, vec![waiting], "100"),
    ] {
        assert_eq!(run(&Workload::new(InPlace, [deferred(minutes)]), &others, false), [expected]);
    }
    for (minutes, expected) in [(29, SKIPPED), (31, "400")] {
        let last = LastResize {
            at: ago(minutes),
            handled_oom_kill: None,
            made_room: true,
            limit_refused_at: None,
            failed_rescues: 0,
        };
        let workload = lone(InPlace, Pod { last_resize: Some(last), ..pod(100) });
        assert_eq!(run(&workload, &[], false), [expected]);
    }
}

#[test]
fn a_pod_that_grew_and_finds_no_node_goes_back_once_no_new_node_can_be_expected() {
    for (sibling, on_demand, minutes, goes_back) in [
        (false, false, 0, false),
        (false, false, 1, true),
        (false, true, 4, false),
        (true, false, 4, false),
        (true, false, 5, true),
    ] {
        let grown = Pod {
            submitted: pod(100).submitted,
            phase: Phase::Pending,
            unschedulable_since: Some(ago(minutes)),
            ..pod(400)
        };
        let mut workload = Workload::new(
            UpdateMode::Initial,
            [grown].into_iter().chain(sibling.then(|| pod(100))),
        );
        let step = plan_on(nodes(&workload, &[], on_demand), workload.snapshot()).next();
        assert_eq!(step.is_some(), goes_back, "{sibling} {on_demand} {minutes}");
        let Some(Step::SaveTrials { state, events, .. }) = step else { continue };
        assert!(matches!(events[..], [TrialEvent::Unschedulable { .. }]));
        assert_eq!(state.ceiling("app", Resource::Memory), Some(100 * MI));
        workload.autoscaler.trials = state;
        assert_eq!(run(&workload, &[], on_demand)[0], "evict");
    }
}

#[test]
fn the_breaker_gives_a_node_autoscaler_the_whole_replacement_timeout() {
    for (on_demand, minutes, opens) in [(false, 1, true), (true, 9, false), (true, 10, true)] {
        let waiting =
            Pod { phase: Phase::Pending, unschedulable_since: Some(ago(minutes)), ..pod(400) };
        let workload = lone(Recreate, waiting);
        let mut snapshot = workload.snapshot();
        snapshot.pods[0].created_at = ago(minutes);
        snapshot.breaker.batch = Some(Batch {
            began: ago(minutes),
            newest: ago(60),
            newest_ids: Vec::new(),
            replaced: 1,
            sizes: Vec::new(),
            were_crashing: false,
            failed: false,
        });
        let plan = plan_on(nodes(&workload, &[], on_demand), snapshot);
        let failure = plan.workloads()[0].breaker().pause.map(|pause| pause.failure);
        assert_eq!(failure, opens.then_some(Failure::Pending), "{on_demand} {minutes}");
    }
}
