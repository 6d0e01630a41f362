//! Opening our ports.

use std::{collections::HashSet, io, net::SocketAddr, time::Duration};

use futures::StreamExt;
use libp2p::{Swarm, multiaddr::Protocol, swarm::SwarmEvent};
use socket2::{Domain, Socket, Type};

use super::behaviour::{Behaviour, BehaviourEvent};
use crate::PeerAddress;

/// Listeners report their addresses at once, unless the machine has no interface of their family.
const REPORT_TIMEOUT: Duration = Duration::from_secs(2);

/// Why the network cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Another program has this port.
    #[error("port {1} is in use, perhaps by another node ({0}): choose another with --listen")]
    PortInUse(PeerAddress, u16),
    /// The address cannot be listened on, for this reason.
    #[error("cannot listen on {0}: {1}")]
    Listen(PeerAddress, String),
    /// libp2p refused its settings.
    #[error("cannot set up the network: {0}")]
    Setup(String),
}

/// Listens on each address, and returns once the swarm knows the ports, with the events so far.
pub(super) async fn listen(
    swarm: &mut Swarm<Behaviour>,
    addresses: &[PeerAddress],
) -> Result<Vec<SwarmEvent<BehaviourEvent>>, StartError> {
    let (mut silent, mut events) = (HashSet::new(), Vec::new());
    for address in addresses {
        probe(address)?;
        let listener = swarm.listen_on(address.multiaddr().clone());
        let failed = |error| StartError::Listen(address.clone(), format!("{error:?}"));
        silent.insert(listener.map_err(failed)?);
    }
    let reports = async {
        while !silent.is_empty() {
            let event = swarm.select_next_some().await;
            if let SwarmEvent::NewListenAddr { listener_id, .. } = &event {
                silent.remove(listener_id);
            }
            events.push(event);
        }
    };
    if tokio::time::timeout(REPORT_TIMEOUT, reports).await.is_err() {
        tracing::warn!("a listening address has no network interface yet");
    }
    Ok(events)
}

/// libp2p sets `SO_REUSEPORT`, under which two nodes would share a port without a word.
fn probe(address: &PeerAddress) -> Result<(), StartError> {
    let failed = |reason: String| StartError::Listen(address.clone(), reason);
    let ip = address.ip().ok_or_else(|| failed("give an IP address, not a name".into()))?;
    let (port, bound) = match address.multiaddr().iter().nth(1) {
        Some(Protocol::Tcp(port)) => (port, bind((ip, port).into(), Type::STREAM)),
        Some(Protocol::Udp(port)) => (port, bind((ip, port).into(), Type::DGRAM)),
        _ => return Err(failed("it has no port".into())),
    };
    bound.map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => StartError::PortInUse(address.clone(), port),
        _ => failed(error.to_string()),
    })
}

/// Binds as libp2p will, but without sharing the port.
fn bind(address: SocketAddr, kind: Type) -> io::Result<()> {
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    // Or the last run's closed connections would count as a use of the port.
    socket.set_reuse_address(kind == Type::STREAM)?;
    socket.bind(&address.into())?;
    if kind == Type::STREAM { socket.listen(1) } else { Ok(()) }
}
