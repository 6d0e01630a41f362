//! Server-sent events.

use std::io::{BufRead, BufReader};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use zpu_consensus::{Address, encode};
use zpu_testnet::{ChainBuilder, easy_params};

use crate::http::Api;

/// The next event, checked against its name and the document.
fn next(api: &Api, stream: &mut impl BufRead) -> Result<Value> {
    let mut name = None;
    for line in stream.lines() {
        match line?.split_once(": ") {
            Some(("event", text)) => name = Some(text.to_owned()),
            Some(("data", text)) => {
                let event: Value = serde_json::from_str(text)?;
                api.check_as("Event", &event)?;
                assert_eq!(event["type"], name.context("the event has no name")?);
                return Ok(event);
            }
            _ => {}
        }
    }
    bail!("the stream ended")
}

#[test]
fn transactions_tips_and_reorganisations_are_streamed() -> Result<()> {
    let mut api = Api::start(&["--bootstrap"])?;
    let response = api.open("GET", "/v1/events", &[], b"")?;
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    let mut stream = BufReader::new(response.into_body().into_reader());
    let mut chain = ChainBuilder::new(&easy_params());
    let mut rival = chain.clone();
    assert_eq!(next(&api, &mut stream)?["hash"], json!(chain.tip().hash));

    let payment = chain.payment(0, Address([7; 32]), 5);
    api.node.api().submit_transaction(&payment)?;
    let event = next(&api, &mut stream)?;
    assert_eq!((&event["type"], &event["id"]), (&json!("transaction"), &json!(payment.id())));

    api.node.api().submit_block(encode(chain.push(Vec::new())))?;
    let event = next(&api, &mut stream)?;
    assert_eq!((&event["type"], &event["hash"]), (&json!("tip"), &json!(chain.tip().hash)));

    for block in rival.set_miner(Address([8; 32])).grow(2).blocks() {
        api.node.api().submit_block(encode(block))?;
    }
    let old_tip = chain.tip().hash;
    let new_tip = rival.tip().hash;
    let change = json!({
        "type": "reorganisation", "old_tip": old_tip, "new_tip": new_tip, "fork_height": 0, "reverted": 1,
    });
    assert_eq!(next(&api, &mut stream)?, change);
    assert_eq!(next(&api, &mut stream)?["hash"], json!(new_tip));

    assert!(api.node.stop()?.success(), "an open stream must not hold up the exit");
    Ok(())
}

#[test]
fn a_stream_that_opens_as_blocks_arrive_misses_none() -> Result<()> {
    let api = Api::start(&["--bootstrap"])?;
    let client = api.node.api().clone();
    let mut chain = ChainBuilder::new(&easy_params());
    let (_keep_mining, ended) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || {
        for _ in 0..100_000 {
            let is_wanted = ended.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty);
            if !is_wanted || client.submit_block(encode(chain.push(Vec::new()))).is_err() {
                break;
            }
        }
    });
    for _ in 0..40 {
        let response = api.open("GET", "/v1/events", &[], b"")?;
        assert_eq!(response.headers()["x-accel-buffering"], "no");
        let mut stream = BufReader::new(response.into_body().into_reader());
        let mut height = || next(&api, &mut stream).map(|event| event["height"].as_u64().unwrap());
        let first = height()?;
        let second = height()?;
        assert!(second <= first + 1, "{first} is followed by {second}");
    }
    Ok(())
}
