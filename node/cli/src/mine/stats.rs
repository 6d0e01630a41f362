//! `--stats`: serves the rig's figures over HTTP. Nothing can be changed through it.
//!
//! It may listen on a whole network. So the number of clients, their time and the size of a request
//! are limited, and none can use up the rig's memory or hold the server for long.

use std::{convert::Infallible, future::ready, net::TcpListener, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    header::{CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;

use super::{figures::Figures, metrics::metrics, source::spawn};

/// Requests that are served at once.
const CLIENTS: usize = 4;
/// How long a client has to send its request and take the reply.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_REQUEST: usize = 16 << 10;
/// The pause after a failure to accept, as when the process is out of files.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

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
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
        listener.set_nonblocking(true)?;
        let listener = {
            let _entered = runtime.enter();
            Arc::new(tokio::net::TcpListener::from_std(listener)?)
        };
        let figures = Arc::<Mutex<Figures>>::default();
        for _ in 0..CLIENTS {
            runtime.spawn(serve_one_at_a_time(listener.clone(), figures.clone()));
        }
        spawn("stats", move || runtime.block_on(std::future::pending()))?;
        Ok(Self { figures })
    }

    pub(super) fn publish(&self, figures: Figures) {
        *self.figures.lock() = figures;
    }
}

async fn serve_one_at_a_time(listener: Arc<tokio::net::TcpListener>, figures: Arc<Mutex<Figures>>) {
    let mut server = http1::Builder::new();
    server.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST);
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let service = service_fn(|request| {
            let figures = figures.lock().clone();
            ready(Ok::<_, Infallible>(answer(&request, &figures)))
        });
        // A client that fails or is too slow is dropped, which harms nobody else.
        let exchange = server.serve_connection(TokioIo::new(socket), service);
        tokio::time::timeout(PATIENCE, exchange).await.ok();
    }
}

fn answer(request: &Request<Incoming>, figures: &Figures) -> Response<String> {
    match (request.method(), request.uri().path()) {
        (&Method::GET, "/") => {
            let json = serde_json::to_string(figures).expect("the figures have only plain fields");
            reply(StatusCode::OK, "application/json", json + "\n")
        }
        (&Method::GET, "/metrics") => {
            let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
            reply(StatusCode::OK, kind, metrics(figures))
        }
        _ => {
            let text = "there are only GET / and GET /metrics\n";
            reply(StatusCode::NOT_FOUND, "text/plain", text.into())
        }
    }
}

fn reply(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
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
        let large = format!("GET / HTTP/1.1\r\nx: {}\r\n\r\n", "a".repeat(4 * MAX_REQUEST));
        assert!(!ask(&large).contains("shed"));
    }
}
