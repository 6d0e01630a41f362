//! Key files, wallets, and the words that restore them.
//!
//! A [`KeyFile`] tells its address to anyone, and gives its [`Secret`] for the passphrase.
//!
//! ```
//! use zpu_wallet::keys::{KeyFile, Secret, words};
//!
//! let wallet = Secret::new_wallet()?;
//! let text = KeyFile::seal(&wallet, "open sesame")?.to_text();
//! let opened = KeyFile::parse(&text)?.open("open sesame")?;
//!
//! let backup = opened.words().expect("a wallet has words").join(" ");
//! let restored = words::restore(&backup, words::COUNT, None)?;
//! assert_eq!(restored.key(3).address(), wallet.key(3).address());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod address;
mod card;
mod error;
mod file;
mod sealed;
mod secret;
pub mod words;

pub use address::{address_of, names_a_file, parse_payee};
pub use error::{KeyError, WordsError};
pub use file::KeyFile;
pub use secret::Secret;
