//! One HTTP connection, which is closed when its client stalls, and never while the node works for it.

use std::{
    convert::Infallible,
    io::{self, IoSlice},
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::{Router, extract::ConnectInfo};
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, sleep},
};
use tower::ServiceExt;

use super::{extract::PATIENCE, replies::Replies, web_servers::Ends};
use crate::sockets::limit_unsent_bytes;

/// A request's line and headers must fit in this. It also bounds the events that wait to be sent.
const BUFFER_SIZE: usize = 16 << 10;

pub(super) async fn serve(socket: TcpStream, from: SocketAddr, router: Router, replies: Replies) {
    let Ok(node) = socket.local_addr() else { return };
    // Nagle's delay would hold up new work and events.
    socket.set_nodelay(true).ok();
    limit_unsent_bytes(&socket).ok();
    let activity = Arc::new(Activity { waiting: Mutex::new(Awaited::Request(Instant::now())) });
    let socket = TokioIo::new(Watched { socket, activity: activity.clone() });
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(from));
        request.extensions_mut().insert(Ends { client: from, node });
        request.extensions_mut().insert(replies.clone());
        let router = router.clone();
        let replies = replies.clone();
        let activity = activity.clone();
        // Boxed, so that an idle connection does not carry the room for it.
        Box::pin(async move {
            *activity.waiting.lock() = Awaited::Node;
            let method = request.method().clone();
            let Ok(response) = router.oneshot(request).await;
            let response = replies.count(&method, response).await;
            *activity.waiting.lock() = Awaited::Request(Instant::now());
            Ok::<_, Infallible>(response)
        })
    });
    // Without `writev`, hyper copies each reply into a buffer that it keeps, and that nothing counts.
    let connection = http1::Builder::new()
        .max_buf_size(BUFFER_SIZE)
        .writev(true)
        .serve_connection(socket, service);
    tokio::select! {
        biased;
        _ = connection => {}
        () = activity.stalled() => {}
    }
}

/// What a connection waits for, and since when.
#[derive(Clone, Copy)]
enum Awaited {
    /// The client, to take more of the last reply, or to begin a request.
    Request(Instant),
    /// The rest of a request's headers. Trickling them gains no time.
    Headers(Instant),
    /// A route's reply. A route that reads a body limits the time for that itself.
    Node,
}

struct Activity {
    waiting: Mutex<Awaited>,
}

impl Activity {
    fn note_read(&self) {
        let mut waiting = self.waiting.lock();
        if matches!(*waiting, Awaited::Request(_)) {
            *waiting = Awaited::Headers(Instant::now());
        }
    }

    fn note_write(&self) {
        let mut waiting = self.waiting.lock();
        if !matches!(*waiting, Awaited::Node) {
            *waiting = Awaited::Request(Instant::now());
        }
    }

    /// Ends when the client has kept the connection waiting for too long.
    async fn stalled(&self) {
        loop {
            let waiting = *self.waiting.lock();
            let waited = match waiting {
                Awaited::Request(since) | Awaited::Headers(since) => since.elapsed(),
                Awaited::Node => Duration::ZERO,
            };
            if waited >= PATIENCE {
                return;
            }
            sleep(PATIENCE - waited).await;
        }
    }
}

/// A socket that reports its progress.
struct Watched {
    socket: TcpStream,
    activity: Arc<Activity>,
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = ready!(Pin::new(&mut self.socket).poll_read(context, buffer));
        self.activity.note_read();
        Poll::Ready(read)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.socket).poll_write_vectored(context, slices));
        self.activity.note_write();
        Poll::Ready(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
