//! The small HTTP server behind a rig's figures and the faucet.
//!
//! It may listen on a whole network. So the number of clients, their time and the size of a request's
//! head are limited, and none can use up the memory or hold the server for long.

use std::{
    collections::HashMap,
    convert::Infallible,
    io,
    net::{IpAddr, TcpListener},
    sync::Arc,
    thread,
    time::Duration,
};

use hyper::{
    Request, Response, StatusCode,
    body::Incoming,
    header::{CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use zpu_support::bucket::client_of;

pub(crate) const MAX_HEAD: usize = 16 << 10;
pub(crate) const JSON: &str = "application/json";
/// The connections of one host, unless it is this machine or a proxy.
const MAX_PER_HOST: usize = 32;
/// The pause after a failure to accept, as when the process is out of files.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub(crate) struct Limits {
    /// Requests that are served at once.
    pub(crate) clients: usize,
    /// How long a client has to send its request and take the reply.
    pub(crate) timeout: Duration,
    /// Hosts that pass on the requests of many clients, and so have no limit of their own.
    pub(crate) proxies: Vec<IpAddr>,
}

struct Server<F> {
    listener: tokio::net::TcpListener,
    limits: Limits,
    answer: F,
    connections: Mutex<HashMap<IpAddr, usize>>,
}

/// Serves on a thread of its own. `answer` gets each request, and the address that it came from.
pub(crate) fn start<F, Answer>(listener: TcpListener, limits: Limits, answer: F) -> io::Result<()>
where
    F: Fn(Request<Incoming>, IpAddr) -> Answer + Send + Sync + 'static,
    Answer: Future<Output = Response<String>> + Send + 'static,
{
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    listener.set_nonblocking(true)?;
    let listener = {
        let _entered = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    let server = Arc::new(Server { listener, limits, answer, connections: Mutex::default() });
    for _ in 0..server.limits.clients {
        runtime.spawn(serve_one_at_a_time(server.clone()));
    }
    let serve = move || runtime.block_on(std::future::pending::<()>());
    thread::Builder::new().name("http".into()).spawn(serve).map(drop)
}

async fn serve_one_at_a_time<F, Answer>(server: Arc<Server<F>>)
where
    F: Fn(Request<Incoming>, IpAddr) -> Answer,
    Answer: Future<Output = Response<String>>,
{
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).max_buf_size(MAX_HEAD);
    loop {
        let Ok((socket, peer)) = server.listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let peer = peer.ip().to_canonical();
        if !server.admit(peer) {
            continue;
        }
        let service = service_fn(|request| {
            let answer = (server.answer)(request, peer);
            async move { Ok::<_, Infallible>(answer.await) }
        });
        // A client that fails or is too slow is dropped, which harms nobody else.
        let exchange = http.serve_connection(TokioIo::new(socket), service);
        tokio::time::timeout(server.limits.timeout, exchange).await.ok();
        server.release(peer);
    }
}

impl<F> Server<F> {
    fn admit(&self, peer: IpAddr) -> bool {
        let is_exempt = peer.is_loopback() || self.limits.proxies.contains(&peer);
        let mut connections = self.connections.lock();
        let count = connections.entry(client_of(peer)).or_default();
        if *count >= MAX_PER_HOST && !is_exempt {
            return false;
        }
        *count += 1;
        true
    }

    fn release(&self, peer: IpAddr) {
        let host = client_of(peer);
        let mut connections = self.connections.lock();
        let count = connections.remove(&host).unwrap_or(0);
        if count > 1 {
            connections.insert(host, count - 1);
        }
    }
}

pub(crate) fn reply(
    status: StatusCode,
    content_type: &'static str,
    body: String,
) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
