//! A peer that sends checkpoints which do not verify.

use std::time::Instant;

use anyhow::{Result, bail};
use futures::StreamExt;
use libp2p::{
    Multiaddr, PeerId, StreamProtocol, Swarm, SwarmBuilder, noise, ping,
    request_response::{self, Config, Event, ProtocolSupport},
    swarm::{NetworkBehaviour, SwarmEvent},
    tcp, yamux,
};
use zpu_consensus::{ChainSpec, Checkpoint, Params, Pin};
use zpu_genesis::dev_key;
use zpu_p2p::wire::{Protocol, checkpoints::LatestCheckpoint};
use zpu_testnet::{Launch, Node, PATIENCE, easy_spec, wait_until};

use crate::{
    peer::RUNTIME,
    raw::{Codec, Frame},
};

/// The rate that docs/robustness.md gives.
const BURST: f64 = 10.0;
const PER_SECOND: f64 = 4.0;

#[derive(NetworkBehaviour)]
struct Behaviour {
    checkpoints: request_response::Behaviour<Codec>,
    /// The node closes a connection that does not answer pings.
    ping: ping::Behaviour,
}

struct Sender {
    swarm: Swarm<Behaviour>,
    node: PeerId,
}

impl Sender {
    fn of(node: &Node) -> Result<Self> {
        let _runtime = RUNTIME.enter();
        let name = Protocol::Checkpoints.name(&node.launch().params().genesis().hash);
        let protocols = [(StreamProtocol::try_from_owned(name)?, ProtocolSupport::Outbound)];
        let mut swarm = SwarmBuilder::with_new_identity()
            .with_tokio()
            .with_tcp(tcp::Config::default(), noise::Config::new, yamux::Config::default)?
            .with_behaviour(|_| Behaviour {
                checkpoints: request_response::Behaviour::new(protocols, Config::default()),
                ping: ping::Behaviour::default(),
            })?
            .with_swarm_config(|config| config.with_idle_connection_timeout(PATIENCE))
            .build();
        let id = node.peer_id().parse()?;
        swarm.add_peer_address(id, node.address().parse::<Multiaddr>()?);
        Ok(Self { swarm, node: id })
    }

    /// Sends one message, and says whether it was answered.
    fn send(&mut self, frame: Frame) -> Result<bool> {
        RUNTIME.block_on(async {
            self.swarm.behaviour_mut().checkpoints.send_request(&self.node, frame);
            loop {
                match self.swarm.select_next_some().await {
                    SwarmEvent::Behaviour(BehaviourEvent::Checkpoints(event)) => {
                        return Ok(matches!(event, Event::Message { .. }));
                    }
                    SwarmEvent::OutgoingConnectionError { error, .. } => bail!("{error}"),
                    _ => {}
                }
            }
        })
    }
}

#[test]
fn false_checkpoints_are_held_to_a_rate_and_ban_nobody() -> Result<()> {
    let params = Params::new(ChainSpec { steward: Some(dev_key(9).address()), ..easy_spec() })?;
    let genesis = params.genesis();
    let signed_by = |account, sequence| {
        let signed =
            Checkpoint::sign(&dev_key(account), &genesis.hash, sequence, Pin::from(genesis));
        Frame::of(&LatestCheckpoint(Some(signed)))
    };
    let node = Launch::new(&params)?.start()?;
    let began = Instant::now();
    let mut sender = Sender::of(&node)?;
    assert!(sender.send(Frame::of(&[7u8; 3]))?);
    let mut answered = 1;
    for count in 0..200 {
        answered += u32::from(sender.send(signed_by(0, u64::MAX - count))?);
    }
    let allowed = BURST + PER_SECOND * began.elapsed().as_secs_f64();
    assert!((BURST..=allowed).contains(&answered.into()), "{answered} of {allowed}");
    assert!(node.api().checkpoint().is_err());
    assert_eq!(node.api().peers()?.banned, []);

    wait_until("a true checkpoint to be taken from the same peer", || {
        sender.send(signed_by(9, 1)).unwrap();
        node.api().checkpoint().is_ok_and(|info| info.sequence == 1)
    })
}
