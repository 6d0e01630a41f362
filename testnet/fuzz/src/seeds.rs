//! Writes valid inputs for each target into `corpus/`, for the fuzzer to start from.

// The coverage counters call into libFuzzer, so it must be linked here too.
extern crate libfuzzer_sys;

use std::{fs, io};

use zpu_consensus::{Block, Checkpoint, Hash, Header, Terms, Transaction, encode, merkle};
use zpu_fuzz::{
    GENESIS, chain_file, stratum,
    wire::{
        CompactBlock, Offer, Request, Response, Status, StatusMessage,
        contacts::{Contact, Contacts},
        mempool,
        snapshots::{Answer, BriefHeaders, Manifest},
    },
};

fn save(target: &str, inputs: &[impl AsRef<[u8]>]) -> io::Result<()> {
    fs::create_dir_all(format!("corpus/{target}"))?;
    for (index, input) in inputs.iter().enumerate() {
        fs::write(format!("corpus/{target}/{index}"), input)?;
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let params = zpu_genesis::builtin("dev").expect("dev is built in");
    let genesis = params.genesis();
    let key = zpu_genesis::dev_key(0);
    let pay =
        |nonce| key.transfer(&genesis.hash, Terms { to: key.address(), amount: 5, fee: 1, nonce });
    let transactions = vec![pay(0), pay(1)];
    let ids = Transaction::ids(&transactions);
    let header = Header {
        height: 1,
        parent: genesis.hash,
        tx_root: merkle::root(&ids),
        timestamp_ms: genesis.header.timestamp_ms + 1,
        ..genesis.header
    };
    let block = Block { header, transactions: transactions.clone() };
    save("block", &[encode(&block), encode(&transactions[0])])?;

    let mut file = Vec::new();
    chain_file::write_start(&mut file, &GENESIS)?;
    chain_file::write_block(&mut file, &Block { header, transactions: Vec::new() })?;
    chain_file::write_block(&mut file, &block)?;
    save("chain_file", &[file])?;

    let offer = Offer { services: Offer::BLOCKS, earliest_body: 0, has_caught_up: true };
    let upgrades = Some(zpu_fuzz::wire::Upgrades { digest: genesis.hash, next: Some(5) });
    let status =
        StatusMessage { status: Status::from(genesis), offer, clock_ms: Some(1), upgrades };
    let messages = [
        encode(&Request::Status(status)),
        encode(&Request::Headers(ids.clone())),
        encode(&Request::Bodies(ids.clone())),
        encode(&Request::Transactions(Hash::ZERO, vec![0, 9])),
        encode(&Response::Headers(vec![header])),
        encode(&Response::Bodies(vec![transactions.clone(), Vec::new()])),
        encode(&Response::Transactions(transactions.clone())),
        encode(&CompactBlock::new(header, &ids)),
        encode(&transactions),
        encode(&mempool::Question::compare(1, &[])),
        encode(&mempool::Question::fetch(1, &ids)),
    ];
    save("wire", &messages)?;

    let child = zpu_consensus::Entry { header, hash: header.hash(), ..*genesis };
    let chunk = vec![(key.address(), Default::default())];
    let mut manifest = Manifest::default();
    manifest.push(&chunk);
    let answers = [
        Answer::Headers(BriefHeaders::new(genesis, &[child])),
        Answer::Manifest(manifest),
        Answer::Chunk(chunk),
    ];
    save("snapshot", &answers.map(|answer| encode(&answer)))?;

    let signed = |sequence| Checkpoint::sign(&key, &genesis.hash, sequence, genesis.into());
    let checkpoints = [
        encode(&Some(signed(1))),
        encode(&(signed(1), signed(2))),
        encode(&(signed(1), key.address())),
    ];
    save("checkpoint", &checkpoints)?;

    save("address", &[key.address().to_string(), genesis.hash.to_string()])?;
    save("amount", &["1.5", "184467440737.09551615"])?;
    let testnet = zpu_genesis::builtin("testnet").expect("testnet is built in");
    save("spec", &[&params, &testnet].map(zpu_genesis::to_toml))?;
    let peer = zpu_fuzz::PeerId::from_bytes(&[0, 2, 1, 2]).expect("an identity multihash");
    let with_id = format!("/ip4/127.0.0.1/udp/1/quic-v1/p2p/{peer}");
    save("peer_address", &["localhost:9440", "[::1]:1", "/dns4/localhost/tcp/1", &with_id])?;
    let contact = Contact { peer, addresses: vec![with_id.parse().expect("a multiaddr")] };
    let contacts = Contacts { is_full: false, peers: vec![contact] };
    save("contacts", &[contacts.encode()])?;
    let hash = genesis.hash;
    let job = String::from("1f");
    let about = Box::default();
    let lines = [
        stratum::Request::Subscribe { agent: "x".into() }.encode(1),
        stratum::Request::Authorize { user: "a.b".into(), password: "x".into() }.encode(2),
        stratum::Request::Submit {
            user: "a.b".into(),
            job: job.clone(),
            nonce: 7,
            digest: Some(hash),
        }
        .encode(3),
        stratum::Message::SetTarget { target: hash }.encode(),
        stratum::Message::Reply { id: 3.into(), outcome: Err(stratum::Fault::new(21, "stale")) }
            .encode(),
        stratum::Message::Notify { job, epoch_seed: hash, challenge: hash, clean: true, about }
            .encode(),
    ];
    save("stratum", &lines)?;
    let replies = [
        r#"{"event":"info","protocol":1,"backend":"x","extensions":["cancel"],"batch":8}"#.into(),
        format!(r#"{{"event":"found","nonce":"7","digest":"{hash}"}}"#),
        r#"{"event":"done","attempts":9,"elapsed_s":0.5,"power_w":1e2}"#.into(),
        format!("{{\"event\":\"digests\",\"digests\":[\"{hash}\"]}}\r\n{{\"cmd\":\"quit\"}}"),
        r#"{"event":"error","message":"no"}"#.into(),
    ];
    save("worker_reply", &replies)
}
