//! Which components run in the cluster, and with which flags, as their Deployments say.

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Container};
use kube::{ResourceExt, core::ApiResource};

use super::Cluster;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Recommender,
    Updater,
    Admission,
}

impl Role {
    pub(crate) const ALL: [Self; 3] = [Self::Recommender, Self::Updater, Self::Admission];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Recommender => "recommender",
            Self::Updater => "updater",
            Self::Admission => "admission",
        }
    }
}

/// One of Plimsoll's, or of the Vertical Pod Autoscaler's.
#[derive(Clone, Debug)]
pub(crate) struct Component {
    pub(crate) role: Role,
    pub(crate) is_plimsoll: bool,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) desired: i32,
    pub(crate) ready: i32,
    pub(crate) arguments: Vec<String>,
}

/// Those that are not scaled to zero.
pub(crate) async fn components(cluster: &Cluster) -> anyhow::Result<Vec<Component>> {
    let deployments: Vec<Deployment> =
        cluster.list(&ApiResource::erase::<Deployment>(&()), None).await?;
    Ok(deployments.iter().filter_map(Component::run_by).filter(|each| each.desired > 0).collect())
}

impl Component {
    fn run_by(deployment: &Deployment) -> Option<Self> {
        let spec = deployment.spec.as_ref()?;
        let is_our_chart = deployment
            .labels()
            .get("app.kubernetes.io/name")
            .is_some_and(|name| name == "plimsoll");
        let mut containers = spec.template.spec.as_ref()?.containers.iter();
        let (container, (role, is_plimsoll)) =
            containers.find_map(|each| Some((each, identify(each, is_our_chart)?)))?;
        Some(Self {
            role,
            is_plimsoll,
            namespace: deployment.namespace()?,
            name: deployment.name_any(),
            desired: spec.replicas.unwrap_or(1),
            ready: deployment.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0),
            arguments: container.command.iter().chain(&container.args).flatten().cloned().collect(),
        })
    }

    /// `namespace/name`.
    pub(crate) fn location(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// The last value given for a flag, in Go's syntax. A switch by itself is `true`.
    pub(crate) fn flag(&self, name: &str) -> Option<&str> {
        self.arguments.iter().enumerate().rev().find_map(|(index, argument)| {
            let (flag, attached) = argument
                .split_once('=')
                .map_or((&**argument, None), |(flag, value)| (flag, Some(value)));
            let next = self.arguments.get(index + 1).filter(|next| !next.starts_with("--"));
            (flag.strip_prefix("--")?.replace('_', "-") == name)
                .then(|| attached.or(next.map(String::as_str)).unwrap_or("true"))
        })
    }

    pub(crate) fn flag_or<'a>(&'a self, name: &str, default: &'a str) -> &'a str {
        self.flag(name).filter(|value| !value.is_empty()).unwrap_or(default)
    }

    pub(crate) fn is_on(&self, switch: &str) -> bool {
        self.flag(switch).is_some_and(|value| value.starts_with(['t', 'T', '1']))
    }

    pub(crate) fn serves(&self, namespace: &str) -> bool {
        let mut ignored = self.flag_or("ignored-vpa-object-namespaces", "").split(',');
        self.flag_or("vpa-object-namespace", namespace) == namespace
            && ignored.all(|name| name.trim() != namespace)
    }

    pub(crate) fn recommender_name(&self) -> &str {
        self.flag_or("recommender-name", "default")
    }

    /// Whether the two would do the same job in some namespace.
    pub(crate) fn competes_with(&self, other: &Self) -> bool {
        let reaches = |one: &Self, another: &Self| match one.flag_or("vpa-object-namespace", "") {
            "" => true,
            only => another.serves(only),
        };
        (self.role, self.recommender_name()) == (other.role, other.recommender_name())
            && reaches(self, other)
            && reaches(other, self)
    }
}

/// The role, and whether it is Plimsoll's. The chart's images may have any name.
fn identify(container: &Container, is_our_chart: bool) -> Option<(Role, bool)> {
    let image = container.image.as_deref()?.rsplit('/').next()?;
    Role::ALL.into_iter().find_map(|role| {
        let is_from = |project: &str| image.starts_with(&format!("{project}-{}", role.name()));
        let is_plimsoll = is_from("plimsoll") || is_our_chart && container.name == role.name();
        (is_plimsoll || is_from("vpa")).then_some((role, is_plimsoll))
    })
}
