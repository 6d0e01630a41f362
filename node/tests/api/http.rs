//! Plain HTTP calls, whose every reply is checked against the node's own OpenAPI document.

use std::{cell::RefCell, collections::BTreeSet};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use ureq::{
    Agent, Body,
    http::{HeaderMap, Request, Response},
};
use zpu_testnet::{Launch, Node, PATIENCE, easy_params};

use crate::schema;

pub(crate) const JSON: (&str, &str) = ("content-type", "application/json");

pub(crate) struct Api {
    pub node: Node,
    pub document: Value,
    /// That of the API, or of the explorer.
    url: String,
    agent: Agent,
    /// The operations that have answered with 200, as in `get /v1/status`.
    pub answered: RefCell<BTreeSet<String>>,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null unless the reply says that it is JSON.
    pub json: Value,
}

impl Reply {
    /// The status, and the error's code if there is one.
    pub(crate) fn verdict(&self) -> (u16, &str) {
        (self.status, self.json["error"]["code"].as_str().unwrap_or_default())
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }
}

impl Api {
    /// A node of the easy chain that is alone, and mines nothing by itself.
    pub(crate) fn start(flags: &[&str]) -> Result<Self> {
        Self::of(Launch::new(&easy_params())?.args(flags).start()?, &[])
    }

    /// `headers` are what the node needs to give its document.
    pub(crate) fn of(node: Node, headers: &[(&str, &str)]) -> Result<Self> {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.max_idle_connections(0).timeout_global(Some(PATIENCE)).build().into();
        let url = node.api().url().into();
        let mut api =
            Self { node, url, agent, document: Value::Null, answered: RefCell::default() };
        api.document = api.call("GET", "/openapi.json", headers, b"")?.json;
        Ok(api)
    }

    /// The same node by its public listener, with that one's document.
    pub(crate) fn into_explorer(mut self) -> Result<Self> {
        self.url = self.node.explorer().into();
        self.document = self.call("GET", "/openapi.json", &[], b"")?.json;
        Ok(self)
    }

    /// The value of an `authorization` header with the node's cookie.
    pub(crate) fn cookie(&self) -> Result<String> {
        let file = self.node.launch().chain_folder().join("api.cookie");
        Ok(format!("Bearer {}", std::fs::read_to_string(file)?.trim()))
    }

    /// The JSON of a `GET` that must succeed.
    pub(crate) fn get(&self, path: &str) -> Result<Value> {
        let reply = self.call("GET", path, &[], b"")?;
        ensure!(reply.status == 200, "GET {path} gave {reply:?}");
        Ok(reply.json)
    }

    pub(crate) fn post(&self, path: &str, body: &Value) -> Result<Reply> {
        self.call("POST", path, &[JSON], body.to_string().as_bytes())
    }

    pub(crate) fn post_raw(&self, path: &str, bytes: impl AsRef<[u8]>) -> Result<Reply> {
        self.post(path, &json!({ "raw": hex::encode(bytes) }))
    }

    pub(crate) fn call(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Reply> {
        let mut response = self.open(method, path, headers, body)?;
        let text = response.body_mut().read_to_string()?;
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let mut reply = Reply { status, headers, text, json: Value::Null };
        if reply.header("content-type") == JSON.1 {
            reply.json = serde_json::from_str(&reply.text)?;
        }
        self.check(method, path, &reply)
            .with_context(|| format!("{method} {path} gave {reply:?}"))?;
        Ok(reply)
    }

    /// Sends a request, and leaves the reply's body unread.
    pub(crate) fn open(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Response<Body>> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let response = match method {
            "GET" => self.agent.run(request.body(())?),
            _ => self.agent.run(request.body(body)?),
        };
        response.with_context(|| format!("{method} {path}"))
    }

    /// Checks a value against the document's schema of that name.
    pub(crate) fn check_as(&self, name: &str, value: &Value) -> Result<()> {
        schema::check(&self.document, &self.document["components"]["schemas"][name], value)
    }

    fn check(&self, method: &str, path: &str, reply: &Reply) -> Result<()> {
        if reply.status >= 400 {
            self.check_as("ErrorReply", &reply.json)?;
        }
        let method = method.to_lowercase();
        let path = path.split('?').next().unwrap_or(path);
        let mut paths = self.document["paths"].as_object().into_iter().flatten();
        let Some((template, item)) = paths.find(|(template, _)| fits(template, path)) else {
            ensure!(reply.status >= 400 || !path.starts_with("/v1"), "the route is not described");
            return Ok(());
        };
        let Some(responses) = item.get(&method).map(|operation| &operation["responses"]) else {
            ensure!(reply.status >= 400, "the method is not described");
            return Ok(());
        };
        let names =
            [reply.status.to_string(), format!("{}XX", reply.status / 100), "default".into()];
        let response = names.iter().find_map(|name| responses.get(name));
        let kind = reply.header("content-type").split(';').next().unwrap_or_default();
        let content = response.context("the status is not described")?["content"].get(kind);
        let content = content.context("the content type is not described")?;
        if kind == JSON.1 {
            schema::check(&self.document, &content["schema"], &reply.json)?;
        }
        if reply.status == 200 {
            self.answered.borrow_mut().insert(format!("{method} {template}"));
        }
        Ok(())
    }
}

fn fits(template: &str, path: &str) -> bool {
    let mut pairs = template.split('/').zip(path.split('/'));
    template.split('/').count() == path.split('/').count()
        && pairs
            .all(|(wanted, part)| wanted == part || (wanted.starts_with('{') && !part.is_empty()))
}
