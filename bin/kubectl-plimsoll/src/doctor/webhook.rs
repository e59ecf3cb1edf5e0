//! Whether the API server calls the webhook.
//!
//! Only the API server can tell, since only it has to reach the webhook and trust its certificate.
//! So it is sent an autoscaler as a dry run, which the webhook alone gives an update policy.

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhook, MutatingWebhookConfiguration, ServiceReference},
    core::v1::Namespace,
    discovery::v1::EndpointSlice,
};
use kube::{
    ResourceExt,
    api::{ListParams, PostParams},
    core::{ApiResource, Selector, SelectorExt},
};
use plimsoll_api::autoscaler::Kind;
use plimsoll_cluster::{describe, reader::requests, status_code};
use serde_json::{Value, json};

use super::{CheckResult, certificate};
use crate::cluster::{Cluster, briefly};

const NO_ANSWER: &str = "Check that admission is running, that no firewall or NetworkPolicy blocks \
    the API server from its port, and that its certificate is unexpired, names the Service and is \
    signed by the registered CA. Search the API server's log for \"Failed calling webhook\"";

pub(super) async fn check(
    cluster: &Cluster,
    scope: Option<&str>,
) -> anyhow::Result<Vec<CheckResult>> {
    let all: Vec<MutatingWebhookConfiguration> =
        cluster.list(&ApiResource::erase::<MutatingWebhookConfiguration>(&()), None).await?;
    let mut namespaces: Vec<Namespace> =
        cluster.list(&ApiResource::erase::<Namespace>(&()), None).await?;
    namespaces.retain(|each| {
        scope.is_none_or(|only| each.name_any() == only)
            && each.metadata.deletion_timestamp.is_none()
    });
    namespaces.sort_by_key(|each| each.name_any() != cluster.namespace);
    let served = namespaces.iter().find_map(|namespace| {
        let hooks: Vec<_> = all.iter().filter_map(|each| webhook_in(each, namespace)).collect();
        (!hooks.is_empty()).then(|| (namespace.name_any(), hooks))
    });
    let Some((namespace, hooks)) = served else {
        let scope = scope.unwrap_or("any namespace");
        return Ok(vec![CheckResult::failure(
            format!("No webhook is registered for {scope}, so no new pod is sized"),
            "Install the chart with admission.enabled=true, and check that it does not ignore the namespace",
        )]);
    };

    let mut results = Vec::new();
    if let [(one, _), (other, _), ..] = hooks.as_slice() {
        results.push(CheckResult::failure(
            format!("Both {one} and {other} size the pods of {namespace}"),
            "Stop the other autoscaler's admission, then: kubectl delete mutatingwebhookconfiguration NAME",
        ));
    }
    for (name, hook) in &hooks {
        let bundle = hook.client_config.ca_bundle.as_ref().map_or(&[][..], |bundle| &bundle.0);
        results.push(certificate::evaluate(name, bundle, Timestamp::now()));
        if let Some(service) = &hook.client_config.service {
            let result = endpoints(cluster, service).await;
            results.push(result.unwrap_or_else(|error| CheckResult::unchecked(&error)));
        }
    }
    results.push(probe(cluster, &namespace).await);
    Ok(results)
}

/// Its name and its entry for autoscalers, if it takes pods too, and both in this namespace.
fn webhook_in<'a>(
    configuration: &'a MutatingWebhookConfiguration,
    namespace: &Namespace,
) -> Option<(String, &'a MutatingWebhook)> {
    let webhook_for = |plural: &str| {
        configuration.webhooks.iter().flatten().find(|hook| {
            let selector = Selector::try_from(hook.namespace_selector.clone().unwrap_or_default());
            let mut resources =
                hook.rules.iter().flatten().flat_map(|rule| rule.resources.iter().flatten());
            resources.any(|each| each == plural)
                && selector.is_ok_and(|selector| selector.matches(namespace.labels()))
        })
    };
    webhook_for("pods")?;
    Some((configuration.name_any(), webhook_for(&Kind::Vertical.api_resource().plural)?))
}

async fn endpoints(cluster: &Cluster, service: &ServiceReference) -> anyhow::Result<CheckResult> {
    let ServiceReference { namespace, name, .. } = service;
    let resource = ApiResource::erase::<EndpointSlice>(&());
    let of_service = ListParams::default().labels(&format!("kubernetes.io/service-name={name}"));
    let slices = cluster.reader.list::<Value>(&resource, Some(namespace), of_service).await;
    let slices = slices.map_err(briefly).context("cannot list endpointslices")?;
    let mut endpoints = slices.iter().filter_map(|slice| slice["endpoints"].as_array()).flatten();
    // An absent `ready` means ready: https://github.com/kubernetes/api/blob/master/discovery/v1/types.go
    if endpoints.any(|endpoint| endpoint["conditions"]["ready"] != false) {
        return Ok(CheckResult::ok(format!("The Service {namespace}/{name} has a ready pod")));
    }
    Ok(CheckResult::failure(
        format!("The Service {namespace}/{name} has no ready pod"),
        format!(
            "See why with kubectl -n {namespace} get service,pods. If what served it was uninstalled, delete its webhook configuration"
        ),
    ))
}

async fn probe(cluster: &Cluster, namespace: &str) -> CheckResult {
    let resource = Kind::Vertical.api_resource();
    let autoscaler = json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": { "generateName": "plimsoll-doctor-" },
        "spec": { "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "plimsoll-doctor" } },
    });
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    let request =
        requests(&resource, Some(namespace)).create(&dry_run, autoscaler.to_string().into());
    match cluster.reader.send::<Value>(request).await {
        Ok(answer) if answer["spec"]["updatePolicy"].is_object() => CheckResult::ok(format!(
            "The API server reaches the webhook and trusts its certificate (a dry run in {namespace})"
        )),
        Ok(_) => CheckResult::failure(
            "The API server gets no answer from the webhook, so new pods are not sized",
            NO_ANSWER,
        ),
        Err(error) if describe(&error).contains("failed calling webhook") => {
            CheckResult::failure(describe(&error), NO_ANSWER)
        }
        Err(error) if status_code(&error) == Some(404) => CheckResult::warning(
            "Not checked: whether the webhook answers",
            "Install the CRDs first",
        ),
        Err(error) => {
            CheckResult::unchecked(&briefly(error).context("a dry run of an autoscaler failed"))
        }
    }
}
