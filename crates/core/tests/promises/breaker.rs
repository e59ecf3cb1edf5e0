//! Replacing pods stops when it does no good.

use jiff::{SignedDuration, Timestamp};
use plimsoll_core::{
    ContainerState, Phase, Pod,
    update::{Breaker, BreakerSettings, Fault, Gate, Hold, Member},
};
use proptest::{option, prelude::*, sample::select};

use crate::{pods::cpu, seeded};

const SETTINGS: BreakerSettings = BreakerSettings {
    first_pause: SignedDuration::from_mins(5),
    patience: SignedDuration::from_mins(10),
    soak: SignedDuration::from_secs(30),
};
const WANTED: i64 = 500;

/// A workload whose pods all request too little, with one pass a minute.
struct Workload {
    pods: Vec<(String, Timestamp, Pod)>,
    replicas: u32,
    breaker: Breaker,
    now: Timestamp,
    /// The minute of each eviction.
    evictions: Vec<i64>,
}

impl Workload {
    fn new(replicas: u32) -> Self {
        let now = Timestamp::UNIX_EPOCH;
        let pods = (0..replicas).map(|number| (format!("old-{number}"), now, pod(100))).collect();
        Self { pods, replicas, breaker: Breaker::default(), now, evictions: Vec::new() }
    }

    /// Evicts up to `batch` working pods, whose replacements go wrong in this way, if any.
    fn pass(&mut self, batch: usize, fault: Option<Fault>) -> Gate {
        let before = self.pods.clone();
        let members: Vec<_> = (before.iter())
            .map(|(uid, created_at, pod)| Member {
                uid,
                created_at: *created_at,
                pod,
                picked: is_small(pod),
            })
            .collect();
        let gate = self.breaker.review(&members, Some(self.replicas), &SETTINGS, self.now);
        let allowed = match gate {
            Gate::Open => batch,
            Gate::Ajar => 1,
            Gate::DownOnly(_) | Gate::Shut(_) => 0,
        };
        let evicted: Vec<_> = members.iter().filter(|it| it.picked).take(allowed).collect();
        for member in &evicted {
            self.pods.retain(|(uid, ..)| uid != member.uid);
            let uid = format!("{}-new", self.evictions.len());
            self.pods.extend(replacement(fault, self.now).map(|pod| (uid, self.now, pod)));
            self.evictions.push(self.now.as_second() / 60);
        }
        if !evicted.is_empty() {
            let pods: Vec<_> = evicted.iter().map(|member| member.pod).collect();
            self.breaker.begin_trial(&members, &pods, self.now);
        }
        self.now += SignedDuration::from_mins(1);
        gate
    }
}

fn pod(millicores: i64) -> Pod {
    let container = ContainerState { requests: cpu(Some(millicores)), ..ContainerState::default() };
    Pod { containers: vec![container].into(), sized: true, ..Pod::default() }
}

fn is_small(pod: &Pod) -> bool {
    pod.containers[0].requests.amounts().cpu < Some(WANTED)
}

fn replacement(fault: Option<Fault>, now: Timestamp) -> Option<Pod> {
    let mut new = pod(WANTED);
    match fault {
        Some(Fault::Unchanged) => new = pod(100),
        Some(Fault::Pending) => (new.phase, new.unschedulable_since) = (Phase::Pending, Some(now)),
        Some(Fault::Crashing) => new.containers[0].failing = true,
        Some(Fault::Missing) => return None,
        None => {}
    }
    Some(new)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn after_a_failed_batch_single_pods_follow_ever_more_slowly(
        replicas in 2..40_u32,
        batch in 1..10_usize,
        fault in option::of(select(&Fault::ALL[..])),
    ) {
        let mut workload = Workload::new(replicas);
        let gates: Vec<Gate> = (0..24 * 60).map(|_| workload.pass(batch, fault)).collect();
        let Some(fault) = fault else {
            prop_assert_eq!(workload.evictions.len(), replicas as usize);
            prop_assert_eq!(workload.evictions.last(), Some(&(i64::from(replicas - 1) / batch as i64)));
            prop_assert_eq!(workload.breaker, Breaker::default());
            return Ok(());
        };
        let later = &workload.evictions[batch.min(replicas as usize) - 1..];
        for (count, pair) in later.windows(2).enumerate() {
            prop_assert!(pair[1] - pair[0] > (5 << count).min(360), "{:?}", workload.evictions);
        }
        let names_it = |gate: &Gate| matches!(gate, Gate::Shut(Hold::Paused(it)) | Gate::DownOnly(Hold::Paused(it)) if it.fault == fault);
        prop_assert!(gates.iter().any(names_it));
    }
}

#[test]
fn once_the_fault_is_mended_one_pod_proves_it_and_the_rest_follow() {
    let mut workload = Workload::new(6);
    for minute in 0..40 {
        workload.pass(3, (minute == 0).then_some(Fault::Unchanged));
    }
    assert_eq!(workload.evictions, [0, 0, 0, 6, 7, 7, 7, 8, 8]);
    assert_eq!(workload.breaker, Breaker::default());
}

#[test]
fn replacements_may_crash_where_the_old_pods_did() {
    let mut workload = Workload::new(2);
    workload.pods.iter_mut().for_each(|(.., pod)| pod.containers[0].failing = true);
    let gates: Vec<Gate> = (0..3).map(|_| workload.pass(1, Some(Fault::Crashing))).collect();
    assert_eq!((gates, workload.evictions), (vec![Gate::Open; 3], vec![0, 1]));
}
