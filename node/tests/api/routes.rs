//! Every route, and the document that describes them.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use zpu_api::ErrorCode;
use zpu_consensus::{Address, ChainSpec, Checkpoint, Params, Terms, encode};
use zpu_testnet::{ChainBuilder, Launch, easy_params};

use crate::http::{Api, JSON};

const PAYEE: Address = Address([7; 32]);

#[test]
fn every_route_answers_as_the_document_says() -> Result<()> {
    let steward = zpu_genesis::dev_key(9);
    let spec = ChainSpec { steward: Some(steward.address()), ..zpu_genesis::regtest() };
    let params = Params::new(spec)?;
    let api = Api::of(Launch::new(&params)?.start()?, &[])?;
    let peer = Launch::new(&params)?.joining(&api.node).start()?;
    api.node.wait("a peer", |status| status.peers == 1)?;
    assert_eq!(api.get("/v1/status")?["height"], 0);

    let mut chain = ChainBuilder::new(&params);
    let payments = [0, 1, 2].map(|payer| chain.payment(payer, PAYEE, 5));
    let id = payments[0].id();
    let for_no_chain = zpu_api::trial_genesis(&params.genesis().hash);
    let trial = zpu_genesis::dev_key(0).transfer(&for_no_chain, Terms::of(&payments[0]));
    assert_eq!(api.post_raw("/v1/reservations", trial.to_bytes())?.json["seconds"], 5);
    assert_eq!(api.post_raw("/v1/transactions", payments[0].to_bytes())?.json["status"], "pending");
    assert_eq!(api.get("/v1/mempool")?["transactions"][0]["id"], json!(id));
    assert_eq!(api.get(&format!("/v1/transactions/{id}"))?["block"], Value::Null);

    let mut sibling = chain.clone();
    let raw = encode(chain.push(payments.into()));
    assert_eq!(api.post_raw("/v1/blocks", &raw)?.json["status"], "tip");
    assert_eq!(api.post_raw("/v1/blocks", &raw)?.json["status"], "known");
    assert_eq!(
        api.post_raw("/v1/blocks", encode(sibling.push(Vec::new())))?.json["status"],
        "side"
    );
    assert_eq!(api.get(&format!("/v1/blocks/{}", sibling.tip().hash))?["confirmations"], 0);
    assert_eq!(api.get("/v1/blocks/1")?["hash"], json!(chain.tip().hash));
    assert_eq!(api.get("/v1/blocks/1/raw")?["raw"], hex::encode(raw));
    assert_eq!(api.get(&format!("/v1/transactions/{id}"))?["status"], "confirmed");
    assert_eq!(api.get(&format!("/v1/accounts/{PAYEE}"))?["balance"], "15");
    assert_eq!(api.get(&format!("/v1/accounts/{PAYEE}/history"))?["items"][2]["id"], json!(id));

    // At difficulty 1, any nonce wins.
    let work = api.get(&format!("/v1/work?address={PAYEE}"))?;
    let submit =
        |nonce| api.post("/v1/submit", &json!({ "work_id": work["work_id"], "nonce": nonce }));
    let accepted = submit("18446744073709551615")?.json;
    let late = submit("1")?;
    assert_eq!((late.status, &late.json["accepted"]), (200, &json!(false)));
    let top = &api.get("/v1/blocks?limit=1")?["blocks"][0];
    assert_eq!(
        (&top["hash"], &top["nonce"]),
        (&accepted["block_hash"], &json!(u64::MAX.to_string()))
    );

    assert_eq!(api.get("/v1/peers")?["peers"][0]["outbound"], false);
    assert_eq!(api.get("/v1/mining")?["enabled"], false);
    assert_eq!(api.post("/v1/regtest/mine", &json!({ "blocks": 2 }))?.json["height"], 4);
    let cursor = api.get(&format!("/v1/accounts/{PAYEE}/changes"))?["next"].take();
    assert_eq!(api.post("/v1/regtest/reorg", &json!({ "depth": 4 }))?.json["height"], 5);
    let since = cursor.as_str().context("no cursor")?;
    let changes = api.get(&format!("/v1/accounts/{PAYEE}/changes?since={since}"))?;
    assert_eq!(changes["removed"][3]["kind"], "reward");
    let recorded = &api.get("/v1/reorganisations")?["reorganisations"][0];
    assert_eq!((&recorded["reverted"], &recorded["payments"][0]["id"]), (&json!(4), &json!(id)));

    let cookie = api.cookie()?;
    let operate = |method, path: &str, body: Value| {
        let headers = [JSON, ("authorization", &cookie)];
        anyhow::Ok(api.call(method, path, &headers, body.to_string().as_bytes())?.status)
    };
    assert_eq!(operate("POST", "/v1/peers", json!({ "address": peer.address() }))?, 200);
    assert_eq!(operate("DELETE", &format!("/v1/peers/{}", peer.peer_id()), json!({}))?, 200);
    assert_eq!(operate("POST", "/v1/bans", json!({ "target": peer.peer_id() }))?, 200);
    assert_eq!(operate("DELETE", &format!("/v1/bans/{}", peer.peer_id()), json!({}))?, 200);
    let tips = api.get("/v1/tips")?["tips"].take();
    assert_eq!((&tips[1]["state"], &tips[1]["length"]), (&json!("side"), &json!(4)));
    let rival = tips[1]["rival_hash"].as_str().context("no rival")?;
    assert_eq!(operate("POST", "/v1/exclusions", json!({ "hash": rival }))?, 200);
    assert_eq!(api.get("/v1/tips")?["tips"][0]["hash"], tips[1]["hash"]);
    assert_eq!(operate("DELETE", &format!("/v1/exclusions/{rival}"), json!({}))?, 200);
    for path in ["", "/series", "/miners", "/accounts"] {
        api.get(&format!("/v1/stats{path}"))?;
    }
    let genesis = params.genesis();
    let checkpoint = encode(&Checkpoint::sign(&steward, &genesis.hash, 7, genesis.into()));
    assert_eq!(api.post_raw("/v1/checkpoint", &checkpoint[1..])?.verdict(), (400, "malformed"));
    assert_eq!(api.post_raw("/v1/checkpoint", &checkpoint)?.json["sequence"], 7);
    assert_eq!(api.get("/v1/checkpoint")?["raw"], hex::encode(checkpoint));
    assert_eq!(api.call("GET", "/v1/spec", &[], b"")?.text, zpu_genesis::to_toml(&params));
    for path in ["/v1/status", "/v1/site", "/metrics", "/health", "/ready"] {
        api.get(path)?;
    }
    let paths = api.document["paths"].as_object().context("no paths")?;
    let described = paths.iter().flat_map(|(path, item)| {
        item.as_object().into_iter().flatten().map(move |(method, _)| format!("{method} {path}"))
    });
    let untried = &described.collect::<BTreeSet<_>>() - &api.answered.borrow();
    let tried_elsewhere = [
        "delete /v1/rigs/{id}",
        "get /v1/events",
        "post /v1/mining/pause",
        "post /v1/mining/resume",
    ];
    assert_eq!(Vec::from_iter(untried), tried_elsewhere);
    Ok(())
}

#[test]
fn the_check_against_the_document_can_fail() -> Result<()> {
    let api = Api::start(&[])?;
    let good = api.get("/v1/blocks/0")?;
    api.check_as("Block", &good)?;
    let changes = [
        ("height", json!("0")),
        ("height", json!(-1)),
        ("nonce", json!("0x1")),
        ("hash", Value::Null),
        ("transactions", json!([{}])),
        ("surprise", json!(1)),
    ];
    for (field, value) in changes {
        let mut bad = good.clone();
        bad[field] = value;
        assert!(api.check_as("Block", &bad).is_err(), "{bad}");
    }
    Ok(())
}

#[test]
fn a_miner_reports_its_workers_and_blocks() -> Result<()> {
    let params = zpu_genesis::builtin("dev").context("no dev chain")?;
    let api = Api::of(Launch::new(&params)?.args(["--bootstrap"]).mining(0).start()?, &[])?;
    api.node.wait_height(2)?;
    let mining = api.get("/v1/mining")?;
    assert_eq!(mining["devices"][0]["backend"], "cpu");
    assert_eq!(mining["found"][0]["fate"], "accepted");
    Ok(())
}

#[test]
fn the_cookie_pauses_and_resumes_a_miner() -> Result<()> {
    let params = zpu_genesis::builtin("dev").context("no dev chain")?;
    let api = Api::of(Launch::new(&params)?.args(["--bootstrap"]).mining(0).start()?, &[])?;
    api.node.wait_height(1)?;
    assert_eq!(api.call("POST", "/v1/mining/pause", &[], b"")?.verdict(), (403, "unauthorized"));
    assert!(api.node.api().pause_mining()?.paused);
    let paused = api.node.wait("the pause", |status| !status.mining)?;
    let resumed =
        api.call("POST", "/v1/mining/resume", &[("authorization", &api.cookie()?)], b"")?;
    assert_eq!(resumed.json["paused"], false);
    api.node.wait_height(paused.height + 2)?;

    let idle = Api::start(&[])?;
    assert_eq!(idle.node.api().pause_mining().unwrap_err().code(), Some(&ErrorCode::BadRequest));
    Ok(())
}

#[test]
fn a_lonely_node_is_alive_but_neither_ready_nor_giving_work() -> Result<()> {
    let api = Api::start(&[])?;
    assert_eq!(api.get("/health")?["ok"], true);
    for path in ["/ready", &format!("/v1/work?address={PAYEE}")] {
        assert_eq!(api.call("GET", path, &[], b"")?.verdict(), (503, "not_synced"));
    }
    Ok(())
}

#[test]
fn blocks_and_their_transactions_come_in_pages() -> Result<()> {
    let mut chain = ChainBuilder::new(&easy_params());
    let payments = [0, 1, 2, 3].map(|payer| chain.payment(payer, PAYEE, 5));
    chain.push(payments.to_vec());
    let node = Launch::new(&easy_params())?.holding(chain.grow(519))?.start()?;
    let heights = |from, limit| -> Result<Vec<u64>> {
        Ok(node.api().blocks(from, limit)?.blocks.iter().map(|block| block.height).collect())
    };
    assert_eq!(heights(None, 500)?, Vec::from_iter((21..=520).rev()));
    assert_eq!(heights(Some(2), 10)?, [2, 1, 0]);
    assert_eq!(heights(Some(u64::MAX), 1)?, [520]);

    let api = Api::of(node, &[])?;
    let page = api.get("/v1/blocks/1?offset=3&limit=2")?;
    assert_eq!(page["transaction_count"], 4);
    assert_eq!(page["transactions"].as_array().map(Vec::len), Some(1));
    assert_eq!(page["transactions"][0]["id"], json!(payments[3].id()));
    let beyond = api.get(&format!("/v1/blocks/1?offset={0}&limit={0}", u32::MAX))?;
    assert_eq!(beyond["transactions"], json!([]));
    Ok(())
}
