//! The words of the updater's Events and conditions.

use std::collections::BTreeSet;

use jiff::Timestamp;
use plimsoll_api::{
    autoscaler::{ConditionType, ConditionUpdate},
    pause::PauseScope,
};
use plimsoll_core::{
    Container, Pod, Recommendation, Resource,
    breaker::Pause,
    container_in,
    fit::Reason,
    message::list,
    trial::{Ceiling, Floor},
    update::{Action, AutoscalerSnapshot, Update, WorkloadPlan},
};

/// What happened, from which values to which, and why.
pub(crate) fn update(
    name: &str,
    pod: &Pod,
    update: &Update,
    recommendation: &Recommendation,
) -> String {
    let mut message = match update.action {
        Action::Resize(_) => format!("Resized pod {name} in place"),
        Action::Surge => format!("Started a rollout to resize pod {name}"),
        Action::Evict { .. } if update.deleted => {
            format!("Deleted pod {name}, which was down, despite its disruption budget")
        }
        Action::Evict { .. } => format!("Evicted pod {name} to resize it"),
    };
    let changes = update.containers.iter().filter_map(|new| changes(pod, new, recommendation));
    let changes: Vec<String> = changes.collect();
    if !changes.is_empty() {
        message += &format!(": {}", list(changes, "; "));
    }
    format!("{message}. Reason: {}", update.reason())
}

/// `None` if no request or limit of the container changes.
fn changes(pod: &Pod, new: &Container, recommendation: &Recommendation) -> Option<String> {
    let running = pod.container(&new.name)?;
    let (old, old_limits) = (running.requests.amounts(), running.limits.amounts());
    let display = |resource: Resource, amount: Option<i64>| {
        amount.map_or("none".to_owned(), |amount| resource.display(amount))
    };
    let recommended = recommendation.container(&new.name);
    let mut parts = Vec::new();
    for (resource, to) in new.resources.requests.amounts().present() {
        if old[resource] == Some(to) {
            continue;
        }
        let from = display(resource, old[resource]);
        let mut part = format!("{resource} {from} to {}", resource.display(to));
        if let Some(entry) = recommended
            && let (Some(lower), Some(upper)) =
                (entry.lower_bound[resource], entry.upper_bound[resource])
        {
            let [lower, upper] = [lower, upper].map(|amount| resource.display(amount));
            part += &format!(" (recommended {lower} to {upper})");
        }
        parts.push(part);
    }
    let limits = new.resources.limits.amounts();
    for resource in Resource::ALL.into_iter().filter(|&each| limits[each] != old_limits[each]) {
        let [from, to] = [old_limits, limits].map(|all| display(resource, all[resource]));
        parts.push(format!("{resource} limit {from} to {to}"));
    }
    (!parts.is_empty()).then(|| format!("container {}, {}", new.name, parts.join(", ")))
}

/// Those of the updater's conditions that are true.
pub(crate) fn conditions(
    pause: Option<PauseScope>,
    plan: &WorkloadPlan<'_>,
) -> Vec<ConditionUpdate> {
    let open = plan.snapshot.breaker.pause_at(Timestamp::now()).map(breaker_open);
    let all = [open, pause.map(paused), capped(plan), rolled_back(&plan.snapshot.autoscaler)];
    all.into_iter().flatten().collect()
}

fn breaker_open(pause: Pause) -> ConditionUpdate {
    let mut message = pause.to_string();
    message[..1].make_ascii_uppercase();
    ConditionUpdate::new(ConditionType::ReplacementsPaused, pause.failure.reason(), message)
}

fn paused(scope: PauseScope) -> ConditionUpdate {
    let what = scope.subject();
    let arguments = match scope {
        PauseScope::Cluster => "-A",
        PauseScope::Namespace => "-n NAMESPACE",
        PauseScope::Autoscaler => "KIND/NAME",
    };
    let message = format!(
        "{what} is paused: no pod is sized, and no replica count changes. Run kubectl plimsoll resume {arguments} to end that"
    );
    ConditionUpdate::new(ConditionType::Paused, "Paused", message)
}

/// For as long as a floor or ceiling keeps some container from its target.
pub(crate) fn rolled_back(autoscaler: &AutoscalerSnapshot<'_>) -> Option<ConditionUpdate> {
    let (mut reason, mut parts) = (None, Vec::new());
    for (group, container, trials) in autoscaler.model.trials.each() {
        let recommendation = autoscaler.model.recommendation_of(group, autoscaler.recommendation);
        let target = recommendation.container(container).map(|entry| entry.target);
        let name = container_in(container, group);
        for resource in Resource::ALL {
            if let Some(Floor { size, failed, cause, .. }) = trials.floor(resource)
                && (trials.unconfirmed.is_some()
                    || target.unwrap_or_default()[resource] < Some(size.request))
            {
                let [size, failed] = [size, failed].map(|size| size.display(resource));
                parts.push(format!(
                    "Container {name} {cause} with {resource} {failed}, and gets at least {size}"
                ));
                reason = Some(cause.reason());
            }
        }
        if let Some(Ceiling { requests, until }) = trials.ceiling {
            for (resource, amount) in requests.present() {
                let max = resource.display(amount);
                parts.push(format!("No node took container {name} with more {resource} than {max}, which it keeps until {until:.0}"));
                reason.get_or_insert("Unschedulable");
            }
        }
    }
    Some(ConditionUpdate::new(ConditionType::RolledBack, reason?, list(parts, ". ")))
}

/// Names the caps and no amounts, so that the condition seldom changes.
fn capped(plan: &WorkloadPlan<'_>) -> Option<ConditionUpdate> {
    if !plan.snapshot.autoscaler.model.mode.sizes_new_pods() {
        return None;
    }
    let caps = plan.caps();
    let reason = match caps.iter().map(|&(.., reason)| reason).max()? {
        Reason::Quota => "ResourceQuota",
        Reason::Node => "NodeSize",
        Reason::PodResources => "PodResources",
        Reason::ContainerLimit | Reason::LimitCeiling | Reason::LimitSaturated => "Limit",
        Reason::RatioGivenUp => "RatioGivenUp",
        Reason::BelowHeap => "LimitBelowHeap",
        _ => "LimitRange",
    };
    let quotas = plan.snapshot.pods.iter().flat_map(|pod| &pod.constraints.quotas);
    let quotas: BTreeSet<&str> = quotas.map(|quota| quota.name.as_str()).collect();
    let quotas = list(quotas, ", ");
    let describe = |&(container, resource, reason): &(&str, Resource, Reason)| match reason {
        Reason::Quota => format!("{resource} of {container} {reason} ({quotas})"),
        _ => format!("{resource} of {container} {reason}"),
    };
    let message = format!("For a new pod, {}", list(caps.iter().map(describe), "; "));
    Some(ConditionUpdate::new(ConditionType::ResourcesCapped, reason, message))
}

#[cfg(test)]
mod tests {
    use plimsoll_core::{
        Amounts, BlockedReason, ContainerRecommendation, ContainerState, Quantities, Requirements,
        update::{Resize, Trigger},
    };

    use super::*;

    #[test]
    fn an_update_names_what_changed_from_which_value_to_which() {
        let memory = |mebibytes: i64| Amounts { cpu: None, memory: Some(mebibytes << 20) };
        let requests = |mebibytes: i64| Quantities {
            cpu: Some(Resource::Cpu.quantity(100)),
            memory: Some(Resource::Memory.quantity(mebibytes << 20)),
        };
        let name = "app".to_owned();
        let old = ContainerState {
            name: name.clone(),
            requests: requests(1024),
            limits: requests(2048),
            ..Default::default()
        };
        let pod = Pod { containers: vec![old].into(), ..Pod::default() };
        let resources = Requirements { requests: requests(259), limits: requests(518) };
        let new = Container { name: name.clone(), resources, ..Default::default() };
        let (lower_bound, upper_bound) = (memory(240), memory(310));
        let entry =
            ContainerRecommendation { name, lower_bound, upper_bound, ..Default::default() };
        let mut done = Update {
            trigger: Trigger::OutOfRange,
            action: Action::Resize(Resize::default()),
            containers: vec![new],
            deleted: false,
            fallback_reason: None,
        };
        assert_eq!(
            update("web-0", &pod, &done, &Recommendation { containers: vec![entry] }),
            "Resized pod web-0 in place: container app, memory 1Gi to 259Mi (recommended 240Mi to \
             310Mi), memory limit 2Gi to 518Mi. Reason: a request is outside the recommended range"
        );
        done.containers[0].resources.limits = requests(2048);
        done.action = Action::Evict { or_delete: false };
        done.fallback_reason = Some(BlockedReason::QosClass);
        assert_eq!(
            update("web-0", &pod, &done, Recommendation::NONE),
            "Evicted pod web-0 to resize it: container app, memory 1Gi to 259Mi. Reason: a request \
             is outside the recommended range, and a resize would change its QoS class"
        );
    }
}
