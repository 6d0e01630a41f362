//! Nonces that wallets have reserved, and are about to sign for.
//!
//! A wallet that signs for a nonce and loses it to another cannot take its signature back, so it
//! cannot safely take the next nonce. It therefore asks first, with a trial: its payment, signed
//! for no chain. Only the account's key can reserve, and a reservation holds up only other trials.

use std::time::{Duration, Instant};

use hashlink::LruCache;
use zpu_api::RESERVATION_SECONDS;
use zpu_consensus::{Address, Hash, VerifiedTransaction};

/// About 2 MB. The oldest makes room.
const CAPACITY: usize = 16_384;

pub(super) struct Reservations {
    by_nonce: LruCache<(Address, u64), Reservation>,
}

struct Reservation {
    trial: Hash,
    until: Instant,
}

impl Default for Reservations {
    fn default() -> Self {
        Self { by_nonce: LruCache::new(CAPACITY) }
    }
}

impl Reservations {
    /// Gives a trial its nonce, unless another has it. A trial that comes again keeps its time, so
    /// whoever has seen one cannot prolong its reservation.
    pub(super) fn grant(&mut self, trial: &VerifiedTransaction, now: Instant) -> bool {
        let key = (trial.from, trial.nonce);
        if let Some(held) = self.by_nonce.peek(&key).filter(|held| now < held.until) {
            return held.trial == trial.id();
        }
        let until = now + Duration::from_secs(RESERVATION_SECONDS);
        self.by_nonce.insert(key, Reservation { trial: trial.id(), until });
        true
    }
}

#[cfg(test)]
mod tests {
    use zpu_consensus::Terms;

    use super::*;

    #[test]
    fn a_nonce_is_one_trials_until_its_time_is_up() {
        let trial = |amount, nonce| {
            let terms = Terms { to: Address([7; 32]), amount, fee: 1, nonce };
            zpu_genesis::dev_key(0).transfer(&Hash::ZERO, terms).verify(&Hash::ZERO).unwrap()
        };
        let mut reservations = Reservations::default();
        let start = Instant::now();
        let end = start + Duration::from_secs(RESERVATION_SECONDS);
        let just_before = end - Duration::from_millis(1);
        assert!(reservations.grant(&trial(1, 0), start));
        assert!(reservations.grant(&trial(2, 1), start));
        assert!(reservations.grant(&trial(1, 0), just_before));
        assert!(!reservations.grant(&trial(2, 0), just_before));
        assert!(reservations.grant(&trial(2, 0), end));
    }
}
