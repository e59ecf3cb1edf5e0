//! Certificates change, and no review fails.

use std::{fs, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use plimsoll_e2e::{Api, eventually};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};

use crate::lab::{Space, Webhook};

/// A CA, a certificate and a key, in PEM.
fn issue(name: &str) -> [String; 3] {
    let mut ca = CertificateParams::default();
    ca.distinguished_name.push(DnType::CommonName, name);
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let (ca, key) = (
        CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap(),
        KeyPair::generate().unwrap(),
    );
    let leaf =
        CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &ca).unwrap();
    [ca.pem(), leaf.pem(), key.serialize_pem()]
}

/// Whether a new connection gets a certificate of this CA's.
fn serves(webhook: &Webhook<'_>, ca: &str) -> bool {
    let mut config =
        kube::Config::new(format!("https://127.0.0.1:{}", webhook.port).parse().unwrap());
    config.root_cert = Some(vec![CertificateDer::from_pem_slice(ca.as_bytes()).unwrap().to_vec()]);
    Api::new(config).send("POST", "/", &json!({})).is_ok()
}

fn decode(base64: &Value) -> String {
    String::from_utf8(STANDARD.decode(base64.as_str().unwrap_or_default()).unwrap()).unwrap()
}

fn registered_cas(space: &Space<'_>, webhook: &Webhook<'_>) -> String {
    decode(&space.api.get(&webhook.configuration_path())["webhooks"][0]["clientConfig"]["caBundle"])
}

#[test]
fn files_that_are_swapped_while_serving_are_taken_up_only_when_whole() {
    let (space, folder) = (Space::new(), tempfile::tempdir().unwrap());
    let names = ["client-ca-file", "tls-cert-file", "tls-private-key"];
    let write =
        |index: usize, pem: &str| fs::write(Path::join(folder.path(), names[index]), pem).unwrap();
    let (old, new) = (issue("old"), issue("new"));
    (0..3).for_each(|index| write(index, &format!("\u{feff}{}", old[index])));
    let flags = names.map(|name| format!("--{name}={}", folder.path().join(name).display()));
    let webhook = Webhook::start(&space, &[&flags[0], &flags[1], &flags[2], "--reload-cert"]);
    assert_eq!(registered_cas(&space, &webhook), old[0]);

    for (half_written, words) in
        [(&new[1][..100], "is not valid PEM"), (&new[1], "does not go with")]
    {
        write(1, half_written);
        webhook.process.await_log(words);
        assert!(serves(&webhook, &old[0]) && webhook.is_called());
    }
    write(0, &new[0]);
    write(2, &new[2]);
    eventually("the new certificate", || {
        assert!(webhook.is_called());
        serves(&webhook, &new[0]).then_some(())
    });
    let registered = registered_cas(&space, &webhook);
    assert!(registered.starts_with(&new[0]) && registered.matches("BEGIN").count() == 2);
    assert!(!webhook.process.log().contains("PRIVATE"));
}

#[test]
fn replicas_share_the_certificates_that_they_issue_and_rotate_them() {
    let space = Space::new();
    space.create(json!({ "kind": "Secret", "metadata": { "name": "tls" } }));
    let flags = ["--tls-secret-name=tls", "--tls-certificate-lifetime=30s"];
    let follower_flags = [flags[0], flags[1], "--register-webhook=false", "--inject-ca-bundle"];
    let (follower, webhook) =
        (Webhook::spawn(&space, &follower_flags), Webhook::start(&space, &flags));
    let stored_cas = || -> Vec<String> {
        let stored: Value = serde_json::from_str(&decode(
            &space.try_get("Secret", "tls").unwrap()["data"]["certificates.json"],
        ))
        .unwrap_or_default();
        stored["certificates"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|each| each["ca"].as_str().unwrap().to_owned())
            .collect()
    };
    let first = stored_cas().remove(0);
    eventually("both to serve the same", || {
        (serves(&webhook, &first) && serves(&follower, &first)).then_some(())
    });

    space.patch("Secret", "tls", json!({ "data": null }));
    eventually("the emptied Secret to be filled again", || {
        stored_cas().contains(&first).then_some(())
    });
    eventually("a rotation", || {
        assert!(webhook.is_called());
        stored_cas()
            .get(1)
            .filter(|second| serves(&webhook, second) && serves(&follower, second))
            .cloned()
    });
    assert!(
        registered_cas(&space, &webhook).contains(stored_cas().last().unwrap())
            && webhook.is_called()
    );
}

#[test]
fn the_webhook_goes_on_serving_for_its_shutdown_delay() {
    let space = Space::new();
    let webhook = Webhook::start(&space, &["--shutdown-delay=1h"]);
    webhook.process.signal("TERM");
    eventually("readiness to fail", || {
        webhook.process.fetch("/readyz").err().filter(|refusal| refusal.code == 503)
    });
    assert!(webhook.is_called() && webhook.is_called());
}
