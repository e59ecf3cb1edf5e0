//! The MutatingWebhookConfiguration that sends pods and autoscalers here.

use base64::{Engine, engine::general_purpose::STANDARD};
use clap::{Args, value_parser};
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::{
    Api,
    api::{Patch, PatchParams, PostParams},
};
use plimsoll_api::{Labels, vpa};
use plimsoll_cluster::{Process, Scope, flags::value, lease::Heartbeat};
use serde_json::{Value, json};
use tracing::info;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Registration")]
pub(crate) struct RegistrationFlags {
    /// Create or update the MutatingWebhookConfiguration
    #[arg(long, default_value_t = true)]
    pub(crate) register_webhook: bool,

    /// Its name
    #[arg(long, value_name = "NAME", default_value = "vpa-webhook-config", value_parser = value::required_name)]
    webhook_config_name: String,

    /// Its labels, as in key:value,key:value
    #[arg(long, value_name = "LABELS", value_parser = labels)]
    webhook_labels: Option<Labels>,

    /// The Service in $NAMESPACE through which the API server reaches the webhook
    #[arg(long, value_name = "NAME", default_value = "vpa-webhook", value_parser = value::required_name)]
    webhook_service: String,

    /// Have the API server use --webhook-address and --webhook-port in place of a Service
    #[arg(long)]
    register_by_url: bool,

    /// With --register-by-url: the scheme and host, as in https://example.com
    #[arg(long, value_name = "URL", default_value = "", hide_default_value = true)]
    webhook_address: String,

    /// With --register-by-url: the port
    #[arg(long, value_name = "PORT", default_value = "", hide_default_value = true)]
    webhook_port: String,

    /// How long the API server waits for an answer
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = value_parser!(u8).range(1..=30))]
    webhook_timeout_seconds: u8,

    /// Refuse pods, rather than admit them unchanged, when the webhook does not answer
    #[arg(long)]
    webhook_failure_policy_fail: bool,
}

fn labels(text: &str) -> Result<Labels, &'static str> {
    let pairs = text.trim_matches('"').split(',').filter(|pair| !pair.trim().is_empty());
    let label = |pair: &str| {
        pair.split_once(':').map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()))
    };
    pairs
        .map(|pair| {
            label(pair)
                .filter(|(key, _)| !key.is_empty())
                .ok_or("must be a list such as team:infra,tier:system")
        })
        .collect()
}

impl RegistrationFlags {
    pub(crate) fn check(&self) -> Result<(), String> {
        if !(self.register_webhook && self.register_by_url) {
            Ok(())
        } else if !self.webhook_address.starts_with("https://") {
            Err("--register-by-url needs a --webhook-address that begins with https://".into())
        } else if !self.webhook_port.is_empty() && self.webhook_port.parse::<u16>().is_err() {
            Err("--webhook-port must be a port number".into())
        } else {
            Ok(())
        }
    }
}

pub(crate) struct Registration {
    api: Api<MutatingWebhookConfiguration>,
    flags: RegistrationFlags,
    scope: Scope,
    /// The CA bundle that this process last registered.
    registered: Option<Vec<u8>>,
}

impl Registration {
    pub(crate) fn new(flags: &RegistrationFlags, process: &Process) -> Self {
        Self {
            api: Api::all(process.lease_client.clone()),
            flags: flags.clone(),
            scope: process.scope.clone(),
            registered: None,
        }
    }

    /// Registers at first, when the CA changes, and if the configuration has been deleted.
    /// One that exists is changed in place, so there is never a moment without a webhook.
    pub(crate) async fn ensure(&mut self, ca_bundle: &[u8]) -> kube::Result<()> {
        let name = &self.flags.webhook_config_name;
        let configuration = self.configuration(ca_bundle);
        if self.api.get_opt(name).await?.is_none() {
            let configuration =
                serde_json::from_value(configuration).map_err(kube::Error::SerdeError)?;
            self.api.create(&PostParams::default(), &configuration).await?;
        } else if self.registered.as_deref() != Some(ca_bundle) {
            self.api.patch(name, &PatchParams::default(), &Patch::Merge(configuration)).await?;
        } else {
            return Ok(());
        }
        info!(name, "registered the webhook");
        self.registered = Some(ca_bundle.to_vec());
        Ok(())
    }

    fn configuration(&self, ca_bundle: &[u8]) -> Value {
        let flags = &self.flags;
        let mut client = match (flags.register_by_url, flags.webhook_port.as_str()) {
            (true, "") => json!({ "url": flags.webhook_address }),
            (true, port) => json!({ "url": format!("{}:{port}", flags.webhook_address) }),
            (false, _) => {
                json!({ "service": { "namespace": Heartbeat::home_namespace(), "name": flags.webhook_service } })
            }
        };
        client["caBundle"] = STANDARD.encode(ca_bundle).into();
        let by_name = |operator, names| json!([{ "key": "kubernetes.io/metadata.name", "operator": operator, "values": names }]);
        let namespaces = match &self.scope {
            Scope::Only(namespace) => by_name("In", json!([namespace])),
            Scope::AllBut(ignored) if ignored.is_empty() => json!([]),
            Scope::AllBut(ignored) => by_name("NotIn", json!(ignored)),
        };
        let autoscalers = vpa::api_resource();
        json!({
            "metadata": { "name": flags.webhook_config_name, "labels": flags.webhook_labels.clone().unwrap_or_default() },
            "webhooks": [{
                "name": "vpa.k8s.io",
                "admissionReviewVersions": ["v1"],
                "clientConfig": client,
                "rules": [
                    { "operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"] },
                    {
                        "operations": ["CREATE", "UPDATE"],
                        "apiGroups": [autoscalers.group],
                        "apiVersions": ["*"],
                        "resources": [autoscalers.plural],
                    },
                ],
                "namespaceSelector": { "matchExpressions": namespaces },
                "failurePolicy": if flags.webhook_failure_policy_fail { "Fail" } else { "Ignore" },
                "sideEffects": "None",
                "timeoutSeconds": flags.webhook_timeout_seconds,
            }],
        })
    }
}
