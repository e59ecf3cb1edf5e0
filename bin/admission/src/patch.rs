//! The JSON patch that sizes a pod, and the annotations that say what it did.

use std::iter::zip;

use json_patch::{AddOperation, PatchOperation, jsonptr::PointerBuf};
use plimsoll_api::{
    Labels,
    pod::{self, PodObject, ResourceParents},
};
use plimsoll_core::{
    Autoscaler, PerResource, PodSpec, Recommendation, Resource, Role, Sidecars,
    fit::{Boosted, Fit, Reason, Sizing, Surroundings, boost, fit},
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

/// The API server refuses a pod whose annotations come to more than this.
const MOST_ANNOTATION_BYTES: usize = 256 << 10;

type Annotations = Vec<(String, String)>;

/// What a pod is sized by.
pub(crate) struct Order<'a> {
    pub(crate) autoscaler: &'a Autoscaler,
    pub(crate) recommendation: &'a Recommendation,
    pub(crate) surroundings: &'a Surroundings,
    pub(crate) most_boost: Option<i64>,
}

impl Order<'_> {
    /// `json` is the text that `pod` was parsed from.
    pub(crate) fn patch(&self, pod: &PodObject, json: &RawValue) -> Vec<PatchOperation> {
        let spec = pod.spec();
        let base = fit(&spec, self.recommendation, self.autoscaler, self.surroundings);
        let boosted = boost(&spec, &base, self.autoscaler, self.most_boost, self.surroundings);
        let annotations = self.annotations(pod, &spec, &boosted);
        // Only its annotation would ever end a boost.
        if !has_room_for(&annotations, json) {
            return set_all_resources(pod, &base).collect();
        }
        let parent = (!pod.has_annotations()).then(|| add(["metadata", "annotations"], json!({})));
        let each = (annotations.into_iter())
            .map(|(key, value)| add(["metadata", "annotations", &key], value.into()));
        set_all_resources(pod, &boosted.fit).chain(parent).chain(each).collect()
    }

    fn annotations(&self, pod: &PodObject, spec: &PodSpec, boosted: &Boosted) -> Annotations {
        let containers =
            zip(&spec.containers, zip(&boosted.fit.containers, pod.resource_parents()));
        let updates: Vec<String> = containers
            .filter(|(_, (sizings, _))| is_sized(sizings))
            .map(|(container, (sizings, ResourceParents { index, .. }))| {
                let sort =
                    if container.role == Role::Main { "container" } else { "init container" };
                format!("{sort} {index}: {}", notes(sizings).join(", "))
            })
            .collect();

        let mut annotations =
            vec![(pod::OBSERVED_CONTAINERS.into(), pod::observed_containers(spec))];
        if !updates.is_empty() {
            let by = &self.autoscaler.name;
            let text = format!("Pod resources updated by {by}: {}", updates.join("; "));
            annotations.push((pod::UPDATES.into(), text));
        }
        // Nothing else tells the init containers that were seen from those injected later.
        if !updates.is_empty() || self.autoscaler.tuning.sidecars != Sidecars::default() {
            annotations.push((pod::ORIGINAL_RESOURCES.into(), pod::original_resources(spec)));
        }
        let raised = boosted.containers.iter().filter_map(|name| spec.container(name));
        annotations.extend(raised.map(pod::boost_annotation));
        annotations
    }
}

fn is_sized(sizings: &PerResource<Sizing>) -> bool {
    Resource::ALL.iter().any(|&resource| sizings[resource].request.is_some())
}

fn set_all_resources(pod: &PodObject, fit: &Fit) -> impl Iterator<Item = PatchOperation> {
    let sized = zip(&fit.containers, pod.resource_parents()).filter(|(it, _)| is_sized(it));
    sized.flat_map(|(sizings, parents)| set_resources(sizings, parents))
}

pub(crate) fn add<'a>(path: impl IntoIterator<Item = &'a str>, value: Value) -> PatchOperation {
    PatchOperation::Add(AddOperation { path: PointerBuf::from_tokens(path), value })
}

fn set_resources(sizings: &PerResource<Sizing>, parents: ResourceParents) -> Vec<PatchOperation> {
    let index = parents.index.to_string();
    let at = |tail: &[&str], value| {
        add(["spec", parents.list, &index, "resources"].iter().chain(tail).copied(), value)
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
        Reason::PodResources => Some("fit pod-level resources"),
        Reason::Quota => Some("fit ResourceQuota"),
        Reason::Node => Some("fit the largest node"),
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
        Reason::LimitFloor => Some("limit raised to its floor"),
        Reason::LimitCeiling => Some("limit capped to its ceiling"),
        Reason::NothingValid => Some("left as submitted since no other value is valid"),
        _ => None,
    }
}

fn has_room_for(annotations: &Annotations, pod: &RawValue) -> bool {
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
