//! The profiles, the rule `raise-only` and the minimum of history.

use plimsoll_api::{
    ClusterWide,
    autoscaler::{AutoscalerObject, Kind, apply_annotations},
};
use plimsoll_core::{
    Options,
    Resource::{Cpu, Memory},
    fit::{Reason, boost, fit},
};
use serde_json::json;

use crate::scene::{MI, OPEN, Scene, now, resources, typed};

type Values<'a> = &'a [(&'a str, &'a str)];

fn options(flags: Values<'_>, annotations: Values<'_>) -> Options {
    let given = |name| flags.iter().find(|flag| flag.0 == name).map(|flag| flag.1);
    let (defaults, errors) = apply_annotations(&Options::default(), |spec| given(spec.name));
    assert_eq!(errors, []);
    let blank = Scene::new("Off", "-", "-");
    let scene = annotations.iter().fold(blank, |scene, (name, value)| scene.option(name, value));
    let object = typed::<AutoscalerObject>(&scene.autoscaler);
    let stored = object.into_stored(Kind::Vertical, &ClusterWide { gates: OPEN, defaults });
    Options::clone(&stored.model.unwrap().options)
}

#[test]
fn a_profile_is_the_same_as_its_annotations() {
    let spelled_out = [
        ("cpu-limit", "raise-only"),
        ("memory-limit", "raise-only"),
        ("keep-heap", "true"),
        ("floors-raise-requests", "false"),
        ("follow-pressure", "true"),
        ("min-history", "1d"),
        ("largest-step", "0.3"),
        ("canary-period", "10m"),
        ("resize-single-replica", "true"),
        ("respect-do-not-disrupt", "true"),
    ];
    let (safe, vpa) = ([("profile", "safe")], [("profile", "vpa")]);
    assert_eq!(options(&[], &safe), options(&[], &spelled_out));
    assert_eq!(options(&safe, &[]), options(&[], &spelled_out));
    assert_eq!(options(&safe, &vpa), Options::default());
}

#[test]
fn the_setting_nearest_to_the_autoscaler_wins() {
    let (safe, step) = (("profile", "safe"), |value| ("largest-step", value));
    let cases: [(Values<'_>, Values<'_>, f64); 5] = [
        (&[safe], &[], 0.3),
        (&[step("0.5"), safe], &[], 0.5),
        (&[step("0.5")], &[safe], 0.3),
        (&[step("0.5")], &[safe, step("0.1")], 0.1),
        (&[safe], &[step("0.1")], 0.1),
    ];
    for (flags, annotations, expected) in cases {
        assert_eq!(options(flags, annotations).largest_step, expected, "{flags:?} {annotations:?}");
    }
    assert_eq!(options(&[("margin", "0.5")], &[safe]).margin, Some(0.5));
}

fn raise_only(mode: &str, sizes: &str, target: &str) -> Scene {
    let scene = Scene::new(mode, sizes, target);
    scene.option("cpu-limit", "raise-only").option("memory-limit", "raise-only")
}

#[test]
fn raise_only_lets_a_limit_fall_only_in_a_guaranteed_pod() {
    for (submitted, target, expected) in [
        ("500m/1 800Mi/800Mi", "100m 250Mi", "100m/1 250Mi/800Mi"),
        ("500m/1 400Mi/800Mi", "1 1Gi", "1/2 1Gi/2Gi"),
        ("500m 800Mi", "100m 1Gi", "100m/- 1Gi/-"),
        ("500m/500m 800Mi/800Mi", "100m 250Mi", "100m/100m 250Mi/250Mi"),
        ("500m/500m 800Mi/800Mi", "100m 1Gi", "100m/100m 1Gi/1Gi"),
    ] {
        let mut scene = raise_only("InPlace", submitted, target);
        scene.in_use.insert("app".into(), 50 * MI);
        assert_eq!(scene.created(), [expected]);
        assert_eq!(scene.verdict(), format!("resize app to {expected}"));
    }
    assert_eq!(raise_only("Initial", "1/2 1Gi", "100m").caps(Cpu), [Reason::RaiseOnly]);
}

#[test]
fn raise_only_keeps_a_raised_limit_in_place_but_not_for_a_new_pod() {
    let submitted = json!({ "app": resources("100m/200m 400Mi/800Mi") });
    let scene = raise_only("InPlace", "1/2 1Gi/2Gi", "50m 500Mi")
        .annotated("plimsoll.dev/original-resources", submitted);
    assert_eq!(scene.verdict(), "resize app to 50m/2 500Mi/2Gi");
    assert_eq!(scene.created(), ["50m/200m 500Mi/1000Mi"]);
}

#[test]
fn under_raise_only_the_request_gives_way_and_not_the_limit() {
    let idle = || raise_only("Initial", "500m 800Mi/800Mi", "100m 100Mi");
    for kind in ["Container", "Pod"] {
        let range = json!({ "type": kind, "maxLimitRequestRatio": { "memory": "2" } });
        assert_eq!(idle().limit_range(range).created(), ["100m/- 400Mi/800Mi"], "{kind}");
    }
    assert_eq!(idle().option("memory-limit-ceiling", "512Mi").created(), ["100m/- 100Mi/800Mi"]);
    assert_eq!(idle().option("memory-limit-floor", "1Gi").caps(Memory), [Reason::LimitFloor]);
}

#[test]
fn a_boost_keeps_the_limit_under_raise_only_and_its_end_takes_back_what_it_added() {
    let with_boost = |mut scene: Scene| {
        let cpu = json!({ "type": "Factor", "factor": 3, "durationSeconds": 0 });
        scene.autoscaler["spec"]["startupBoost"] = json!({ "cpu": cpu });
        scene
    };
    let new = with_boost(raise_only("Initial", "1/2 1Gi", "100m 1Gi"));
    let (stored, spec) = (new.stored(), new.known().state.submitted);
    let model = stored.model.unwrap();
    let base = fit(&spec, &stored.recommendation, &model, &new.constraints);
    let cpu = &boost(&spec, &base, &model, None, &new.constraints).fit.containers[0].cpu;
    assert_eq!((cpu.request, cpu.limit), (Some(300), Some(2000)));

    let boosted = with_boost(raise_only("Recreate", "900m/1800m 1Gi", "50m 1Gi"))
        .annotated("vpaCpuStartupBoost/app", resources("100m/200m 1Gi"));
    assert_eq!(boosted.verdict(), "resize app to 50m/200m 1Gi/-");
}

#[test]
fn under_a_minimum_of_history_pods_are_sized_only_on_the_recommenders_word() {
    for (min_history, learning, verdict) in [
        ("1h", None, "Learning"),
        ("1h", Some("True"), "Learning"),
        ("1h", Some("False"), "evict"),
        ("0s", None, "evict"),
    ] {
        let mut scene =
            Scene::new("Recreate", "100m 1Gi", "1 1Gi").option("min-history", min_history);
        let conditions = learning.map(|status| json!([{ "type": "Learning", "status": status }]));
        scene.autoscaler["status"]["conditions"] = json!(conditions);
        assert_eq!(scene.verdict(), verdict, "{min_history} {learning:?}");
        assert_eq!(scene.stored().model.unwrap().applies_at(now()), verdict == "evict");
        assert_eq!(scene.killed(0, 2, 1).crashed().verdict(), verdict);
    }
}
