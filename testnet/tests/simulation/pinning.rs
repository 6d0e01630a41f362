//! What an operator and a steward do to a running host.

use zpu_consensus::{Hash, Pin};
use zpu_node::{ChainError, PinsError};

use crate::world::World;

impl World {
    /// Starts a host, or starts it again, with these as `--checkpoint`.
    pub(crate) fn restart_with_checkpoints(&mut self, host: usize, checkpoints: &[Pin]) {
        self.crash(host);
        self.hosts[host].may_lose_work = true;
        self.hosts[host].pins.checkpoints = checkpoints.to_vec();
        self.start(host);
    }

    pub(crate) fn set_steward_pin(&mut self, host: usize, pin: Option<Pin>) {
        self.hosts[host].pins.steward = pin;
        let result = self.hosts[host].chain().set_steward_pin(pin);
        self.after_change_of_pins(host, result.map_err(PinsError::from));
    }

    pub(crate) fn exclude(&mut self, host: usize, hash: Hash) {
        self.hosts[host].pins.excluded.insert(hash);
        let result = self.hosts[host].chain().exclude(hash);
        self.after_change_of_pins(host, result.map(drop));
    }

    pub(crate) fn reconsider(&mut self, host: usize, hash: Hash) {
        self.hosts[host].pins.excluded.remove(&hash);
        let result = self.hosts[host].chain().reconsider(hash);
        self.after_change_of_pins(host, result.map(drop));
    }

    fn after_change_of_pins(&mut self, host: usize, result: Result<(), PinsError>) {
        self.hosts[host].may_lose_work = true;
        match result {
            Ok(()) => self.tick_sync(host),
            Err(PinsError::Chain(ChainError::Store(error))) => self.disk_failed(host, &error),
            Err(error) => panic!("host {host}: {error}"),
        }
    }
}
