//! `send --offline` and `broadcast`: the key on one machine, and the network on another.

use std::{
    io::{self, IsTerminal},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use zpu_api::{Client, Raw};
use zpu_consensus::{Terms, Transaction, encode};
use zpu_wallet::{
    node::with_retries,
    payer::{Consent, Intent, State},
};

use super::{
    account::Account,
    args::{Amount, PayOptions, SendArgs},
    prompt::{ask, describe, name},
    report,
};
use crate::{
    access::usage,
    builtin, file,
    key::{Key, address::check_payee_on},
    output::{Outcome, show},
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
    args.options.fees(args.fee).check(fee)?;
    check_payee_on(&genesis, &to)?;
    let key = Key::of(&args.payer)?;
    let name = builtin::name_of(&genesis).unwrap_or("not a built-in one");
    let chain = format!("{name} (genesis {genesis})");
    let terms = Terms { to, amount, fee, nonce };
    show(describe(&chain, key.address(), terms))?;
    ask("Sign it?", &args.options)?;
    let transaction = key.unlock()?.transfer(&genesis, terms);
    let id = transaction.id();
    let raw = hex::encode(encode(&transaction));
    tracing::info!("signed {id}. Nothing is sent until `zpu-cli broadcast` gets the result");
    Ok(Outcome::new(json!({ "id": id, "raw": raw }), vec![raw]))
}

pub(crate) fn broadcast(client: &Client, path: &Path, options: &PayOptions) -> Result<Outcome> {
    let is_piped = path == "-";
    let text = if is_piped { file::read_stdin()? } else { file::read(path, "payment")? };
    let transaction = parse(&text).context("that is not what `send --offline` prints")?;
    let status = with_retries(|| client.status())?;
    let Ok(payment) = transaction.verify(&status.genesis_hash) else {
        bail!(
            "the payment was signed for another chain than this node's {} (genesis {}), or was altered (bad_signature)",
            status.chain,
            status.genesis_hash
        );
    };
    let terms = Terms::of(&payment);
    let fees = options.fees(Some(terms.fee));
    fees.check(terms.fee)?;

    let mut account = Account::open(client, payment.from, options)?;
    let mut rows = describe(&account.chain, payment.from, terms);
    account.session.payer.add(Intent::signed(payment));
    account.look()?;
    match account.session.payer.states().swap_remove(0) {
        State::Displaced { rival, confirmations: 0 } if options.replace => {
            rows.push(("replacing", name(&rival)));
        }
        State::Displaced { rival, confirmations: 0 } => bail!(
            "nothing was sent: its nonce is held by the waiting payment {}. To take its place, pass --replace",
            name(&rival)
        ),
        State::Displaced { rival, .. } => {
            bail!("nothing was sent: its nonce is used, by {} (bad_nonce)", name(&rival))
        }
        _ => {}
    }
    show(rows)?;
    // Its signer has agreed to it already, so only a person is asked again.
    if !is_piped && io::stdin().is_terminal() {
        ask("Send it?", options)?;
    }
    let replace = options.may_replace();
    let consent = Consent { fee: terms.fee, fees, replace, ..Consent::default() };
    report::pay_one(account, consent, terms, options)
}

fn parse(text: &str) -> Result<Transaction> {
    let bytes = if text.trim_start().starts_with('{') {
        serde_json::from_str::<Raw>(text)?.raw
    } else {
        // Mail and terminals wrap long lines.
        let digits: String = text.split_whitespace().collect();
        hex::decode(digits.trim_start_matches("0x"))
            .ok()
            .context("it is neither JSON nor whole bytes in hex")?
    };
    ensure!(
        bytes.len() == Transaction::SIZE,
        "it has {} bytes, and a payment {}",
        bytes.len(),
        Transaction::SIZE
    );
    Ok(Transaction::decode(&bytes)?)
}
