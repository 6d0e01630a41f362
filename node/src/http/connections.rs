//! Limits on connections, so that idle or slow clients cannot use up the node's open files.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, SocketAddr},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use axum::serve::Listener;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    time::{Instant, Sleep, sleep},
};

use zpu_support::bucket::client_of;

/// Or half of the process's limit on open files, if that is less.
const MAX_CONNECTIONS: u64 = 1024;
/// A client on another machine gets one part in this many.
const SHARES: usize = 8;
/// How long a connection may idle, a request take to arrive and be answered, or a reply go unread.
/// Event streams write twice as often.
const PATIENCE: Duration = Duration::from_secs(30);

/// A listener that closes connections beyond the limits at once.
pub(super) struct Limited {
    listener: TcpListener,
    places: Arc<Places>,
}

struct Places {
    most: usize,
    /// How many each client holds; never zero.
    taken: Mutex<HashMap<IpAddr, usize>>,
}

/// Given back when dropped.
struct Place {
    places: Arc<Places>,
    client: IpAddr,
}

pub(super) struct Connection {
    stream: TcpStream,
    deadline: Pin<Box<Sleep>>,
    /// Whether the next bytes to come begin a request.
    answered: bool,
    _place: Place,
}

impl Limited {
    pub(super) fn new(listener: TcpListener) -> Self {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let most = MAX_CONNECTIONS.min(files / 2) as usize;
        Self { listener, places: Arc::new(Places { most, taken: Mutex::default() }) }
    }
}

impl Listener for Limited {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        loop {
            let (stream, address) = Listener::accept(&mut self.listener).await;
            if let Some(_place) = self.places.take(address.ip()) {
                let deadline = Box::pin(sleep(PATIENCE));
                return (Connection { stream, deadline, answered: true, _place }, address);
            }
            tracing::debug!(%address, "refused an API connection: too many are open");
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

impl Places {
    fn take(self: &Arc<Self>, address: IpAddr) -> Option<Place> {
        let client = client_of(address);
        let mut taken = self.taken.lock();
        let share =
            if address.to_canonical().is_loopback() { self.most } else { self.most / SHARES };
        let own = taken.get(&client).copied().unwrap_or(0);
        if own >= share || taken.values().sum::<usize>() >= self.most {
            return None;
        }
        taken.insert(client, own + 1);
        Some(Place { places: self.clone(), client })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut taken = self.places.taken.lock();
        if let Some(own @ 2..) = taken.remove(&self.client) {
            taken.insert(self.client, own - 1);
        }
    }
}

impl Connection {
    /// Turns off Nagle's delay, which would hold up new work and events.
    pub(super) fn send_at_once(&self) {
        self.stream.set_nodelay(true).ok();
    }

    fn renew(&mut self, answered: bool) {
        self.answered = answered;
        self.deadline.as_mut().reset(Instant::now() + PATIENCE);
    }

    /// Goes on waiting, unless it is too late.
    fn wait<T>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        self.deadline.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if read.is_pending() {
            return self.wait(context);
        }
        // Only a request's first bytes buy time, so that trickling it gains nothing.
        if self.answered {
            self.renew(false);
        }
        read
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        if written.is_pending() {
            return self.wait(context);
        }
        self.renew(true);
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_are_limited_for_each_client_and_in_all() {
        let places = Arc::new(Places { most: 2 * SHARES, taken: Mutex::default() });
        let take_all = |address: &str| {
            Vec::from_iter((0..100).map_while(|_| places.take(address.parse().unwrap())))
        };
        let far = take_all("2001:db8::1");
        assert_eq!((far.len(), take_all("2001:db8::2").len()), (2, 0));
        let near = take_all("::1");
        assert_eq!((near.len(), take_all("192.0.2.1").len()), (2 * SHARES - 2, 0));
        drop((far, near));
        assert!(places.taken.lock().is_empty());
    }
}
