//! Addresses that flags give as text or as a file, and the check that one may be paid.

use std::path::Path;

use anyhow::{Context, Result};
use zpu_api::Client;
use zpu_consensus::{Address, Hash};
use zpu_genesis::PayeeError;
use zpu_support::file::expand_home;
use zpu_wallet::keys::{KeyFile, address_of, names_a_file};

use super::passphrase;

/// The address that `text` is, or that of the wallet or key file that it names.
pub(crate) fn parse_to_query(text: &str) -> Result<Address> {
    Ok(address_of(text)?)
}

/// Likewise for an address that is to be paid, so a file is checked as `key show` checks it.
pub(crate) fn parse_to_pay(text: &str) -> Result<Address> {
    let path = expand_home(text.into());
    let text = path.to_str().unwrap_or(text);
    if names_a_file(text) {
        let file = KeyFile::read(Path::new(text))?;
        passphrase::check_without_asking(&file)?;
        return Ok(file.address());
    }
    let address = address_of(text)?;
    if address == Address::default() {
        return Err(PayeeError::Zero.into());
    }
    Ok(address)
}

/// Refuses a dev account, whose key is public, unless the node's chain has funded it at genesis.
/// For other addresses it does not call the node.
pub(crate) fn check_payee(client: &Client, to: &Address) -> Result<()> {
    let Some(number) = zpu_genesis::dev_account(to) else { return Ok(()) };
    if client.account(to)?.genesis_balance > 0 {
        return Ok(());
    }
    Err(PayeeError::DevAccount(number)).with_context(|| format!("refusing to pay {to}"))
}

/// Likewise with no node to ask, when only the built-in chains are known.
pub(crate) fn check_payee_on(genesis: &Hash, to: &Address) -> Result<()> {
    if zpu_genesis::dev_account(to).is_none() {
        return Ok(());
    }
    // Of the built-in chains, only the testnet does not fund the dev accounts.
    let testnet = zpu_genesis::builtin("testnet").filter(|chain| chain.genesis().hash == *genesis);
    let Some(testnet) = testnet else { return Ok(()) };
    zpu_genesis::check_payee(&testnet, to).with_context(|| format!("refusing to pay {to}"))
}
