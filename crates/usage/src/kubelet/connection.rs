//! HTTPS to kubelets, with the credentials that the API server takes.

use std::{io, path::PathBuf, time::Duration};

use anyhow::Context;
use clap::Args;
use futures::{AsyncBufReadExt, AsyncReadExt, TryStreamExt};
use http::StatusCode;
use http_body_util::BodyExt;
use hyper_util::rt::TokioExecutor;
use jiff::Timestamp;
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
};
use plimsoll_cluster::describe;
use tower::{BoxError, ServiceBuilder};

use super::{
    exposition::{Scrape, add_line},
    node::AddressType,
};
use crate::{TOO_SLOW, ca_file};

const TIMEOUT: Duration = Duration::from_secs(10);
/// cAdvisor reports dozens of lines for each container, of which a few are kept.
const MAX_RESPONSE_BYTES: u64 = 128 << 20;
/// For each of the many scrapes that run at once.
const READ_BUFFER_BYTES: usize = 32 << 10;
/// Many times what a node can run.
const MAX_CONTAINERS: usize = 20_000;

#[derive(Args, Clone, Debug)]
pub(crate) struct KubeletFlags {
    /// Do not verify the kubelets' certificates
    #[arg(long)]
    kubelet_insecure_tls: bool,

    /// The CA that signed the kubelets' certificates, if not the cluster's
    #[arg(long, value_name = "FILE")]
    kubelet_certificate_authority: Option<PathBuf>,

    /// Which of a node's addresses to reach its kubelet at, best first
    #[arg(long, value_name = "TYPES", default_value = "InternalIP,ExternalIP,Hostname", value_delimiter = ',', action = clap::ArgAction::Set)]
    pub(super) kubelet_preferred_address_types: Vec<AddressType>,
}

#[derive(Clone)]
pub(super) struct Connection(Client);

impl Connection {
    pub(super) fn new(flags: &KubeletFlags, mut config: Config) -> anyhow::Result<Self> {
        config.tls_server_name = None;
        config.accept_invalid_certs = flags.kubelet_insecure_tls;
        if let Some(path) = &flags.kubelet_certificate_authority {
            let certificates = ca_file::read(path).context("--kubelet-certificate-authority")?;
            config.root_cert = Some(certificates);
            config.root_cert_file = None;
        }
        // An idle connection to each of thousands of nodes would cost more than the handshakes do.
        let https = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .pool_max_idle_per_host(0)
            .http1_max_buf_size(READ_BUFFER_BYTES)
            .build(config.rustls_https_connector()?);
        let service = ServiceBuilder::new()
            .option_layer(config.auth_layer()?)
            .map_err(BoxError::from)
            .service(https);
        Ok(Self(Client::new(service, "")))
    }

    /// These series, of those at `path`.
    pub(super) async fn get<const N: usize>(
        &self,
        address: &str,
        path: &str,
        series: [&str; N],
    ) -> Result<Scrape<N>, String> {
        let url = format!("https://{address}{path}");
        let answer = tokio::time::timeout(TIMEOUT, self.exchange(&url, series))
            .await
            .map_err(|_| TOO_SLOW)?;
        answer.map_err(|error| match describe(&*error) {
            cause if cause.contains("certificate") => {
                format!("{cause}; see --kubelet-certificate-authority and --kubelet-insecure-tls")
            }
            cause => cause,
        })
    }

    async fn exchange<const N: usize>(
        &self,
        url: &str,
        series: [&str; N],
    ) -> Result<Scrape<N>, BoxError> {
        let request = http::Request::get(url).body(Body::empty())?;
        let response = self.0.send(request).await?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::FORBIDDEN => {
                return Err("403 Forbidden; the recommender needs get on nodes/metrics".into());
            }
            status => return Err(status.to_string().into()),
        }
        let body = response.into_body().into_data_stream().map_err(io::Error::other);
        let mut reader = body.into_async_read().take(MAX_RESPONSE_BYTES);
        let (mut scrape, mut line, now) = (Scrape::new(), String::new(), Timestamp::now());
        while reader.read_line(&mut line).await? > 0 {
            add_line(&mut scrape, &line, series, now);
            if reader.limit() == 0 || scrape.len() > MAX_CONTAINERS {
                return Err("its answer is too large".into());
            }
            line.clear();
        }
        Ok(scrape)
    }
}
