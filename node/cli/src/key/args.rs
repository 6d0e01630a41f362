//! The commands `key` and `wallet`, and the flags that choose who pays.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand, value_parser};
use zpu_consensus::Address;
use zpu_genesis::DEV_ACCOUNTS;
use zpu_wallet::keys::{parse_payee, words};

/// Accounts are hardened children, of which there are 2^31.
pub(crate) const ACCOUNTS: i64 = 1 << 31;

#[derive(Subcommand)]
pub(crate) enum KeyCommand {
    /// Write a new key, encrypted with a passphrase from a prompt or ZPU_PASSPHRASE
    New {
        /// Where to write it; an existing file is refused
        file: PathBuf,
        /// Write 64 hex digits with no passphrase
        #[arg(long)]
        unencrypted: bool,
    },
    /// Print a key's address. With ZPU_PASSPHRASE set, it first proves that the file can spend from it
    Show {
        /// The key or wallet file
        file: PathBuf,
        /// Prove that without ZPU_PASSPHRASE too, by asking for the passphrase
        #[arg(long)]
        check: bool,
    },
    /// Change the passphrase of a key or a wallet, to one from a prompt or ZPU_NEW_PASSPHRASE
    Passphrase {
        /// The key or wallet file
        file: PathBuf,
    },
}

#[derive(Subcommand)]
pub(crate) enum WalletCommand {
    /// Write a new wallet, encrypted with a passphrase from a prompt or ZPU_PASSPHRASE, and print its words
    New {
        /// Where to write it; an existing file is refused
        file: PathBuf,
    },
    /// Write the wallet whose words are typed at a prompt, or come on stdin
    Restore {
        /// Where to write it; an existing file is refused
        file: PathBuf,
        /// How many words the backup has: 12, 15, 18, 21 or 24
        #[arg(long, default_value_t = words::COUNT, value_name = "N", value_parser = word_count)]
        word_count: usize,
        /// The wallet's first address. Words that give another are refused
        #[arg(long, value_parser = parse_payee)]
        address: Option<Address>,
    },
    /// Print a wallet's addresses
    Show {
        /// The wallet file
        file: PathBuf,
        /// How many; all but the first need the passphrase
        #[arg(long, default_value_t = 1, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000))]
        accounts: u32,
        /// Print its words too, with which anyone can spend from it
        #[arg(long)]
        words: bool,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("payer-key").required(true))]
pub(crate) struct KeyArgs {
    /// The key file or the wallet that pays
    #[arg(long, group = "payer-key", value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// Which of a wallet's accounts pays [default: 0]
    #[arg(long, conflicts_with = "dev_account", value_name = "N", value_parser = value_parser!(u32).range(..ACCOUNTS))]
    pub account: Option<u32>,
    /// Pay from one of the dev chain's public accounts, 0 to 9
    #[arg(long, group = "payer-key", value_name = "N", value_parser = value_parser!(u32).range(..i64::from(DEV_ACCOUNTS)))]
    pub dev_account: Option<u32>,
}

fn word_count(text: &str) -> Result<usize, &'static str> {
    let count = text.trim().parse().ok().filter(|count| words::COUNTS.contains(count));
    count.ok_or("a backup has 12, 15, 18, 21 or 24 words")
}
