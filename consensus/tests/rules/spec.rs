//! The limits of a spec, and what makes up a chain's identity.

use zpu_consensus::*;
use zpu_pow::Profile;

use crate::support::{Chain, plain_root, spec};

fn with(change: impl FnOnce(&mut ChainSpec)) -> Result<Params, &'static str> {
    let mut spec = spec();
    change(&mut spec);
    Params::new(spec).map_err(|error| error.field)
}

#[test]
fn each_number_is_refused_just_outside_its_limits() {
    type Set = fn(&mut ChainSpec, u64);
    let limits: [(&str, Set, u64, u64); 8] = [
        ("genesis_timestamp_ms", |it, n| it.genesis_timestamp_ms = n, (1 << 48) - 1, 1 << 48),
        ("block_time_ms", |it, n| it.block_time_ms = n as u32, 1, 0),
        ("epoch_length", |it, n| it.epoch_length = n as u32, 1, 0),
        ("max_block_transactions", |it, n| it.max_block_transactions = n as u32, 16384, 16385),
        ("initial_reward", |it, n| it.initial_reward = n, (1 << 40) - 1, 1 << 40),
        ("tail_reward", |it, n| it.tail_reward = n, (1 << 40) - 1, 1 << 40),
        ("allocations", |it, n| it.allocations[0].1 = n, 1, 0),
        ("allocations", |it, n| it.allocations[0].1 = n - it.allocations[1].1, !0 >> 2, 1 << 62),
    ];
    let both_ends: [(&str, Set); 2] = [
        ("base_difficulty", |it, n| it.base_difficulty = n),
        ("halving_interval", |it, n| it.halving_interval = n),
    ];
    let ends = |(field, set)| [(field, set, 1, 0), (field, set, (1 << 63) - 1, 1 << 63)];
    for (field, set, inside, outside) in limits.into_iter().chain(both_ends.map(ends).concat()) {
        assert_eq!(with(|it| set(it, inside)).err(), None, "{field}");
        assert_eq!(with(|it| set(it, outside)).err(), Some(field));
    }
}

#[test]
fn names_profiles_and_allocations_are_checked() {
    for name in ["a", "0-z9", &"x".repeat(32)] {
        assert!(with(|it| it.name = name.into()).is_ok(), "{name}");
    }
    for name in ["", "A", "a b", "a_b", "../a", "\u{e9}", &"x".repeat(33)] {
        assert_eq!(with(|it| it.name = name.into()).err(), Some("name"), "{name}");
    }
    assert_eq!(with(|it| it.pow_profile.hidden = 512).err(), Some("pow_profile"));
    assert_eq!(with(|it| it.allocations.push((it.allocations[0].0, 1))).err(), Some("allocations"));
    let wraps = with(|it| it.allocations.iter_mut().for_each(|(_, amount)| *amount = 1 << 63));
    assert_eq!(wraps.err(), Some("allocations"));
}

#[test]
fn every_defining_field_changes_the_genesis_and_no_other_does() {
    let genesis = |change: fn(&mut ChainSpec)| with(change).unwrap().genesis().hash;
    let defining: [fn(&mut ChainSpec); 15] = [
        |it| it.name.push('x'),
        |it| it.pow_profile = Profile::V01,
        |it| it.genesis_timestamp_ms += 1,
        |it| it.block_time_ms += 1,
        |it| it.base_difficulty += 1,
        |it| it.half_life_ms += 1,
        |it| it.stall_ms += 1,
        |it| it.max_future_ms += 1,
        |it| it.epoch_length += 1,
        |it| it.epoch_lag += 1,
        |it| it.max_block_transactions += 1,
        |it| it.initial_reward += 1,
        |it| it.halving_interval += 1,
        |it| it.tail_reward += 1,
        |it| it.allocations[0].1 += 1,
    ];
    let unchanged = genesis(|_| ());
    let hashes = std::collections::BTreeSet::from(defining.map(genesis));
    assert!(hashes.len() == defining.len() && !hashes.contains(&unchanged));
    assert_eq!(genesis(|it| it.allocations.reverse()), unchanged);
    assert_eq!(genesis(|it| it.bootnodes.push("localhost:1".into())), unchanged);
    assert_eq!(genesis(|it| it.minimum_total_work = 9), unchanged);
    assert_eq!(genesis(|it| it.steward = Some(Address([1; 32]))), unchanged);
    assert_eq!(genesis(|it| it.checkpoints.push(Pin { height: 1, hash: Hash::ZERO })), unchanged);
    assert_eq!(
        genesis(|it| it.upgrades.push(Upgrade { height: 1, ..Upgrade::default() })),
        unchanged
    );
}

#[test]
fn the_genesis_header_commits_to_the_allocations_and_is_otherwise_zero() {
    let chain = Chain::new(spec());
    let genesis = chain.params.genesis();
    let expected = Header {
        version: 1,
        parent: genesis.header.parent,
        state_root: plain_root(&chain.accounts),
        timestamp_ms: spec().genesis_timestamp_ms,
        difficulty: 2,
        ..Header::default()
    };
    assert_eq!((genesis.header, genesis.total_work), (expected, 2));
    assert_eq!(genesis.due_ms, expected.timestamp_ms);
}
