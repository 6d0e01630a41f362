//! Upgrades: each value changes at its height exactly, and the limits of the spec's lists.

use zpu_consensus::*;

use crate::support::{Chain, LATE, MINER, REWARD, child, code, spec};

const AT: u64 = 3;

fn at(height: u64) -> Upgrade {
    Upgrade { height, ..Upgrade::default() }
}

fn with(upgrades: &[Upgrade]) -> ChainSpec {
    ChainSpec { upgrades: upgrades.to_vec(), ..spec() }
}

fn refusal(spec: ChainSpec) -> String {
    Params::new(spec).unwrap_err().to_string()
}

/// What `read` gives after each of the blocks 1 to 4, under one upgrade at [`AT`].
fn along<T>(upgrade: Upgrade, read: impl Fn(&Chain) -> T) -> [T; 4] {
    let mut chain = Chain::new(with(&[upgrade]));
    [(); 4].map(|()| {
        chain.mine(Vec::new());
        read(&chain)
    })
}

#[test]
fn the_version_counts_the_upgrades_and_any_other_is_nobodys_fault() {
    let mut chain = Chain::new(with(&[at(1), at(3), at(4)]));
    for expected in [2, 2, 3, 4, 4] {
        for found in [0, expected - 1, expected + 1, u32::MAX] {
            let mut block = chain.block(Vec::new());
            block.header.version = found;
            let error = chain.clone().accept(&encode(&block), LATE).unwrap_err();
            assert_eq!(error, RuleError::OtherRules { expected, found });
            assert_eq!((error.code(), error.fault()), ("bad_version", Fault::None));
            assert_eq!(chain.branch.clone().extend(&chain.params, &block.header, LATE), Err(error));
        }
        chain.mine(Vec::new());
        assert_eq!(chain.branch.last().header.version, expected);
    }
    assert_eq!(chain.params.genesis().header.version, 1);
}

#[test]
fn a_known_version_that_does_not_decode_is_malformed() {
    let mut chain = Chain::new(with(&[at(1)]));
    let bytes = encode(&chain.block(Vec::new()));
    for length in 0..bytes.len() {
        assert_eq!(code(chain.accept(&bytes[..length], LATE)), "malformed", "{length} bytes");
    }
    assert_eq!(code(chain.accept(&3u32.to_le_bytes(), LATE)), "bad_version");
}

#[test]
fn a_block_is_due_its_own_block_time_after_its_parent() {
    let upgrade = Upgrade { block_time_ms: Some(5000), ..at(AT) };
    let due = |chain: &Chain| chain.branch.last().due_ms - chain.params.genesis_timestamp_ms;
    assert_eq!(along(upgrade, due), [1000, 2000, 7000, 12_000]);
}

#[test]
fn the_base_difficulty_changes_at_the_upgrade_with_and_without_a_half_life() {
    let upgrade = Upgrade { base_difficulty: Some(5), ..at(AT) };
    assert_eq!(along(upgrade, |chain| chain.branch.last().header.difficulty), [2, 2, 5, 5]);

    let params = Params::new(ChainSpec { half_life_ms: 1000, ..with(&[upgrade]) }).unwrap();
    let two_half_lives_ahead = |height| {
        let mut parent = *params.genesis();
        parent.header.height = height - 1;
        parent.due_ms += 2000;
        child(&params, &parent, parent.header.timestamp_ms + 1).difficulty
    };
    assert_eq!([AT - 1, AT].map(two_half_lives_ahead), [8, 20]);
}

#[test]
fn the_limit_of_a_block_changes_at_the_upgrade() {
    for (before, after) in [(1, 2), (2, 1), (1, 0)] {
        let upgrade = Upgrade { max_block_transactions: Some(after), ..at(AT) };
        let mut chain =
            Chain::new(ChainSpec { max_block_transactions: before, ..with(&[upgrade]) });
        assert_eq!(chain.params.largest_block(), before.max(after));
        for limit in [before, before, after, after] {
            let payments: Vec<_> = (0..3).map(|nonce| chain.pay(0, MINER, 1, 1, nonce)).collect();
            let limit = limit as usize;
            assert_eq!(chain.verdict_on(&payments[..limit]), "ok");
            assert_eq!(chain.verdict_on(&payments[..=limit]), "too_many_transactions");
            chain.mine(Vec::new());
        }
    }
}

#[test]
fn the_reward_changes_at_the_upgrade_and_halvings_count_from_genesis() {
    let earned = |chain: &Chain| chain.account(MINER).balance;
    let lower = Upgrade { initial_reward: Some(7), ..at(AT) };
    assert_eq!(along(lower, earned), [REWARD, 2 * REWARD, 2 * REWARD + 7, 2 * REWARD + 14]);

    let rewards = |upgrade| [2, 3, 4, 5].map(|height| with(&[upgrade]).reward(height));
    assert_eq!(rewards(Upgrade { halving_interval: Some(2), ..at(AT) }), [5000, 2500, 2500, 1250]);
    assert_eq!(rewards(Upgrade { tail_reward: Some(6000), ..at(AT) }), [5000, 6000, 6000, 6000]);
}

#[test]
fn a_later_upgrade_keeps_what_it_does_not_set() {
    let first = Upgrade { block_time_ms: Some(7), tail_reward: Some(1), ..at(2) };
    let spec = with(&[first, at(4), Upgrade { tail_reward: Some(9), ..at(6) }]);
    let values = |height| (spec.rules(height).block_time_ms, spec.rules(height).tail_reward);
    assert_eq!([1, 2, 5, 6, u64::MAX].map(values), [(1000, 0), (7, 1), (7, 1), (7, 9), (7, 9)]);
    assert_eq!(
        [1, 2, 5, 6].map(|height| spec.next_upgrade(height)),
        [Some(2), Some(4), Some(6), None]
    );
}

#[test]
fn the_supply_and_the_next_halving_equal_a_count_block_by_block() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut upgrades = Vec::new();
        let mut height = 0;
        for _ in 0..random.u32(..4) {
            height += random.u64(1..30);
            upgrades.push(Upgrade {
                initial_reward: random.bool().then(|| random.u64(..5000)),
                halving_interval: random.bool().then(|| random.u64(1..12)),
                tail_reward: random.bool().then(|| random.u64(..50)),
                ..at(height)
            });
        }
        let spec = ChainSpec { halving_interval: random.u64(1..12), ..with(&upgrades) };
        let spec = Params::new(spec).unwrap();
        let mut supply = spec.supply(0);
        assert_eq!(supply, 2_000_000);
        for height in 1..150 {
            supply += u128::from(spec.reward(height));
            assert_eq!(spec.supply(height), supply, "seed {seed}, height {height}");
            let end = spec.next_upgrade(height).unwrap_or(400);
            let halving = (height..end).find(|later| spec.reward(*later) != spec.reward(height));
            assert_eq!(spec.next_halving(height), halving, "seed {seed}, height {height}");
        }
    }
    assert!(zpu_genesis::testnet().issued(u64::MAX) > u128::from(u64::MAX));
}

#[test]
fn the_digest_covers_the_upgrades_that_have_passed_and_what_they_do() {
    let faster = Upgrade { block_time_ms: Some(500), ..at(5) };
    let digest = |upgrades: &[Upgrade], height| with(upgrades).upgrades_digest(height);
    assert_eq!(digest(&[faster], 4), digest(&[], 4));
    assert_eq!(digest(&[faster, at(9)], 8), digest(&[faster], 100));
    let others = [&[][..], &[at(5)], &[Upgrade { height: 4, ..faster }]];
    assert!(others.iter().all(|other| digest(other, 5) != digest(&[faster], 5)));
    let restated = Upgrade { tail_reward: Some(spec().tail_reward), ..faster };
    assert_eq!(digest(&[restated], 5), digest(&[faster], 5));
}

#[test]
fn upgrades_are_refused_just_outside_their_limits() {
    let most: Vec<_> = (1..=64).map(at).collect();
    assert_eq!(Params::new(with(&most)).unwrap().rules(64).version, Header::LAST_VERSION);
    assert!(refusal(with(&[&most[..], &[at(65)]].concat())).contains("at most 64"));
    assert!(Params::new(with(&[at((1 << 63) - 1)])).is_ok());
    assert!(refusal(with(&[at(1 << 63)])).contains("from 1 to 2^63 - 1"));
    assert!(refusal(with(&[at(0)])).contains("one has 0"));
    assert!(refusal(with(&[at(5), at(5)])).contains("5 follows 5"));
    assert!(refusal(with(&[at(5), at(4)])).contains("4 follows 5"));

    type Set = fn(&mut Upgrade, u64);
    let limits: [(&str, Set, u64, u64); 8] = [
        ("block_time_ms", |it, n| it.block_time_ms = Some(n as u32), 1, 0),
        ("base_difficulty", |it, n| it.base_difficulty = Some(n), 1, 0),
        ("base_difficulty", |it, n| it.base_difficulty = Some(n), (1 << 63) - 1, 1 << 63),
        (
            "max_block_transactions",
            |it, n| it.max_block_transactions = Some(n as u32),
            16384,
            16385,
        ),
        ("initial_reward", |it, n| it.initial_reward = Some(n), (1 << 40) - 1, 1 << 40),
        ("halving_interval", |it, n| it.halving_interval = Some(n), 1, 0),
        ("halving_interval", |it, n| it.halving_interval = Some(n), (1 << 63) - 1, 1 << 63),
        ("tail_reward", |it, n| it.tail_reward = Some(n), (1 << 40) - 1, 1 << 40),
    ];
    for (field, set, inside, outside) in limits {
        let mut upgrade = at(7);
        set(&mut upgrade, inside);
        assert!(Params::new(with(&[at(2), upgrade])).is_ok(), "{field}");
        set(&mut upgrade, outside);
        let refusal = refusal(with(&[at(2), upgrade]));
        assert!(refusal.contains(field) && refusal.ends_with("at height 7"), "{refusal}");
    }
}

#[test]
fn checkpoints_are_sorted_and_those_that_contradict_are_both_named() {
    let pin = |height, byte| Pin { height, hash: Hash([byte; 32]) };
    let pinned = |checkpoints: &[Pin]| ChainSpec { checkpoints: checkpoints.to_vec(), ..spec() };
    let params = Params::new(pinned(&[pin(9, 1), pin(2, 3), pin(9, 1)])).unwrap();
    assert_eq!(params.checkpoints, [pin(2, 3), pin(9, 1)]);

    let genesis = Pin::from(params.genesis());
    assert!(Params::new(pinned(&[genesis])).is_ok());
    let both = refusal(pinned(&[pin(9, 1), pin(2, 3), pin(9, 2)]));
    assert!(both.contains(&pin(9, 1).to_string()) && both.contains(&pin(9, 2).to_string()));
    let both = refusal(pinned(&[pin(0, 1)]));
    assert!(both.contains(&pin(0, 1).to_string()) && both.contains(&genesis.to_string()));
}

#[test]
fn a_pin_is_read_as_it_is_shown() {
    let pin = Pin { height: 1000, hash: Hash([0xab; 32]) };
    let hash = "ab".repeat(32);
    assert_eq!(pin.to_string(), format!("1000:{hash}"));
    assert_eq!(format!(" 1000: {} ", hash.to_uppercase()).parse(), Ok(pin));
    assert_eq!(hash.parse::<Pin>(), Err(PinError::Form));
    assert_eq!(format!("{hash}:1000").parse::<Pin>(), Err(PinError::Height));
    assert_eq!("1000:abab".parse::<Pin>(), Err(PinError::Hash));
}
