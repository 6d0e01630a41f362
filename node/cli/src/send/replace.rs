//! `bump` and `cancel`: another payment with the same nonce, and a higher fee.

use anyhow::{Result, bail, ensure};
use zpu_api::{Client, ErrorCode};
use zpu_consensus::VerifiedTransaction;
use zpu_wallet::{checks, fees, node::with_retries};

use super::{
    account::Account,
    args::{Amount, ReplaceArgs},
    order::Order,
};
use crate::{
    key::Key,
    output::{Outcome, zpu},
};

pub(crate) fn bump(client: &Client, args: &ReplaceArgs) -> Result<Outcome> {
    replace(client, args, |old, fee| Order {
        to: old.to,
        amount: Amount::Units(old.amount),
        fee,
        nonce: Some(old.nonce),
        bumps: Some(old),
    })
}

pub(crate) fn cancel(client: &Client, args: &ReplaceArgs) -> Result<Outcome> {
    let outcome = replace(client, args, |old, fee| Order {
        to: old.from,
        amount: Amount::Units(0),
        fee,
        nonce: Some(old.nonce),
        bumps: None,
    })?;
    if !args.options.wait {
        tracing::info!("a miner may still take the old payment, until this one is confirmed");
    }
    Ok(outcome)
}

fn replace(
    client: &Client,
    args: &ReplaceArgs,
    order: fn(VerifiedTransaction, u64) -> Order,
) -> Result<Outcome> {
    let key = Key::of(&args.payer)?;
    let account = Account::open(client, key.address(), &args.options)?;
    let info = match with_retries(|| client.transaction(&args.id)) {
        Err(error) if error.code() == Some(&ErrorCode::NotFound) => bail!(
            "nothing was changed: {error}\nIf another payment has replaced it, run this again with that \
             one's id. `zpu-cli pending {}` lists those that wait",
            key.address()
        ),
        found => found?,
    };
    let old = checks::transaction(&account.genesis, args.id, &info)?;
    if let Some(block) = info.block {
        bail!("it is too late: the payment is confirmed, in block {}", block.height);
    }
    ensure!(
        old.from == key.address(),
        "the payment is from {}, and this key is of {}: check --key and --account",
        old.from,
        key.address()
    );
    let holder = account.view().holders.get(&old.nonce);
    ensure!(
        holder.is_none_or(|holder| holder.payment == old),
        "another payment has taken its place: see `zpu-cli pending {}`",
        old.from
    );
    let least = fees::to_replace(old.fee);
    ensure!(
        args.fee.is_none_or(|fee| fee >= least),
        "to replace it takes a fee of {} or more (fee_too_low)",
        zpu(least)
    );
    let fees = args.options.fees(args.fee);
    let fee = fees.check(fees.choose(account.view().fee_estimate)?.max(least))?;
    order(old, fee).pay(account, key, args.fee, &args.options)
}
