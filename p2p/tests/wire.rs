//! The bytes and names of wire version 1, which no later release may change, and its limits.

use zpu_consensus::{Address, Block, Hash, Header, Transaction, encode};
use zpu_p2p::{
    CompactBlock,
    limits::*,
    wire::{self, Request, Response, Status, Topic},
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
const STATUS: Status = Status { best_hash: A, height: 0x0102, total_work: 0x03 << 64 | 0x04 };
const STATUS_BYTES: &str = "aa*32 0201000000000000 0400000000000000 0300000000000000";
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

#[test]
fn names_carry_the_version_and_the_genesis() {
    let (genesis, network) = (Hash([0xab; 32]), format!("/zpu/1/{}", "ab".repeat(32)));
    assert_eq!(wire::network_name(&genesis), network);
    assert_eq!(wire::request_protocol(&genesis), format!("{network}/request"));
    assert_eq!(wire::discovery_protocol(&genesis), format!("{network}/kad"));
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
        assert_eq!(Request::decode(&bytes(pinned)), Ok(request));
        assert!(Request::decode(&bytes(&format!("{pinned} 00"))).is_err());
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
        assert_eq!(Response::decode(&bytes(&pinned)), Ok(response));
        assert!(Response::decode(&bytes(&format!("{pinned} 00"))).is_err());
    }
}

#[test]
fn gossip_is_pinned() {
    let block = CompactBlock::new(HEADER, &[A, B]);
    let pinned = bytes(&format!("{HEADER_BYTES} 02000000 3455d95ff616fd39 e1e46451ab78f12c"));
    assert_eq!((encode(&block), CompactBlock::decode(&pinned)), (pinned.clone(), Ok(block)));
    let pinned = bytes(&format!("01000000 {TRANSACTION_BYTES}"));
    assert_eq!(wire::decode_transactions(&pinned), Ok(vec![TRANSACTION]));
    assert_eq!(CompactBlock::decode(&bytes("02000000 ff")).unwrap_err().code(), "bad_version");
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
