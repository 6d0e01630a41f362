//! Paying through a network that repeats, drops and alters requests, and through nodes that lag.

use anyhow::{Result, bail};
use serde_json::json;
use zpu_api::{MempoolQuery, Raw, trial_genesis};
use zpu_consensus::{Terms, Transaction, encode};
use zpu_testnet::{ChainBuilder, FEE, Launch, easy_params};

use crate::{
    process::{Cli, file, regtest},
    proxy::{Proxy, Reply},
    support::*,
};

#[test]
fn a_request_that_arrives_twice_pays_once() -> Result<()> {
    // Nodes of release 0.2.0 do not know `unique`, and refuse the second copy.
    for parameter in ["&unique=true", ""] {
        let node = regtest()?;
        let proxy = Proxy::start(&node, move |mut request| {
            request.target = request.target.replace("&unique=true", parameter);
            if request.is_payment() {
                request.forward()?;
            }
            request.forward()
        })?;
        assert_eq!(send(proxy.url(), 4, &[])?.result(0)?["nonce"], 0);
        batch(proxy.url(), &file(&node, "pay.csv", sheet(3))?, &[])?.result(0)?;
        assert_paid(&node, 1..=4, 1)?;
        assert_eq!(proxy.count("POST /v1/transactions"), 4);
    }
    Ok(())
}

#[test]
fn a_payment_that_is_replaced_between_its_two_copies_takes_no_other_nonce() -> Result<()> {
    let node = regtest()?;
    let api = node.api().clone();
    let rival = sign(&node, 2, 2 * FEE, 0);
    let proxy = Proxy::start(&node, move |request| {
        if request.is_payment() && api.transaction(&rival.id()).is_err() {
            request.forward()?;
            api.submit_transaction(&rival)?;
        }
        request.forward()
    })?;
    send(proxy.url(), 1, &[])?.fails("another payment with nonce 0")?;
    assert_eq!(node.api().account(&payer())?.next_nonce, 1);
    Ok(())
}

#[test]
fn a_payment_that_is_taken_and_said_to_be_refused_is_not_made_again_after_a_rival() -> Result<()> {
    for is_batch in [false, true] {
        let node = regtest()?;
        let miner = regtest()?;
        let api = node.api().clone();
        let miners_api = miner.api().clone();
        let rival = sign(&node, 2, 2 * FEE, 0);
        let proxy = Proxy::start(&node, move |request| {
            if !request.is_payment() || api.transaction(&rival.id()).is_ok() {
                return request.forward();
            }
            request.forward()?;
            let Raw { raw } = serde_json::from_slice(&request.body)?;
            miners_api.submit_transaction(&Transaction::decode(&raw)?)?;
            api.submit_transaction(&rival)?;
            let json = json!({ "error": { "code": "nonce_taken", "message": "no" } });
            Ok(Reply { status: 409, json })
        })?;
        let path = file(&node, "pay.csv", sheet(1))?;
        if is_batch {
            batch(proxy.url(), &path, &[])?.fails("displaced: row 2")?;
            batch(proxy.url(), &path, &[])?.fails("displaced: row 2")?;
        } else {
            send(proxy.url(), 1, &[])?.fails("do not repeat it")?;
        }
        mine(&miner, 1)?;
        share_chain(&miner, &node)?;
        assert_paid(&node, 1..=1, 1)?;
    }
    Ok(())
}

#[test]
fn a_send_waits_out_a_reservation_and_does_without_where_the_node_has_none() -> Result<()> {
    let node = regtest()?;
    let genesis = node.launch().params().genesis().hash;
    let payment = sign(&node, 9, FEE, 0);
    let trial = zpu_genesis::dev_key(1).transfer(&trial_genesis(&genesis), Terms::of(&payment));
    assert!(node.api().reserve_nonce(&payment).is_err());
    assert!(node.api().submit_transaction(&trial).is_err());
    node.api().reserve_nonce(&trial)?;
    assert_eq!(send(node.api().url(), 1, &[])?.result(0)?["nonce"], 0);

    let old_node = Proxy::start(&node, |mut request| {
        request.target = request.target.replace("/v1/reservations", "/v1/nothing");
        request.forward()
    })?;
    assert_eq!(send(old_node.url(), 2, &[])?.result(0)?["nonce"], 1);
    assert_paid(&node, 1..=2, 1)
}

#[test]
fn a_payment_whose_answer_is_lost_is_found_and_one_that_never_arrives_is_safe_to_repeat()
-> Result<()> {
    let node = regtest()?;
    let dropping = |is_delivered: bool| {
        Proxy::start(&node, move |request| {
            if !request.is_payment() {
                return request.forward();
            }
            if is_delivered {
                request.forward()?;
            }
            bail!("dropped")
        })
    };
    let proxy = dropping(true)?;
    let first = send(proxy.url(), 1, &[])?.result(0)?;
    let proxy = dropping(false)?;
    send(proxy.url(), 2, &[])?.fails("repeat it safely with --nonce 1")?;

    let url = node.api().url();
    assert_eq!(send(url, 1, &["--nonce=0"])?.result(0)?["id"], first["id"]);
    let second = send(url, 2, &["--nonce=1"])?.result(0)?;
    assert_eq!(send(url, 2, &["--nonce=1"])?.result(0)?["id"], second["id"]);
    assert_eq!(second["id"], sign(&node, 2, FEE, 1).id().to_string());
    assert_paid(&node, 1..=2, 1)?;
    send(url, 1, &["--nonce=0"])?.fails("that is paid already")
}

#[test]
fn bump_and_cancel_sign_nothing_that_a_proxy_has_made_up() -> Result<()> {
    let node = regtest()?;
    let id = send(node.api().url(), 1, &[])?.result(0)?["id"].take();
    let before = node.api().mempool(MempoolQuery::default())?;
    for (field, value) in [
        ("to", json!(payee(9))),
        ("amount", json!("90000000000000")),
        ("fee", json!("200000")),
        ("nonce", json!(1)),
    ] {
        let alter = move |answer: &mut serde_json::Value| answer[field] = value.clone();
        let proxy = Proxy::altering(&node, "/v1/transactions/", alter)?;
        for command in ["bump", "cancel"] {
            paying(proxy.url(), &[command, text(&id)?])?.fails("is false")?;
        }
        assert_eq!(proxy.count("POST"), 0);
    }
    assert_eq!(node.api().mempool(MempoolQuery::default())?, before);
    Ok(())
}

#[test]
fn somebody_elses_payment_is_not_taken_for_the_one_that_was_asked_about() -> Result<()> {
    let node = regtest()?;
    let other = sign(&node, 9, FEE, 0);
    node.api().submit_transaction(&other)?;
    mine(&node, 1)?;
    let confirmed = serde_json::to_value(node.api().transaction(&other.id())?)?;
    let answer = confirmed.clone();
    let proxy = Proxy::altering(&node, "/v1/transactions/", move |it| *it = answer.clone())?;
    let waited = send(proxy.url(), 1, &["--wait", "--timeout=0.5"])?.result(1)?;
    assert_eq!(waited["state"], "sent");
    let id = text(&waited["id"])?;
    Cli::through(&proxy, &["tx", id])?.fails("is false")?;

    // Its own fields, with the other's place in a block.
    let proxy = Proxy::altering(&node, "/v1/transactions/", move |answer| {
        for field in ["status", "block", "confirmations", "merkle_proof"] {
            answer[field] = confirmed[field].clone();
        }
    })?;
    Cli::through(&proxy, &["tx", id])?.fails("not proved to be in its block")?;

    let emptied = Proxy::altering(&node, "/v1/blocks/", |block| block["transactions"] = json!([]))?;
    Cli::through(&emptied, &["block", "0"])?.finish(0)?;
    Cli::through(&emptied, &["block", "1"])?.fails("is false")?;
    let altered = Proxy::altering(&node, "/v1/mempool", |mempool| {
        mempool["transactions"][0]["amount"] = json!("7");
    })?;
    Cli::through(&altered, &["pending", &payee(1).to_string()])?.fails("is false")
}

#[test]
fn a_large_fee_needs_max_fee_whoever_has_chosen_it() -> Result<()> {
    let node = regtest()?;
    let url = node.api().url();
    let path = file(&node, "pay.csv", sheet(2))?;
    let id = send(url, 1, &[])?.result(0)?["id"].take();
    let genesis = format!("--genesis={}", node.api().status()?.genesis_hash);
    let signed = file(&node, "signed", hex::encode(encode(&sign(&node, 2, 20_000_000, 1))))?;

    send(url, 2, &["--fee=100000"])?.fails("--max-fee")?;
    send(url, 2, &["--fee=0.10000001", "--offline", "--nonce=1", &genesis])?.fails("--max-fee")?;
    send(url, 2, &["--fee=0.002", "--max-fee=0.001"])?.fails("--max-fee")?;
    batch(url, &path, &["--fee=100"])?.fails("--max-fee")?;
    Cli::start(&node, &["broadcast", &signed])?.fails("--max-fee")?;
    let greedy = Proxy::altering(&node, "/v1/mempool", |it| it["fee_estimate"] = json!("1000001"))?;
    send(greedy.url(), 2, &[])?.fails("--max-fee")?;
    batch(greedy.url(), &path, &[])?.fails("--max-fee")?;
    for command in ["bump", "cancel"] {
        paying(url, &[command, text(&id)?, "--fee=1"])?.fails("--max-fee")?;
        paying(greedy.url(), &[command, text(&id)?])?.fails("--max-fee")?;
    }
    assert_eq!(node.api().mempool(MempoolQuery::default())?.transactions.len(), 1);

    Cli::json(&node, &["broadcast", &signed, "--max-fee=0.2"])?;
    assert_eq!(send(url, 3, &["--fee=0.1"])?.result(0)?["fee"], "10000000");
    assert_eq!(send(greedy.url(), 4, &["--max-fee=0.02"])?.result(0)?["fee"], "1000001");
    Ok(())
}

#[test]
fn a_node_that_has_not_caught_up_takes_no_payment_and_its_answers_say_so() -> Result<()> {
    let mut chain = ChainBuilder::new(&easy_params());
    let last_months = chain.payment(1, payee(1), due(1));
    chain.push(vec![last_months.clone()]);
    let node = Launch::new(&easy_params())?.start()?;
    let url = node.api().url();
    let signed = file(&node, "signed", hex::encode(encode(&last_months)))?;
    let refused = [
        send(url, 1, &["--wait"])?,
        batch(url, &file(&node, "pay.csv", sheet(1))?, &[])?,
        Cli::start(&node, &["broadcast", &signed])?,
    ];
    for command in refused {
        command.fails("has not caught up")?;
    }
    assert_eq!(node.api().status()?.mempool, 0);

    Cli::start(&node, &["tx", &last_months.id().to_string()])?
        .fails("unknown: the node has not")?;
    let address = payer().to_string();
    for query in
        [["balance", &address], ["history", &address], ["pending", &address], ["block", "0"]]
    {
        let mut cli = Cli::start(&node, &query)?;
        cli.finish(0)?;
        assert!(cli.log().contains("has not caught up"), "{query:?}");
    }
    Ok(())
}
