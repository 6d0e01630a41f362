//! The one budget of open files and of memory for clients, and each part's share of it.
//!
//! The node's own files, the database and the peers get their shares first, so that no crowd of
//! clients can take a file that they need. The servers divide the rest. A server that has used up its
//! share refuses the newest client, and goes on serving the others.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use zpu_p2p::limits::{MAX_INBOUND_SOCKETS, OUTBOUND_SOCKETS};

const MIB: usize = 1 << 20;

/// Listeners, event queues, the data folder's side files, and the pipes of mining workers.
const OWN_FILES: usize = 48;
/// The live database and its spare, which is open while a snapshot is fetched or verified.
const DATABASES: usize = 2;
/// However low the limit is, the servers get this many files between them.
const LEAST_CLIENT_FILES: usize = 16;

const API_CONNECTIONS: usize = 1024;
/// A browser keeps one connection for a page's events, and opens others for moments.
const EXPLORER_CONNECTIONS: usize = 3072;
const RIG_CONNECTIONS: usize = 4096;

/// A server that runs only if the operator asks for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Server {
    Stratum,
    Explorer,
}

/// Each part's share.
pub(crate) struct Budget {
    /// For connections that peers open.
    pub(crate) inbound_peer_sockets: usize,
    pub(crate) api: HttpShare,
    /// Empty unless that server runs.
    pub(crate) stratum: FileShare,
    /// Empty unless that server runs. The others never draw on it, nor it on them.
    pub(crate) explorer: HttpShare,
}

/// The share of one HTTP listener.
pub(crate) struct HttpShare {
    pub(crate) connections: FileShare,
    /// How many of those may be event streams, which hold their connection for good.
    pub(crate) streams: usize,
    /// Requests that read or write the chain at once.
    pub(crate) working: usize,
    /// Bytes of unsent replies of medium size, such as pages of a list.
    pub(crate) medium_replies: usize,
    /// Bytes of large unsent replies, such as full blocks. They cannot crowd out the medium ones.
    pub(crate) large_replies: usize,
}

/// The connections that one server may hold.
pub(crate) struct FileShare {
    most: usize,
    own: Arc<Semaphore>,
    /// The files that it competes for with another server.
    common: Arc<Semaphore>,
}

/// One open file of a share. It is given back when dropped.
pub(crate) struct OpenFile {
    _own: OwnedSemaphorePermit,
    _common: OwnedSemaphorePermit,
}

/// The files that one database may hold open, of a process's limit.
pub(crate) fn database_files(file_limit: usize) -> usize {
    let usual = zpu_storage::Resources::default().open_files;
    usual.min(file_limit / 4 / DATABASES)
}

impl Budget {
    /// Divides a limit on open files among the API and these other servers.
    pub(crate) fn new(file_limit: usize, servers: &[Server]) -> Self {
        let peers = (MAX_INBOUND_SOCKETS + OUTBOUND_SOCKETS).min(file_limit / 4);
        let set_aside = OWN_FILES + DATABASES * database_files(file_limit) + peers;
        let clients = file_limit.saturating_sub(set_aside).max(LEAST_CLIENT_FILES);

        // The explorer gets a part of its own, and leaves the others what they need if it can.
        let mut explorer = 0;
        if servers.contains(&Server::Explorer) {
            let needed_by_others = if servers.contains(&Server::Stratum) {
                (API_CONNECTIONS + RIG_CONNECTIONS).min(clients * 2 / 3)
            } else {
                API_CONNECTIONS.min(clients / 3)
            };
            explorer = EXPLORER_CONNECTIONS.min(clients - needed_by_others);
        }

        // Either of the API and Stratum may use what the other leaves, but never all of it.
        let common = clients - explorer;
        let mut api = API_CONNECTIONS.min(common);
        let mut rigs = 0;
        if servers.contains(&Server::Stratum) {
            api = api.min(common / 2);
            rigs = RIG_CONNECTIONS.min(common - common / 8);
        }
        let common = Arc::new(Semaphore::new(common));

        Self {
            inbound_peer_sockets: peers.saturating_sub(OUTBOUND_SOCKETS).max(peers / 2),
            api: HttpShare {
                connections: FileShare::new(api, common.clone()),
                streams: 64.min(api * 3 / 4),
                working: 16,
                medium_replies: 12 * MIB,
                large_replies: 20 * MIB,
            },
            stratum: FileShare::new(rigs, common),
            explorer: HttpShare {
                connections: FileShare::new(explorer, Arc::new(Semaphore::new(explorer))),
                streams: explorer * 2 / 3,
                working: 4,
                medium_replies: 8 * MIB,
                large_replies: 12 * MIB,
            },
        }
    }

    /// Tells the operator of each server that the limit on open files holds below its usual size.
    pub(crate) fn log_shortfalls(&self) {
        for (clients, share, usual) in [
            ("API clients", &self.api.connections, API_CONNECTIONS),
            ("rigs", &self.stratum, RIG_CONNECTIONS),
            ("connections to the explorer", &self.explorer.connections, EXPLORER_CONNECTIONS),
        ] {
            if (1..usual).contains(&share.most) {
                tracing::info!(
                    "the limit on open files leaves room for {} {clients} at most: for {usual}, raise `ulimit -Hn`",
                    share.most
                );
            }
        }
    }
}

impl FileShare {
    fn new(most: usize, common: Arc<Semaphore>) -> Self {
        Self { most, own: Arc::new(Semaphore::new(most)), common }
    }

    /// How many connections it can hold at best.
    pub(crate) fn most(&self) -> usize {
        self.most
    }

    /// A file for one more connection, unless the share is used up.
    pub(crate) fn take(&self) -> Option<OpenFile> {
        Some(OpenFile {
            _own: self.own.clone().try_acquire_owned().ok()?,
            _common: self.common.clone().try_acquire_owned().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(share: &FileShare) -> Vec<OpenFile> {
        std::iter::from_fn(|| share.take()).collect()
    }

    #[test]
    fn the_shares_never_pass_the_limit_and_no_server_can_shut_out_another() {
        for limit in [256, 300, 1024, 4096, 9000, 1 << 20] {
            for first in 0..3 {
                let budget = Budget::new(limit, &[Server::Stratum, Server::Explorer]);
                let mut shares =
                    [&budget.api.connections, &budget.stratum, &budget.explorer.connections];
                shares.rotate_left(first);
                let held = shares.map(take_all);
                assert!(held.iter().all(|files| !files.is_empty()), "{limit}");
                let clients: usize = held.iter().map(Vec::len).sum();
                let peers = budget.inbound_peer_sockets + OUTBOUND_SOCKETS;
                assert!(OWN_FILES + DATABASES * database_files(limit) + peers + clients <= limit);
            }
        }
    }

    #[test]
    fn a_high_limit_gives_every_server_its_usual_size() {
        let budget = Budget::new(9000, &[Server::Stratum, Server::Explorer]);
        let shares = [&budget.api.connections, &budget.stratum, &budget.explorer.connections];
        assert_eq!(shares.map(take_all).map(|files| files.len()), [1024, 4096, 3072]);
        assert_eq!(budget.explorer.streams, 2048);
    }
}
