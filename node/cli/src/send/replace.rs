//! `bump` and `cancel`: another payment with the same nonce, and a higher fee.

use anyhow::{Result, bail, ensure};
use zpu_api::{Client, Transfer};

use super::{
    pay,
    plan::{Order, choose_fee},
};
use crate::{
    args::{Amount, ReplaceArgs},
    key::Key,
    output::Outcome,
};

pub(crate) fn bump(client: &Client, args: &ReplaceArgs) -> Result<Outcome> {
    replace(client, args, |old| (old.to, old.amount))
}

pub(crate) fn cancel(client: &Client, args: &ReplaceArgs) -> Result<Outcome> {
    let outcome = replace(client, args, |old| (old.from, 0))?;
    tracing::info!("a miner may still take the old payment, until this one is confirmed");
    Ok(outcome)
}

fn replace(
    client: &Client,
    args: &ReplaceArgs,
    terms: fn(&Transfer) -> (zpu_consensus::Address, u64),
) -> Result<Outcome> {
    let (key, info) = (Key::of(&args.payer)?, client.transaction(&args.id)?);
    if let Some(block) = info.block {
        bail!("it is too late: the payment is confirmed, in block {}", block.height);
    }
    let old = info.transfer;
    ensure!(
        old.from == key.address(),
        "the payment is from {}, and this key is of {}: check --key and --account",
        old.from,
        key.address()
    );
    // What a pool asks of a replacement.
    let least = old.fee.saturating_add(old.fee.div_ceil(10).max(1));
    let fee = args.fee.map_or_else(|| anyhow::Ok(choose_fee(client, None)?.max(least)), Ok)?;
    let (to, amount) = terms(&old);
    let order = Order { to, amount: Amount::Units(amount), fee: Some(fee), nonce: Some(old.nonce) };
    pay(client, key, &order, &args.manner)
}
