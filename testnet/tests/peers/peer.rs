//! A peer made of the real network and an answer of the test's choosing.

use std::{
    sync::{
        Arc, LazyLock, RwLock,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use tokio::runtime::Runtime;
use zpu_consensus::{Block, Hash, Params, Transaction, encode};
use zpu_p2p::{
    CompactBlock, Config, Network, PeerId, SavedPeers,
    limits::{BODIES_RESPONSE_TRANSACTIONS, MAX_HEADERS},
    wire::{Offer, Request, Response, Status, StatusMessage, Topic},
};
use zpu_testnet::{Node, PATIENCE, wait_for};

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// The greatest work that can be claimed.
pub(crate) const GREATEST_CLAIM: Status =
    Status { best_hash: Hash([0xb0; 32]), height: u64::MAX, total_work: u128::MAX };

/// The status message of a peer that has this tip and every body.
pub(crate) fn status_message(status: Status) -> StatusMessage {
    let offer = Offer { services: Offer::BLOCKS, earliest_body: 0, has_caught_up: true };
    StatusMessage { status, offer, clock_ms: None, upgrades: None }
}

/// Turns the honest answer into the one to send, or into silence.
type Alteration = Box<dyn Fn(Response) -> Option<Response> + Send + Sync>;

struct Shared {
    genesis: Hash,
    /// From height 1, with their hashes.
    blocks: RwLock<Vec<(Hash, Block)>>,
    alter: Alteration,
    asked: AtomicUsize,
    gone: AtomicBool,
}

pub(crate) struct Peer {
    pub(crate) network: Network,
    shared: Arc<Shared>,
    base_work: u128,
}

impl Peer {
    /// A peer that dials `target`, and listens nowhere. It has only the genesis block.
    pub(crate) fn start(
        params: &Params,
        target: &str,
        alter: impl Fn(Response) -> Option<Response> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::start_as(std::array::from_fn(|_| fastrand::u8(..)), params, target, alter)
    }

    pub(crate) fn start_as(
        identity: [u8; 32],
        params: &Params,
        target: &str,
        alter: impl Fn(Response) -> Option<Response> + Send + Sync + 'static,
    ) -> Result<Self> {
        let genesis = params.genesis();
        let shared = Arc::new(Shared {
            genesis: genesis.hash,
            blocks: RwLock::default(),
            alter: Box::new(alter),
            asked: AtomicUsize::new(0),
            gone: AtomicBool::new(false),
        });
        let answering = shared.clone();
        let config = Config {
            params: Arc::new(params.clone()),
            identity,
            listen: Vec::new(),
            external: Vec::new(),
            bootnodes: vec![target.parse()?],
            saved: SavedPeers::default(),
            discovery: false,
            mdns: false,
            upnp: false,
            inbound_sockets: 0,
            status: genesis.into(),
            responder: Arc::new(move |request| answering.answer(&request)),
        };
        let (network, _inbox, task) = RUNTIME.block_on(Network::new(config))?;
        RUNTIME.spawn(task);
        Ok(Self { network, shared, base_work: genesis.total_work })
    }

    /// A peer that has exchanged status with `node`.
    pub(crate) fn joining(
        node: &Node,
        alter: impl Fn(Response) -> Option<Response> + Send + Sync + 'static,
    ) -> Result<Self> {
        let peer = Self::start(node.launch().params(), node.address(), alter)?;
        let id = peer.id().to_string();
        wait_for("a test peer to connect", PATIENCE, || {
            let listed = node.api().peers()?.peers.iter().any(|peer| peer.peer_id == id);
            Ok((listed && peer.is_connected()).then_some(()))
        })?;
        Ok(peer)
    }

    pub(crate) fn id(&self) -> PeerId {
        self.network.peer_id()
    }

    pub(crate) fn is_connected(&self) -> bool {
        !self.network.info().borrow().peers.is_empty()
    }

    /// How many requests other than for status it has had.
    pub(crate) fn asked(&self) -> usize {
        self.shared.asked.load(Ordering::Relaxed)
    }

    /// Answers from these blocks, without saying that it has them.
    pub(crate) fn hold(&self, blocks: &[Block]) {
        let hashed = blocks.iter().map(|block| (block.header.hash(), block.clone())).collect();
        *self.shared.blocks.write().unwrap() = hashed;
    }

    /// Answers from these blocks, and claims the last as its tip.
    pub(crate) fn offer(&self, blocks: &[Block]) {
        self.hold(blocks);
        let work: u128 = blocks.iter().map(|block| u128::from(block.header.difficulty)).sum();
        if let Some(Block { header, .. }) = blocks.last() {
            let total_work = self.base_work + work;
            self.network.set_status(Status {
                best_hash: header.hash(),
                height: header.height,
                total_work,
            });
        }
    }

    pub(crate) fn announce(&self, block: &Block) {
        let compact = CompactBlock::new(block.header, &Transaction::ids(&block.transactions));
        self.network.publish(Topic::Blocks, encode(&compact));
    }

    /// Repeats `provoke`, which gossip loses until the node has subscribed, and returns the code
    /// of the ban that follows.
    pub(crate) fn banned_for(&self, node: &Node, mut provoke: impl FnMut()) -> Result<String> {
        wait_for("a ban", PATIENCE, || {
            provoke();
            let mut bans = node.api().peers()?.banned.into_iter();
            Ok(bans.find(|ban| ban.peer_id == self.id().to_string()).map(|ban| ban.code))
        })
        .map_err(|error| error.context(node.log_ending()))
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.shared.gone.store(true, Ordering::Relaxed);
    }
}

impl Shared {
    fn answer(&self, request: &Request) -> Response {
        self.asked.fetch_add(1, Ordering::Relaxed);
        if let Some(response) = (self.alter)(self.honest_answer(request)) {
            return response;
        }
        // Silence: it waits past the node's timeout, unless the peer goes first.
        let gone = || Ok(self.gone.load(Ordering::Relaxed).then_some(()));
        wait_for("the peer's end", Duration::from_secs(25), gone).ok();
        Response::Busy
    }

    fn honest_answer(&self, request: &Request) -> Response {
        let blocks = self.blocks.read().unwrap();
        let index = |hash: &Hash| blocks.iter().rposition(|(held, _)| held == hash);
        let body = |hash: &Hash| Some(&blocks[index(hash)?].1.transactions);
        match request {
            Request::Status(_) => Response::Busy,
            Request::Headers(locator) => {
                let next_index = |hash: &Hash| {
                    if *hash == self.genesis { Some(0) } else { Some(index(hash)? + 1) }
                };
                let start = locator.iter().find_map(next_index).unwrap_or(blocks.len());
                let headers = blocks[start..].iter().map(|(_, block)| block.header);
                Response::Headers(headers.take(MAX_HEADERS).collect())
            }
            Request::Bodies(hashes) => {
                let mut bodies = Vec::new();
                let mut total = 0;
                for body in hashes.iter().map_while(body) {
                    if total > 0 && total + body.len() > BODIES_RESPONSE_TRANSACTIONS {
                        break;
                    }
                    total += body.len();
                    bodies.push(body.clone());
                }
                Response::Bodies(bodies)
            }
            Request::Transactions(hash, indexes) => {
                let pick = |index: &u16| body(hash)?.get(usize::from(*index)).cloned();
                let all: Option<_> = indexes.iter().map(pick).collect();
                Response::Transactions(all.unwrap_or_default())
            }
        }
    }
}

/// An alteration that gives headers and never a transaction.
pub(crate) fn withhold(response: Response) -> Option<Response> {
    matches!(response, Response::Headers(_)).then_some(response)
}
