//! Every limit on what peers can make a node hold or do.
//!
//! | limits on | answer a peer that |
//! |---|---|
//! | the size of messages | sends huge ones to exhaust our memory |
//! | time and progress | keeps a request open by answering a few bytes at a time |
//! | connections | takes every slot, to cut us off from honest peers |
//! | requests being served, and unsent bytes | asks for large responses and never reads them |
//! | rates | keeps us busy with a flood of valid messages |
//! | bans and known peers | makes up identities and addresses until our tables are full |

use std::time::Duration;

use zpu_consensus::{Block, Header, Transaction};

/// Hashes in a locator: ten recent blocks, then steps that double through 2^53 more.
pub const MAX_LOCATOR: usize = 64;
/// Headers in a response, 336 kB.
pub const MAX_HEADERS: usize = 2048;
/// Hashes in a request for bodies.
pub const MAX_BODIES: usize = 512;
/// A response stops before the body that would take it past this, 1 MiB, unless it is the first.
pub const BODIES_RESPONSE_TRANSACTIONS: usize = (1 << 20) / Transaction::SIZE;
/// Bytes in a request. The largest asks for 16,384 transactions by two-byte index.
pub const MAX_REQUEST_SIZE: usize = 2 * Block::MAX_TRANSACTIONS + 64;
/// Bytes in a response. The largest carries the body of the largest block, 2.5 MB.
pub const MAX_RESPONSE_SIZE: usize = Block::MAX_SIZE;
/// Bytes that a message may have beyond its limit, for fields that a later version may add.
pub(crate) const ROOM_TO_GROW: usize = 1024;
/// Transactions in one gossip message, 20 kB.
pub const MAX_GOSSIP_TRANSACTIONS: usize = 128;
/// Bytes in a gossip frame: the largest compact block, 131 kB, and 64 KiB for gossipsub's own use.
pub const MAX_GOSSIP_SIZE: usize = MAX_COMPACT_BLOCK_SIZE + (64 << 10);
/// A header, a count, and a short id for each transaction.
const MAX_COMPACT_BLOCK_SIZE: usize =
    Header::SIZE + size_of::<u32>() + Block::MAX_TRANSACTIONS * size_of::<u64>();
/// A request fails when its peer has sent under 16 KiB of responses in this time.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// The fewest bytes that count as progress in that time.
pub(crate) const LEAST_PROGRESS: u64 = 16 << 10;
/// A whole exchange, however it progresses. The largest response then needs 3 kB/s.
pub(crate) const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(900);

/// Transactions in one answer about a mempool, 627 kB.
pub const MAX_MEMPOOL_ANSWER: usize = 4096;
/// Bytes in the filter of a question about a mempool: two for each transaction of two full
/// mempools.
pub(crate) const MAX_MEMPOOL_FILTER: usize = 256 << 10;
/// Such questions waiting for the node's answer. Further ones get none.
pub(crate) const MEMPOOL_QUEUE: usize = 64;

/// Shortened headers in an answer: 720 kB if their blocks are empty, and 1.9 MB at most.
pub const MAX_BRIEF_HEADERS: usize = 16_384;
/// Accounts in a chunk of a snapshot, 197 kB.
pub const CHUNK_ACCOUNTS: usize = 4096;
/// Chunks in a snapshot, which is 268 million accounts.
pub(crate) const MAX_CHUNKS: usize = 1 << 16;
/// Questions about snapshots that are being answered, in all and for one peer.
pub(crate) const MAX_SERVING_SNAPSHOTS: usize = 16;
pub(crate) const MAX_SERVING_SNAPSHOTS_PER_PEER: usize = 2;

/// Connections that others opened. When all are taken, the most crowded subnet makes room.
pub const MAX_INBOUND: usize = 64;
/// Of those, from one IPv4 address or IPv6 /64. Loopback is exempt, for devnets.
pub const MAX_INBOUND_PER_ADDRESS: usize = 4;
/// Past [`MAX_INBOUND`], this many peers may stay for this long as *guests*. A guest has no slot,
/// and is only given the addresses of other peers.
pub(crate) const MAX_GUESTS: usize = 32;
pub(crate) const GUEST_TIME: Duration = Duration::from_secs(5);
/// Connections through relays, and through one relay. They have no address to be limited by.
pub(crate) const MAX_CIRCUITS: usize = 8;
pub(crate) const MAX_CIRCUITS_PER_RELAY: usize = 4;
/// Inbound connections still in their handshake.
pub(crate) const MAX_HANDSHAKES: usize = 64;
/// Past that limit, this many more may begin, each from a subnet that has no handshake under way.
pub(crate) const SPARE_HANDSHAKES: usize = 64;
/// The sockets that all those may take. A low limit on open files allows fewer.
pub const MAX_INBOUND_SOCKETS: usize = MAX_INBOUND + MAX_GUESTS + MAX_HANDSHAKES + SPARE_HANDSHAKES;
/// The sockets that are set aside for connections that we open.
pub const OUTBOUND_SOCKETS: usize = 2 * TARGET_OUTBOUND + MAX_OUTBOUND;
/// We dial known peers until we have this many outbound connections.
pub const TARGET_OUTBOUND: usize = 8;
/// Connections that peers made us open: to confirm their address, to punch a hole, to reach a
/// relay.
pub(crate) const MAX_OUTBOUND: usize = 16;
/// Of those, to one address other than loopback.
pub(crate) const MAX_OUTBOUND_PER_ADDRESS: usize = 4;
/// Two nodes may dial each other at once, over both transports.
pub(crate) const MAX_CONNECTIONS_PER_PEER: usize = 4;
/// Open streams on a connection, each of which may buffer 256 KiB. One more ends the connection, so
/// it is more than all the protocols allow together.
pub(crate) const MAX_STREAMS: usize = 60;

/// Requests of one peer that are being answered. Sync sends three at once and relay one more.
pub(crate) const MAX_SERVING_PER_PEER: usize = 6;
/// With this many being answered in all, an inbound peer gets one at a time. So peers that
/// never read their responses hold few of them, and keep nobody else waiting.
pub(crate) const MAX_SERVING_INBOUND: usize = 16;
/// Bytes of responses that peers have not read yet, over all protocols. It has room for a full
/// testnet block to every inbound peer at once.
pub(crate) const MAX_UNSENT_BYTES: usize = 128 << 20;
/// Gossip messages waiting for the node's verdict, for each topic.
pub(crate) const GOSSIP_QUEUE: usize = 512;
/// Gossip messages waiting to be sent to one peer.
pub(crate) const GOSSIP_SEND_QUEUE: usize = 256;

/// A token bucket's size and its refill in a second.
#[derive(Clone, Copy)]
pub(crate) struct Rate {
    pub(crate) burst: u32,
    pub(crate) per_second: u32,
}

/// Requests. Status alone takes up to 20 a second.
pub(crate) const REQUEST_RATE: Rate = Rate { burst: 400, per_second: 200 };
/// Blocks, each counted once more for every 16 KiB. A GPU that joins a quiet chain makes some 90
/// in its first second.
pub(crate) const BLOCK_RATE: Rate = Rate { burst: 256, per_second: 100 };
/// Transactions. Full testnet blocks take 820 a second.
pub(crate) const TRANSACTION_RATE: Rate = Rate { burst: 20_000, per_second: 5_000 };
/// Questions about the mempool, each of which is a pass over all of it. A full mempool takes 34.
pub(crate) const MEMPOOL_RATE: Rate = Rate { burst: 40, per_second: 2 };
/// Requests for addresses.
pub(crate) const ADDRESS_RATE: Rate = Rate { burst: 5, per_second: 1 };
/// Messages about the steward's checkpoint. An honest peer sends two a second at most.
pub(crate) const CHECKPOINT_RATE: Rate = Rate { burst: 10, per_second: 4 };
/// Messages dropped for passing a rate. A peer that runs out of these too is disconnected.
pub(crate) const EXCESS_RATE: Rate = Rate { burst: 5_000, per_second: 200 };

/// How long a peer, and its address unless that is loopback, stays banned.
pub(crate) const BAN_TIME: Duration = Duration::from_secs(3600);
/// Bans kept; the oldest makes room.
pub(crate) const MAX_BANS: usize = 4096;
/// Peers in each of the address book's two tables: the tried peers, and the untried ones.
pub(crate) const MAX_KNOWN_PEERS: usize = 1024;
/// Peers of one table that are in the same subnet.
pub(crate) const MAX_KNOWN_PER_GROUP: usize = 16;
/// Untried peers that we have heard of from the same subnet.
pub(crate) const MAX_KNOWN_PER_SOURCE: usize = 128;
/// Peers in one answer with addresses.
pub const MAX_CONTACTS: usize = 64;
/// Of those, peers that can be reached only through a relay.
pub(crate) const MAX_RELAYED_CONTACTS: usize = 16;
/// Bytes in one of their addresses.
pub(crate) const MAX_ADDRESS_SIZE: usize = 128;
/// Bootnodes that are added at run time.
pub(crate) const MAX_ADDED_PEERS: usize = 64;
/// Addresses kept for one peer.
pub(crate) const MAX_PEER_ADDRESSES: usize = 6;
