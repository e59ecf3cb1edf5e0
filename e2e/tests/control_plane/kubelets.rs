//! Usage straight from kubelets.

use std::fs;

use axum::{Router, routing::get};
use plimsoll_e2e::{block_on, eventually, node};
use serde_json::{Value, json};

use crate::{
    lab::{
        Lab, Space, Usage,
        objects::{autoscaler, with, workload},
    },
    recommender::TARGET,
};

fn deploy_on(space: &Space<'_>, node: &str) {
    let usage = json!({ "simulated-node/cpu": "295m", "simulated-node/memory": "500Mi" });
    let template = json!({ "metadata": { "annotations": usage }, "spec": { "nodeName": node } });
    space
        .create(with(workload("Deployment", node, 1), json!({ "spec": { "template": template } })));
    space.create(autoscaler(node, json!({})));
}

#[test]
fn auto_takes_the_kubelets_only_while_no_metrics_api_is_registered_and_waits_for_no_slow_node() {
    let lab = Lab::bare();
    lab.install_crds();
    let space = Space::within(&lab);
    let hanging = Router::new().route("/metrics/resource", get(std::future::pending::<()>));
    block_on(async {
        let port = node::serve(
            hanging,
            &lab.cluster.path("pki/localhost.crt"),
            &lab.cluster.path("pki/localhost.key"),
        )
        .await;
        node::register(&lab.api.client, "hanging", port.unwrap()).await.unwrap();
    });
    deploy_on(&space, "simulated");
    deploy_on(&space, "hanging");

    let recommender = space.start("recommender", &[]);
    assert_eq!(space.await_target("simulated"), TARGET);
    let message = || {
        space.condition("hanging", "RecommendationProvided").unwrap_or_default()["message"]
            .to_string()
    };
    eventually("the slow node to be named", || {
        message().contains("the kubelet of hanging failed").then_some(())
    });

    space.set_usage(Usage::Failing);
    lab.metrics.register(&lab.api);
    space.await_condition("simulated", "RecommendationHeld", "the metrics API failed");
    lab.api.delete("/api/v1/namespaces/kube-system/services/metrics");
    space.await_condition("simulated", "RecommendationHeld", "(503)");
    recommender.await_passes(2);
    assert_eq!(recommender.log().matches("reading usage from the kubelets").count(), 1);
}

#[test]
fn a_kubelets_certificate_is_verified_unless_that_is_switched_off() {
    let space = Space::new();
    deploy_on(&space, "simulated");
    let stranger = tempfile::NamedTempFile::new().unwrap();
    fs::write(
        &stranger,
        rcgen::generate_simple_self_signed(["stranger".to_owned()]).unwrap().cert.pem(),
    )
    .unwrap();
    let ca = format!("--kubelet-certificate-authority={}", stranger.path().display());

    let strict = space.start("recommender", &["--usage-source=kubelet", &ca]);
    let names_the_flag =
        |condition: &Value| condition["message"].to_string().contains("--kubelet-insecure-tls");
    eventually("a refusal", || {
        space.condition("simulated", "RecommendationProvided").filter(names_the_flag)
    });
    assert_eq!(space.target("simulated"), (None, None));
    drop(strict);

    let _lax =
        space.start("recommender", &["--usage-source=kubelet", &ca, "--kubelet-insecure-tls"]);
    assert_eq!(space.await_target("simulated"), TARGET);
}
