use std::fs;

use anyhow::{Context, Result};
use serde_json::json;
use zpu_api::MempoolQuery;
use zpu_consensus::{Address, encode};
use zpu_testnet::{ChainBuilder, Launch, Node, easy_params};

use crate::{process::Cli, support::lose_mempool};

const PAYEE: Address = Address([7; 32]);

fn idle_node() -> Result<Node> {
    Launch::new(&easy_params())?.args(["--bootstrap"]).start()
}

fn send(node: &Node, args: &[&str]) -> Result<Cli> {
    let to = PAYEE.to_string();
    Cli::start(node, &[&["send", "--json", "--dev-account", "1", "--to", &to], args].concat())
}

#[test]
fn a_new_key_is_paid_and_pays_and_every_command_shows_it() -> Result<()> {
    let params = zpu_genesis::builtin("dev").context("no dev chain")?;
    let miner = Launch::new(&params)?.args(["--bootstrap"]).mining(0).start()?;
    let node = Launch::new(&params)?.joining(&miner).start()?;
    node.wait_height(1)?;
    let key = node.launch().folder().join("key.json").display().to_string();
    let address = Cli::text(&node, &["key", "new", &key])?.trim().to_owned();
    let pay = |payer: [&str; 2], to: &str, amount| {
        let rest = ["--to", to, "--amount", amount, "--fee", "0.002", "--yes", "--wait"];
        Cli::json(&node, &[&["send"], &payer[..], &rest].concat())
    };
    pay(["--dev-account", "1"], &address, "900719.92547409")?;
    let paid = pay(["--key", &key], &PAYEE.to_string(), "1.5")?;
    assert_eq!(paid["status"], "confirmed");
    let id = paid["id"].as_str().context("no id")?;
    let height = paid["height"].to_string();

    assert_eq!(Cli::text(&node, &["balance", &address])?, "900718.42347409 ZPU\n");
    assert_eq!(Cli::json(&node, &["balance", &PAYEE.to_string()])?["balance"], "150000000");
    let first = Cli::json(&node, &["history", &address, "--limit", "1"])?;
    assert_eq!(
        (&first["items"][0]["kind"], &first["items"][0]["id"]),
        (&json!("sent"), &json!(id))
    );
    let cursor = first["next"].as_str().context("no cursor")?;
    let older = Cli::text(&node, &["history", &address, "--cursor", cursor])?;
    assert!(older.contains("+900719.92547409 ZPU") && !older.contains(id), "{older}");
    let shown = Cli::text(&node, &["tx", id])?;
    assert!(shown.contains("confirmed") && shown.contains("1.5 ZPU"), "{shown}");
    assert!(Cli::text(&node, &["block", &height])?.contains(id));
    assert!(Cli::text(&node, &["status"])?.contains(&params.genesis().hash.to_string()));
    assert!(Cli::text(&node, &["peers"])?.contains(miner.peer_id()));
    Cli::start(&node, &["tx", &"0".repeat(64)])?.fails("not_found")
}

#[test]
fn nothing_is_sent_without_a_yes() -> Result<()> {
    let node = idle_node()?;
    send(&node, &["--amount", "1.5"])?.answer("")?.fails("--yes")?;
    send(&node, &["--amount", "1.5"])?.answer("\n")?.fails("nothing was sent")?;
    send(&node, &["--amount", "1000000", "--yes"])?.fails("can spend 1000000 ZPU")?;
    send(&node, &["--amount", "1", "--fee", "0", "--yes"])?.fails("fee_too_low")?;
    assert_eq!(node.api().status()?.mempool, 0);

    let mut sender = send(&node, &["--amount", "1.5"])?;
    sender.wait_log("Send it?")?;
    for fact in [&PAYEE.to_string(), "1.5 ZPU", "0.001 ZPU", "999998.499 ZPU", "easy"] {
        assert!(sender.log().contains(fact), "{fact} is not in {}", sender.log());
    }
    sender = sender.answer("y\r\n")?;
    assert_eq!(sender.result(0)?["status"], "pending");
    assert_eq!(send(&node, &["--amount", "2", "--yes"])?.result(0)?["nonce"], 1);
    Ok(())
}

#[test]
fn a_payment_that_waited_at_its_prompt_replaces_no_other() -> Result<()> {
    let node = idle_node()?;
    let slow = send(&node, &["--amount", "9", "--fee", "0.005"])?;
    slow.wait_log("Send it?")?;
    assert_eq!(send(&node, &["--amount", "5", "--yes"])?.result(0)?["nonce"], 0);
    assert_eq!(slow.answer("y\n")?.result(0)?["nonce"], 1);
    assert_eq!(node.api().status()?.mempool, 2);
    Ok(())
}

#[test]
fn equal_payments_at_once_are_as_many_payments() -> Result<()> {
    let node = idle_node()?;
    let senders = (0..24).map(|_| send(&node, &["--amount", "1"])).collect::<Result<Vec<_>>>()?;
    for sender in &senders {
        sender.wait_log("Send it?")?;
    }
    let senders =
        senders.into_iter().map(|sender| sender.answer("y\n")).collect::<Result<Vec<_>>>()?;
    for mut sender in senders {
        sender.result(0)?;
    }
    assert_eq!(node.api().mempool(MempoolQuery::default())?.pending, 24);
    Ok(())
}

#[test]
fn a_replacement_counts_the_other_payments_and_names_its_victim_and_a_high_fee() -> Result<()> {
    let node = idle_node()?;
    let pay =
        |amount| anyhow::Ok(send(&node, &["--amount", amount, "--yes"])?.result(0)?["id"].take());
    let _ = pay("100")?;
    let victim = pay("20")?;
    let _ = pay("3")?;
    let mut replacement =
        send(&node, &["--amount", "0.1", "--fee=100", "--max-fee=100", "--nonce=1", "--yes"])?;
    replacement.result(0)?;
    for fact in
        [victim.as_str().context("no id")?, "pays 20 ZPU", "999796.898 ZPU", "100 ZPU is far above"]
    {
        assert!(replacement.log().contains(fact), "{fact} is not in {}", replacement.log());
    }

    let displacing = ["--amount=999999", "--fee=0.1", "--nonce=0", "--yes"];
    send(&node, &displacing)?.fails("pass --replace")?;
    assert_eq!(node.api().status()?.mempool, 3);
    let flags =
        ["--amount=999789", "--fee=200", "--max-fee=200", "--nonce=0", "--yes", "--replace"];
    send(&node, &flags)?.result(0)?;
    assert_eq!(node.api().status()?.mempool, 1);
    Ok(())
}

#[test]
fn waiting_ends_in_a_timeout_or_when_the_nonce_goes_to_another_payment() -> Result<()> {
    let node = idle_node()?;
    let sender = send(&node, &["--amount", "1", "--yes", "--wait"])?;
    sender.wait_log("sent ")?;
    let mut hasty = send(&node, &["--amount", "2", "--yes", "--wait", "--timeout", "0.3"])?;
    assert_eq!(hasty.result(1)?["status"], "pending");
    assert!(hasty.log().contains("do not repeat it"));

    let mut chain = ChainBuilder::new(node.launch().params());
    let rival = chain.payment(1, PAYEE, 5);
    node.api().submit_block(encode(chain.push(vec![rival])))?;
    sender.fails("another payment with nonce 0")
}

#[test]
fn waiting_sends_again_what_a_crashed_node_forgot() -> Result<()> {
    let mut node = idle_node()?;
    let mut sender = send(&node, &["--amount", "1", "--yes", "--wait", "--confirmations", "2"])?;
    sender.wait_log("sent ")?;
    lose_mempool(&mut node)?;
    node.wait("the payment to return", |status| status.mempool == 1)?;
    let mine = ["mine", "--backend", "cpu", "--address", &PAYEE.to_string(), "--seconds", "170"];
    let _miner = Cli::start(&node, &mine)?;
    assert!(sender.result(0)?["confirmations"].as_u64() >= Some(2));
    Ok(())
}

#[test]
fn a_token_file_opens_a_guarded_node() -> Result<()> {
    let launch = Launch::new(&easy_params())?;
    let token = launch.folder().join("token").display().to_string();
    fs::write(&token, "\u{feff}a-long-enough-token-for-a-test\r\n")?;
    let node = launch.args(["--bootstrap", "--api-token-file", &token]).start()?;
    Cli::start(&node, &["status"])?.fails("--api-token-file")?;
    let mine = ["mine", "--backend", "cpu", "--address", &PAYEE.to_string()];
    Cli::start(&node, &mine)?.fails("--api-token-file")?;
    assert_eq!(Cli::json(&node, &["status", "--api-token-file", &token])?["chain"], "easy");
    Ok(())
}
