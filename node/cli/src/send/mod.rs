//! The commands that pay. Each turns its flags into intents, shows them, and runs the payer.

mod account;
pub(crate) mod args;
pub(crate) mod batch;
pub(crate) mod offline;
mod order;
pub(crate) mod pending;
mod prompt;
pub(crate) mod replace;
mod report;

use anyhow::{Context, Result};
use zpu_api::Client;

pub(crate) use self::account::{data_dir, payer_name};
use self::{account::Account, args::SendArgs, order::Order};
use crate::{
    key::{Key, address::check_payee},
    output::Outcome,
};

/// `send`, for one payment.
pub(crate) fn run(client: &Client, args: &SendArgs) -> Result<Outcome> {
    let (to, amount) = args.to.zip(args.amount).context("give --to and --amount")?;
    let key = Key::of(&args.payer)?;
    check_payee(client, &to)?;
    let account = Account::open(client, key.address(), &args.options)?;
    let fee = args.options.fees(args.fee).choose(account.view().fee_estimate)?;
    let order = Order { to, amount, fee, nonce: args.nonce, bumps: None };
    order.pay(account, key, args.fee, &args.options)
}
