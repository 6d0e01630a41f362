//! Why a key or a backup cannot be used. No message quotes a secret.

use std::{io, path::PathBuf};

use zpu_consensus::{Address, AddressError};
use zpu_genesis::PayeeError;

/// Why a key file, a wallet or an address cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    /// A secret was given where the name of a file belongs.
    #[error(
        "that looks like a key, and not a file's name. Other users can see command lines: put it in a file"
    )]
    SecretAsName,
    /// The file cannot be read.
    #[error("cannot read the key file {}: {cause}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What the system reported.
        cause: io::Error,
    },
    /// The file holds something else, or is damaged.
    #[error("{} is not a usable key file: {cause}", path.display())]
    Unusable {
        /// The file.
        path: PathBuf,
        /// What is wrong with its text.
        cause: Box<KeyError>,
    },
    /// The text is no key.
    #[error("{0}")]
    Malformed(String),
    /// The cipher cannot tell these two causes apart.
    #[error("the passphrase is wrong, or the key file was altered")]
    WrongPassphrase,
    /// A key cannot be sealed with an empty passphrase.
    #[error("the passphrase is empty: choose one. Only `key new --unencrypted` does without")]
    EmptyPassphrase,
    /// The system gives no random numbers.
    #[error("the system gives no random numbers: {0}")]
    NoRandomness(String),
    /// The text is not an address.
    #[error(transparent)]
    Address(#[from] AddressError),
    /// The text is not an address, and no file has that name.
    #[error("{0}, and no wallet or key file has this name")]
    NoAddressOrFile(AddressError),
    /// The address must not be paid.
    #[error(transparent)]
    Payee(#[from] PayeeError),
}

/// Why words do not restore a wallet.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum WordsError {
    /// They come from another list.
    #[error(
        "these are not words of BIP-39's English list, and only English is read. The words of a \
         ZPU wallet are always English; a translation would give another wallet"
    )]
    NotEnglish,
    /// Some are not in the list. There is a line for each.
    #[error("{}", .0.join("\n"))]
    Unknown(Vec<String>),
    /// There are too few, or too many.
    #[error(
        "expected the wallet's {expected} words with no title or other text, and there are {found}{}",
        stray.map(|number| format!(". Word {number} is not in the list")).unwrap_or_default()
    )]
    Count {
        /// How many were asked for.
        expected: usize,
        /// How many there are.
        found: usize,
        /// The number of the first that is not in the list. It may be a passphrase, and is not quoted.
        stray: Option<usize>,
    },
    /// They could be a whole wallet, but are more likely a part of one.
    #[error(
        "expected the wallet's {expected} words, and there are {found}. A part of a backup can \
         pass for another wallet, so look for the rest. If the wallet has just {found}, \
         give --word-count {found}"
    )]
    OtherCount {
        /// How many were asked for.
        expected: usize,
        /// How many there are.
        found: usize,
    },
    /// The numbers beside the words give no order.
    #[error("the numbers do not give the words' order: {0}")]
    Numbers(String),
    /// They stand in columns without numbers, and reading down the columns gives a wallet.
    #[error(
        "the words stand in columns, and may be meant to be read downwards: number them, or give \
         them on one line, in their order"
    )]
    Columns,
    /// The checksum fails.
    #[error(
        "every word is in the list, but their checksum fails: one is wrong, or two are swapped"
    )]
    Checksum,
    /// They give another wallet than the one that was expected.
    #[error(
        "these words give the wallet {found}, and not {expected}: one is wrong, two are swapped, \
         or they are another wallet's"
    )]
    OtherWallet {
        /// The address that came with the words.
        expected: Address,
        /// The address of their account 0.
        found: Address,
    },
}
