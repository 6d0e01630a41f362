//! Addresses as users give them: as text, or as the name of a wallet or a key file.

use std::path::Path;

use zpu_consensus::Address;
use zpu_genesis::PayeeError;

use super::{error::KeyError, file::KeyFile};

/// Reads an address that is to be paid.
pub fn parse_payee(text: &str) -> Result<Address, KeyError> {
    let address = text.trim().parse()?;
    if address == Address::default() {
        return Err(PayeeError::Zero.into());
    }
    Ok(address)
}

/// Whether `text` names a file. An address never does, so a file named after one cannot stand in
/// for it.
pub fn names_a_file(text: &str) -> bool {
    text.trim().parse::<Address>().is_err() && Path::new(text).exists()
}

/// The address that `text` is, or that of the wallet or key file that it names. It needs no
/// passphrase, and so does not prove that an encrypted file can spend.
pub fn address_of(text: &str) -> Result<Address, KeyError> {
    if names_a_file(text) {
        return Ok(KeyFile::read(Path::new(text))?.address());
    }
    text.trim().parse().map_err(KeyError::NoAddressOrFile)
}
