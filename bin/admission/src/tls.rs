//! The webhook's certificate and TLS settings.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, ensure};
use axum_server::tls_rustls::RustlsConfig;
use clap::{Args, ValueEnum};
use rustls::{
    CipherSuite, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    version::{TLS12, TLS13},
};
use tracing::{info, warn};

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "TLS")]
pub(crate) struct TlsFlags {
    /// The webhook's certificate chain
    #[arg(long, value_name = "FILE", default_value = "/etc/tls-certs/serverCert.pem")]
    tls_cert_file: PathBuf,

    /// Its private key
    #[arg(long, value_name = "FILE", default_value = "/etc/tls-certs/serverKey.pem")]
    tls_private_key: PathBuf,

    /// The CA that the API server is told to trust
    #[arg(long, value_name = "FILE", default_value = "/etc/tls-certs/caCert.pem")]
    client_ca_file: PathBuf,

    /// Follow changes to these three files
    #[arg(long)]
    reload_cert: bool,

    /// The oldest version of TLS to accept
    #[arg(long, value_name = "VERSION", default_value = "tls1_2")]
    min_tls_version: Version,

    /// The TLS 1.2 cipher suites to accept, by IANA name, separated by commas or colons [default: all]
    #[arg(long, value_name = "SUITES", value_parser = Ciphers::parse)]
    tls_ciphers: Option<Ciphers>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Version {
    #[value(name = "tls1_2")]
    Tls12,
    #[value(name = "tls1_3")]
    Tls13,
}

#[derive(Clone, Debug)]
struct Ciphers(Vec<CipherSuite>);

impl Ciphers {
    const SUPPORTED: [CipherSuite; 6] = [
        CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
        CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
        CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
        CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
        CipherSuite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
        CipherSuite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
    ];

    /// The list says what may be used, so a real suite that rustls lacks is no error while another remains.
    fn parse(list: &str) -> Result<Self, String> {
        let names: Vec<&str> =
            list.split([',', ':']).map(str::trim).filter(|name| !name.is_empty()).collect();
        let is_suite =
            |name: &str| (0..=u16::MAX).any(|id| CipherSuite::from(id).as_str() == Some(name));
        let is_tls13 = |name: &str| is_suite(&name.replacen("TLS_", "TLS13_", 1));
        if let Some(name) =
            names.iter().find(|name| !(is_suite(name) || is_tls13(name) || name.contains("_CBC_")))
        {
            return Err(format!("{name} is not a cipher suite"));
        }
        let listed = |suite: &CipherSuite| {
            names.is_empty() || suite.as_str().is_some_and(|name| names.contains(&name))
        };
        Ok(Self(Self::SUPPORTED.into_iter().filter(listed).collect()))
    }
}

/// The contents of the three files.
#[derive(PartialEq, Eq)]
struct Identity {
    chain: Vec<u8>,
    key: Vec<u8>,
    ca_bundle: Vec<u8>,
}

pub(crate) struct Tls {
    flags: TlsFlags,
    needs_ca: bool,
    identity: Identity,
    config: RustlsConfig,
    last_problem: Option<String>,
}

impl Tls {
    pub(crate) async fn load(flags: &TlsFlags, needs_ca: bool) -> anyhow::Result<Self> {
        let identity = Identity::read(flags, needs_ca).await?;
        let config = RustlsConfig::from_config(identity.server_config(flags)?);
        Ok(Self { flags: flags.clone(), needs_ca, identity, config, last_problem: None })
    }

    /// Follows every later reload.
    pub(crate) fn server_config(&self) -> RustlsConfig {
        self.config.clone()
    }

    pub(crate) fn ca_bundle(&self) -> &[u8] {
        &self.identity.ca_bundle
    }

    /// Serves what the files now hold, and returns whether that is new. Files that are half
    /// written or do not belong together leave the last good ones in use.
    pub(crate) async fn reload(&mut self) -> bool {
        if !self.flags.reload_cert {
            return false;
        }
        let reloaded = self.try_reload().await;
        let problem = reloaded.as_ref().err().map(|error| format!("{error:#}"));
        if problem.is_some() && problem != self.last_problem {
            warn!(error = problem, "keeping the last good certificate");
        }
        self.last_problem = problem;
        reloaded.unwrap_or(false)
    }

    async fn try_reload(&mut self) -> anyhow::Result<bool> {
        let identity = Identity::read(&self.flags, self.needs_ca).await?;
        let changed = identity != self.identity;
        if changed {
            self.config.reload_from_config(identity.server_config(&self.flags)?);
            self.identity = identity;
            info!("serving a new certificate");
        }
        Ok(changed)
    }
}

impl Identity {
    async fn read(flags: &TlsFlags, needs_ca: bool) -> anyhow::Result<Self> {
        let read = async |flag: &str, path: &Path| {
            tokio::fs::read(path)
                .await
                .with_context(|| format!("--{flag}: cannot read {}", path.display()))
        };
        let mut identity = Self {
            chain: read("tls-cert-file", &flags.tls_cert_file).await?,
            key: read("tls-private-key", &flags.tls_private_key).await?,
            ca_bundle: Vec::new(),
        };
        if needs_ca {
            identity.ca_bundle = read("client-ca-file", &flags.client_ca_file).await?;
            certificates(&identity.ca_bundle).context("--client-ca-file")?;
        }
        Ok(identity)
    }

    fn server_config(&self, flags: &TlsFlags) -> anyhow::Result<Arc<ServerConfig>> {
        let chain = certificates(&self.chain).context("--tls-cert-file")?;
        // The parser's own error may quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(&self.key)
            .ok()
            .context("--tls-private-key: holds no PEM private key")?;
        let mut provider = CryptoProvider::clone(
            CryptoProvider::get_default().context("no TLS provider is installed")?,
        );
        if let Some(Ciphers(allowed)) = &flags.tls_ciphers {
            provider
                .cipher_suites
                .retain(|suite| suite.tls13().is_some() || allowed.contains(&suite.suite()));
        }
        let versions: &[_] =
            if flags.min_tls_version == Version::Tls13 { &[&TLS13] } else { &[&TLS13, &TLS12] };
        let builder = ServerConfig::builder_with_provider(provider.into())
            .with_protocol_versions(versions)?;
        let config = builder.with_no_client_auth().with_single_cert(chain, key);
        let mut config = config.context("--tls-private-key does not go with --tls-cert-file")?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(config.into())
    }
}

fn certificates(pem: &[u8]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<_, _>>()
        .ok()
        .context("is not valid PEM")?;
    ensure!(!certificates.is_empty(), "holds no PEM certificate");
    Ok(certificates)
}
