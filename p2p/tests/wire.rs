//! The bytes and names of every message, which no later release may change, and their limits.

use siphasher::sip::SipHasher13;
use zpu_consensus::{
    Account, Address, Block, ChainSpec, Checkpoint, Entry, Hash, Header, Pin, Terms, Transaction,
    Upgrade, encode,
};
use zpu_p2p::{
    CompactBlock, PeerId,
    limits::{
        MAX_BODIES, MAX_GOSSIP_SIZE, MAX_GOSSIP_TRANSACTIONS, MAX_HEADERS, MAX_LOCATOR,
        MAX_REQUEST_SIZE, MAX_RESPONSE_SIZE,
    },
    wire::{
        self, Disagreement, List, Offer, Protocol, Request, Response, Status, StatusMessage, Topic,
        Upgrades,
        checkpoints::LatestCheckpoint,
        contacts::{Contact, Contacts},
        mempool,
        snapshots::{self, BriefHeaders, Manifest},
    },
};

const HEADER: Header = Header {
    version: 1,
    height: 2,
    parent: Hash([3; 32]),
    tx_root: Hash([4; 32]),
    state_root: Hash([5; 32]),
    miner: Address([6; 32]),
    timestamp_ms: 7,
    difficulty: 8,
    nonce: 9,
};
const HEADER_BYTES: &str = "01000000 0200000000000000 03*32 04*32 05*32 06*32 \
    0700000000000000 0800000000000000 0900000000000000";
const TRANSACTION: Transaction = Transaction {
    from: Address([0x11; 32]),
    to: Address([0x12; 32]),
    amount: 0x13,
    fee: 0x14,
    nonce: 0x15,
    signature: [0x16; 64],
};
const TRANSACTION_BYTES: &str =
    "00 11*32 12*32 1300000000000000 1400000000000000 1500000000000000 16*64";
const STATUS: StatusMessage = StatusMessage {
    status: Status { best_hash: A, height: 0x0102, total_work: 0x03 << 64 | 0x04 },
    offer: Offer {
        services: Offer::BLOCKS | Offer::SNAPSHOTS,
        earliest_body: 6,
        has_caught_up: true,
    },
    clock_ms: Some(0x0708),
    upgrades: Some(Upgrades { digest: B, next: Some(0x090a) }),
};
const STATUS_BYTES: &str = "aa*32 0201000000000000 0400000000000000 0300000000000000 \
    0500000000000000 0600000000000000 01 0807000000000000 bb*32 01 0a09000000000000";
const A: Hash = Hash([0xaa; 32]);
const B: Hash = Hash([0xbb; 32]);

/// Reads words of hex, where `ab*3` is `ababab`.
fn bytes(words: &str) -> Vec<u8> {
    let expand = |word: &str| {
        let (digits, times) = word.split_once('*').unwrap_or((word, "1"));
        hex::decode(digits).unwrap().repeat(times.parse().unwrap())
    };
    words.split(' ').flat_map(expand).collect()
}

/// The bytes of a message to which a later version has added a field.
fn grown(words: &str) -> Vec<u8> {
    bytes(&format!("{words} ee*9"))
}

#[test]
fn names_carry_the_version_and_the_genesis() {
    let genesis = Hash([0xab; 32]);
    let network = format!("/zpu/1/{}", "ab".repeat(32));
    assert_eq!(wire::network_name(&genesis), network);
    assert_eq!(Protocol::Requests.name(&genesis), format!("{network}/request/2"));
    assert_eq!(Protocol::Mempool.name(&genesis), format!("{network}/pool"));
    assert_eq!(Protocol::Contacts.name(&genesis), format!("{network}/contacts"));
    assert_eq!(Protocol::Snapshots.name(&genesis), format!("{network}/snapshot"));
    assert_eq!(Protocol::Checkpoints.name(&genesis), format!("{network}/checkpoint"));
    assert_eq!(Topic::Blocks.name(&genesis), format!("{network}/blocks"));
    assert_eq!(Topic::Transactions.name(&genesis), format!("{network}/transactions"));
    let id = wire::message_id(&Topic::Blocks.name(&genesis), b"payload");
    assert_eq!(hex::encode(id), "4f7ceb4ae57f607f189ae87201119d14dba0ebaf");
}

#[test]
fn requests_are_pinned() {
    for (request, pinned) in [
        (Request::Status(STATUS), &*format!("00 {STATUS_BYTES}")),
        (Request::Headers(vec![A, B]), "01 02000000 aa*32 bb*32"),
        (Request::Bodies(vec![B]), "02 01000000 bb*32"),
        (Request::Transactions(A, vec![1, 0x0203]), "03 aa*32 02000000 0100 0302"),
    ] {
        assert_eq!(encode(&request), bytes(pinned));
        assert_eq!(Request::decode(&bytes(pinned)), Ok(request.clone()));
        assert_eq!(Request::decode(&grown(pinned)), Ok(request));
    }
}

#[test]
fn responses_are_pinned() {
    let bodies = Response::Bodies(vec![vec![], vec![TRANSACTION]]);
    for (response, pinned) in [
        (Response::Status(STATUS), format!("00 {STATUS_BYTES}")),
        (Response::Headers(vec![HEADER]), format!("01 01000000 {HEADER_BYTES}")),
        (bodies, format!("02 02000000 00000000 01000000 {TRANSACTION_BYTES}")),
        (Response::Transactions(vec![TRANSACTION]), format!("03 01000000 {TRANSACTION_BYTES}")),
        (Response::Busy, "04".into()),
    ] {
        assert_eq!(encode(&response), bytes(&pinned));
        assert_eq!(Response::decode(&bytes(&pinned)), Ok(response.clone()));
        assert_eq!(Response::decode(&grown(&pinned)), Ok(response));
    }
}

#[test]
fn a_status_may_leave_out_its_upgrades_and_its_clock_but_not_its_offer() {
    assert_eq!([Offer::BLOCKS, Offer::MEMPOOL, Offer::SNAPSHOTS], [1, 2, 4]);
    let whole = encode(&Request::Status(STATUS));
    let released = StatusMessage { upgrades: None, ..STATUS };
    let without_upgrades = &whole[..whole.len() - 41];
    assert_eq!(encode(&Request::Status(released)), without_upgrades);
    assert_eq!(Request::decode(without_upgrades), Ok(Request::Status(released)));
    let without_clock = &without_upgrades[..without_upgrades.len() - 8];
    let request = Request::Status(StatusMessage { clock_ms: None, ..released });
    assert_eq!(encode(&request), without_clock);
    assert_eq!(Request::decode(without_clock), Ok(request));
    assert!(Request::decode(&without_clock[..without_clock.len() - 1]).is_err());
}

fn spec_with(upgrades: &[(u64, u32)]) -> ChainSpec {
    let upgrade = |&(height, block_time_ms)| Upgrade {
        height,
        block_time_ms: Some(block_time_ms),
        ..Upgrade::default()
    };
    ChainSpec { upgrades: upgrades.iter().map(upgrade).collect(), ..zpu_genesis::dev() }
}

#[test]
fn the_digest_of_upgrades_is_pinned() {
    let spec = spec_with(&[(5, 0x0102), (9, 1)]);
    let digest = |list| Hash::tagged("zpu/upgrades/", &[&bytes(list)]);
    assert_eq!(Upgrades::at(&spec, 4), Upgrades { digest: digest("00000000"), next: Some(5) });
    let first = "01000000 0500000000000000 02000000 02010000 0010000000000000 00200000 \
        00ca9a3b00000000 803d600000000000 8096980000000000";
    assert_eq!(Upgrades::at(&spec, 5), Upgrades { digest: digest(first), next: Some(9) });
}

#[test]
fn a_peers_upgrades_are_compared_with_ours_at_its_height() {
    use Disagreement::{OtherPast, PeerLacks, WeLack};
    let ours = [(10, 1), (20, 2)];
    let compare = |theirs: &[(u64, u32)], height| {
        Upgrades::compare(Some(Upgrades::at(&spec_with(theirs), height)), height, &spec_with(&ours))
    };
    for height in [0, 9, 10, 19, 20, u64::MAX] {
        assert_eq!(compare(&ours, height), None);
        assert_eq!(Upgrades::compare(None, height, &spec_with(&ours)), Some(PeerLacks(10)));
        assert_eq!(Upgrades::compare(None, height, &spec_with(&[])), None);
    }
    let heights = [9, 10, 19, 20];
    let lacking = Some(PeerLacks(20));
    assert_eq!(
        heights.map(|height| compare(&ours[..1], height)),
        [None, lacking, lacking, lacking]
    );
    assert_eq!(compare(&[(10, 1), (30, 2)], 15), lacking);
    let more = [(10, 1), (15, 7), (20, 2)];
    assert_eq!([14, 15].map(|height| compare(&more, height)), [Some(WeLack(15)), Some(OtherPast)]);
    assert_eq!([9, 10].map(|height| compare(&[(10, 3)], height)), [None, Some(OtherPast)]);
    for disagreement in [PeerLacks(20), WeLack(20)] {
        assert_eq!([19, 20].map(|height| disagreement.has_split_at(height)), [false, true]);
    }
}

#[test]
fn the_limit_of_each_response_is_pinned() {
    assert_eq!(Request::Status(STATUS).response_limit(), 1081);
    assert_eq!(Request::Headers(vec![A]).response_limit(), 336_901);
    assert_eq!(Request::Bodies(vec![A]).response_limit(), 2_507_944);
    assert_eq!(Request::Transactions(A, vec![1, 2]).response_limit(), 1029 + 2 * 153);
}

#[test]
fn mempool_messages_are_pinned() {
    use mempool::{Answer, Question};
    let filter = "00*3 01 00*5 80 00*6 40 00*15 20 00*6 10 00*6 08 00*6 04 00*6 02 00*3";
    for (question, pinned) in [
        (Question::Compare { salt: 7, digest: 8 }, "00 0700000000000000 0800000000000000"),
        (Question::fetch(7, &[A]), &*format!("01 0700000000000000 40000000 {filter}")),
    ] {
        assert_eq!(encode(&question), bytes(pinned));
        assert_eq!(Question::decode(&grown(pinned)), Ok(question));
    }
    for (answer, pinned) in [
        (Answer::NothingNew, "00"),
        (Answer::Differs, "01"),
        (Answer::Missing(vec![TRANSACTION]), &*format!("02 01000000 {TRANSACTION_BYTES}")),
    ] {
        assert_eq!(encode(&answer), bytes(pinned));
        assert_eq!(Answer::decode(&grown(pinned)), Ok(answer));
    }
}

#[test]
fn a_mempools_digest_is_the_sum_of_its_salted_hashes() {
    let sign = |nonce| {
        zpu_genesis::dev_key(0)
            .transfer(&A, Terms { to: Address([1; 32]), amount: 1, fee: 1, nonce })
    };
    let transactions = [0, 1].map(|nonce| sign(nonce).verify(&A).unwrap());
    let hasher = SipHasher13::new_with_keys(7, 0);
    let digest =
        hasher.hash(&transactions[0].id().0).wrapping_add(hasher.hash(&transactions[1].id().0));
    assert_eq!(
        mempool::Question::compare(7, &transactions),
        mempool::Question::Compare { salt: 7, digest }
    );
}

#[test]
fn contacts_are_pinned() {
    let contact = Contact {
        peer: PeerId::from_bytes(&[0, 2, 0xcc, 0xdd]).unwrap(),
        addresses: vec!["/ip4/192.0.2.1/tcp/9440".parse().unwrap()],
    };
    let contacts = Contacts { is_full: true, peers: vec![contact] };
    let pinned = "01 01000000 04000000 0002ccdd 01000000 08000000 04c0000201 0624e0";
    assert_eq!(contacts.encode(), bytes(pinned));
    assert_eq!(Contacts::decode(&grown(pinned)), Ok(contacts));
}

#[test]
fn checkpoint_messages_are_pinned() {
    let pin = Pin { height: 2, hash: Hash([3; 32]) };
    let checkpoint = Checkpoint { sequence: 1, pin, signature: [4; 64] };
    for (latest, pinned) in
        [(None, "00"), (Some(checkpoint), "01 0100000000000000 0200000000000000 03*32 04*64")]
    {
        assert_eq!(encode(&LatestCheckpoint(latest)), bytes(pinned));
        assert_eq!(LatestCheckpoint::decode(&grown(pinned)), Ok(LatestCheckpoint(latest)));
    }
}

#[test]
fn snapshot_messages_are_pinned() {
    use snapshots::{Answer, Question};
    for (question, pinned) in [
        (Question::Headers(0x0102), "00 0201000000000000"),
        (Question::Manifest(A), "01 aa*32"),
        (Question::Chunk(A, 3), "02 aa*32 03000000"),
    ] {
        assert_eq!(encode(&question), bytes(pinned));
        assert_eq!(Question::decode(&grown(pinned)), Ok(question));
    }

    let chunk = vec![(Address([0x11; 32]), Account { balance: 0x12, nonce: 0x13 })];
    let chunk_bytes = "01000000 11*32 1200000000000000 1300000000000000";
    let chunk_hash = Hash::tagged("zpu/chunk/", &[&bytes(chunk_bytes)]);
    let mut manifest = Manifest::default();
    manifest.push(&chunk);
    for (answer, pinned) in [
        (Answer::Manifest(manifest), &*format!("01 0100000000000000 01000000 {chunk_hash}")),
        (Answer::Chunk(chunk), &*format!("02 {chunk_bytes}")),
        (Answer::Busy, "03"),
        (Answer::Unavailable, "04"),
    ] {
        assert_eq!(encode(&answer), bytes(pinned));
        assert_eq!(Answer::decode(&grown(pinned)), Ok(answer));
    }
}

#[test]
fn brief_headers_are_pinned() {
    let genesis = *zpu_genesis::builtin("dev").unwrap().genesis();
    let entry = |hash, header| Entry { hash, header, ..genesis };
    let parent = entry(A, Header { timestamp_ms: 2, ..HEADER });
    // The first has transactions and a new miner. The second is empty, by the same miner, 300 ms
    // later.
    let first = entry(Hash::ZERO, HEADER);
    let second = entry(B, Header { tx_root: Hash::ZERO, timestamp_ms: 307, ..HEADER });
    let answer = snapshots::Answer::Headers(BriefHeaders::new(&parent, &[first, second]));
    let pinned = "00 aa*32 bb*32 95000000 \
        ff 06*32 04*32 05 05*32 0900000000000000 \
        00 ac02 05*32 0900000000000000";
    assert_eq!(encode(&answer), bytes(pinned));
    assert_eq!(snapshots::Answer::decode(&grown(pinned)), Ok(answer));
}

#[test]
fn gossip_is_pinned() {
    let block = CompactBlock::new(HEADER, &[A, B]);
    let pinned = bytes(&format!("{HEADER_BYTES} 02000000 3455d95ff616fd39 e1e46451ab78f12c"));
    assert_eq!(encode(&block), pinned);
    assert_eq!(CompactBlock::decode(&pinned), Ok(block));
    let pinned = bytes(&format!("01000000 {TRANSACTION_BYTES}"));
    assert_eq!(
        wire::decode_transactions(&pinned),
        Ok(List { items: vec![TRANSACTION], is_whole: true })
    );
    assert!(wire::decode_transactions(&[pinned, vec![0]].concat()).is_err());
    let with_later_kind = bytes(&format!("02000000 {TRANSACTION_BYTES} 01 ff"));
    assert_eq!(
        wire::decode_transactions(&with_later_kind),
        Ok(List { items: vec![TRANSACTION], is_whole: false })
    );
}

#[test]
fn a_compact_block_is_rebuilt_from_the_transactions_at_hand() {
    let known = [(B, &TRANSACTION), (Hash::ZERO, &TRANSACTION)];
    let body = CompactBlock::new(HEADER, &[A, B]).rebuild(known.into_iter());
    assert_eq!(body, [None, Some(TRANSACTION)]);
}

#[test]
fn each_list_decodes_up_to_its_limit_and_no_further() {
    type Decodes = fn(usize) -> bool;
    let lists: [(usize, Decodes); 6] = [
        (MAX_LOCATOR, |n| Request::decode(&encode(&Request::Headers(vec![A; n]))).is_ok()),
        (MAX_BODIES, |n| Request::decode(&encode(&Request::Bodies(vec![A; n]))).is_ok()),
        (MAX_HEADERS, |n| Response::decode(&encode(&Response::Headers(vec![HEADER; n]))).is_ok()),
        (MAX_BODIES, |n| Response::decode(&encode(&Response::Bodies(vec![vec![]; n]))).is_ok()),
        (MAX_GOSSIP_TRANSACTIONS, |n| {
            wire::decode_transactions(&encode(&vec![TRANSACTION; n])).is_ok()
        }),
        (Block::MAX_TRANSACTIONS, |n| {
            CompactBlock::decode(&encode(&CompactBlock::new(HEADER, &vec![A; n]))).is_ok()
        }),
    ];
    for (limit, decodes) in lists {
        assert!(decodes(limit) && !decodes(limit + 1), "{limit}");
    }
    for indexes in [vec![1, 1], vec![2, 1]] {
        assert!(Request::decode(&encode(&Request::Transactions(A, indexes))).is_err());
    }
}

#[test]
fn the_largest_block_fits_every_message_that_carries_it() {
    let count = Block::MAX_TRANSACTIONS;
    let request = Request::Transactions(A, (0..count as u16).collect());
    assert!(encode(&request).len() <= MAX_REQUEST_SIZE);
    assert!(encode(&Response::Bodies(vec![vec![TRANSACTION; count]])).len() <= MAX_RESPONSE_SIZE);
    assert!(encode(&CompactBlock::new(HEADER, &vec![A; count])).len() < MAX_GOSSIP_SIZE);
}
