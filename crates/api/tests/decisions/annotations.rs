//! The `plimsoll.dev/` annotations: what is denied, what is suggested, and what is stored.

use plimsoll_api::{
    ClusterWide,
    autoscaler::{ANNOTATIONS, AutoscalerObject, Kind, apply_annotations, review},
    pod::PodObject,
};
use plimsoll_core::{LimitRule, Options, breaker::Failure, update::Resize};
use serde_json::Value;

use crate::scene::{MI, OPEN, Scene, typed};

fn option(name: &str, value: &str) -> Scene {
    Scene::new("Off", "-", "-").option(name, value)
}

/// What follows "did you mean" in the denial, if there is one.
fn suggestion(name: &str, value: &str) -> Option<String> {
    let denial =
        review(Kind::Vertical, &typed(&option(name, value).autoscaler), None, OPEN).errors.pop()?;
    assert_eq!(denial.field, format!("metadata.annotations[plimsoll.dev/{name}]"));
    Some(denial.reason.split_once("did you mean ").unwrap().1.trim_matches(['"', '?']).to_owned())
}

#[test]
fn an_unknown_key_is_denied_with_the_nearest_one() {
    for (wrong, right) in [
        ("memory-limits", "memory-limit"),
        ("learningPeriod", "learning-period"),
        ("maintenance-window", "maintenance-windows"),
        ("percentile-cpu", "cpu-percentile"),
        ("cpu-limit-ceil", "cpu-limit-ceiling"),
    ] {
        assert_eq!(suggestion(wrong, "1"), Some(format!("plimsoll.dev/{right}")));
    }
}

#[test]
fn a_wrong_value_is_denied_with_the_nearest_right_one() {
    for (name, wrong, right) in [
        ("cpu-limit", "keepRatio", "keep-ratio"),
        ("cpu-limit", "ratio=2", "ratio:2"),
        ("cpu-limit", "ratio:0.5", "ratio:1"),
        ("cpu-limit", "1.5", "ratio:1.5"),
        ("memory-limit", "headrom:256Mi", "headroom:256Mi"),
        ("memory-limit", "headroom:256MB", "headroom:256Mi"),
        ("memory-floor", "512m", "512Mi"),
        ("memory-floor", "1,5 GB", "1536Mi"),
        ("cpu-floor", "0.5 cores", "500m"),
        ("cpu-percentile", "95", "0.95"),
        ("cpu-percentile", "p99.9", "0.999"),
        ("margin", "20%", "0.2"),
        ("learning-period", "7", "7d"),
        ("learning-period", "1.5d", "36h"),
        ("sidecars", "Native", "native"),
        ("replacement", "surg", "surge"),
        ("delete-down-pods", "yes", "true"),
        ("maintenance-windows", "Monday-Friday 22-6 Berlin", "Mon-Fri 22:00-06:00 Europe/Berlin"),
        (
            "maintenance-windows",
            "Sat; Sun 01:00-25:00 Europe/Pariss",
            "Sat; Sun 01:00-24:00 Europe/Paris",
        ),
    ] {
        assert_eq!(suggestion(name, wrong).as_deref(), Some(right), "{name}: {wrong}");
    }
}

#[test]
fn whatever_is_suggested_is_accepted() {
    let long = "9".repeat(100_000);
    let odd = [
        "",
        " ",
        "-1",
        "NaN",
        "1e999",
        "é:ü",
        ";",
        "ratio:",
        "headroom:-",
        "0:0-0:0 a b c",
        ".",
        &long,
    ];
    for (annotation, value) in
        ANNOTATIONS.iter().flat_map(|annotation| odd.map(|value| (annotation, value)))
    {
        let Some(meant) = suggestion(annotation.name, value) else { continue };
        assert_eq!(
            suggestion(annotation.name, &meant),
            None,
            "{}: {value:.20} -> {meant:.40}",
            annotation.name
        );
    }
}

#[test]
fn a_wrong_value_that_is_stored_draws_a_warning_and_stops_the_autoscaler() {
    let (wrong, other) = (option("margin", "lots"), option("sidecars", "lots"));
    let (new, old) = (typed(&wrong.autoscaler), typed::<AutoscalerObject>(&wrong.autoscaler));
    let verdict = review(Kind::Vertical, &new, Some(&old), OPEN);
    assert_eq!((verdict.errors.len(), verdict.warnings.len()), (0, 1));
    assert_eq!(review(Kind::Vertical, &typed(&other.autoscaler), Some(&old), OPEN).errors.len(), 1);
    assert!(wrong.stored().model.unwrap_err().to_string().contains("plimsoll.dev/margin"));

    let crossed = option("memory-limit-floor", "2Gi").option("memory-limit-ceiling", "1Gi");
    assert!(crossed.stored().model.unwrap_err().to_string().contains("at least the floor"));
}

#[test]
fn an_annotation_overrides_its_own_default_and_no_other() {
    let flags = [
        ("memory-limit", "ratio:2"),
        ("memory-limit-floor", "1Gi"),
        ("maintenance-windows", "Sun"),
    ];
    let given = |name| flags.iter().find(|flag| flag.0 == name).map(|flag| flag.1);
    let cluster = ClusterWide {
        gates: OPEN,
        defaults: apply_annotations(&Options::default(), |it| given(it.name)).0,
    };
    let scene = option("memory-limit-floor", "0").option("maintenance-windows", "always");
    let stored = typed::<AutoscalerObject>(&scene.autoscaler).into_stored(Kind::Vertical, &cluster);
    let Options { limits, windows, .. } = &*stored.model.unwrap().options;
    assert_eq!((limits.memory, windows.len()), (LimitRule::Ratio(2000).into(), 0));
}

#[test]
fn a_window_goes_by_the_wall_clock_and_a_night_belongs_to_the_day_before() {
    for (windows, time, open) in [
        ("Fri 22:00-06:00", "2026-01-03T05:59:00Z", true),
        ("Fri 22:00-06:00", "2026-01-03T06:00:00Z", false),
        ("Fri 22:00-06:00", "2026-01-02T05:00:00Z", false),
        ("fri-mon", "2026-01-05T23:59:00Z", true),
        ("Fri-Mon", "2026-01-06T00:00:00Z", false),
        ("Tue, Thu; 9:00 - 10:00 Europe/Berlin", "2026-01-02T08:30:00Z", true),
        ("09:00-10:00 Europe/Berlin", "2026-07-03T08:30:00Z", false),
        ("Europe/Berlin", "2026-01-02T12:00:00Z", true),
        ("Sat Pacific/Auckland", "2026-01-02T12:00:00Z", true),
    ] {
        let read =
            option("maintenance-windows", windows).stored().model.unwrap().options.windows.clone();
        assert_eq!(
            read.iter().any(|it| it.is_open(time.parse().unwrap())),
            open,
            "{windows} at {time}"
        );
    }
}

#[test]
fn the_first_format_of_the_notes_opens_whole() {
    let json: Value =
        serde_json::from_str(include_str!("../../../../testdata/formats/autoscaler-notes-v1.json"))
            .unwrap();
    assert_eq!(review(Kind::Vertical, &typed(&json), None, OPEN).errors, []);
    let state = typed::<AutoscalerObject>(&json).into_stored(Kind::Vertical, &OPEN.into()).state;
    assert_eq!(state.breaker.pause.unwrap().failure, Failure::Crashing);
    assert_eq!(state.memory_in_use["app"], 68 * MI);

    let blank = Scene::new("Off", "-", "-").stored();
    for patch in
        [blank.breaker_patch(&state.breaker), blank.memory_in_use_patch(&state.memory_in_use)]
    {
        for (key, written) in patch.unwrap()["metadata"]["annotations"].as_object().unwrap() {
            assert_eq!(*written, json["metadata"]["annotations"][key]);
        }
    }
}

#[test]
fn the_first_format_of_a_generated_autoscaler_and_of_a_reset_opens_whole() {
    let text = include_str!("../../../../testdata/formats/autoscaler-generated-v1-reset.json");
    let json: Value = serde_json::from_str(text).unwrap();
    assert_eq!(review(Kind::Vertical, &typed(&json), None, OPEN).errors, []);
    let stored = typed::<AutoscalerObject>(&json).into_stored(Kind::Vertical, &OPEN.into());
    assert_eq!(stored.generated.unwrap().policy, "all");
    assert_eq!(stored.state.reset_at.unwrap().to_string(), "2026-01-02T12:00:00Z");
}

#[test]
fn the_first_format_of_the_last_resize_opens_whole() {
    let json: Value =
        serde_json::from_str(include_str!("../../../../testdata/formats/pod-last-resize-v1.json"))
            .unwrap();
    let pod = typed::<PodObject>(&json).into_known();
    let again = pod.after_resize(&Resize::default(), false, pod.state.last_resize.unwrap().at);
    assert_eq!(again["metadata"]["annotations"], json["metadata"]["annotations"]);
}

#[test]
fn the_manual_has_an_example_of_each_annotation() {
    let manual = include_str!("../../../../docs/annotations.md");
    for annotation in ANNOTATIONS {
        let key = format!("plimsoll.dev/{}: ", annotation.name);
        let example =
            manual.split_once(&key).unwrap_or_else(|| panic!("{key}")).1.lines().next().unwrap();
        let value = example.split('#').next().unwrap().trim().trim_matches('"');
        assert_eq!(suggestion(annotation.name, value), None, "{key}{value}");
    }
}
