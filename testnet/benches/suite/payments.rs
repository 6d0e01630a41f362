//! Full blocks of payments to new accounts.

use rayon::prelude::*;
use zpu_consensus::{Address, ChainSpec, Hash, Params, SecretKey, Transaction};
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

    /// The next block's worth. Unless `signed`, their signatures are zero.
    pub(crate) fn block(&mut self, signed: bool) -> Vec<Transaction> {
        self.paid += FULL;
        let pay = |number: usize| {
            let (key, nonce) = (&self.keys[number % SENDERS], (number / SENDERS) as u64);
            let to = Address(Hash::tagged("recipient", &[&number.to_le_bytes()]).0);
            match signed {
                true => key.transfer(&self.params.genesis().hash, to, 1, FEE, nonce),
                false => Transaction {
                    from: key.address(),
                    to,
                    amount: 1,
                    fee: FEE,
                    nonce,
                    signature: [0; 64],
                },
            }
        };
        (self.paid - FULL..self.paid).into_par_iter().map(pay).collect()
    }
}
