//! The flags of the commands that pay.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{Args, value_parser};
use zpu_consensus::{Address, Hash, amount};
use zpu_wallet::{
    fees::Fees,
    keys::parse_payee,
    payer::{Goal, Replace},
};

use crate::{key::KeyArgs, parse::seconds};

#[derive(Clone, Copy)]
pub(crate) enum Amount {
    Units(u64),
    /// Whatever the fee leaves.
    All,
}

#[derive(Args)]
pub(crate) struct SendArgs {
    #[command(flatten)]
    pub payer: KeyArgs,
    /// Who is paid
    #[arg(long, required_unless_present = "batch", value_name = "ADDRESS", value_parser = parse_payee)]
    pub to: Option<Address>,
    /// How much, as in 1.5, or all
    #[arg(long, required_unless_present = "batch", value_name = "ZPU", value_parser = amount_or_all, allow_negative_numbers = true)]
    pub amount: Option<Amount>,
    /// Pay each row of a CSV file of address and amount. Run again, it pays only what is left
    #[arg(long, conflicts_with_all = ["to", "amount", "nonce", "offline"], value_name = "FILE")]
    pub batch: Option<PathBuf>,
    /// Where --batch notes what it has sent [default: its FILE, with .paid added]
    #[arg(long, conflicts_with_all = ["to", "amount"], requires = "batch", value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Show what --batch would pay, and send nothing
    #[arg(long, conflicts_with_all = ["to", "amount"], requires = "batch")]
    pub dry_run: bool,
    /// The sheet's column of payees: its heading, or its letter as in B
    #[arg(long, conflicts_with_all = ["to", "amount"], requires = "batch", value_name = "NAME")]
    pub address_column: Option<String>,
    /// The sheet's column of amounts in ZPU: its heading, or its letter
    #[arg(long, conflicts_with_all = ["to", "amount"], requires = "batch", value_name = "NAME")]
    pub amount_column: Option<String>,
    /// Pay a row that was cancelled, or whose nonce another payment has used in a block that is neither final nor 100 deep. A reorganisation could then pay it twice
    #[arg(long, conflicts_with_all = ["to", "amount"], requires = "batch")]
    pub pay_again: bool,
    /// Say that sent rows whose title or other cells have changed are the same payments, and are not to be paid again
    #[arg(long, conflicts_with_all = ["to", "amount"], requires = "batch")]
    pub same_payments: bool,
    /// Say that the rows which the record lacks are owed, though the account has made equal payments
    #[arg(long, conflicts_with_all = ["to", "amount"], requires = "batch")]
    pub new_payments: bool,
    /// What the miner gets [default: the node's estimate]
    #[arg(long, value_name = "ZPU", value_parser = amount::parse, allow_negative_numbers = true)]
    pub fee: Option<u64>,
    /// Use this nonce, which replaces the waiting payment that is shown to have it [default: the next]
    #[arg(long, value_name = "N")]
    pub nonce: Option<u64>,
    /// Sign without a node, and print the payment for `broadcast`
    #[arg(long, requires_all = ["genesis", "nonce", "fee"], conflicts_with_all = ["wait", "replace"])]
    pub offline: bool,
    /// The chain to sign for, as `status` shows it
    #[arg(long, requires = "offline", value_name = "HASH")]
    pub genesis: Option<Hash>,
    #[command(flatten)]
    pub options: PayOptions,
}

#[derive(Args)]
pub(crate) struct ReplaceArgs {
    /// The payment's id
    pub id: Hash,
    #[command(flatten)]
    pub payer: KeyArgs,
    /// What the miner gets [default: a tenth more than before, or the node's estimate if that is higher]
    #[arg(long, value_name = "ZPU", value_parser = amount::parse, allow_negative_numbers = true)]
    pub fee: Option<u64>,
    #[command(flatten)]
    pub options: PayOptions,
}

#[derive(Args)]
pub(crate) struct PayOptions {
    /// The highest fee to pay [default: 0.1, and 0.01 for the node's estimate]
    #[arg(long, value_name = "ZPU", value_parser = amount::parse, allow_negative_numbers = true)]
    pub max_fee: Option<u64>,
    /// Take the place of whichever waiting payment has the nonce, or needs the money
    #[arg(long)]
    pub replace: bool,
    /// Follow the payment until it is paid
    #[arg(long)]
    pub wait: bool,
    /// How many confirmations --wait waits for, unless the block is final
    #[arg(long, requires = "wait", default_value_t = 1, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub confirmations: u64,
    /// When --wait gives up
    #[arg(long, requires = "wait", default_value = "3600", value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Duration,
    /// Where batches, bumps and cancellations are remembered [default: zpu, in the user's data folder]
    #[arg(long, env = "ZPU_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Send without asking
    #[arg(long, short)]
    pub yes: bool,
}

impl PayOptions {
    pub(super) fn fees(&self, given: Option<u64>) -> Fees {
        Fees { given, limit: self.max_fee }
    }

    /// Which waiting payments `--replace` allows the payer to replace.
    pub(super) fn may_replace(&self) -> Replace {
        if self.replace { Replace::Anything } else { Replace::Nothing }
    }

    /// What `--wait` asks for, or else `without_waiting`.
    pub(super) fn goal(&self, without_waiting: Goal) -> Goal {
        if self.wait { Goal::Paid(self.confirmations) } else { without_waiting }
    }
}

fn amount_or_all(text: &str) -> Result<Amount> {
    let is_all = text.trim().eq_ignore_ascii_case("all");
    Ok(if is_all { Amount::All } else { Amount::Units(amount::parse(text)?) })
}
