//! Which pods are updated, in what order and how many, when every step succeeds.

use std::sync::Arc;

use plimsoll_core::{
    Pod,
    UpdateMode::{InPlace, Initial, Recreate},
    breaker::{Failure, Pause},
    placement::{Node, NodeIndex, Resources},
    update::{
        ControllerKind, DeploymentStrategy, Nodes, Outcome, Plan, Step, UpdateSettings, Verdict,
        WorkloadSnapshot,
    },
};

use crate::fixture::{MI, NOW, Workload, ago, oom_killed, plan, plan_on, pod, simulate, verdicts};

const TOLERANCE: &str = "EvictionToleranceReached";

#[test]
fn oom_killed_pods_go_first_then_those_that_need_more_then_the_furthest_off() {
    let one = Workload::new(Recreate, [pod(600), pod(200), pod(400), pod(4000)]);
    let other = Workload::new(Recreate, [pod(100), oom_killed(pod(390)), pod(100)]);
    let order = |urgent_only| {
        let settings = UpdateSettings { eviction_tolerance: 1.0, ..Default::default() };
        let mut plan =
            Plan::new([one.snapshot(), other.snapshot()], Nodes::default(), settings, NOW);
        if urgent_only {
            plan.retain_urgent();
        }
        plan.simulate();
        plan.verdicts().map(|(index, _)| (index.workload, index.pod)).collect::<Vec<_>>()
    };
    assert_eq!(order(false), [(1, 1), (1, 0), (1, 2), (0, 1), (0, 3), (0, 0)]);
    assert_eq!(order(true), [(1, 1)]);
}

#[test]
fn each_fact_about_a_workload_limits_its_evictions() {
    type Edit = fn(&mut WorkloadSnapshot<'_>);
    fn pause(failure: Failure, ends_in: i64) -> Option<Pause> {
        Some(Pause { failure, until: ago(-ends_in) })
    }
    let cases: [(&str, Edit, [&str; 4]); 10] = [
        ("none", |_| {}, ["evict", "evict", TOLERANCE, TOLERANCE]),
        (
            "a missing pod",
            |s| s.controllers[0].counts.desired = 5,
            ["evict", TOLERANCE, TOLERANCE, TOLERANCE],
        ),
        (
            "an ignored pod",
            |s| s.pods[0].ignored = true,
            ["PodIgnored", "evict", "evict", TOLERANCE],
        ),
        (
            "a Job with one retry",
            |s| s.controllers[0].retries = Some(1),
            ["evict", "JobOutOfRetries", "JobOutOfRetries", "JobOutOfRetries"],
        ),
        ("two ReplicaSets", |s| s.controllers.push(s.controllers[0]), ["RolloutInProgress"; 4]),
        ("a pending scaling", |s| s.autoscaler.wants_to_scale = true, ["ReplicasChanging"; 4]),
        ("a recent scaling", |s| s.autoscaler.last_scale_time = Some(NOW), ["ReplicasChanging"; 4]),
        (
            "an ordered StatefulSet with an unready pod",
            |s| (s.target.ordered_ready, s.controllers[0].counts.healthy) = (true, 3),
            ["StatefulSetUnready"; 4],
        ),
        (
            "an open breaker",
            |s| s.breaker.pause = pause(Failure::Crashing, 1),
            ["ReplacementCrashing"; 4],
        ),
        (
            "a half-open breaker",
            |s| {
                (s.breaker.pause, s.breaker.consecutive_failures) = (pause(Failure::Crashing, 0), 1)
            },
            ["evict", "AwaitingReplacements", "AwaitingReplacements", "AwaitingReplacements"],
        ),
    ];
    let workload = Workload::starved(Recreate, 4);
    for (fact, edit, expected) in cases {
        let mut snapshot = workload.snapshot();
        edit(&mut snapshot);
        assert_eq!(simulate(snapshot), expected, "{fact}");
    }
}

#[test]
fn an_open_breaker_lets_a_crashing_pod_go_unless_replacements_come_back_unchanged() {
    let mut workload = Workload::starved(Recreate, 2);
    workload.pods[0].1.containers[0].failing = true;
    for (failure, expected) in [
        (Failure::Crashing, ["evict", "ReplacementCrashing"]),
        (Failure::Unchanged, ["ReplacementUnchanged"; 2]),
    ] {
        let mut snapshot = workload.snapshot();
        snapshot.breaker.pause = Some(Pause { failure, until: ago(-1) });
        assert_eq!(simulate(snapshot), expected);
    }
}

#[test]
fn a_pod_is_replaced_by_a_larger_one_only_if_a_node_has_room_beside_its_siblings() {
    let room = |mebibytes| Resources { cpu: 1000, memory: mebibytes * MI };
    let workload = Workload::starved(Recreate, 2);
    for (allocatable, on_demand, kind, expected) in [
        (500, None, ControllerKind::ReplicaSet, "evict"),
        (499, None, ControllerKind::ReplicaSet, "NoRoomForReplacement"),
        (499, Some(room(400)), ControllerKind::ReplicaSet, "evict"),
        (499, Some(room(399)), ControllerKind::ReplicaSet, "NoRoomForReplacement"),
        (499, None, ControllerKind::DaemonSet, "evict"),
    ] {
        let node = Node { name: "node".into(), allocatable: room(allocatable), ..Node::default() };
        let mut snapshot = workload.snapshot();
        let index = Arc::new(NodeIndex::new(vec![node.into()], &[], on_demand));
        snapshot.controllers[0].kind = kind;
        let mut plan = plan_on(Nodes::new(index, Default::default), snapshot);
        plan.simulate();
        assert_eq!(verdicts(&plan)[0], expected, "{allocatable} {on_demand:?} {kind:?}");
    }
}

#[test]
fn one_rollout_replaces_all_pods_if_its_strategy_keeps_enough_of_them_up() {
    let rolling =
        |max_unavailable| DeploymentStrategy { paused: false, surges: true, max_unavailable };
    for (replicas, strategy, expected) in [
        (4, Some(rolling(2)), "surge"),
        (4, Some(rolling(3)), "SurgeUnavailable"),
        (1, Some(rolling(0)), "surge"),
        (1, Some(rolling(1)), "SurgeUnavailable"),
        (4, Some(DeploymentStrategy { paused: true, ..rolling(0) }), "SurgeUnavailable"),
        (4, Some(DeploymentStrategy { surges: false, ..rolling(0) }), "SurgeUnavailable"),
        (4, None, "SurgeUnavailable"),
    ] {
        let mut workload = Workload::starved(Recreate, replicas);
        workload.autoscaler.options.surges = true;
        let snapshot = || {
            let mut snapshot = workload.snapshot();
            snapshot.target.strategy = strategy;
            snapshot
        };
        assert_eq!(simulate(snapshot()), vec![expected; replicas], "{strategy:?}");
        let mut plan = plan(snapshot());
        if let Some(Step::Apply(..)) = plan.next() {
            plan.record(Outcome::Done);
        }
        assert_eq!(plan.next(), None, "one rollout is enough");
    }
}

#[test]
fn a_pod_that_is_kept_or_blocked_is_told_why() {
    let unscheduled = Pod { unschedulable_since: Some(NOW), ..pod(100) };
    for (mode, pod, expected) in [
        (Recreate, pod(390), "it is within its bounds, and 3% from its target"),
        (
            Recreate,
            pod(320),
            "it is within its bounds; being 25% from its target counts only from an age of 12h",
        ),
        (Initial, pod(100), "mode Initial changes no running pod"),
        (Recreate, unscheduled, "it has no node yet"),
        (
            InPlace,
            pod(100),
            "the workload has 1 pod and minReplicas is 2. Set updatePolicy.minReplicas: 1, or lower the updater's --min-replicas",
        ),
    ] {
        let workload = Workload::new(mode, [pod]);
        let mut plan = plan(workload.snapshot());
        plan.simulate();
        let said = match plan.workloads()[0].verdict(0) {
            Verdict::Keep(reason) => reason.to_string(),
            Verdict::Blocked(_, reason) => reason.to_string(),
            Verdict::Updated(update) => update.reason(),
        };
        assert_eq!(said, expected);
    }
}
