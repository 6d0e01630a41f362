//! The Stratum server. It has threads of its own, so that its rigs never hold up sync or relay.

mod connection;
mod difficulty;
mod judge;
mod rounds;
mod session;

use std::{collections::HashSet, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::watch,
};
use zpu_consensus::Address;

use self::{judge::Judge, rounds::Round};
use crate::{mining::farm::MAX_RIGS, services::Node, supervisor::Supervisor};

/// The rest of the node needs this many open files.
const RESERVED_FILES: u64 = 240;
/// The wait after a connection could not be accepted.
const RETRY: Duration = Duration::from_millis(100);

/// Where rigs come in, and on what terms.
pub(crate) struct Door {
    pub(crate) address: SocketAddr,
    pub(crate) password: Option<String>,
    /// Paid for a rig that names no address.
    pub(crate) coinbase: Option<Address>,
}

struct Server {
    door: Door,
    node: Arc<Node>,
    judge: Judge,
    /// `None` while the node has not caught up.
    rounds: watch::Receiver<Option<Arc<Round>>>,
    prefixes: Mutex<Prefixes>,
}

/// They are given in turn, so that a rig that reconnects cannot send an old share again.
struct Prefixes {
    in_use: HashSet<u16>,
    last: u16,
    capacity: usize,
}

impl Prefixes {
    fn take(&mut self) -> Option<u16> {
        if self.in_use.len() >= self.capacity {
            return None;
        }
        let mut in_turn = (1..=u16::MAX).map(|step| self.last.wrapping_add(step));
        let prefix = in_turn.find(|prefix| self.in_use.insert(*prefix))?;
        self.last = prefix;
        Some(prefix)
    }
}

impl Server {
    /// How often a rig should send a share: every two seconds, and 100 a second between them all.
    fn share_interval_ms(&self) -> u64 {
        (10 * self.prefixes.lock().in_use.len() as u64).max(2000)
    }
}

/// Starts serving, and says where.
pub(crate) fn start(
    door: Door,
    node: Arc<Node>,
    supervisor: &Supervisor,
) -> anyhow::Result<SocketAddr> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    // It is never dropped, which a task of another runtime must not do.
    let runtime =
        Box::leak(Box::new(builder.worker_threads(2).thread_name("stratum").enable_all().build()?));
    let (supervisor, _inside) = (supervisor.on(runtime.handle().clone()), runtime.enter());
    let listener = listen(door.address).with_context(|| {
        format!("cannot serve Stratum on {} (choose another port with --stratum)", door.address)
    })?;
    let address = listener.local_addr()?;

    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let capacity = files.saturating_sub(RESERVED_FILES).clamp(16, MAX_RIGS as u64) as usize;
    let prefixes = Prefixes { in_use: HashSet::new(), last: fastrand::u16(..), capacity }.into();
    let (judge, batches) = Judge::new(node.clone());
    let (new_rounds, rounds) = watch::channel(None);
    supervisor.task("stratum-rounds", rounds::run(node.clone(), new_rounds));
    supervisor.task("stratum-shares", batches);
    let server = Arc::new(Server { door, node, judge, rounds, prefixes });
    supervisor.task("stratum", accept(listener, server, supervisor.clone()));
    Ok(address)
}

/// After a restart every rig comes back at once, so all of them may queue.
fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(MAX_RIGS as u32)
}

async fn accept(listener: TcpListener, server: Arc<Server>, supervisor: Supervisor) {
    loop {
        let Ok((socket, from)) = listener.accept().await else {
            tokio::time::sleep(RETRY).await;
            continue;
        };
        let prefix = server.prefixes.lock().take();
        let Some(prefix) = prefix else {
            connection::turn_away(socket);
            continue;
        };
        let server = server.clone();
        supervisor.errand("stratum-rig", async move {
            connection::serve(&server, socket, from.ip(), prefix).await;
            server.prefixes.lock().in_use.remove(&prefix);
        });
    }
}
