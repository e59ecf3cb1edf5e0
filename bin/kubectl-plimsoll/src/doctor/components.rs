//! Whether each job is done by one component that is up.

use super::CheckResult;
use crate::cluster::installation::{Component, Role};

pub(super) fn evaluate(components: &[Component]) -> Vec<CheckResult> {
    let missing =
        Role::ALL.into_iter().filter(|role| components.iter().all(|each| each.role != *role));
    let missing = missing.map(Role::name).map(|role| {
        CheckResult::warning(
            format!("No Deployment runs the {role} component"),
            format!("Unless it runs elsewhere, scale its Deployment up from zero, or install the chart with {role}.enabled=true"),
        )
    });
    (0..components.len()).map(|index| evaluate_one(components, index)).chain(missing).collect()
}

fn evaluate_one(all: &[Component], index: usize) -> CheckResult {
    let component @ Component { namespace, name, desired, ready, .. } = &all[index];
    let (role, location) = (component.role.name(), component.location());
    let stop = format!("kubectl -n {namespace} scale deployment {name} --replicas=0");
    // Of two that compete, the one to stop is the VPA's, or else the later.
    let rank = |index: usize| (!all[index].is_plimsoll, index);
    let competitor = (0..all.len())
        .find(|&other| rank(other) < rank(index) && all[other].competes_with(component));
    let whose =
        if component.is_plimsoll { "another Plimsoll's" } else { "the Vertical Pod Autoscaler's" };
    if let Some(competitor) = competitor {
        let competitor = all[competitor].location();
        let message = format!("{location}, {whose} {role}, competes with {competitor}");
        CheckResult::failure(message, stop)
    } else if !component.is_plimsoll {
        let remedy =
            format!("None, if that is intended. Before you enable Plimsoll's {role}, run: {stop}");
        CheckResult::warning(format!("{location}, {whose} {role}, is still running"), remedy)
    } else if ready < desired {
        let result = if *ready == 0 { CheckResult::failure } else { CheckResult::warning };
        result(
            format!("{location} has {ready} of {desired} replicas ready"),
            format!("See kubectl -n {namespace} describe deployment {name}, and its pods' logs"),
        )
    } else {
        CheckResult::ok(format!("{location} has {ready} of {desired} replicas ready"))
    }
}

#[cfg(test)]
mod tests {
    use super::{super::Status, *};

    #[test]
    fn two_compete_only_for_the_same_name_and_namespaces() {
        let status = |ours: &str, theirs: &str| {
            let both = [(false, theirs), (true, ours)].map(|(is_plimsoll, arguments)| Component {
                is_plimsoll,
                ..Component::for_test(Role::Recommender, arguments)
            });
            assert_eq!(evaluate_one(&both, 1).status, Status::Ok);
            evaluate_one(&both, 0).status
        };
        assert_eq!(status("", "--recommender-name=default"), Status::Failure);
        assert_eq!(status("--vpa-object-namespace=a", ""), Status::Failure);
        assert_eq!(status("--recommender-name trial", ""), Status::Warning);
        assert_eq!(
            status("--vpa-object-namespace=a", "--ignored-vpa-object-namespaces=b,a"),
            Status::Warning
        );
    }
}
