//! Keeps up with --recommendation-configuration-file.

use std::{path::PathBuf, sync::Arc};

use anyhow::anyhow;
use parking_lot::Mutex;
use plimsoll_api::rules::Configuration;
use tracing::{info, warn};

type Contents = Result<Vec<u8>, String>;

pub(super) struct ConfigurationFile {
    path: Option<PathBuf>,
    /// What the file last held, and the last that was valid.
    state: Mutex<(Contents, Arc<Configuration>)>,
}

impl ConfigurationFile {
    /// An empty path means no file.
    pub(super) fn open(path: &str) -> anyhow::Result<Self> {
        if path.is_empty() {
            return Ok(Self { path: None, state: Mutex::new((Ok(Vec::new()), Arc::default())) });
        }
        let contents = std::fs::read(path).map_err(|error| error.to_string());
        let configuration = parse(&contents)
            .map_err(|why| anyhow!("--recommendation-configuration-file: {path}: {why}"))?;
        Ok(Self { path: Some(path.into()), state: Mutex::new((contents, configuration)) })
    }

    pub(super) fn current(&self) -> Arc<Configuration> {
        Arc::clone(&self.state.lock().1)
    }

    pub(super) async fn reload(&self) {
        let Some(path) = &self.path else { return };
        let contents = tokio::fs::read(path).await.map_err(|error| error.to_string());
        let (seen, valid) = &mut *self.state.lock();
        if contents != *seen {
            match parse(&contents) {
                Ok(configuration) => {
                    *valid = configuration;
                    info!(?path, "reloaded the recommendation configuration");
                }
                Err(error) => warn!(?path, error, "keeping the last recommendation configuration"),
            }
            *seen = contents;
        }
    }
}

fn parse(contents: &Contents) -> Result<Arc<Configuration>, String> {
    Configuration::parse(contents.as_ref()?).map(Arc::new)
}
