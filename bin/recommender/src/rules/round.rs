//! One round of a rule: its jobs in order, the clean-up, and its status.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Context as _;
use futures::future::join_all;
use jiff::Timestamp;
use kube::api::ListParams;
use plimsoll_api::rules::{Problem, Record, Rule, recommendation_resource, rule_resource};
use plimsoll_cluster::{describe, status_code};
use tracing::{info, warn};

use super::{Context, job::Job, plan::Plan, surroundings::Neighbourhoods};

const BATCH: usize = 10;
const BETWEEN_BATCHES: Duration = Duration::from_secs(1);
const ATTEMPTS_TO_CLOSE: usize = 5;

/// A round that fails or is cancelled leaves the rule due.
pub(super) async fn run(context: Arc<Context>, rule: Rule) -> anyhow::Result<()> {
    let round = async {
        if let Err(refusal) = rule.schedule() {
            let problem = Problem { recommender: None, message: refusal.to_string() };
            return close(&context, &rule, rule.run_number(), &[problem]).await;
        }
        let number = rule.run_number().saturating_add(1);
        let problems = work(&context, &rule, number).await?;
        close(&context, &rule, number, &problems).await
    };
    round.await.with_context(|| format!("cannot finish the round of rule {}", rule.name()))
}

async fn work(context: &Context, rule: &Rule, run_number: i32) -> kube::Result<Vec<Problem>> {
    let configuration = &*context.configuration.current();
    let Plan { targets, mut problems, unknown_kinds } =
        Plan::make(context, configuration, rule).await?;
    let ours = ListParams::default().labels(&rule.recommendation_selector());
    let stored: Vec<Record> =
        context.objects.list(&recommendation_resource(), context.scope.namespace(), ours).await?;

    // By job and not by name, so that those that Crane made are taken over.
    let recommenders = rule.recommenders();
    let (mut names, mut obsolete) = (BTreeMap::new(), Vec::new());
    for stored in stored.into_iter().map(|record| record.summary()) {
        let is_wanted = recommenders.contains(stored.recommender.as_str())
            && (targets.contains(&stored.target)
                || unknown_kinds.contains(&stored.target.workload.kind));
        let (namespace, job) =
            (stored.target.namespace.clone(), (stored.target, stored.recommender));
        if is_wanted && !names.contains_key(&job) {
            names.insert(job, stored.name);
        } else if context.scope.contains(&namespace) {
            obsolete.push((namespace, stored.name));
        }
    }

    let (neighbourhoods, mut jobs) = (&Neighbourhoods::default(), Vec::new());
    for target in &targets {
        for &recommender in &recommenders {
            let name = names.remove(&(target.clone(), recommender.to_owned()));
            jobs.push(Job {
                context,
                configuration,
                neighbourhoods,
                rule,
                run_number,
                target,
                recommender,
                name,
            });
        }
    }
    let mut unwritten = Vec::new();
    for (index, batch) in jobs.chunks(BATCH).enumerate() {
        if index > 0 {
            tokio::time::sleep(BETWEEN_BATCHES).await;
        }
        let outcomes = join_all(batch.iter().map(Job::run)).await;
        unwritten
            .extend(outcomes.into_iter().filter_map(Result::err).map(|error| describe(&error)));
    }
    if let Some(first) = unwritten.first() {
        let message = format!("cannot write {} of its Recommendations: {first}", unwritten.len());
        problems.push(Problem { recommender: None, message });
    }
    for (namespace, name) in obsolete {
        if let Err(error) = context.objects.delete_record(&namespace, &name).await {
            warn!(namespace, name, error = describe(&error), "cannot delete a Recommendation");
        }
    }
    info!(rule = rule.name(), run_number, jobs = jobs.len(), "ran a recommendation rule");
    Ok(problems)
}

async fn close(
    context: &Context,
    rule: &Rule,
    number: i32,
    problems: &[Problem],
) -> kube::Result<()> {
    for Problem { message, .. } in problems {
        warn!(rule = rule.name(), "{message}");
    }
    let (objects, resource, mut outcome) = (&context.objects, rule_resource(), Ok(()));
    for _ in 0..ATTEMPTS_TO_CLOSE {
        let is_same =
            |current: &Rule| current.uid() == rule.uid() && current.revision() == rule.revision();
        let Some(current) = objects.get(&resource, None, rule.name()).await?.filter(is_same) else {
            return Ok(());
        };
        let patch = current.closing_patch(number, problems, Timestamp::now());
        outcome = objects.merge(&resource, None, rule.name(), patch).await;
        if outcome.as_ref().err().and_then(status_code) != Some(409) {
            break;
        }
    }
    outcome
}
