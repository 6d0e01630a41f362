//! Addresses that must not be paid, because their coins would be nobody's or everybody's.

use std::sync::LazyLock;

use zpu_consensus::{Address, ChainSpec};

use crate::builtin::{DEV_ACCOUNTS, dev_key};

/// Why an address must not be paid.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PayeeError {
    /// No key has this address.
    #[error("this is the all-zero address, which can never spend")]
    Zero,
    /// It is the dev account with this number, on a chain that has no use for it.
    #[error(
        "this is dev account {0}, whose key is public, and this chain did not fund it: anyone \
         could take what it is paid. Use your own address, which `zpu-cli wallet new FILE` gives"
    )]
    DevAccount(u32),
}

/// The number of the dev account that has this address, if one has.
pub fn dev_account(address: &Address) -> Option<u32> {
    static ADDRESSES: LazyLock<Vec<Address>> =
        LazyLock::new(|| (0..DEV_ACCOUNTS).map(|number| dev_key(number).address()).collect());
    (0..DEV_ACCOUNTS).find(|&number| ADDRESSES[number as usize] == *address)
}

/// Checks that payments and rewards may go to `address` on the chain of `spec`.
///
/// Dev accounts appear in examples and logs, and get copied from there. A chain that funds one at
/// genesis is meant for tests, so only there may it be paid.
pub fn check_payee(spec: &ChainSpec, address: &Address) -> Result<(), PayeeError> {
    if *address == Address::default() {
        return Err(PayeeError::Zero);
    }
    let Some(number) = dev_account(address) else { return Ok(()) };
    if spec.allocations.iter().any(|(funded, _)| funded == address) {
        return Ok(());
    }
    Err(PayeeError::DevAccount(number))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::builtin::{dev, testnet};

    #[test]
    fn a_dev_account_is_paid_only_where_genesis_funds_it() {
        for number in 0..DEV_ACCOUNTS {
            let address = dev_key(number).address();
            assert_eq!(check_payee(&dev(), &address), Ok(()));
            assert_eq!(check_payee(&testnet(), &address), Err(PayeeError::DevAccount(number)));
        }
        assert_eq!(check_payee(&testnet(), &Address([7; 32])), Ok(()));
        assert_eq!(check_payee(&dev(), &Address::default()), Err(PayeeError::Zero));
    }
}
