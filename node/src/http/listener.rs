//! Accepts the connections of one HTTP listener, within its share of the budget.

use std::{
    collections::HashMap,
    io::{self, Write},
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use axum::Router;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use zpu_api::{ErrorCode, ErrorDetail, ErrorReply};
use zpu_support::bucket::client_of;

use super::{
    connection,
    replies::{Memory, Replies},
};
use crate::{
    budget::{FileShare, HttpShare, OpenFile},
    sockets,
};

/// A client on another machine gets one part in this many of the connections.
const SHARES: usize = 8;
/// The unsent bytes that such a client may have: two full blocks.
const UNSENT_OF_ONE_CLIENT: usize = 8 << 20;
/// Connections that may wait to be accepted, as when every open page comes back after a restart.
const BACKLOG: u32 = 1024;

/// A bound port, and what its clients may use.
pub(crate) struct Listener {
    socket: TcpListener,
    places: Arc<Places>,
    replies: Replies,
}

struct Places {
    files: FileShare,
    /// Like loopback, each speaks for many clients, and so is not held to one client's part.
    proxies: Vec<IpAddr>,
    /// Those on other machines that have a connection.
    clients: Mutex<HashMap<IpAddr, Client>>,
}

struct Client {
    connections: usize,
    memory: Memory,
}

/// One connection's place. It is given back when dropped.
struct Place {
    places: Arc<Places>,
    /// `None` for loopback and proxies.
    client: Option<(IpAddr, Memory)>,
    _file: OpenFile,
}

impl Listener {
    pub(crate) fn bind(
        address: SocketAddr,
        share: HttpShare,
        proxies: Vec<IpAddr>,
    ) -> io::Result<Self> {
        let socket = sockets::listen(address, BACKLOG)?;
        let replies = Replies::new(&share);
        let places = Places { files: share.connections, proxies, clients: Mutex::default() };
        Ok(Self { socket, places: Arc::new(places), replies })
    }

    pub(crate) fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Serves `router` for good. Each request has the extensions `ConnectInfo`, `Ends` and [`Replies`].
    pub(super) async fn serve(self, router: Router) {
        loop {
            let (socket, from) = sockets::accept(&self.socket).await;
            let Some(place) = self.places.take(from.ip()) else {
                tracing::debug!(%from, "refused an HTTP connection: too many are open");
                turn_away(socket);
                continue;
            };
            let own_memory = place.client.as_ref().map(|(_, memory)| memory.clone());
            let replies = self.replies.for_client(own_memory);
            let router = router.clone();
            // Not under the supervisor: a route that panics costs its connection, and not the node.
            tokio::spawn(async move {
                connection::serve(socket, from, router, replies).await;
                drop(place);
            });
        }
    }
}

/// Says why, if that takes no waiting, and closes the connection.
fn turn_away(socket: TcpStream) {
    let message = "the node has all the connections that it can serve: try again in a moment";
    let error = ErrorDetail::new(ErrorCode::RateLimited, message.to_owned());
    let body = serde_json::json!(ErrorReply { error }).to_string();
    let reply = format!(
        "HTTP/1.1 429 Too Many Requests\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\
         retry-after: 1\r\nconnection: close\r\n\r\n{body}",
        body.len()
    );
    socket.into_std().and_then(|mut socket| socket.write(reply.as_bytes())).ok();
}

impl Places {
    fn take(self: &Arc<Self>, address: IpAddr) -> Option<Place> {
        let _file = self.files.take()?;
        let address = address.to_canonical();
        if address.is_loopback() || self.proxies.contains(&address) {
            return Some(Place { places: self.clone(), client: None, _file });
        }
        let key = client_of(address);
        let mut clients = self.clients.lock();
        let newcomer = || Client { connections: 0, memory: Memory::new(UNSENT_OF_ONE_CLIENT) };
        let client = clients.entry(key).or_insert_with(newcomer);
        if client.connections >= self.files.most().div_ceil(SHARES) {
            return None;
        }
        client.connections += 1;
        Some(Place { places: self.clone(), client: Some((key, client.memory.clone())), _file })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let Some((key, _)) = &self.client else { return };
        let mut clients = self.places.clients.lock();
        let Some(client) = clients.get_mut(key) else { return };
        client.connections -= 1;
        if client.connections == 0 {
            clients.remove(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::Budget;

    #[test]
    fn places_are_limited_for_each_client_and_in_all() {
        let files = Budget::new(256, &[]).api.connections;
        assert_eq!(files.most(), 80);
        let proxies = vec!["192.0.2.9".parse().unwrap()];
        let places = Arc::new(Places { files, proxies, clients: Mutex::default() });
        let take = |count, address: &str| {
            Vec::from_iter((0..count).map_while(|_| places.take(address.parse().unwrap())))
        };
        let far = take(100, "2001:db8::1");
        assert_eq!(far.len(), 10);
        assert!(take(1, "2001:db8::2").is_empty());
        let proxied = take(30, "192.0.2.9");
        let near = take(100, "::1");
        assert_eq!([proxied.len(), near.len()], [30, 40]);
        assert!(take(1, "192.0.2.1").is_empty());
        drop(far);
        assert!(places.clients.lock().is_empty());
        assert_eq!(take(100, "::1").len(), 10);
    }
}
