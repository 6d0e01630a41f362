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
    Multiaddr, PeerId, StreamProtocol, SwarmBuilder, gossipsub, noise, ping,
    request_response::{self, Event, Message, ProtocolSupport},
    swarm::{NetworkBehaviour, SwarmEvent},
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
        swarm.dial(node.address().parse::<Multiaddr>()?)?;

        let id = *swarm.local_peer_id();
        let answered = Arc::new(AtomicUsize::new(0));
        let counter = answered.clone();
        let blocks = Topic::Blocks.name(&genesis);
        let task = RUNTIME.spawn(async move {
            loop {
                let event = swarm.select_next_some().await;
                swarm.behaviour_mut().play(&script, event, &blocks, &counter);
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

impl Behaviour {
    fn play(
        &mut self,
        script: &Script,
        event: SwarmEvent<BehaviourEvent>,
        blocks: &str,
        answered: &AtomicUsize,
    ) {
        match event {
            SwarmEvent::ConnectionEstablished { peer_id, .. } => {
                for frame in &script.requests {
                    self.requests.send_request(&peer_id, frame.clone());
                }
            }
            SwarmEvent::Behaviour(BehaviourEvent::Requests(Event::Message {
                message: Message::Request { request, channel, .. },
                ..
            })) => {
                let answer = match request.head.get(4..).map(Request::decode) {
                    Some(Ok(Request::Status(_))) => {
                        Frame::of(&Response::Status(status_message(GREATEST_CLAIM)))
                    }
                    _ => {
                        answered.fetch_add(1, Ordering::Relaxed);
                        script.answer.clone()
                    }
                };
                self.requests.send_response(channel, answer).ok();
            }
            SwarmEvent::Behaviour(BehaviourEvent::Gossip(gossipsub::Event::Subscribed {
                topic,
                ..
            })) if topic.as_str() == blocks => {
                if let Some(payload) = script.gossip.clone() {
                    self.gossip.publish(topic, payload).unwrap();
                }
            }
            _ => {}
        }
    }
}
