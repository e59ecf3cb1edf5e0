//! An explanation as text, and as a document.

use std::io;

use plimsoll_api::autoscaler::StoredAutoscaler;
use plimsoll_core::{
    Amounts, ContainerRecommendation, Resource, learn::TraceStep, update::Verdict,
};
use serde_json::{Value, json};

use super::{
    coming_day::ComingDay,
    estimate::{ContainerEstimate, Samples},
    groups,
    new_pod::NewPod,
    running::{RunningContainer, RunningPod},
};
use crate::{
    cluster::{autoscalers::Listed, trouble::Trouble},
    output::{self, BOLD, GOOD, PLAIN, Table, WARNING, styled, units},
};

pub(super) struct Explanation {
    pub(super) autoscaler: Listed,
    pub(super) troubles: Vec<Trouble>,
    pub(super) estimates: Vec<ContainerEstimate>,
    pub(super) coming_day: Option<ComingDay>,
    pub(super) new_pod: Option<NewPod>,
    pub(super) pods: Vec<RunningPod>,
    pub(super) notes: Vec<String>,
}

pub(super) fn text(explanation: &Explanation) -> io::Result<String> {
    let mut sections = vec![summary(explanation)?];
    for Trouble { message, remedy, .. } in &explanation.troubles {
        let remedy = styled(PLAIN, &format!("Remedy: {remedy}"));
        sections.push(format!("{}\n  {remedy}\n", styled(WARNING, message)));
    }
    for estimate in &explanation.estimates {
        sections.push(section(&heading(estimate), &steps_table(estimate))?);
    }
    let groups = groups::of(&explanation.autoscaler.stored, &explanation.pods);
    if !groups.is_empty() {
        sections
            .push(section("Each group's target, from its own history", &groups::table(&groups))?);
    }
    if let Some(day) = &explanation.coming_day {
        sections.push(section(&day.title(), &day.table())?);
    }
    if let Some(pod) = &explanation.new_pod {
        let whose =
            if groups.is_empty() { "A new pod" } else { "A new pod whose group has no target" };
        let mut title = pod.withheld.as_ref().map_or(format!("{whose} gets"), |why| {
            format!("The recommendation is not applied to new pods, because {why}. One would get")
        });
        title.extend(
            pod.cannot_run.iter().map(|why| format!(" this, with which it could not run ({why})")),
        );
        sections.push(section(&title, &new_pod_table(pod))?);
    }
    if !explanation.pods.is_empty() {
        sections.push(section("The updater's next pass", &pods_table(&explanation.pods))?);
    }
    if !explanation.notes.is_empty() {
        sections.push(explanation.notes.iter().map(|note| styled(WARNING, note) + "\n").collect());
    }
    Ok(sections.join("\n"))
}

fn section(title: &str, table: &Table) -> io::Result<String> {
    let body: String = table.render(true)?.lines().flat_map(|line| ["  ", line, "\n"]).collect();
    Ok(format!("{}\n{body}", styled(BOLD, title)))
}

fn summary(Explanation { autoscaler, .. }: &Explanation) -> io::Result<String> {
    let stored = &autoscaler.stored;
    let mut lines = vec![
        ("Autoscaler:", format!("{} in {}", autoscaler.title(), stored.namespace)),
        ("Target:", autoscaler.target.to_string()),
    ];
    lines.extend(stored.generated.as_ref().map(|made| {
        ("Policy:", format!("{}, which undoes edits of this autoscaler", made.policy))
    }));
    if let Ok(model) = &stored.model {
        lines.push(("Mode:", model.mode.name().to_owned()));
        lines.extend(estimator(stored).map(|name| ("Estimator:", name.to_owned())));
    }
    lines.extend(stored.effective_replicas().map(|replicas| {
        ("Replicas:", format!("{} wanted, from {}", replicas.desired, replicas.current))
    }));
    let with_message =
        autoscaler.conditions.iter().filter(|condition| !condition.message.is_empty());
    lines.extend(with_message.map(|condition| {
        (
            "Condition:",
            format!("{} is {}: {}", condition.r#type, condition.status, condition.message),
        )
    }));
    let mut table = Table::default();
    lines
        .into_iter()
        .for_each(|(label, text)| table.push([("", BOLD, label.into()), ("", PLAIN, text)]));
    table.render(false)
}

/// `None` where ranked estimators take its place.
fn estimator(stored: &StoredAutoscaler) -> Option<&'static str> {
    let model = stored.model.as_ref().ok().filter(|model| !model.has_ranked_estimators())?;
    Some(model.options.estimator.name())
}

fn heading(ContainerEstimate { name, samples, .. }: &ContainerEstimate) -> String {
    let Some(Samples { count, first, last, recent_oom_kills }) = *samples else {
        return format!(
            "Container {name}: no checkpoint, as before the first samples or with --storage=prometheus"
        );
    };
    let mut heading = format!("Container {name}: {}", units::count(count as usize, "sample"));
    heading.extend(first.zip(last).map(|(first, last)| {
        format!(
            " over {}, until {} UTC",
            units::duration(last.duration_since(first)),
            units::minute(last)
        )
    }));
    heading.extend(
        (recent_oom_kills > 0)
            .then(|| format!("; {}", units::count(recent_oom_kills, "recent OOM kill"))),
    );
    heading
}

fn published(entry: &ContainerRecommendation, resource: Resource) -> [Option<i64>; 3] {
    [entry.lower_bound, entry.target, entry.upper_bound].map(|amounts| amounts[resource])
}

fn steps_table(estimate: &ContainerEstimate) -> Table {
    let mut table = Table::default();
    for resource in Resource::ALL {
        let ranked = estimate.ranked.iter().filter_map(|each| {
            let step = format!("estimator {}, priority {}", each.estimator, each.priority);
            Some((PLAIN, step, [None, Some(each.amounts[resource]?), None]))
        });
        let steps = estimate.steps[resource].iter();
        let steps = steps.map(|step| {
            (PLAIN, step.stage.to_string(), [step.lower_bound, step.target, step.upper_bound])
        });
        let last = estimate
            .published
            .iter()
            .map(|entry| (BOLD, "published".to_owned(), published(entry, resource)));
        for (index, (style, step, bounds)) in ranked.chain(steps).chain(last).enumerate() {
            let [lower, target, upper] = bounds.map(|amount| units::amount(resource, amount));
            let name = if index == 0 { resource.name() } else { "" };
            let cells = [("Step", step), ("Lower", lower), ("Target", target), ("Upper", upper)];
            let cells = cells.map(|(heading, text)| (heading, style, text));
            table.push([("Resource", PLAIN, name.to_owned())].into_iter().chain(cells));
        }
    }
    table
}

fn new_pod_table(pod: &NewPod) -> Table {
    let mut table = Table::default();
    for value in &pod.values {
        let amount = |amount| units::amount(value.resource, amount);
        let boost = value
            .boosted
            .map(|request| format!("is boosted to {} while request starts", amount(Some(request))));
        table.push([
            ("Container", PLAIN, value.container.clone()),
            ("Resource", PLAIN, value.resource.name().to_owned()),
            ("Submitted", PLAIN, amount(value.submitted)),
            ("Target", PLAIN, amount(value.target)),
            ("Request", BOLD, amount(value.request)),
            ("Limit", PLAIN, amount(value.limit)),
            (
                "Which",
                PLAIN,
                value.reasons.iter().cloned().chain(boost).collect::<Vec<_>>().join(", and "),
            ),
        ]);
    }
    table
}

fn pods_table(pods: &[RunningPod]) -> Table {
    let mut table = Table::default();
    for pod in pods {
        let RunningPod { name, containers, verdict, .. } = pod;
        let style = match verdict {
            Ok(Verdict::Updated(_)) => GOOD,
            Ok(Verdict::Blocked(..)) => WARNING,
            Ok(Verdict::Keep(_)) | Err(_) => PLAIN,
        };
        for (index, container) in containers.iter().enumerate() {
            let changed = pod.changes().iter().find(|each| each.name == container.name);
            let next = changed.map_or(container.requests, |each| each.resources.requests.amounts());
            let [cpu, memory] =
                Resource::ALL.map(|each| resources_cell(container, each, next[each]));
            let once = |text: &str| if index == 0 { text.to_owned() } else { String::new() };
            table.push([
                ("Pod", PLAIN, once(name)),
                ("Container", PLAIN, container.name.clone()),
                ("CPU", PLAIN, cpu),
                ("Memory", PLAIN, memory),
                ("Action", style, once(pod.action())),
                ("Because", PLAIN, once(&pod.because())),
            ]);
        }
    }
    table
}

/// The request, what it changes to, and a limit that is not the submitted one.
fn resources_cell(container: &RunningContainer, resource: Resource, next: Option<i64>) -> String {
    let RunningContainer { requests, limits, submitted_limits, .. } = container;
    let amount = |amount| units::amount(resource, amount);
    let mut text = amount(requests[resource]);
    if next != requests[resource] {
        text += &format!(" -> {}", amount(next));
    }
    if limits[resource] != submitted_limits[resource] {
        let [limit, submitted] = [limits, submitted_limits].map(|all| amount(all[resource]));
        text += &format!(" (limit {limit}, was {submitted})");
    }
    text
}

pub(super) fn document(
    Explanation { autoscaler, troubles, estimates, coming_day, new_pod, pods, notes }: &Explanation,
) -> Value {
    let stored = &autoscaler.stored;
    json!({
        "kind": stored.kind.api_resource().kind,
        "namespace": stored.namespace,
        "name": stored.name,
        "target": autoscaler.target.to_string(),
        "policy": stored.generated.as_ref().map(|made| &made.policy),
        "troubles": troubles,
        "mode": stored.model.as_ref().ok().map(|model| model.mode.name()),
        "estimator": estimator(stored),
        "desiredReplicas": stored.effective_replicas().map(|replicas| replicas.desired),
        "conditions": autoscaler.conditions,
        "containers": estimates.iter().map(estimate_document).collect::<Value>(),
        "groups": groups::document(&groups::of(stored, pods)),
        "comingDay": coming_day.as_ref().map(ComingDay::document),
        "newPod": new_pod.as_ref().map(new_pod_document),
        "pods": pods.iter().map(pod_document).collect::<Value>(),
        "notes": notes,
    })
}

/// In cores or bytes.
fn exact(resource: Resource, amount: Option<i64>) -> Value {
    match resource {
        Resource::Cpu => json!(amount.map(|amount| resource.in_base_units(amount))),
        Resource::Memory => json!(amount),
    }
}

fn estimate_document(estimate: &ContainerEstimate) -> Value {
    let [cpu, memory] = Resource::ALL.map(|resource| {
        let step = |step: String, bounds: [Option<i64>; 3]| {
            let [lower, target, upper] = bounds.map(|amount| exact(resource, amount));
            json!({ "step": step, "lowerBound": lower, "target": target, "upperBound": upper })
        };
        let traced = |each: &TraceStep| {
            step(each.stage.to_string(), [each.lower_bound, each.target, each.upper_bound])
        };
        let last = estimate
            .published
            .iter()
            .map(|entry| step("published".into(), published(entry, resource)));
        estimate.steps[resource].iter().map(traced).chain(last).collect::<Value>()
    });
    let ranked = estimate.ranked.iter();
    let ranked = ranked.map(|each| json!({ "name": each.estimator, "priority": each.priority, "estimate": output::amounts(each.amounts) }));
    json!({
        "name": estimate.name,
        "samples": estimate.samples.map(|samples| {
            json!({ "count": samples.count, "first": samples.first, "last": samples.last, "recentOomKills": samples.recent_oom_kills })
        }),
        "estimators": ranked.collect::<Value>(),
        "cpu": cpu,
        "memory": memory,
    })
}

fn new_pod_document(pod: &NewPod) -> Value {
    let values = pod.values.iter().map(|value| {
        let exact = |amount| exact(value.resource, amount);
        json!({
            "container": value.container,
            "resource": value.resource.name(),
            "submitted": exact(value.submitted),
            "target": exact(value.target),
            "request": exact(value.request),
            "limit": exact(value.limit),
            "boostedRequest": exact(value.boosted),
            "reasons": value.reasons,
        })
    });
    json!({ "withheldBecause": pod.withheld, "cannotRunBecause": pod.cannot_run, "resources": values.collect::<Value>() })
}

fn pod_document(pod: &RunningPod) -> Value {
    let RunningPod { name, containers, verdict, .. } = pod;
    let by_container = |all: &mut dyn Iterator<Item = (String, Amounts)>| -> Value {
        all.map(|(name, amounts)| (name, output::amounts(amounts))).collect()
    };
    let of_each = |field: fn(&RunningContainer) -> Amounts| {
        by_container(&mut containers.iter().map(|each| (each.name.clone(), field(each))))
    };
    json!({
        "name": name,
        "group": pod.group,
        "action": pod.action(),
        "because": pod.because(),
        "reason": if let Ok(Verdict::Blocked(_, reason)) = verdict { Some(reason.event_reason()) } else { None },
        "requests": of_each(|each| each.requests),
        "limits": of_each(|each| each.limits),
        "submittedLimits": of_each(|each| each.submitted_limits),
        "newRequests": by_container(&mut pod.changes().iter().map(|each| (each.name.clone(), each.resources.requests.amounts()))),
    })
}
