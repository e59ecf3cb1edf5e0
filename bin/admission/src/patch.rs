//! The JSON patch that sizes a pod, and the annotations that say what it did.

use std::iter::zip;

use json_patch::{AddOperation, PatchOperation, jsonptr::PointerBuf};
use plimsoll_api::{
    Labels,
    pod::{self, PodObject, ResourceParents},
};
use plimsoll_core::{
    Autoscaler, PerResource, Recommendation, Resource,
    fit::{Reason, Sizing, Surroundings, fit},
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

/// The API server refuses a pod whose annotations come to more than this.
const MOST_ANNOTATION_BYTES: usize = 256 << 10;

/// `json` is the text that `pod` was parsed from.
pub(crate) fn for_pod(
    pod: &PodObject,
    json: &RawValue,
    autoscaler: &Autoscaler,
    recommendation: &Recommendation,
    surroundings: &Surroundings,
) -> Vec<PatchOperation> {
    let spec = pod.spec();
    let fitted = fit(&spec, recommendation, autoscaler, surroundings);
    let (mut patch, mut updates) = (Vec::new(), Vec::new());
    for (index, (sizings, parents)) in zip(&fitted.containers, pod.resource_parents()).enumerate() {
        if Resource::ALL.iter().any(|&resource| sizings[resource].request.is_some()) {
            patch.extend(set_resources(&index.to_string(), sizings, parents));
            updates.push(format!("container {index}: {}", notes(sizings).join(", ")));
        }
    }

    let mut annotations = vec![(pod::OBSERVED_CONTAINERS, pod::observed_containers(&spec))];
    if !updates.is_empty() {
        annotations.push((
            pod::UPDATES,
            format!("Pod resources updated by {}: {}", autoscaler.name, updates.join("; ")),
        ));
        annotations.push((pod::ORIGINAL_RESOURCES, pod::original_resources(&spec)));
    }
    if has_room_for(&annotations, json) {
        if !pod.has_annotations() {
            patch.push(add(["metadata", "annotations"], json!({})));
        }
        patch.extend(
            annotations
                .into_iter()
                .map(|(key, value)| add(["metadata", "annotations", key], value.into())),
        );
    }
    patch
}

pub(crate) fn add<'a>(path: impl IntoIterator<Item = &'a str>, value: Value) -> PatchOperation {
    PatchOperation::Add(AddOperation { path: PointerBuf::from_tokens(path), value })
}

fn set_resources(
    index: &str,
    sizings: &PerResource<Sizing>,
    parents: ResourceParents,
) -> Vec<PatchOperation> {
    let at = |tail: &[&str], value| {
        add(["spec", "containers", index, "resources"].iter().chain(tail).copied(), value)
    };
    let mut patch = Vec::new();
    if !parents.resources {
        patch.push(at(&[], json!({})));
    }
    let requests = PerResource::from_fn(|resource| sizings[resource].request);
    let limits = PerResource::from_fn(|resource| sizings[resource].limit);
    for (side, exists, amounts) in
        [("requests", parents.requests, requests), ("limits", parents.limits, limits)]
    {
        if !exists && amounts.present().next().is_some() {
            patch.push(at(&[side], json!({})));
        }
        for (resource, amount) in amounts.present() {
            patch.push(at(&[side, resource.name()], resource.quantity(amount).to_string().into()));
        }
    }
    patch
}

/// The caps, then remarks on limits, then the values set. Tools match on these words.
fn notes(sizings: &PerResource<Sizing>) -> Vec<String> {
    let each = || Resource::ALL.into_iter().map(|resource| (resource, &sizings[resource]));
    let caps = each().flat_map(|(resource, sizing)| {
        sizing
            .reasons
            .iter()
            .filter_map(move |&reason| Some(format!("{resource} capped to {}", cap(reason)?)))
    });
    let sets_a_limit = each().any(|(_, sizing)| sizing.limit.is_some());
    let remarks = each().filter(|_| sets_a_limit).filter_map(|(resource, sizing)| {
        Some(format!(
            "{resource}: {}",
            sizing.reasons.iter().rev().find_map(|&reason| remark(reason))?
        ))
    });
    let requests = each()
        .filter(|(_, sizing)| sizing.request.is_some())
        .map(|(resource, _)| format!("{resource} request"));
    let limits = each()
        .filter(|(_, sizing)| sizing.limit.is_some())
        .map(|(resource, _)| format!("{resource} limit"));
    caps.chain(remarks).chain(requests).chain(limits).collect()
}

fn cap(reason: Reason) -> Option<&'static str> {
    match reason {
        Reason::MinAllowed => Some("minAllowed"),
        Reason::MaxAllowed => Some("maxAllowed"),
        Reason::ContainerLimit => Some("container limit"),
        Reason::ContainerRangeMin => Some("fit Min in container LimitRange"),
        Reason::ContainerRangeMax => Some("fit Max in container LimitRange"),
        Reason::ContainerRangeRatio => Some("fit MaxLimitRequestRatio in container LimitRange"),
        _ => None,
    }
}

fn remark(reason: Reason) -> Option<&'static str> {
    match reason {
        Reason::NoLimitToScale => Some("limit NOT set since originalLimit is nil or 0"),
        Reason::NotControlled | Reason::NotRecommended => {
            Some("limit NOT set since recommendedRequest is nil or 0")
        }
        Reason::LimitSaturated => {
            Some("failed to keep limit to request ratio; capping limit to int64")
        }
        Reason::RatioGivenUp => Some("limit to request ratio given up to keep the pod valid"),
        Reason::NothingValid => Some("left as submitted since no other value is valid"),
        _ => None,
    }
}

fn has_room_for(annotations: &[(&str, String)], pod: &RawValue) -> bool {
    #[derive(Deserialize)]
    struct Pod {
        metadata: Metadata,
    }

    #[derive(Deserialize)]
    struct Metadata {
        annotations: Option<Labels>,
    }

    let added: usize = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
    // Annotations are part of the pod's JSON, so an ordinary pod need not have them counted.
    added + pod.get().len() <= MOST_ANNOTATION_BYTES
        || serde_json::from_str::<Pod>(pod.get()).is_ok_and(|pod| {
            let present = pod.metadata.annotations.into_iter().flatten();
            added + present.map(|(key, value)| key.len() + value.len()).sum::<usize>()
                <= MOST_ANNOTATION_BYTES
        })
}
