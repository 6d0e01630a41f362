//! The difficulty formula, and how a chain under it behaves.

use zpu_consensus::*;

use crate::support::{LATE, child};

const START: u64 = 1 << 41;

/// The difficulty of a block `gap` after a parent that was `lead` ahead of schedule.
fn difficulty(spec: &ChainSpec, lead: u64, gap: u64) -> u64 {
    spec.difficulty(&parent(lead), START + gap)
}

fn parent(lead: u64) -> Entry {
    let header = Header { timestamp_ms: START, ..Header::default() };
    Entry { header, hash: Hash::ZERO, total_work: 0, due_ms: START + lead, anchor: Hash::ZERO }
}

#[test]
fn it_doubles_each_half_life_and_is_linear_between() {
    let spec = zpu_genesis::testnet();
    let leads = [0, 73, 74, 150_000, 299_999, 300_000, 450_000, 600_000];
    let expected = [4096, 4096, 4097, 6144, 8191, 8192, 12288, 16384];
    assert_eq!(leads.map(|lead| difficulty(&spec, lead, 1)), expected);
    // Rounding comes before the shift.
    assert_eq!(difficulty(&spec, 3_000_073, 1), 4096 << 10);
    assert_eq!(difficulty(&ChainSpec { half_life_ms: 0, ..spec }, 3_000_000, 1), 4096);
}

#[test]
fn its_own_timestamp_lowers_it_only_once_the_block_has_stalled() {
    let spec = ChainSpec { base_difficulty: 300_000, ..zpu_genesis::testnet() };
    let gaps = [1, 120_000, 120_001, 120_999, 121_000, 1 << 40];
    let expected = [301_000, 301_000, 300_999, 300_001, 300_000, 300_000];
    assert_eq!(gaps.map(|gap| difficulty(&spec, 1000, gap)), expected);
}

#[test]
fn it_is_capped_at_64_bits() {
    let spec =
        |base_difficulty| ChainSpec { base_difficulty, half_life_ms: 2, ..zpu_genesis::dev() };
    let expected = [1 << 63, 1 << 63, u64::MAX, u64::MAX];
    assert_eq!([126, 127, 128, 1 << 50].map(|lead| difficulty(&spec(1), lead, 1)), expected);
    let expected = [u64::MAX - 1, u64::MAX, u64::MAX];
    assert_eq!([2, 3, 127].map(|lead| difficulty(&spec(u64::MAX >> 1), lead, 1)), expected);
}

#[test]
fn the_due_time_never_falls_behind_the_timestamp() {
    let due = |gap| zpu_genesis::testnet().due(&parent(500), START + gap) - START;
    assert_eq!([1, 10_500, 10_501].map(due), [10_500, 10_500, 10_501]);
}

#[test]
fn the_target_is_the_largest_number_divided_by_the_difficulty() {
    assert_eq!([1, 3, 255].map(target), [[0xff; 32], [0x55; 32], [0x01; 32]]);
    assert_eq!(target(1 << 12)[..3], [0x00, 0x0f, 0xff]);
    assert_eq!(target(u64::MAX)[..], [0, 0, 0, 0, 0, 0, 0, 1].repeat(4));
}

/// Miners on the testnet's rules, who refresh their work once a second.
struct Network {
    params: Params,
    branch: Branch,
    now_ms: u64,
    attempts_per_ms: f64,
    random: fastrand::Rng,
}

impl Network {
    /// At the steady state of one GPU.
    fn settled(seed: u64) -> Self {
        let params = Params::new(zpu_genesis::testnet()).unwrap();
        let branch = Branch::genesis(&params);
        let now_ms = params.genesis_timestamp_ms;
        let random = fastrand::Rng::with_seed(seed);
        let mut network = Self { params, branch, now_ms, attempts_per_ms: 10_000.0, random };
        for _ in 0..2000 {
            network.mine(0.0);
        }
        network
    }

    /// Mines a block, which has the lowest or the highest timestamp allowed with the chance
    /// `extreme`. Returns the time that its difficulty leads one to expect.
    fn mine(&mut self, extreme: f64) -> f64 {
        let parent = *self.branch.last();
        loop {
            let timestamp = match self.random.f64() {
                draw if draw < extreme / 2.0 => 0,
                draw if draw < extreme => self.now_ms + u64::from(self.params.max_future_ms),
                _ => self.now_ms,
            };
            let header =
                child(&self.params, &parent, timestamp.max(parent.header.timestamp_ms + 1));
            let expected_ms = header.difficulty as f64 / self.attempts_per_ms;
            let wait_ms = -(1.0 - self.random.f64()).ln() * expected_ms;
            self.now_ms += wait_ms.min(1000.0).ceil() as u64;
            if wait_ms < 1000.0 {
                self.branch.extend(&self.params, &header, LATE).unwrap();
                return expected_ms;
            }
        }
    }

    fn assert_mean_block_time(&mut self, extreme: f64) {
        let start = self.now_ms;
        let blocks = 10_000;
        for _ in 0..blocks {
            self.mine(extreme);
        }
        let mean_ms = (self.now_ms - start) / blocks;
        assert!((9800..=10_200).contains(&mean_ms), "{mean_ms} ms a block");
    }
}

#[test]
fn after_a_thousandfold_drop_in_power_blocks_are_back_in_about_fifty_minutes() {
    let recovery = |seed| {
        let mut network = Network::settled(seed);
        network.attempts_per_ms /= 1000.0;
        let start = network.now_ms;
        assert!((0..1000).any(|_| network.mine(0.0) <= 20_000.0), "seed {seed}");
        let minutes = (network.now_ms - start) / 60_000;
        network.assert_mean_block_time(0.0);
        minutes
    };
    let minutes = Vec::from_iter((0..20).map(recovery));
    assert!(minutes.iter().all(|it| (42..=62).contains(it)), "{minutes:?}");
    assert!((47..=53).contains(&(minutes.iter().sum::<u64>() / 20)), "{minutes:?}");
}

#[test]
fn extreme_timestamps_on_30_percent_of_blocks_leave_the_mean_block_time() {
    for seed in 0..10 {
        Network::settled(seed).assert_mean_block_time(0.3);
    }
}
