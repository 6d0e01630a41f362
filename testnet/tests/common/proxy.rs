//! A proxy on loopback, between a program and a real node, that repeats, drops and alters requests.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use anyhow::{Context, Result};
use serde_json::Value;
use ureq::Agent;
use zpu_testnet::Node;

/// A request that has reached the proxy.
#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: String,
    /// The path and the query.
    pub(crate) target: String,
    pub(crate) authorization: Option<String>,
    pub(crate) body: Vec<u8>,
    node_url: String,
    agent: Agent,
}

#[derive(Clone)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) json: Value,
}

impl Request {
    pub(crate) fn is_payment(&self) -> bool {
        self.method == "POST" && self.target.starts_with("/v1/transactions")
    }

    /// Delivers it to the node, once for each call.
    pub(crate) fn forward(&self) -> Result<Reply> {
        let mut request = ureq::http::Request::builder()
            .method(self.method.as_str())
            .uri(format!("{}{}", self.node_url, self.target))
            .header("content-type", "application/json");
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let mut reply = if self.body.is_empty() {
            self.agent.run(request.body(())?)?
        } else {
            self.agent.run(request.body(&self.body[..])?)?
        };
        let json = serde_json::from_slice(&reply.body_mut().read_to_vec()?)?;
        Ok(Reply { status: reply.status().as_u16(), json })
    }
}

type Handler = dyn Fn(Request) -> Result<Reply> + Send + Sync;

/// It stops listening when it is dropped.
pub(crate) struct Proxy {
    url: String,
    shared: Arc<Shared>,
}

struct Shared {
    node_url: String,
    agent: Agent,
    handler: Box<Handler>,
    requests: Mutex<Vec<String>>,
    is_closed: AtomicBool,
}

impl Proxy {
    /// `handler` answers each request. If it fails, the connection is closed with no answer.
    pub(crate) fn start(
        node: &Node,
        handler: impl Fn(Request) -> Result<Reply> + Send + Sync + 'static,
    ) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}", listener.local_addr()?);
        let shared = Arc::new(Shared {
            node_url: node.api().url().into(),
            agent: Agent::config_builder().http_status_as_error(false).proxy(None).build().into(),
            handler: Box::new(handler),
            requests: Mutex::default(),
            is_closed: AtomicBool::new(false),
        });
        let proxy = Self { url, shared: shared.clone() };
        thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                if shared.is_closed.load(Ordering::SeqCst) {
                    return;
                }
                let shared = shared.clone();
                thread::spawn(move || shared.serve(&stream));
            }
        });
        Ok(proxy)
    }

    /// A proxy that lets `alter` change the node's answer to each target that starts with `prefix`.
    pub(crate) fn altering(
        node: &Node,
        prefix: &str,
        alter: impl Fn(&mut Value) + Send + Sync + 'static,
    ) -> Result<Self> {
        let prefix = prefix.to_owned();
        Self::start(node, move |request| {
            let mut reply = request.forward()?;
            if request.target.starts_with(&prefix) && reply.status == 200 {
                alter(&mut reply.json);
            }
            Ok(reply)
        })
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// How many requests have come whose method and target start so, as in `GET /v1/status`.
    pub(crate) fn count(&self, start: &str) -> usize {
        let requests = self.shared.requests.lock().unwrap();
        requests.iter().filter(|request| request.starts_with(start)).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Ordering::SeqCst);
        // This wakes the listener.
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

impl Shared {
    /// Ends with an error when the connection does.
    fn serve(&self, mut stream: &TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        while !self.is_closed.load(Ordering::SeqCst) {
            let request = self.read_request(&mut reader)?;
            self.requests.lock().unwrap().push(format!("{} {}", request.method, request.target));
            let Reply { status, json } = (self.handler)(request)?;
            let body = json.to_string();
            let length = body.len();
            let reply = format!("HTTP/1.1 {status} \r\ncontent-length: {length}\r\n\r\n{body}");
            stream.write_all(reply.as_bytes())?;
        }
        Ok(())
    }

    fn read_request(&self, reader: &mut BufReader<&TcpStream>) -> Result<Request> {
        let mut lines = reader.by_ref().lines();
        let first = lines.next().context("the connection is closed")??;
        let mut words = first.split(' ').map(String::from);
        let mut request = Request {
            method: words.next().context("no method")?,
            target: words.next().context("no target")?,
            authorization: None,
            body: Vec::new(),
            node_url: self.node_url.clone(),
            agent: self.agent.clone(),
        };
        for line in lines {
            let line = line?;
            let Some((name, value)) = line.split_once(": ") else { break };
            match name.to_ascii_lowercase().as_str() {
                "content-length" => request.body = vec![0; value.parse()?],
                "authorization" => request.authorization = Some(value.into()),
                _ => {}
            }
        }
        reader.read_exact(&mut request.body)?;
        Ok(request)
    }
}
