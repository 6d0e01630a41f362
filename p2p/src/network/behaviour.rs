//! The transports and protocols, and their settings.

use std::time::Duration;

use libp2p::{
    StreamProtocol, Swarm, SwarmBuilder, autonat, dcutr, identify,
    identity::Keypair,
    mdns, noise, ping, relay,
    request_response::{self, ProtocolSupport},
    swarm::{NetworkBehaviour, behaviour::toggle::Toggle},
    tcp, upnp, yamux,
};
use zpu_consensus::Transaction;

use super::{
    Config, StartError,
    codec::Codec,
    frame::Frames,
    gate::Gate,
    gossip::{Gossipsub, Topics},
    kademlia::Kademlia,
    nat,
    sieve::Sieve,
};
use crate::{
    contacts::Contacts,
    limits::{
        EXCHANGE_TIMEOUT, MAX_POOL_ANSWER, MAX_POOL_FILTER, MAX_RESPONSE_SIZE,
        MAX_SERVING_PER_PEER, MAX_STREAMS, ROOM_TO_GROW,
    },
    snapshots, wire,
};

/// Status is exchanged more often than this, so only connections to other networks fall idle.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// Two questions each way, and two that are ending.
const SIDE_STREAMS: usize = 6;

type PoolCodec = Frames<
    { MAX_POOL_FILTER + ROOM_TO_GROW },
    { MAX_POOL_ANSWER * Transaction::SIZE + ROOM_TO_GROW },
>;

#[derive(NetworkBehaviour)]
pub(super) struct Behaviour {
    /// First, so that nothing else sees a connection that it refuses.
    pub(super) gate: Gate,
    pub(super) identify: identify::Behaviour,
    ping: ping::Behaviour,
    pub(super) requests: request_response::Behaviour<Codec>,
    pub(super) pools: request_response::Behaviour<PoolCodec>,
    pub(super) snapshots: request_response::Behaviour<
        Frames<ROOM_TO_GROW, { snapshots::Answer::MAX_SIZE + ROOM_TO_GROW }>,
    >,
    pub(super) gossip: Gossipsub,
    pub(super) contacts:
        request_response::Behaviour<Frames<ROOM_TO_GROW, { Contacts::MAX_SIZE + ROOM_TO_GROW }>>,
    pub(super) kademlia: Toggle<Kademlia>,
    pub(super) autonat: Sieve<autonat::Behaviour>,
    pub(super) relay_server: Sieve<relay::Behaviour>,
    relay_client: relay::client::Behaviour,
    hole_punching: Sieve<dcutr::Behaviour>,
    mdns: Toggle<mdns::tokio::Behaviour>,
    upnp: Toggle<upnp::tokio::Behaviour>,
}

pub(super) fn swarm(config: &Config, topics: &Topics) -> Result<Swarm<Behaviour>, StartError> {
    let setup = |error: &dyn std::fmt::Display| StartError::Setup(error.to_string());
    let protocol = |name| StreamProtocol::try_from_owned(name).map_err(|error| setup(&error));
    let key = Keypair::ed25519_from_bytes(config.identity).map_err(|error| setup(&error))?;
    let (us, network) = (key.public().to_peer_id(), wire::network_name(&config.genesis));

    let identify = identify::Config::new(network, key.public())
        .with_agent_version(concat!("zpu/", env!("CARGO_PKG_VERSION")).into())
        .with_push_listen_addr_updates(true)
        // Its cache would offer unfiltered addresses for dialling.
        .with_cache_size(0);
    let requests = request_response::Config::default()
        .with_request_timeout(EXCHANGE_TIMEOUT)
        .with_max_concurrent_streams(3 * MAX_SERVING_PER_PEER);
    // Each stream takes the first of these that the peer has.
    let request_protocols = [
        protocol(wire::second_request_protocol(&config.genesis))?,
        protocol(wire::request_protocol(&config.genesis))?,
    ];
    let kademlia_protocol = protocol(wire::discovery_protocol(&config.genesis))?;
    // mDNS and UPnP send multicasts as soon as they exist.
    let mdns = config.mdns.then(|| mdns::tokio::Behaviour::new(mdns::Config::default(), us));
    let (mdns, gossip) = (
        mdns.transpose().map_err(|error| setup(&error))?,
        topics.gossipsub().map_err(|error| setup(&error))?,
    );
    let side = request_response::Config::default()
        .with_request_timeout(EXCHANGE_TIMEOUT)
        .with_max_concurrent_streams(SIDE_STREAMS);
    let pool_protocol = protocol(wire::pool_protocol(&config.genesis))?;
    let snapshot_protocol = protocol(wire::snapshot_protocol(&config.genesis))?;
    let contacts_protocol = protocol(wire::contacts_protocol(&config.genesis))?;
    let behaviour = |_: &Keypair, relay_client| Behaviour {
        gate: Gate::default(),
        identify: identify::Behaviour::new(identify),
        ping: ping::Behaviour::default(),
        requests: request_response::Behaviour::new(
            request_protocols.map(|name| (name, ProtocolSupport::Full)),
            requests,
        ),
        pools: request_response::Behaviour::new(
            [(pool_protocol, ProtocolSupport::Full)],
            side.clone(),
        ),
        snapshots: request_response::Behaviour::new(
            [(snapshot_protocol, ProtocolSupport::Full)],
            side.clone(),
        ),
        gossip,
        contacts: request_response::Behaviour::new(
            [(contacts_protocol, ProtocolSupport::Full)],
            side,
        ),
        kademlia: config.discovery.then(|| Kademlia::new(us, kademlia_protocol)).into(),
        autonat: nat::autonat(us),
        relay_server: nat::relay_server(us),
        relay_client,
        hole_punching: nat::hole_punching(us),
        mdns: mdns.into(),
        upnp: config.upnp.then(upnp::tokio::Behaviour::default).into(),
    };

    let multiplexer = || {
        let mut yamux = yamux::Config::default();
        yamux.set_max_num_streams(MAX_STREAMS);
        yamux
    };
    let Ok(builder) = SwarmBuilder::with_existing_identity(key)
        .with_tokio()
        .with_tcp(tcp::Config::default(), noise::Config::new, multiplexer)
        .map_err(|error| setup(&error))?
        .with_quic_config(|mut quic| {
            quic.max_concurrent_stream_limit = MAX_STREAMS as u32;
            quic.max_stream_data = 1 << 20;
            quic.max_connection_data = MAX_RESPONSE_SIZE as u32;
            quic
        })
        .with_relay_client(noise::Config::new, multiplexer)
        .map_err(|error| setup(&error))?
        .with_behaviour(behaviour);
    Ok(builder.with_swarm_config(|swarm| swarm.with_idle_connection_timeout(IDLE_TIMEOUT)).build())
}
