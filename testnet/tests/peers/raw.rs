//! A peer made of bare libp2p, which puts any bytes on the wire at any pace.
//!
//! It reads the node's requests with the production decoder, and its well-formed messages are the
//! production ones. Only the framing is its own, as that is what it breaks.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, StreamExt};
use libp2p::{
    Multiaddr, PeerId, StreamProtocol, Swarm, SwarmBuilder, gossipsub, noise, ping,
    request_response::{self, Event, Message, ProtocolSupport, ResponseChannel},
    swarm::{ConnectionId, NetworkBehaviour, SwarmEvent},
    tcp, yamux,
};
use zpu_consensus::encode;
use zpu_p2p::wire::{Protocol, Request, Response, Topic};
use zpu_testnet::{Node, PATIENCE};

use crate::peer::{GREATEST_CLAIM, RUNTIME, status_message};

/// What goes on one stream: `head` at once, then `trickled` zeroes at two a second.
#[derive(Clone, Debug, Default)]
pub(crate) struct Frame {
    pub(crate) head: Arc<Vec<u8>>,
    pub(crate) trickled: usize,
}

impl Frame {
    pub(crate) fn of(message: &impl borsh::BorshSerialize) -> Self {
        Self { head: encode(&encode(message)).into(), trickled: 0 }
    }

    /// States `length`, sends `sent` bytes of it at once, and trickles the rest.
    pub(crate) fn stating(length: usize, sent: usize) -> Self {
        let head = [encode(&(length as u32)), vec![0; sent]].concat();
        Self { head: head.into(), trickled: length - sent }
    }

    async fn write(self, stream: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        stream.write_all(&self.head).await?;
        for _ in 0..self.trickled {
            stream.flush().await?;
            tokio::time::sleep(Duration::from_millis(500)).await;
            stream.write_all(&[0]).await?;
        }
        Ok(())
    }
}

/// Writes frames, and never reads a response beyond its length.
#[derive(Clone, Default)]
pub(crate) struct Codec;

impl request_response::Codec for Codec {
    type Protocol = StreamProtocol;
    type Request = Frame;
    type Response = Frame;

    async fn read_request<T>(&mut self, _: &StreamProtocol, io: &mut T) -> io::Result<Frame>
    where
        T: AsyncRead + Unpin + Send,
    {
        let mut head = Vec::new();
        io.read_to_end(&mut head).await?;
        Ok(Frame { head: head.into(), trickled: 0 })
    }

    async fn read_response<T>(&mut self, _: &StreamProtocol, io: &mut T) -> io::Result<Frame>
    where
        T: AsyncRead + Unpin + Send,
    {
        let mut length = [0; 4];
        io.read_exact(&mut length).await?;
        if u32::from_le_bytes(length) > 1000 {
            tokio::time::sleep(PATIENCE).await;
        }
        Ok(Frame::default())
    }

    async fn write_request<T>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
        frame: Frame,
    ) -> io::Result<()>
    where
        T: AsyncWrite + Unpin + Send,
    {
        frame.write(io).await
    }

    async fn write_response<T>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
        frame: Frame,
    ) -> io::Result<()>
    where
        T: AsyncWrite + Unpin + Send,
    {
        frame.write(io).await
    }
}

#[derive(NetworkBehaviour)]
struct Behaviour {
    requests: request_response::Behaviour<Codec>,
    gossip: gossipsub::Behaviour,
    /// The node closes a connection that does not answer pings.
    ping: ping::Behaviour,
}

/// What a raw peer does. It claims enormous work, so that the node asks it for headers.
#[derive(Clone, Default)]
pub(crate) struct Script {
    /// Its answer to every request but status.
    pub(crate) answer: Frame,
    /// Sent once connected, a stream each.
    pub(crate) requests: Vec<Frame>,
    /// Published once the node has subscribed.
    pub(crate) gossip: Option<Vec<u8>>,
    /// How many requests it loses first, each by replacing the connection that it came on.
    pub(crate) lost_requests: usize,
}

pub(crate) struct RawPeer {
    pub(crate) id: PeerId,
    answered: Arc<AtomicUsize>,
    task: tokio::task::AbortHandle,
}

impl RawPeer {
    pub(crate) fn joining(node: &Node, script: Script) -> Result<Self> {
        let _runtime = RUNTIME.enter();
        let genesis = node.launch().params().genesis().hash;
        let protocol = StreamProtocol::try_from_owned(Protocol::Requests.name(&genesis))?;
        let patient = request_response::Config::default().with_request_timeout(PATIENCE);
        let unlimited = gossipsub::ConfigBuilder::default()
            .validation_mode(gossipsub::ValidationMode::Anonymous)
            .max_transmit_size(64 << 20)
            .build()?;
        let gossip =
            gossipsub::Behaviour::new(gossipsub::MessageAuthenticity::Anonymous, unlimited);
        let behaviour = Behaviour {
            requests: request_response::Behaviour::new(
                [(protocol, ProtocolSupport::Full)],
                patient,
            ),
            gossip: gossip.map_err(anyhow::Error::msg)?,
            ping: ping::Behaviour::default(),
        };
        let mut swarm = SwarmBuilder::with_new_identity()
            .with_tokio()
            .with_tcp(tcp::Config::default(), noise::Config::new, yamux::Config::default)?
            .with_behaviour(|_| behaviour)?
            .with_swarm_config(|config| config.with_idle_connection_timeout(PATIENCE))
            .build();
        let node_address: Multiaddr = node.address().parse()?;
        swarm.dial(node_address.clone())?;

        let id = *swarm.local_peer_id();
        let answered = Arc::new(AtomicUsize::new(0));
        let mut player = Player {
            swarm,
            script,
            node_address,
            blocks_topic: Topic::Blocks.name(&genesis),
            answered: answered.clone(),
            held_request: None,
        };
        let task = RUNTIME.spawn(async move {
            loop {
                let event = player.swarm.select_next_some().await;
                player.on_event(event);
            }
        });
        Ok(Self { id, answered, task: task.abort_handle() })
    }

    /// Whether the node has asked for something, and been given the script's answer.
    pub(crate) fn has_answered(&self) -> bool {
        self.answered.load(Ordering::Relaxed) > 0
    }
}

impl Drop for RawPeer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Follows a script.
struct Player {
    swarm: Swarm<Behaviour>,
    script: Script,
    node_address: Multiaddr,
    blocks_topic: String,
    answered: Arc<AtomicUsize>,
    /// A request that is to be lost, once there is another connection than this one.
    held_request: Option<(ConnectionId, ResponseChannel<Frame>)>,
}

impl Player {
    fn on_event(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::ConnectionEstablished { peer_id, .. } => {
                for frame in &self.script.requests {
                    self.swarm.behaviour_mut().requests.send_request(&peer_id, frame.clone());
                }
            }
            SwarmEvent::Behaviour(BehaviourEvent::Requests(Event::Message {
                connection_id,
                message: Message::Request { request, channel, .. },
                ..
            })) => self.on_request(connection_id, &request, channel),
            SwarmEvent::Behaviour(BehaviourEvent::Gossip(gossipsub::Event::Subscribed {
                topic,
                ..
            })) if topic.as_str() == self.blocks_topic => {
                if let Some(payload) = self.script.gossip.clone() {
                    self.swarm.behaviour_mut().gossip.publish(topic, payload).unwrap();
                }
            }
            // The node's answer to a ping shows that it has taken the new connection.
            SwarmEvent::Behaviour(BehaviourEvent::Ping(ping)) => {
                if let Some((old, _)) = self.held_request
                    && old != ping.connection
                {
                    self.swarm.close_connection(old);
                }
            }
            _ => {}
        }
    }

    fn on_request(
        &mut self,
        connection: ConnectionId,
        request: &Frame,
        channel: ResponseChannel<Frame>,
    ) {
        let answer = match request.head.get(4..).map(Request::decode) {
            Some(Ok(Request::Status(_))) => {
                Frame::of(&Response::Status(status_message(GREATEST_CLAIM)))
            }
            _ if self.script.lost_requests > 0 => {
                self.script.lost_requests -= 1;
                self.held_request = Some((connection, channel));
                self.swarm.dial(self.node_address.clone()).unwrap();
                return;
            }
            _ => {
                self.answered.fetch_add(1, Ordering::Relaxed);
                self.script.answer.clone()
            }
        };
        self.swarm.behaviour_mut().requests.send_response(channel, answer).ok();
    }
}
