//! A message that decodes has one encoding and is within its limits.

#![no_main]

use zpu_consensus::{Block, ChainSpec, Upgrade, encode};
use zpu_fuzz::{
    limits::{MAX_BODIES, MAX_GOSSIP_TRANSACTIONS, MAX_HEADERS, MAX_LOCATOR, MAX_MEMPOOL_ANSWER},
    wire::{
        self, CompactBlock, Request, Response, Upgrades,
        mempool::{Answer, Question},
    },
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(request) = Request::decode(bytes) {
        // Whatever follows a request is ignored.
        assert!(bytes.starts_with(&encode(&request)));
        match request {
            Request::Headers(locator) => assert!(locator.len() <= MAX_LOCATOR),
            Request::Bodies(hashes) => assert!(hashes.len() <= MAX_BODIES),
            Request::Transactions(_, indexes) => assert!(indexes.is_sorted_by(|a, b| a < b)),
            Request::Status(message) => {
                let upgrade = Upgrade { height: 5, ..Upgrade::default() };
                let spec = ChainSpec { upgrades: vec![upgrade], ..zpu_genesis::testnet() };
                let height = message.status.height;
                let agrees = Upgrades::compare(message.upgrades, height, &spec).is_none();
                assert_eq!(agrees, message.upgrades == Some(Upgrades::at(&spec, height)));
            }
        }
    }
    if let Ok(response) = Response::decode(bytes) {
        // What a later version has added to it is dropped.
        assert_eq!(Response::decode(&encode(&response)).as_ref(), Ok(&response));
        match response {
            Response::Headers(headers) => assert!(headers.len() <= MAX_HEADERS),
            Response::Bodies(bodies) => assert!(bodies.len() <= MAX_BODIES),
            _ => {}
        }
    }
    if let Ok(list) = wire::decode_transactions(bytes) {
        let encoded = encode(&list.items);
        if list.is_whole {
            assert_eq!(encoded, bytes);
        } else {
            // The count is another, and the transactions that were read are the same.
            assert!(bytes[4..].starts_with(&encoded[4..]));
        }
        assert!(list.items.len() <= MAX_GOSSIP_TRANSACTIONS);
    }
    if let Ok(question) = Question::decode(bytes) {
        assert!(bytes.starts_with(&encode(&question)));
    }
    if let Ok(Answer::Missing(transactions)) = Answer::decode(bytes) {
        assert!(transactions.len() <= MAX_MEMPOOL_ANSWER);
    }
    if let Ok(block) = CompactBlock::decode(bytes) {
        assert_eq!(encode(&block), bytes);
        assert!(block.short_ids.len() <= Block::MAX_TRANSACTIONS);
        assert_eq!(block.rebuild(std::iter::empty()).len(), block.short_ids.len());
    }
});
