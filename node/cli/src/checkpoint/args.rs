//! The flags of the `checkpoint` commands.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand, value_parser};
use zpu_consensus::Hash;

use crate::key::{ACCOUNTS, Key, KeyArgs};

#[derive(Subcommand)]
pub(crate) enum CheckpointCommand {
    /// Show the steward's latest checkpoint, and what the node has made of it
    Show,
    /// As the steward, pin any one block, and hand that to the node. It replaces the last pin
    Sign(SignArgs),
    /// As the steward, keep pinning the block that is --depth below the tip, until stopped
    Follow(FollowArgs),
}

#[derive(Args)]
pub(crate) struct SignArgs {
    #[command(flatten)]
    pub(super) key: StewardKey,
    /// Pin the best chain's block at this height [default: the tip]
    #[arg(long, value_name = "H")]
    pub(super) height: Option<u64>,
    /// Pin this block, on any branch. With --height too, the node need not have it
    #[arg(long)]
    pub(super) hash: Option<Hash>,
    /// Sign without asking
    #[arg(long, short)]
    pub(super) yes: bool,
}

#[derive(Args)]
pub(crate) struct FollowArgs {
    #[command(flatten)]
    pub(super) key: StewardKey,
    /// How many blocks must follow a block before it is pinned
    #[arg(long, default_value_t = 30, value_name = "N")]
    pub(super) depth: u64,
}

#[derive(Args)]
pub(super) struct StewardKey {
    /// The steward's key file or wallet
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Which of a wallet's accounts is the steward [default: 0]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(..ACCOUNTS))]
    account: Option<u32>,
}

impl StewardKey {
    pub(super) fn open(&self) -> Result<Key> {
        Key::of(&KeyArgs { key: Some(self.key.clone()), account: self.account, dev_account: None })
    }
}
