//! ZPU's built-in chain specs, and specs as TOML.

mod builtin;
mod difference;
mod file;
mod payee;

pub use builtin::{DEV_ACCOUNTS, builtin, dev, dev_key, is_regtest, regtest, testnet};
pub use difference::{Difference, differences};
pub use file::{ParseError, from_toml, to_toml};
pub use payee::{PayeeError, check_payee, dev_account};
