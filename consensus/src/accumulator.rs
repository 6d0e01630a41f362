//! The lattice hash (LtHash16) of all accounts.

use borsh::{BorshDeserialize, BorshSerialize};
use rayon::prelude::*;

use crate::{Account, Address, Change, Hash, encode};

const LANES: usize = 1024;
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
        self.0.iter_mut().zip(other.0).for_each(|(lane, other)| *lane = lane.wrapping_add(other));
        self
    }

    fn difference(changes: &[Change]) -> Self {
        // Multiplying by 2^16 - 1 negates a lane.
        let (signs, messages): (Vec<u16>, Vec<_>) = changes
            .iter()
            .filter(|change| change.before != change.after)
            .flat_map(|it| [(u16::MAX, it.address, it.before), (1, it.address, it.after)])
            .filter(|(_, _, account)| account.exists())
            .map(|(sign, address, account)| (sign, message(address, account)))
            .unzip();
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
