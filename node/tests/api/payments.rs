//! Transactions through the pool into blocks and histories.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use zpu_api::{HistoryKind, Side, Submission, TransactionStatus};
use zpu_consensus::{Address, Hash, Terms, Transaction, encode};
use zpu_genesis::dev_key;
use zpu_testnet::{ChainBuilder, FEE, easy_params};

use crate::http::Api;

const PAYEE: Address = Address([7; 32]);

fn payment(amount: u64, fee: u64, nonce: u64) -> Transaction {
    dev_key(0).transfer(&easy_params().genesis().hash, Terms { to: PAYEE, amount, fee, nonce })
}

#[test]
fn nonces_0_2_1_are_all_mined_and_each_has_a_proof() -> Result<()> {
    let api = Api::start(&["--bootstrap"])?;
    let client = api.node.api();
    let sent = [0, 1, 2].map(|nonce| payment(5, FEE, nonce));
    let send =
        |nonce: usize| Ok::<_, anyhow::Error>(client.submit_transaction(&sent[nonce])?.status);
    assert_eq!(send(0)?, TransactionStatus::Pending);
    assert_eq!(send(2)?, TransactionStatus::Queued);
    assert_eq!(client.transaction(&sent[2].id())?.status, TransactionStatus::Queued);
    assert_eq!(client.account(&sent[0].from)?.next_nonce, 1);
    assert_eq!(send(1)?, TransactionStatus::Pending);
    assert_eq!(send(2)?, TransactionStatus::Pending);
    assert_eq!(client.account(&sent[0].from)?.next_nonce, 3);

    let work_id = client.work(Some(&Address([8; 32])), None)?.work_id;
    ensure!(client.submit(&Submission { work_id, nonce: 0 })?.accepted);
    assert_eq!(client.account(&PAYEE)?.balance, 15);
    assert_eq!(send(1)?, TransactionStatus::Confirmed);
    for transaction in &sent {
        let info = client.transaction(&transaction.id())?;
        let steps = info.merkle_proof.context("no proof")?;
        let mut root = transaction.id();
        for step in steps {
            root = match step.side {
                Side::Left => Hash::tagged("zpu/node/", &[&step.hash.0, &root.0]),
                Side::Right => Hash::tagged("zpu/node/", &[&root.0, &step.hash.0]),
            };
        }
        assert_eq!(root, client.block(1)?.summary.tx_root);
        assert_eq!((info.confirmations, info.work_since), (1, 1));
    }
    Ok(())
}

#[test]
fn a_refused_payment_gets_its_code() -> Result<()> {
    let api = Api::start(&["--bootstrap"])?;
    let mut chain = ChainBuilder::new(&easy_params());
    api.node.api().submit_block(encode(chain.push(vec![payment(1, FEE, 0)])))?;
    api.node.api().submit_transaction(&payment(1, FEE, 1))?;
    let cases = [
        (payment(2, FEE, 0), "bad_nonce"),
        (payment(2, FEE - 1, 2), "fee_too_low"),
        (payment(2, FEE + FEE / 10 - 1, 1), "fee_too_low"),
        (payment(u64::MAX, u64::MAX, 2), "insufficient_balance"),
        (Transaction { amount: 3, ..payment(2, FEE, 2) }, "bad_signature"),
        (
            dev_key(0).transfer(&Hash::ZERO, Terms { to: PAYEE, amount: 2, fee: FEE, nonce: 2 }),
            "bad_signature",
        ),
    ];
    for (transaction, code) in cases {
        let reply = api.post_raw("/v1/transactions", transaction.to_bytes())?;
        assert_eq!((reply.status / 100, reply.verdict().1), (4, code));
    }
    let better = api.node.api().submit_transaction(&payment(2, FEE + FEE / 10, 1))?;
    let pool = api.get("/v1/mempool")?;
    assert_eq!((&pool["pending"], &pool["transactions"][0]["id"]), (&json!(1), &json!(better.id)));
    Ok(())
}

#[test]
fn history_pages_hold_still_under_new_blocks_and_follow_a_reorganisation() -> Result<()> {
    let api = Api::start(&["--bootstrap"])?;
    let client = api.node.api();
    let mut chain = ChainBuilder::new(&easy_params());
    let mut rival = chain.clone();
    chain.set_miner(PAYEE);
    let mut expected = Vec::new();
    for height in 1..=4 {
        let payments = [0, 1].map(|payer| chain.payment(payer, PAYEE, height));
        expected.extend(payments.iter().map(|it| (HistoryKind::Received, height, Some(it.id()))));
        expected.push((HistoryKind::Reward, height, None));
        client.submit_block(encode(chain.push(payments.into())))?;
    }
    expected.reverse();

    let mut seen = Vec::new();
    let mut cursor = None;
    for size in [5, 5, 2] {
        let page = client.history(&PAYEE, cursor.as_deref(), 5)?;
        assert_eq!(page.items.len(), size);
        seen.extend(page.items.iter().map(|item| (item.kind, item.height, item.id)));
        cursor = page.next;
        client.submit_block(encode(chain.push(Vec::new())))?;
    }
    assert_eq!((seen, cursor), (expected, None));

    for block in rival.grow(8).blocks() {
        client.submit_block(encode(block))?;
    }
    assert_eq!(api.get(&format!("/v1/accounts/{PAYEE}/history"))?["items"], json!([]));
    Ok(())
}

#[test]
fn a_unique_payment_that_arrives_twice_is_never_refused_as_another_s() -> Result<()> {
    let api = Api::start(&["--bootstrap"])?;
    let client = api.node.api();
    let pay = |fee| payment(1, fee, 0);
    let code = |result: Result<_, zpu_api::ClientError>| {
        result.err().and_then(|error| error.code().map(ToString::to_string))
    };
    for _ in 0..2 {
        assert_eq!(client.submit_unique_transaction(&pay(FEE))?.id, pay(FEE).id());
    }
    assert_eq!(code(client.submit_new_transaction(&pay(FEE))).as_deref(), Some("nonce_taken"));
    let rival = client.submit_unique_transaction(&pay(2 * FEE));
    assert_eq!(code(rival).as_deref(), Some("nonce_taken"));
    client.submit_transaction(&pay(2 * FEE))?;
    assert_eq!(code(client.submit_unique_transaction(&pay(FEE))).as_deref(), Some("bad_request"));
    Ok(())
}
