//! Opens our ports, or says clearly why one cannot be opened.

use std::{collections::HashSet, io, net::SocketAddr, time::Duration};

use futures::StreamExt;
use libp2p::{Swarm, multiaddr::Protocol, swarm::SwarmEvent};
use socket2::{Domain, Socket, Type};

use super::{
    behaviour::{Behaviour, BehaviourEvent},
    config::StartError,
};
use crate::address::PeerAddress;

/// Listeners report their addresses at once, unless the machine has no interface of their family.
const REPORT_TIMEOUT: Duration = Duration::from_secs(2);

/// Listens on each address, and returns once the swarm knows the ports, with the events so far.
pub(super) async fn listen(
    swarm: &mut Swarm<Behaviour>,
    addresses: &[PeerAddress],
) -> Result<Vec<SwarmEvent<BehaviourEvent>>, StartError> {
    let mut unreported = HashSet::new();
    let mut events = Vec::new();
    for address in addresses {
        check_port_is_free(address)?;
        let listener = swarm.listen_on(address.multiaddr().clone());
        let failed = |error| StartError::Listen(address.clone(), format!("{error:?}"));
        unreported.insert(listener.map_err(failed)?);
    }
    let reports = async {
        while !unreported.is_empty() {
            let event = swarm.select_next_some().await;
            if let SwarmEvent::NewListenAddr { listener_id, .. } = &event {
                unreported.remove(listener_id);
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
fn check_port_is_free(address: &PeerAddress) -> Result<(), StartError> {
    let failed = |reason: String| StartError::Listen(address.clone(), reason);
    let ip = address.ip().ok_or_else(|| failed("give an IP address, not a name".into()))?;
    let (port, kind) = match address.multiaddr().iter().nth(1) {
        Some(Protocol::Tcp(port)) => (port, Type::STREAM),
        Some(Protocol::Udp(port)) => (port, Type::DGRAM),
        _ => return Err(failed("it has no port".into())),
    };
    bind(SocketAddr::new(ip, port), kind).map_err(|error| match error.kind() {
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
    // Without this, the last run's closed connections would count as a use of the port.
    socket.set_reuse_address(kind == Type::STREAM)?;
    socket.bind(&address.into())?;
    if kind == Type::STREAM { socket.listen(1) } else { Ok(()) }
}
