//! How much is given to whom in a day. A day is any 24 hours, so nobody gets twice at midnight.
//!
//! Addresses cost nothing, so their limit only stops a repeat. That of a subnet stops one person's
//! script, and the day's total bounds what many can take together.

use std::{
    collections::{HashMap, VecDeque},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use zpu_consensus::Address;

pub(super) const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// What the host allows.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    /// Units for each claim.
    pub(super) amount: u64,
    /// Units in a day.
    pub(super) daily: u64,
    /// Claims of one subnet in a day.
    pub(super) per_subnet: usize,
}

/// What the limits count of a claim.
#[derive(Clone, Copy)]
pub(super) struct Grant {
    pub(super) at_ms: u64,
    pub(super) to: Address,
    pub(super) subnet: IpAddr,
    pub(super) amount: u64,
}

/// The grants of the last day. Each wait is in milliseconds, and is `None` if there is none.
pub(super) struct Limits {
    allowance: Allowance,
    /// Oldest first.
    grants: VecDeque<Grant>,
    total: u128,
    by_address: HashMap<Address, u64>,
    /// The times of each subnet's grants, oldest first.
    by_subnet: HashMap<IpAddr, VecDeque<u64>>,
    now_ms: u64,
}

/// The first address of the IPv4 /24 or the IPv6 /48, which is what one site commonly has.
pub(super) fn subnet_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V4(ip) => Ipv4Addr::from_bits(ip.to_bits() & (u32::MAX << 8)).into(),
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() & (u128::MAX << 80)).into(),
    }
}

impl Limits {
    pub(super) fn new(allowance: Allowance) -> Self {
        Self {
            allowance,
            grants: VecDeque::new(),
            total: 0,
            by_address: HashMap::new(),
            by_subnet: HashMap::new(),
            now_ms: 0,
        }
    }

    pub(super) fn add(&mut self, grant: Grant) {
        self.total += u128::from(grant.amount);
        self.by_address.insert(grant.to, grant.at_ms);
        self.by_subnet.entry(grant.subnet).or_default().push_back(grant.at_ms);
        self.grants.push_back(grant);
    }

    /// Forgets the grants that are a day old.
    pub(super) fn advance(&mut self, now_ms: u64) {
        self.now_ms = now_ms;
        while let Some(old) =
            self.grants.pop_front_if(|it| it.at_ms.saturating_add(DAY_MS) <= now_ms)
        {
            self.total -= u128::from(old.amount);
            if self.by_address.get(&old.to) == Some(&old.at_ms) {
                self.by_address.remove(&old.to);
            }
            let mut times = self.by_subnet.remove(&old.subnet).unwrap_or_default();
            times.pop_front();
            if !times.is_empty() {
                self.by_subnet.insert(old.subnet, times);
            }
        }
    }

    /// The units that may still be given today.
    pub(super) fn left(&self) -> u64 {
        self.allowance.daily.saturating_sub(u64::try_from(self.total).unwrap_or(u64::MAX))
    }

    pub(super) fn wait_of_address(&self, address: &Address) -> Option<u64> {
        self.by_address.get(address).map(|at_ms| self.until_forgotten(*at_ms))
    }

    pub(super) fn wait_of_subnet(&self, subnet: &IpAddr) -> Option<u64> {
        let times = self.by_subnet.get(subnet)?;
        // There is room for another claim once the grant at this index is a day old.
        let must_go = times.len().checked_sub(self.allowance.per_subnet)?;
        Some(self.until_forgotten(times[must_go]))
    }

    pub(super) fn wait_of_everybody(&self) -> Option<u64> {
        let room = u128::from(self.allowance.daily.saturating_sub(self.allowance.amount));
        let mut total = self.total;
        let mut wait = None;
        for grant in &self.grants {
            if total <= room {
                break;
            }
            total -= u128::from(grant.amount);
            wait = Some(self.until_forgotten(grant.at_ms));
        }
        wait
    }

    fn until_forgotten(&self, at_ms: u64) -> u64 {
        at_ms.saturating_add(DAY_MS).saturating_sub(self.now_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subnet(text: &str) -> IpAddr {
        subnet_of(text.parse().unwrap())
    }

    #[test]
    fn neighbours_share_a_subnet() {
        assert_eq!(subnet("192.0.2.1"), subnet("::ffff:192.0.2.255"));
        assert_ne!(subnet("192.0.2.1"), subnet("192.0.3.1"));
        assert_eq!(subnet("2001:db8:1::1"), subnet("2001:db8:1:ffff::2"));
        assert_ne!(subnet("2001:db8:1::1"), subnet("2001:db8:2::1"));
    }

    #[test]
    fn each_limit_lifts_exactly_when_it_says() {
        let mut limits = Limits::new(Allowance { amount: 10, daily: 35, per_subnet: 2 });
        let home = subnet("192.0.2.1");
        for (number, subnet) in [(1, subnet("198.51.100.1")), (2, home), (3, home)] {
            assert_eq!(limits.wait_of_subnet(&subnet), None);
            assert_eq!(limits.wait_of_everybody(), None);
            let at_ms = u64::from(number) * 1000;
            limits.add(Grant { at_ms, to: Address([number; 32]), subnet, amount: 10 });
        }
        let mut waits_at = |now_ms| {
            limits.advance(now_ms);
            let of_address = limits.wait_of_address(&Address([3; 32]));
            [limits.wait_of_everybody(), limits.wait_of_subnet(&home), of_address]
        };
        assert_eq!(waits_at(DAY_MS + 999), [Some(1), Some(1001), Some(2001)]);
        assert_eq!(waits_at(DAY_MS + 1000), [None, Some(1000), Some(2000)]);
        assert_eq!(waits_at(DAY_MS + 2000), [None, None, Some(1000)]);
        assert_eq!(waits_at(DAY_MS + 3000), [None, None, None]);
        assert_eq!(limits.left(), 35);
        assert!(limits.by_subnet.is_empty() && limits.by_address.is_empty());
    }
}
