//! Who may set a workload's replicas. The recommender asks before it decides, and the updater
//! again before it scales.

use jiff::Timestamp;

use super::{ReplicaGoal, ScaleCondition};
use crate::{Autoscaler, Pod, most_are_failing};

/// What else has the same target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OtherScalers {
    /// The name of a HorizontalPodAutoscaler.
    pub hpa: Option<String>,
    pub governing: Governing,
}

/// Which autoscaler sizes the target's pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Governing {
    This,
    /// Its kind and name.
    Other(String),
    None,
}

/// The goal to decide by, or the ScalingActive condition that says why there is no decision.
/// Mode Off only recommends, so it decides even where another autoscaler governs.
pub fn goal_to_follow<'a>(
    autoscaler: &'a Autoscaler,
    others: &OtherScalers,
) -> Result<&'a ReplicaGoal, ScaleCondition> {
    if let Some(hpa) = &others.hpa {
        let message = format!(
            "HorizontalPodAutoscaler {hpa} sets the target's replicas; delete it to let this autoscaler set them"
        );
        return Err(ScaleCondition::no("HorizontalPodAutoscalerPresent", message));
    }
    if let Governing::Other(other) = &others.governing
        && autoscaler.mode.sizes_new_pods()
    {
        let message = format!("the older {other} has the same target, and takes precedence");
        return Err(ScaleCondition::no("NotGoverning", message));
    }
    autoscaler.replica_goal.as_deref().ok_or_else(|| {
        ScaleCondition::no("NoReplicaRange", "set maxReplicas to have the replicas scaled")
    })
}

/// Refuses to go by metrics while most pods crash. A count outside the range needs no metrics.
pub fn check_pods<'a>(
    goal: &ReplicaGoal,
    replicas: u32,
    pods: impl Iterator<Item = &'a Pod>,
) -> Result<(), ScaleCondition> {
    if (goal.min..=goal.max).contains(&replicas) && most_are_failing(pods) {
        let message = "most pods are crashing, so the load on the rest is not used to scale";
        return Err(ScaleCondition::no("MostPodsFailing", message));
    }
    Ok(())
}

/// For while the saved scalings cannot be read: a rate policy may be spent until its period has
/// passed since the last one.
pub fn check_unread_history(
    goal: &ReplicaGoal,
    replicas: u32,
    last_scaled: Option<Timestamp>,
    now: Timestamp,
) -> Result<(), ScaleCondition> {
    let (Some(behavior), Some(last_scaled)) = (&goal.behavior, last_scaled) else { return Ok(()) };
    let mut policies = behavior.up.policies.iter().chain(&behavior.down.policies);
    if (goal.min..=goal.max).contains(&replicas)
        && policies.any(|policy| now.duration_since(last_scaled).abs() < policy.period)
    {
        let message = "the past scalings that the rate policies count have not been read yet";
        return Err(ScaleCondition::no("FetchingHistory", message));
    }
    Ok(())
}

/// Whether the updater may apply the decision in a status. A workload at zero stays there.
pub fn may_scale(autoscaler: &Autoscaler, others: &OtherScalers, from: u32, to: u32) -> bool {
    from != to
        && from > 0
        && autoscaler.mode.changes_running_pods()
        && others.governing == Governing::This
        && goal_to_follow(autoscaler, others).is_ok_and(|goal| (goal.min..=goal.max).contains(&to))
}
