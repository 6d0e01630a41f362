//! The lattice hash (LtHash16) of all accounts.

use borsh::{BorshDeserialize, BorshSerialize};
use rayon::prelude::*;

use crate::{Account, Address, Change, Hash, encode};

const LANES: usize = 1024;
/// Lanes wrap, so multiplying by 2^16 - 1 negates one.
const MINUS: u16 = u16::MAX;
const PLUS: u16 = 1;
const ACCOUNT_TAG: &[u8] = b"zpu/account/";
/// A change takes a few microseconds, so smaller shares are not worth another thread.
const CHANGES_PER_TASK: usize = 256;

/// The lane-wise sum of a 2048-byte expansion of every account. Changing an account costs one
/// subtraction and one addition, whatever the size of the state.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Accumulator([u16; LANES]);

impl Default for Accumulator {
    fn default() -> Self {
        Self([0; LANES])
    }
}

impl Accumulator {
    /// The `state_root` of a header.
    pub fn root(&self) -> Hash {
        Hash::tagged("zpu/state/", &[&encode(self)])
    }

    /// Replaces each account's old value with its new one.
    pub fn apply(&mut self, changes: &[Change]) {
        let difference = if changes.len() <= CHANGES_PER_TASK {
            Self::difference(changes)
        } else {
            let parts = changes.par_chunks(CHANGES_PER_TASK).map(Self::difference);
            parts.reduce(Self::default, |sum, part| sum.plus(&part))
        };
        *self = difference.plus(self);
    }

    fn plus(mut self, other: &Self) -> Self {
        for (lane, other) in self.0.iter_mut().zip(other.0) {
            *lane = lane.wrapping_add(other);
        }
        self
    }

    /// The sum of the accounts' new values, less the sum of their old ones.
    fn difference(changes: &[Change]) -> Self {
        let mut signs = Vec::with_capacity(2 * changes.len());
        let mut messages = Vec::with_capacity(2 * changes.len());
        for change in changes.iter().filter(|change| change.before != change.after) {
            for (sign, account) in [(MINUS, change.before), (PLUS, change.after)] {
                if account.exists() {
                    signs.push(sign);
                    messages.push(message(change.address, account));
                }
            }
        }
        let mut sum = Self::default();
        zpu_pow::sponge::shake128_each(&messages, 2 * LANES, |index, bytes: &[u8]| {
            let sign = signs[index];
            for (lane, pair) in sum.0.iter_mut().zip(bytes.as_chunks().0) {
                *lane = lane.wrapping_add(u16::from_le_bytes(*pair).wrapping_mul(sign));
            }
        });
        sum
    }
}

fn message(address: Address, account: Account) -> Vec<u8> {
    [ACCOUNT_TAG, &address.0, &account.balance.to_le_bytes(), &account.nonce.to_le_bytes()].concat()
}
