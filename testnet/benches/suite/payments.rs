//! Full blocks of payments to new accounts.

use rayon::prelude::*;
use zpu_consensus::{Address, ChainSpec, Hash, Params, SecretKey, Terms, Transaction};
use zpu_pow::Profile;
use zpu_testnet::{FEE, easy_spec};

pub(crate) const FULL: usize = 8192;
const SENDERS: usize = 2048;

pub(crate) struct Payers {
    pub(crate) params: Params,
    keys: Vec<SecretKey>,
    paid: usize,
}

impl Payers {
    /// A chain on the production profile that funds them.
    pub(crate) fn new(epoch_length: u32) -> Self {
        let keys: Vec<_> = (0..SENDERS as u32).map(zpu_genesis::dev_key).collect();
        let allocations = keys.iter().map(|key| (key.address(), 1 << 48)).collect();
        let spec = ChainSpec {
            pow_profile: Profile::V01,
            allocations,
            epoch_length,
            epoch_lag: 2,
            ..easy_spec()
        };
        Self { params: Params::new(spec).expect("the spec is within its limits"), keys, paid: 0 }
    }

    /// The next block's worth.
    pub(crate) fn block(&mut self) -> Vec<Transaction> {
        let genesis = self.params.genesis().hash;
        self.next_block(|key, to, nonce| {
            key.transfer(&genesis, Terms { to, amount: 1, fee: FEE, nonce })
        })
    }

    /// The same with signatures of zero, which take no time to make.
    pub(crate) fn unsigned_block(&mut self) -> Vec<Transaction> {
        self.next_block(|key, to, nonce| Transaction {
            from: key.address(),
            to,
            amount: 1,
            fee: FEE,
            nonce,
            signature: [0; 64],
        })
    }

    /// `pay` makes a payment from a key to an address, with a nonce.
    fn next_block(
        &mut self,
        pay: impl Fn(&SecretKey, Address, u64) -> Transaction + Sync,
    ) -> Vec<Transaction> {
        let numbers = self.paid..self.paid + FULL;
        self.paid += FULL;
        let payment = |number: usize| {
            let to = Address(Hash::tagged("recipient", &[&number.to_le_bytes()]).0);
            pay(&self.keys[number % SENDERS], to, (number / SENDERS) as u64)
        };
        numbers.into_par_iter().map(payment).collect()
    }
}
