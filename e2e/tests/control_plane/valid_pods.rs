//! A valid pod stays valid and gets as near its target as is valid, with the API server as the judge.

use std::fmt;

use fastrand::Rng;
use plimsoll_core::Resource;
use serde_json::{Value, json};

use crate::lab::{
    EVERY_NAMESPACE, Lab, MI, Space, Webhook,
    objects::{amount, autoscaler, limit_range, pod_of, target_ref, with, workload},
};

const RANGES: usize = 60;
const PODS_FOR_EACH_RANGE: usize = 10;
/// In millicores or bytes. More than rounding can leave unused.
const STEP: i64 = 20;

fn text(resource: Resource, amount: i64) -> Value {
    resource.quantity(amount).to_string().into()
}

/// The range is in millicores or mebibytes.
fn draw(rng: &mut Rng, resource: Resource, range: std::ops::Range<i64>) -> i64 {
    match resource {
        Resource::Cpu => rng.i64(range),
        Resource::Memory if rng.bool() => rng.i64(range) * MI,
        Resource::Memory => rng.i64(range.start * MI..range.end * MI),
    }
}

/// A map in which each resource is present with the given odds in ten.
pub fn some(rng: &mut Rng, odds: u8, range: std::ops::Range<i64>) -> Value {
    let mut map = json!({});
    for resource in Resource::ALL {
        if rng.u8(..10) < odds {
            map[resource.name()] = text(resource, draw(rng, resource, range.clone()));
        }
    }
    map
}

pub fn ranges(rng: &mut Rng) -> Value {
    let mut item = |kind: &str, min, max| {
        let ratio =
            |rng: &mut Rng| (rng.u8(..10) < 3).then(|| format!("{}m", rng.u32(20..45) * 100));
        let ratios = with(json!({}), json!({ "cpu": ratio(rng), "memory": ratio(rng) }));
        json!({ "type": kind, "min": some(rng, 4, min), "max": some(rng, 4, max), "maxLimitRequestRatio": ratios })
    };
    json!([item("Container", 20..150, 1000..2500), item("Pod", 100..500, 2500..4000)])
}

pub fn container(rng: &mut Rng, name: &str) -> Value {
    let mut resources = json!({ "requests": {}, "limits": {} });
    for resource in Resource::ALL {
        let (request, shape) = (draw(rng, resource, 150..600), rng.u8(..12));
        if shape > 0 {
            resources["requests"][resource.name()] = text(resource, request);
        }
        if shape > 1 {
            let percent = if shape == 2 { 100 } else { rng.i64(100..300) };
            resources["limits"][resource.name()] = text(resource, request * percent / 100);
        }
    }
    json!({ "name": name, "image": "none", "resources": resources })
}

/// The spec of a pod, the policies of its autoscaler, and a recommendation.
fn draw_case(rng: &mut Rng) -> (Value, Value, Value) {
    let names = &["a", "b", "c"][..rng.usize(1..=3)];
    let mut spec =
        json!({ "containers": names.iter().map(|name| container(rng, name)).collect::<Vec<_>>() });
    if rng.u8(..4) == 0 {
        spec["initContainers"] = json!([with(
            container(rng, "init"),
            json!({ "restartPolicy": rng.bool().then_some("Always") })
        )]);
    }
    let (mut policies, mut entries) = (Vec::new(), Vec::new());
    for name in names {
        let scale = if rng.bool() { 1..120 } else { 120..5000 };
        entries.push(json!({ "containerName": name, "target": some(rng, 9, scale) }));
        let values = if rng.u8(..4) == 0 { "RequestsOnly" } else { "RequestsAndLimits" };
        let (min, max) = if rng.bool() {
            (some(rng, 3, 10..3000), json!({}))
        } else {
            (some(rng, 2, 1..30), some(rng, 3, 30..3000))
        };
        policies.push(json!({ "containerName": name, "controlledValues": values, "minAllowed": min, "maxAllowed": max }));
    }
    (spec, policies.into(), entries.into())
}

struct Case<'a> {
    space: &'a Space<'a>,
    ranges: Value,
    /// With the API server's defaults.
    pod: Value,
    policies: Value,
    entries: Value,
}

impl<'a> Case<'a> {
    /// Draws until the API server accepts the pod, then stores its owner and autoscaler.
    fn store(space: &'a Space<'a>, name: &str, ranges: &Value, rng: &mut Rng) -> Self {
        let owner = space.create(workload("ReplicaSet", name, 0));
        let mut draws = std::iter::repeat_with(|| draw_case(rng));
        let accepted = draws.find_map(|(spec, policies, entries)| {
            let pod = space.dry_run(&with(pod_of(&owner), json!({ "spec": spec }))).ok()?;
            Some(Self { space, ranges: ranges.clone(), pod, policies, entries })
        });
        let case = accepted.unwrap();
        space.create(autoscaler(
            name,
            with(
                target_ref(&owner),
                json!({ "resourcePolicy": { "containerPolicies": case.policies } }),
            ),
        ));
        let status =
            json!({ "status": { "recommendation": { "containerRecommendations": case.entries } } });
        space.patch("VerticalPodAutoscaler", &format!("{name}/status"), status);
        case
    }

    /// Returns how many requests are not at their targets.
    fn check(&self) -> usize {
        let patched =
            self.space.dry_run(&self.pod).unwrap_or_else(|refusal| panic!("{refusal:?}\n{self}"));
        let containers = 0..self.entries.as_array().unwrap().len();
        let requests = containers.flat_map(|index| Resource::ALL.map(|resource| (index, resource)));
        let trials = requests.filter_map(|(index, resource)| {
            Some((self.one_step_nearer(&patched, index, resource)?, resource))
        });
        let refused = trials.inspect(|(trial, resource)| {
            let refusal = self
                .space
                .dry_run(trial)
                .err()
                .unwrap_or_else(|| panic!("{resource} could be {}\n{self}", trial["spec"]));
            assert!(refusal.message.contains(resource.name()), "{refusal:?}");
        });
        refused.count()
    }

    /// The patched pod with one request moved towards its target, if it is not there.
    fn one_step_nearer(&self, patched: &Value, index: usize, resource: Resource) -> Option<Value> {
        let read = |list: &Value| amount(resource, list);
        let (policy, submitted) =
            (&self.policies[index], &self.pod["spec"]["containers"][index]["resources"]);
        let request = read(&patched["spec"]["containers"][index]["resources"]["requests"]);
        let Some(target) = read(&self.entries[index]["target"]) else {
            assert_eq!(request, read(&submitted["requests"]));
            return None;
        };
        let wish = target
            .max(read(&policy["minAllowed"]).unwrap_or(0))
            .min(read(&policy["maxAllowed"]).unwrap_or(i64::MAX));
        let distance = wish - request.unwrap();

        // What a container's own maximum cuts from its share of a pod's maximum is not handed on.
        let mut notes =
            patched["metadata"]["annotations"]["vpaUpdates"].as_str().unwrap().split("; ");
        let capped_neighbour = |notes: &str| {
            notes.contains(&format!("{resource} capped to fit Max in"))
                && !notes.contains(&format!("container {index}:"))
        };
        if distance.abs() < STEP
            || (distance > 0
                && read(&self.ranges[1]["max"]).is_some()
                && notes.any(capped_neighbour))
        {
            return None;
        }
        let nearer = request.unwrap() + STEP * distance.signum();
        let mut trial = with(
            patched.clone(),
            json!({ "metadata": { "labels": { "plimsoll.dev/ignore": "true" } } }),
        );
        let resources = &mut trial["spec"]["containers"][index]["resources"];
        resources["requests"][resource.name()] = text(resource, nearer);
        if let Some((request, limit)) = read(&submitted["requests"]).zip(read(&submitted["limits"]))
            && policy["controlledValues"] == "RequestsAndLimits"
        {
            let limit = i128::from(limit) * i128::from(nearer) / i128::from(request);
            resources["limits"][resource.name()] = text(resource, limit as i64);
        }
        Some(trial)
    }
}

impl fmt::Display for Case<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}\n{}\n{}\n{}", self.ranges, self.pod["spec"], self.policies, self.entries)
    }
}

#[test]
fn generated_pods_are_accepted_and_as_near_their_targets_as_is_valid() {
    let (lab, mut rng) = (Lab::bare(), Rng::with_seed(1876));
    lab.install_crds();
    let spaces: Vec<Space<'_>> = (0..RANGES).map(|_| Space::within(&lab)).collect();
    let mut cases = Vec::new();
    for space in &spaces {
        let ranges = ranges(&mut rng);
        space.create(limit_range(ranges.clone()));
        cases.extend(
            (0..PODS_FOR_EACH_RANGE)
                .map(|number| Case::store(space, &format!("web-{number}"), &ranges, &mut rng)),
        );
    }

    let _webhook = Webhook::start(&spaces[0], &[EVERY_NAMESPACE]);
    let held_back: usize = cases.iter().map(Case::check).sum();
    println!("{} pods, with {held_back} requests held back from their targets", cases.len());
    assert!(cases.len() >= 500 && held_back >= 300);
}
