//! `send --offline` and `broadcast`: the key on one machine, and the network on another.

use std::{
    io::{self, IsTerminal},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use zpu_api::{Client, Raw};
use zpu_consensus::{Address, Transaction, encode};

use super::{ask, conclude};
use crate::{
    access::usage,
    args::{Amount, Manner, SendArgs},
    file,
    key::Key,
    output::{Outcome, show, zpu},
};

pub(crate) fn sign(args: &SendArgs) -> Result<Outcome> {
    let SendArgs {
        to: Some(to),
        amount: Some(Amount::Units(amount)),
        fee: Some(fee),
        nonce: Some(nonce),
        genesis: Some(genesis),
        ..
    } = *args
    else {
        return Err(usage("--offline cannot know the balance: give --amount in ZPU"));
    };
    let key = Key::of(&args.payer)?;
    let is_ours =
        |name: &&str| zpu_genesis::builtin(name).is_some_and(|it| it.genesis().hash == genesis);
    let name =
        ["testnet", "dev", "regtest"].into_iter().find(is_ours).unwrap_or("not a built-in one");
    describe(format!("{name} (genesis {genesis})"), [key.address(), to], [amount, fee, nonce])?;
    ask("Sign it?", &args.manner)?;
    let transaction = key.unlock()?.transfer(&genesis, to, amount, fee, nonce);
    let (id, raw) = (transaction.id(), hex::encode(encode(&transaction)));
    tracing::info!("signed {id}. Nothing is sent until `zpu-cli broadcast` gets the result");
    Ok(Outcome::new(json!({ "id": id, "raw": raw }), vec![raw]))
}

pub(crate) fn broadcast(client: &Client, path: &Path, manner: &Manner) -> Result<Outcome> {
    let is_piped = path == "-";
    let text = if is_piped { file::read_stdin()? } else { file::read(path, "payment")? };
    let transaction = parse(&text).context("that is not what `send --offline` prints")?;
    let status = client.status()?;
    ensure!(
        transaction.clone().verify(&status.genesis_hash).is_ok(),
        "the payment was signed for another chain than this node's {} (genesis {}), or was altered (bad_signature)",
        status.chain,
        status.genesis_hash
    );
    let Transaction { from, to, amount, fee, nonce, .. } = transaction;
    describe(status.chain, [from, to], [amount, fee, nonce])?;
    // Its signer has agreed to it already, so only a person is asked again.
    if !is_piped && io::stdin().is_terminal() {
        ask("Send it?", manner)?;
    }
    let receipt =
        client.submit_transaction(&transaction).context("the node did not take the payment")?;
    Ok(conclude(client, &transaction, &receipt, manner))
}

fn parse(text: &str) -> Result<Transaction> {
    let bytes = match text.trim_start().starts_with('{') {
        true => serde_json::from_str::<Raw>(text)?.raw,
        // Mail and terminals wrap long lines.
        false => hex::decode(text.split_whitespace().collect::<String>().trim_start_matches("0x"))
            .ok()
            .context("it is neither JSON nor whole bytes in hex")?,
    };
    ensure!(
        bytes.len() == Transaction::SIZE,
        "it has {} bytes, and a payment {}",
        bytes.len(),
        Transaction::SIZE
    );
    Ok(Transaction::decode(&bytes)?)
}

fn describe(chain: String, [from, to]: [Address; 2], [amount, fee, nonce]: [u64; 3]) -> Result<()> {
    show([
        ("chain", chain),
        ("from", from.to_string()),
        ("to", to.to_string()),
        ("amount", zpu(amount)),
        ("fee", zpu(fee)),
        ("nonce", nonce.to_string()),
    ])
}
