//! The transports and protocols, and their settings.
//!
//! libp2p's defaults let a peer open many streams and fill a large buffer on each. The settings
//! here bound both.

use std::time::Duration;

use libp2p::{
    StreamProtocol, Swarm, SwarmBuilder, autonat, dcutr, identify,
    identity::Keypair,
    mdns, noise, ping, relay,
    request_response::{self, ProtocolSupport},
    swarm::{self, NetworkBehaviour, behaviour::toggle::Toggle},
    tcp, upnp, yamux,
};
use zpu_consensus::{Hash, Transaction};

use super::{
    codec::RequestCodec,
    config::{Config, StartError},
    filtered::{Filtered, is_listen_address},
    frame::BytesCodec,
    gate::Gate,
    gossip::{Gossipsub, Topics},
    nat,
    reservations::Reservations,
    tasks::ConnectionTasks,
    unsent::UnsentResponses,
};
use crate::{
    limits::{
        EXCHANGE_TIMEOUT, MAX_MEMPOOL_ANSWER, MAX_MEMPOOL_FILTER, MAX_RESPONSE_SIZE,
        MAX_SERVING_PER_PEER, MAX_STREAMS, MAX_UNSENT_BYTES, ROOM_TO_GROW,
    },
    wire::{self, Protocol, checkpoints::LatestCheckpoint, contacts::Contacts, snapshots},
};

/// Status is exchanged more often than this, so only connections to other networks fall idle.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// A connection's streams for requests: the peer's, ours, and as many again that are ending.
const REQUEST_STREAMS: usize = 3 * MAX_SERVING_PER_PEER;
/// Its streams for each other protocol: two questions each way, and two that are ending.
const QUESTION_STREAMS: usize = 6;
/// Its streams for checkpoints: one question each way, and two that are ending.
const CHECKPOINT_STREAMS: usize = 4;
/// What QUIC may buffer for one stream.
const QUIC_STREAM_BYTES: u32 = 1 << 20;

pub(super) type Requests = request_response::Behaviour<RequestCodec>;
pub(super) type Questions = request_response::Behaviour<BytesCodec>;

#[derive(NetworkBehaviour)]
pub(super) struct Behaviour {
    /// First, so that nothing else sees a connection that it refuses.
    pub(super) gate: Gate,
    pub(super) identify: Filtered<identify::Behaviour>,
    ping: ping::Behaviour,
    pub(super) requests: Requests,
    pub(super) mempool: Questions,
    pub(super) snapshots: Questions,
    pub(super) gossip: Gossipsub,
    pub(super) contacts: Questions,
    pub(super) checkpoints: Questions,
    pub(super) autonat: Filtered<autonat::Behaviour>,
    pub(super) relay_server: Filtered<relay::Behaviour>,
    pub(super) relay_client: Filtered<relay::client::Behaviour>,
    hole_punching: Filtered<dcutr::Behaviour>,
    mdns: Toggle<mdns::tokio::Behaviour>,
    upnp: Toggle<upnp::tokio::Behaviour>,
}

pub(super) fn swarm(
    config: &Config,
    topics: &Topics,
    reservations: &Reservations,
    tasks: &ConnectionTasks,
) -> Result<Swarm<Behaviour>, StartError> {
    let key = Keypair::ed25519_from_bytes(config.identity).map_err(StartError::setup)?;
    let genesis = config.params.genesis().hash;
    let us = key.public().to_peer_id();

    let identify = identify::Config::new(wire::network_name(&genesis), key.public())
        .with_agent_version(concat!("zpu/", env!("CARGO_PKG_VERSION")).into())
        // Its cache would offer unfiltered addresses for dialling.
        .with_cache_size(0);
    let unsent = UnsentResponses::new(MAX_UNSENT_BYTES);
    let requests = requests(&genesis, &unsent)?;
    let mempool = mempool(&genesis, &unsent)?;
    let snapshots = snapshots(&genesis, &unsent)?;
    let contacts = contacts(&genesis, &unsent)?;
    let checkpoints = checkpoints(&genesis, &unsent)?;
    let gossip = topics.gossipsub().map_err(StartError::setup)?;
    // mDNS and UPnP send multicasts as soon as they exist, so they are made only when asked for.
    let mdns = config.mdns.then(|| mdns::tokio::Behaviour::new(mdns::Config::default(), us));
    let mdns = mdns.transpose().map_err(StartError::setup)?;
    let upnp = config.upnp.then(upnp::tokio::Behaviour::default);

    let behaviour = |_: &Keypair, relay_client| Behaviour {
        gate: Gate::new(config.inbound_sockets),
        identify: Filtered {
            inner: identify::Behaviour::new(identify),
            // Its addresses are chosen in `listed.rs`.
            hears: |event| !is_listen_address(event),
            may_dial: true,
        },
        ping: ping::Behaviour::default(),
        requests,
        mempool,
        snapshots,
        gossip,
        contacts,
        checkpoints,
        autonat: nat::autonat(us),
        relay_server: nat::relay_server(us, reservations),
        relay_client: nat::relay_client(relay_client),
        hole_punching: nat::hole_punching(us),
        mdns: mdns.into(),
        upnp: upnp.into(),
    };
    let Ok(builder) = SwarmBuilder::with_existing_identity(key)
        .with_tokio()
        .with_tcp(tcp::Config::default(), noise::Config::new, multiplexer)
        .map_err(StartError::setup)?
        .with_quic_config(|mut quic| {
            quic.max_concurrent_stream_limit = MAX_STREAMS as u32;
            quic.max_stream_data = QUIC_STREAM_BYTES;
            quic.max_connection_data = MAX_RESPONSE_SIZE as u32;
            quic
        })
        .with_relay_client(noise::Config::new, multiplexer)
        .map_err(StartError::setup)?
        .with_behaviour(behaviour);
    Ok(builder
        .with_swarm_config(|_| {
            swarm::Config::with_executor(tasks.clone()).with_idle_connection_timeout(IDLE_TIMEOUT)
        })
        .build())
}

pub(super) fn requests(genesis: &Hash, unsent: &UnsentResponses) -> Result<Requests, StartError> {
    exchange(genesis, Protocol::Requests, RequestCodec::new(unsent.clone()), REQUEST_STREAMS)
}

fn mempool(genesis: &Hash, unsent: &UnsentResponses) -> Result<Questions, StartError> {
    let codec = BytesCodec {
        question_limit: MAX_MEMPOOL_FILTER + ROOM_TO_GROW,
        answer_limit: MAX_MEMPOOL_ANSWER * Transaction::SIZE + ROOM_TO_GROW,
        unsent: unsent.clone(),
    };
    exchange(genesis, Protocol::Mempool, codec, QUESTION_STREAMS)
}

fn snapshots(genesis: &Hash, unsent: &UnsentResponses) -> Result<Questions, StartError> {
    let codec = BytesCodec {
        question_limit: ROOM_TO_GROW,
        answer_limit: snapshots::Answer::MAX_SIZE + ROOM_TO_GROW,
        unsent: unsent.clone(),
    };
    exchange(genesis, Protocol::Snapshots, codec, QUESTION_STREAMS)
}

pub(super) fn contacts(genesis: &Hash, unsent: &UnsentResponses) -> Result<Questions, StartError> {
    let codec = BytesCodec {
        question_limit: ROOM_TO_GROW,
        answer_limit: Contacts::MAX_SIZE + ROOM_TO_GROW,
        unsent: unsent.clone(),
    };
    exchange(genesis, Protocol::Contacts, codec, QUESTION_STREAMS)
}

fn checkpoints(genesis: &Hash, unsent: &UnsentResponses) -> Result<Questions, StartError> {
    let limit = LatestCheckpoint::MAX_SIZE + ROOM_TO_GROW;
    let codec = BytesCodec { question_limit: limit, answer_limit: limit, unsent: unsent.clone() };
    exchange(genesis, Protocol::Checkpoints, codec, CHECKPOINT_STREAMS)
}

/// A protocol on which each message gets one answer, on a stream of its own.
fn exchange<C>(
    genesis: &Hash,
    protocol: Protocol,
    codec: C,
    max_streams: usize,
) -> Result<request_response::Behaviour<C>, StartError>
where
    C: request_response::Codec<Protocol = StreamProtocol> + Clone + Send + 'static,
{
    let name = StreamProtocol::try_from_owned(protocol.name(genesis)).map_err(StartError::setup)?;
    let settings = request_response::Config::default()
        .with_request_timeout(EXCHANGE_TIMEOUT)
        .with_max_concurrent_streams(max_streams);
    Ok(request_response::Behaviour::with_codec(codec, [(name, ProtocolSupport::Full)], settings))
}

pub(super) fn multiplexer() -> yamux::Config {
    let mut yamux = yamux::Config::default();
    yamux.set_max_num_streams(MAX_STREAMS);
    yamux
}
