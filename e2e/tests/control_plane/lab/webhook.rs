//! The admission component, registered for one test's namespace.

use plimsoll_e2e::{Api, Component, eventually, free_port};
use serde_json::{Value, json};

use super::{Space, objects};

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

pub struct Webhook<'a> {
    space: &'a Space<'a>,
    flags: Vec<String>,
    pub port: u16,
    pub process: Component,
}

impl<'a> Webhook<'a> {
    /// Returns once the API server calls it.
    pub fn start(space: &'a Space<'a>, flags: &[&str]) -> Self {
        let webhook = Self::spawn(space, flags);
        webhook.await_calls();
        webhook
    }

    pub fn spawn(space: &'a Space<'a>, extra: &[&str]) -> Self {
        let port = free_port();
        let mut flags = Self::serving_flags(space, port);
        flags.push("--bind-address=127.0.0.1".to_owned());
        flags.push(format!("--webhook-config-name={}", space.name));
        flags.extend(extra.iter().map(ToString::to_string));
        let process = Self::spawn_process(space, &flags);
        Self { space, flags, port, process }
    }

    /// Those that the Vertical Pod Autoscaler's webhook takes too.
    pub(super) fn serving_flags(space: &Space<'_>, port: u16) -> Vec<String> {
        let file =
            |flag: &str, name: &str| format!("--{flag}={}", space.lab.cluster.path(name).display());
        vec![
            "--register-by-url".to_owned(),
            "--webhook-address=https://127.0.0.1".to_owned(),
            format!("--port={port}"),
            format!("--webhook-port={port}"),
            file("tls-cert-file", "pki/localhost.crt"),
            file("tls-private-key", "pki/localhost.key"),
            file("client-ca-file", "pki/ca.crt"),
        ]
    }

    fn spawn_process(space: &Space<'_>, flags: &[String]) -> Component {
        space.spawn("admission", &flags.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// Kills the process and starts another in its place, without waiting for it.
    pub fn crash(&mut self) {
        self.process.kill();
        self.process = Self::spawn_process(self.space, &self.flags);
    }

    /// Whether an autoscaler gets its default update policy, which only the webhook adds.
    pub fn is_called(&self) -> bool {
        self.space
            .dry_run(&objects::autoscaler("probe", json!({})))
            .is_ok_and(|object| object["spec"]["updatePolicy"].is_object())
    }

    #[track_caller]
    pub fn await_calls(&self) {
        eventually("the API server to call the webhook", || {
            (self.process.fetch("/readyz").is_ok() && self.is_called()).then_some(())
        });
    }

    pub fn configuration_path(&self) -> String {
        format!("{CONFIGURATIONS}/{}", self.space.name)
    }

    /// A client of the webhook itself, which trusts the cluster's CA.
    pub fn client(&self) -> Api {
        let mut config = self.space.lab.cluster.config();
        config.cluster_url = format!("https://127.0.0.1:{}", self.port).parse().unwrap();
        Api::new(config)
    }

    /// Waits until a dry run of `pod` comes back requesting `millicores`.
    #[track_caller]
    pub fn await_sizing(&self, pod: &Value, millicores: i64) -> Value {
        eventually("a pod to be sized", || {
            self.space.dry_run(pod).ok().filter(|pod| objects::cpu_request(pod) == millicores)
        })
    }
}

impl Drop for Webhook<'_> {
    fn drop(&mut self) {
        let _ = self.space.api.send("DELETE", &self.configuration_path(), &Value::Null);
    }
}
