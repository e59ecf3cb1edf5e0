//! A blocking JSON client, so that tests read from top to bottom.

use std::{future::Future, sync::LazyLock};

use kube::{Client, Config};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

/// One runtime for all tests, since clients and stand-in servers outlive any one of them.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_multi_thread().enable_all().build().unwrap());
    RUNTIME.block_on(future)
}

/// A request that did not succeed. The code is 0 if there was no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

#[derive(Clone)]
pub struct Api {
    pub client: Client,
}

impl Api {
    pub fn new(mut config: Config) -> Self {
        config.default_retry = false;
        Self { client: block_on(async { Client::try_from(config).unwrap() }) }
    }

    pub fn text(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<String, Refusal> {
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", content_type);
        block_on(self.client.request_text(request.body(body).unwrap())).map_err(|error| match error
        {
            kube::Error::Api(status) => Refusal { code: status.code, message: status.message },
            other => Refusal { code: 0, message: format!("{other:?}") },
        })
    }

    /// A PATCH is a merge patch.
    pub fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value, Refusal> {
        let content_type =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        Ok(serde_json::from_str(&self.text(method, path, content_type, body)?).unwrap())
    }

    pub fn try_get(&self, path: &str) -> Option<Value> {
        self.send("GET", path, &Value::Null).ok()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send("GET", path, &Value::Null).unwrap()
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.get(path)["items"].as_array().cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn create(&self, path: &str, object: &Value) -> Value {
        self.send("POST", path, object).unwrap()
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Value {
        self.send("PATCH", path, patch).unwrap()
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.send("DELETE", path, &Value::Null).unwrap();
    }
}
