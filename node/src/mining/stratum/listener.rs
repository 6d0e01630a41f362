//! Starts the Stratum server, and accepts its connections.

use std::{net::SocketAddr, sync::Arc};

use anyhow::Context;
use parking_lot::Mutex;
use tokio::{
    net::TcpListener,
    sync::{Semaphore, watch},
};

use super::{
    connection, rounds,
    server::{MAX_PENDING_SHARES, Prefixes, Server, StratumConfig},
    verifier::ShareVerifier,
};
use crate::{
    budget::FileShare,
    chain::ChainReader,
    mining::{
        farm::{Farm, MAX_RIGS},
        source::WorkSource,
    },
    sockets,
    supervisor::Supervisor,
};

/// After a restart every rig comes back at once, so all of them may wait to be accepted.
const BACKLOG: u32 = MAX_RIGS as u32;

/// Starts serving, and says where.
pub(crate) fn start(
    config: StratumConfig,
    files: FileShare,
    source: Arc<WorkSource>,
    farm: Arc<Mutex<Farm>>,
    supervisor: &Supervisor,
) -> anyhow::Result<SocketAddr> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    // It is never dropped, which a task of another runtime must not do.
    let runtime =
        Box::leak(Box::new(builder.worker_threads(2).thread_name("stratum").enable_all().build()?));
    let supervisor = supervisor.on(runtime.handle().clone());
    let _inside = runtime.enter();
    let listener = sockets::listen(config.address, BACKLOG).with_context(|| {
        format!("cannot serve Stratum on {} (choose another port with --stratum)", config.address)
    })?;
    let address = listener.local_addr()?;

    let prefixes = Mutex::new(Prefixes::new(files.most()));
    let (verifier, batches) = ShareVerifier::new(source.clone());
    let (new_rounds, rounds) = watch::channel(None);
    supervisor.task("stratum-rounds", rounds::run(source.clone(), new_rounds));
    supervisor.task("stratum-shares", batches);
    let chain = ChainReader::new(source.chain.clone());
    let pending_shares = Semaphore::new(MAX_PENDING_SHARES);
    let server = Arc::new(Server {
        config,
        chain,
        source,
        farm,
        verifier,
        pending_shares,
        rounds,
        prefixes,
    });
    supervisor.task("stratum", accept(listener, files, server, supervisor.clone()));
    Ok(address)
}

async fn accept(
    listener: TcpListener,
    files: FileShare,
    server: Arc<Server>,
    supervisor: Supervisor,
) {
    loop {
        let (socket, from) = sockets::accept(&listener).await;
        let Some(file) = files.take() else {
            connection::turn_away(socket);
            continue;
        };
        let prefix = server.prefixes.lock().take();
        let Some(prefix) = prefix else {
            connection::turn_away(socket);
            continue;
        };
        sockets::limit_unsent_bytes(&socket).ok();
        let server = server.clone();
        supervisor.short_task("stratum-rig", async move {
            connection::serve(&server, socket, from.ip(), prefix).await;
            server.prefixes.lock().give_back(prefix);
            drop(file);
        });
    }
}
