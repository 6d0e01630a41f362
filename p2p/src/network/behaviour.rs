//! The transports and protocols, and their settings.

use std::time::Duration;

use libp2p::{
    StreamProtocol, Swarm, SwarmBuilder, identify,
    identity::Keypair,
    mdns, noise, ping,
    request_response::{self, ProtocolSupport},
    swarm::{NetworkBehaviour, behaviour::toggle::Toggle},
    tcp, upnp, yamux,
};
use zpu_consensus::Transaction;

use super::{
    Config, StartError,
    codec::Codec,
    discovery::Discovery,
    frame::Frames,
    gate::Gate,
    gossip::{Gossipsub, Topics},
};
use crate::{
    limits::{
        MAX_POOL_ANSWER, MAX_POOL_FILTER, MAX_RESPONSE_SIZE, MAX_SERVING_PER_PEER, MAX_STREAMS,
        REQUEST_TIMEOUT, ROOM_TO_GROW,
    },
    wire,
};

/// Status is exchanged more often than this, so only connections to other networks fall idle.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// One question each way, and as many that are ending.
const POOL_STREAMS: usize = 4;

type PoolCodec = Frames<
    { MAX_POOL_FILTER + ROOM_TO_GROW },
    { MAX_POOL_ANSWER * Transaction::SIZE + ROOM_TO_GROW },
>;

#[derive(NetworkBehaviour)]
pub(super) struct Behaviour {
    /// First, so that nothing else sees a connection that it refuses.
    pub(super) gate: Gate,
    identify: identify::Behaviour,
    ping: ping::Behaviour,
    pub(super) requests: request_response::Behaviour<Codec>,
    pub(super) pools: request_response::Behaviour<PoolCodec>,
    pub(super) gossip: Gossipsub,
    pub(super) discovery: Toggle<Discovery>,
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
        .with_request_timeout(REQUEST_TIMEOUT)
        .with_max_concurrent_streams(3 * MAX_SERVING_PER_PEER);
    // Each stream takes the first of these that the peer has.
    let request_protocols = [
        protocol(wire::second_request_protocol(&config.genesis))?,
        protocol(wire::request_protocol(&config.genesis))?,
    ];
    let kademlia_protocol = protocol(wire::discovery_protocol(&config.genesis))?;
    // mDNS and UPnP send multicasts as soon as they exist.
    let mdns = config.mdns.then(|| mdns::tokio::Behaviour::new(mdns::Config::default(), us));
    let behaviour = Behaviour {
        gate: Gate::default(),
        identify: identify::Behaviour::new(identify),
        ping: ping::Behaviour::default(),
        requests: request_response::Behaviour::new(
            request_protocols.map(|name| (name, ProtocolSupport::Full)),
            requests,
        ),
        pools: request_response::Behaviour::new(
            [(protocol(wire::pool_protocol(&config.genesis))?, ProtocolSupport::Full)],
            request_response::Config::default()
                .with_request_timeout(REQUEST_TIMEOUT)
                .with_max_concurrent_streams(POOL_STREAMS),
        ),
        gossip: topics.gossipsub().map_err(|error| setup(&error))?,
        discovery: config.discovery.then(|| Discovery::new(us, kademlia_protocol)).into(),
        mdns: mdns.transpose().map_err(|error| setup(&error))?.into(),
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
        .with_behaviour(|_| behaviour);
    Ok(builder.with_swarm_config(|swarm| swarm.with_idle_connection_timeout(IDLE_TIMEOUT)).build())
}
