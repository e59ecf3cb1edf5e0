//! Replicas ahead of the load: by a forecast that starts from Prometheus, and by a schedule.

use jiff::{SignedDuration, Timestamp};
use plimsoll_e2e::{
    eventually,
    prometheus::{History, Prometheus},
    repository,
};
use serde_json::{Value, json};

use crate::{
    lab::{
        Lab, MI, Space, Usage, Webhook,
        adapter::{Adapter, EXTERNAL, Item},
        objects::{name, with, workload},
    },
    multidim::{AT_ONCE, MPAS, WARM, await_reason, deploy, replicas},
    plugin::document,
};

const REPLICAS: &str = "plimsoll_forecast_replicas";

/// A week in which the pods of `stepping` get twenty times their load for two hours each day, from
/// two minutes after the present time. Those of `flat` do not. In the cluster the step never comes.
fn a_week(space: &Space<'_>, stepping: &str, flat: &str) -> Prometheus {
    let mut history =
        History::new(SignedDuration::from_hours(7 * 24), SignedDuration::from_mins(1));
    for (app, busy) in [(stepping, 1.0), (flat, 0.05)] {
        for pod in space.pods(app) {
            let labels =
                format!(r#"namespace="{}",pod="{}",container="app""#, space.name, name(&pod));
            history.container(&labels, |age| {
                let since_step = (-age.as_mins() - 2).rem_euclid(24 * 60);
                Some((if since_step < 120 && age.as_hours() > 0 { busy } else { 0.05 }, 50e6))
            });
        }
    }
    Prometheus::start(&history)
}

fn await_replicas(space: &Space<'_>, name: &str, count: u32) {
    eventually(&format!("{count} replicas"), || (replicas(space, name) == count).then_some(()));
}

fn scale(space: &Space<'_>, name: &str, count: u32) {
    space.patch("Deployment", name, json!({ "spec": { "replicas": count } }));
}

#[test]
#[cfg_attr(not(has_prometheus), ignore = "needs Prometheus")]
fn a_deployment_is_scaled_before_its_daily_step_also_after_a_restart() {
    let space = Space::new().of_kind(MPAS);
    for app in ["web", "flat"] {
        deploy(&space, app, 2, json!({}));
        space.apply_annotations(app, json!({ "forecast": "true" }));
    }
    space.set_usage(Usage::Steady(10, 50 * MI));
    let prometheus = a_week(&space, "web", "flat");
    let _updater = space.start("updater", &[]);
    let mut recommender = space.start("recommender", &[WARM, AT_ONCE, &prometheus.flag()]);

    await_replicas(&space, "web", 6);
    await_reason(&space, "web", "ScalingActive", "ForecastFloor");
    space.await_condition("web", "Forecasting", "forecast is used: its error is");
    await_reason(&space, "flat", "Forecasting", "NoBetterThanReacting");
    assert_eq!(replicas(&space, "flat"), 2);
    assert_eq!(recommender.metric(REPLICAS, r#"name="flat""#), 0.0);

    recommender.stop();
    drop(prometheus);
    let day = document(&space, &["explain", "deployment/web"])["comingDay"].take();
    let floors = day["hours"].as_array().unwrap().iter().map(|hour| &hour["forecastReplicas"]);
    let floors = Vec::from_iter(floors.map(|floor| floor.as_u64().unwrap()));
    assert_eq!((floors.len(), floors[1], floors[12]), (24, 37, 2), "{day}");

    scale(&space, "web", 2);
    let mut recommender = space.start("recommender", &[WARM, AT_ONCE]);
    await_replicas(&space, "web", 6);
    let with_load = || {
        let all = space.api.get(&space.path("MultidimPodAutoscalerCheckpoint")).to_string();
        all.matches("\"plimsoll.dev/load-history").count()
    };
    assert_eq!(with_load(), 2);

    space.apply_annotations("web", json!({ "forecast": "false" }));
    await_replicas(&space, "web", 2);
    eventually("no condition", || space.condition("web", "Forecasting").is_none().then_some(()));
    recommender.stop();
    assert_eq!(with_load(), 1);
}

#[test]
#[cfg_attr(not(has_prometheus), ignore = "needs Prometheus")]
fn the_examples_hpa_follows_the_forecast_and_is_not_edited() {
    let lab = Lab::complete();
    let (adapter, space) = (Adapter::start(&lab, &[EXTERNAL]), Space::within(&lab));
    space.create(workload("Deployment", "shop", 2));
    space.running("shop", 2);
    space.set_usage(Usage::Steady(10, 50 * MI));
    let example = std::fs::read_to_string(repository("examples/forecast-hpa.yaml")).unwrap();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&example).unwrap();
    let hpa = Vec::from_iter(objects.into_iter().map(|object| space.create(object))).remove(1);
    let prometheus = a_week(&space, "shop", "none");
    let recommender = space.start("recommender", &[&prometheus.flag()]);

    let labels = format!(r#"kind="Deployment",name="shop",namespace="{}""#, space.name);
    eventually("the HPA to follow", || {
        let floor = recommender.try_metric(REPLICAS, &labels)?.to_string();
        let item =
            Item::external(REPLICAS, &floor).label("kind", "Deployment").label("name", "shop");
        adapter.set(&space.name, vec![item]);
        (replicas(&space, "shop") == 6).then_some(())
    });
    assert!(recommender.metric("plimsoll_forecast_cpu_cores", &labels) > 0.2);
    assert_eq!(space.try_get("HorizontalPodAutoscaler", "shop").unwrap()["spec"], hpa["spec"]);
}

#[test]
fn a_schedule_is_a_floor_within_its_window_and_the_range() {
    let space = Space::new().of_kind(MPAS);
    let _webhook = Webhook::start(&space, &[]);
    deploy(&space, "web", 2, json!({}));
    space.set_usage(Usage::Steady(10, 50 * MI));
    let _components = (space.start("recommender", &[WARM, AT_ONCE]), space.start("updater", &[]));
    let later = (Timestamp::now() + SignedDuration::from_hours(72)).strftime("%a");

    for (schedule, count) in [
        (format!("Mon-Sun=4; {later}=5"), 4),
        ("00:00-24:00=50".into(), 6),
        (format!("{later}=5"), 2),
    ] {
        space.apply_annotations("web", json!({ "replica-schedule": schedule }));
        await_replicas(&space, "web", count);
    }
    let mut wrong = space.try_get(MPAS, "web").unwrap();
    wrong["metadata"] =
        json!({ "name": "other", "annotations": { "plimsoll.dev/replica-schedule": "Sat 4" } });
    let refusal = space.dry_run(&with(wrong, json!({ "status": null }))).unwrap_err();
    assert!(format!("{refusal:?}").contains("Sat=4"), "{refusal:?}");
}

#[test]
fn a_decision_is_applied_once_and_not_when_it_is_old() {
    let space = Space::new().of_kind(MPAS);
    deploy(&space, "web", 2, json!({}));
    let decide = |age: i64| {
        let time = format!("{:.0}", Timestamp::now() - SignedDuration::from_secs(age));
        let status = json!({ "currentReplicas": 2, "desiredReplicas": 4, "decisionTime": time });
        space.api.patch(&format!("{}/web/status", space.path(MPAS)), &json!({ "status": status }));
    };
    let mut updater = space.start("updater", &[]);
    updater.await_passes(2);
    decide(600);
    assert!(
        space.await_event("FailedRescale")["message"].as_str().unwrap().contains("over 5m old")
    );
    assert_eq!(replicas(&space, "web"), 2);
    decide(30);
    await_replicas(&space, "web", 4);

    updater.stop();
    scale(&space, "web", 2);
    let updater = space.start("updater", &[]);
    updater.await_passes(4);
    assert_eq!(replicas(&space, "web"), 2);

    // A recommender renews the decision that it still stands by.
    space.apply_annotations("web", json!({ "replica-schedule": "Mon-Sun=4" }));
    let _recommender = space.start("recommender", &[]);
    await_replicas(&space, "web", 4);
}
