//! `--stats`: serves the rig's figures over HTTP. Nothing can be changed through it.

use std::{future::ready, net::TcpListener, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use hyper::{Method, Request, Response, StatusCode, body::Incoming};
use parking_lot::Mutex;

use super::{figures::Figures, metrics::metrics};
use crate::{
    metrics::OPEN_METRICS,
    server::{self, JSON, Limits, reply},
};

/// Requests that are served at once.
const CLIENTS: usize = 4;
/// How long a client has to send its request and take the reply.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);

/// The running server.
pub(super) struct Stats {
    figures: Arc<Mutex<Figures>>,
}

impl Stats {
    pub(super) fn serve(address: &str) -> Result<Self> {
        let listener = TcpListener::bind(address.trim()).with_context(|| {
            format!("cannot serve --stats on {address:?}, which must be a free HOST:PORT")
        })?;
        tracing::info!("the rig's figures are at http://{}", listener.local_addr()?);
        Self::serve_on(listener)
    }

    fn serve_on(listener: TcpListener) -> Result<Self> {
        let figures = Arc::<Mutex<Figures>>::default();
        let latest = figures.clone();
        let limits = Limits { clients: CLIENTS, timeout: CLIENT_TIMEOUT, proxies: Vec::new() };
        server::start(listener, limits, move |request, _| {
            let figures = latest.lock().clone();
            ready(answer(&request, &figures))
        })?;
        Ok(Self { figures })
    }

    pub(super) fn publish(&self, figures: Figures) {
        *self.figures.lock() = figures;
    }
}

fn answer(request: &Request<Incoming>, figures: &Figures) -> Response<String> {
    match (request.method(), request.uri().path()) {
        (&Method::GET, "/") => {
            let json = serde_json::to_string(figures).expect("the figures have only plain fields");
            reply(StatusCode::OK, JSON, json + "\n")
        }
        (&Method::GET, "/metrics") => reply(StatusCode::OK, OPEN_METRICS, metrics(figures)),
        _ => {
            let text = "there are only GET / and GET /metrics\n";
            reply(StatusCode::NOT_FOUND, "text/plain", text.into())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        net::TcpStream,
    };

    use super::*;

    #[test]
    fn silent_clients_and_a_large_request_do_not_keep_others_out() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let stats = Stats::serve_on(listener).unwrap();
        stats.publish(Figures { rig: "shed".into(), ..Figures::default() });
        let ask = |request: &str| {
            let mut socket = TcpStream::connect(address).unwrap();
            socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
            let mut reply = String::new();
            // The server may reset a connection whose request it has not read to the end.
            socket.write_all(request.as_bytes()).ok();
            socket.read_to_string(&mut reply).ok();
            reply
        };

        let _silent: Vec<_> = (0..CLIENTS).map(|_| TcpStream::connect(address).unwrap()).collect();
        let reply = ask("GET /?x=1 HTTP/1.1\r\n\r\n");
        assert!(reply.starts_with("HTTP/1.1 200") && reply.contains(r#""rig":"shed""#), "{reply}");
        assert!(ask("POST / HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 404"));
        let large = format!("GET / HTTP/1.1\r\nx: {}\r\n\r\n", "a".repeat(4 * server::MAX_HEAD));
        assert!(!ask(&large).contains("shed"));
    }
}
