//! A random network: a minute of trouble, then calm, then the checks.

use zpu_consensus::{Address, ChainSpec, Params, Terms};
use zpu_genesis::{DEV_ACCOUNTS, dev_key};
use zpu_node::{Chain, Tuning};
use zpu_p2p::sync::State;
use zpu_storage::{MemoryDisk, Store};

use crate::world::{TICK_MS, Tally, World};

const TROUBLE_MS: u64 = 60_000;
/// Room for a request to time out, and for the longest wait before the next.
const SETTLING_MS: u64 = 120_000;
const BASE_DIFFICULTY: u64 = 4;

pub(crate) fn run(seed: u64) -> Tally {
    let mut random = fastrand::Rng::with_seed(seed);
    let spec = ChainSpec {
        base_difficulty: BASE_DIFFICULTY,
        half_life_ms: 5000,
        stall_ms: 4000,
        max_future_ms: 2000,
        epoch_length: random.u32(3..12),
        epoch_lag: random.u32(..6),
        max_block_transactions: random.u32(2..10),
        halving_interval: 10,
        ..zpu_genesis::dev()
    };
    let count = random.usize(50..60);
    let mut world = World::new(Params::new(spec).unwrap(), count, random.u64(..));
    world.max_delay_ms = random.u64(10..800);
    world.loss = random.f64() * 0.2;
    world.tampering = random.f64() * 0.3;
    world.bytes_per_ms = 8 << random.u32(..10);
    for host in 0..count {
        world.wire(host, (host + 1) % count);
        world.wire(host, random.usize(..count));
        world.hosts[host].clock_skew_ms = random.i64(-1800..1800);
        world.hosts[host].has_caught_up = host % 3 == 0;
        world.hosts[host].commit_memory = random.bool().then(|| random.usize(..4000));
    }
    for host in 0..count {
        world.start(host);
    }

    let mut heaviest = world.params.genesis().total_work;
    // In attempts a second, for the whole network.
    let mut power = 2.0 * BASE_DIFFICULTY as f64;
    while world.now_ms < TROUBLE_MS {
        world.tick();
        let host = random.usize(..count);
        if let Some(process) = &world.hosts[host].process {
            let difficulty =
                world.params.difficulty(process.chain.snapshot().tip(), world.now(host).unix_ms);
            if random.f64() < power * (TICK_MS as f64 / 1000.0) / difficulty as f64 {
                heaviest = heaviest.max(world.mine(host).map_or(0, |block| block.total_work));
            }
        }
        let host = random.usize(..count);
        match random.u32(..300) {
            0..20 => pay(&mut world, host),
            20..26 => world.crash(host),
            26..32 => world.cut_power(host),
            32..50 => world.hosts[host].disk.fill_after(Some(random.usize(..8))),
            50..53 => world.offer_invalid_fork(host),
            53..55 => partition(&mut world, random.usize(1..=3)),
            55..57 => power = BASE_DIFFICULTY as f64 * 2f64.powf(random.f64() * 6.0 - 2.0),
            57..250 => world.start(host),
            _ => {}
        }
    }

    world.loss = 0.0;
    partition(&mut world, 1);
    for host in 0..count {
        world.hosts[host].disk.fill_after(None);
        world.start(host);
    }
    let all_have =
        |world: &World, work| world.hosts.iter().all(|host| host.tip().total_work == work);
    assert!(
        world.run_until(SETTLING_MS, |world| all_have(world, heaviest)),
        "not every host has the heaviest chain"
    );
    // Branches of equal work stay apart until the next block.
    world.run_for(5000);
    let last = world.mine(0).expect("no clock is behind the tip any more");
    assert!(
        world.run_until(SETTLING_MS, |world| all_have(world, last.total_work)),
        "the last block does not spread"
    );
    let synced = |world: &World| {
        world.hosts.iter().all(|host| host.running().syncer.progress().state == State::Synced)
    };
    assert!(world.run_until(SETTLING_MS, synced), "not every host counts as synced");
    assert!(world.run_until(SETTLING_MS, World::is_all_judged), "an announcement gets no verdict");
    check_against_replay(&mut world);
    world.tally
}

/// Cuts the ring into this many arcs.
fn partition(world: &mut World, groups: usize) {
    let count = world.hosts.len();
    let turn = world.random.usize(..count);
    for (index, host) in world.hosts.iter_mut().enumerate() {
        host.group = ((index + turn) % count * groups / count) as u8;
    }
    world.reconnect();
}

/// A payment that may repeat a nonce, leave a gap, or spend nearly everything.
fn pay(world: &mut World, host: usize) {
    let Some(process) = &world.hosts[host].process else { return };
    let random = &mut world.random;
    let key = dev_key(random.u32(..DEV_ACCOUNTS / 2));
    let account = process.chain.snapshot().account(&key.address()).unwrap();
    let to = if random.bool() {
        dev_key(random.u32(..DEV_ACCOUNTS)).address()
    } else {
        Address([random.u8(..); 32])
    };
    let amount = random.u64(..=account.balance) >> random.u32(..4);
    let fee = random.u64(100_000..300_000);
    // Two in five leave a gap.
    let nonce = account.nonce + random.u64(..5) / 3;
    world.offer(host, key.transfer(&world.params.genesis().hash, Terms { to, amount, fee, nonce }));
}

fn check_against_replay(world: &mut World) {
    let params = &world.params;
    let first = world.hosts[0].chain().snapshot();
    let store = Store::in_memory(&MemoryDisk::default(), params).unwrap();
    let replay = Chain::open(params.clone(), store, Tuning::default()).unwrap();
    let mut supply: u128 = params.allocations.iter().map(|(_, amount)| u128::from(*amount)).sum();
    for height in 1..=first.tip().height() {
        let block = first.block(&first.best_entry(height).unwrap()).unwrap();
        world.tally.confirmed += block.transactions.len() as u64;
        replay.submit(block, u64::MAX).unwrap();
        supply += u128::from(params.reward(height));
    }
    let expected = replay.snapshot().audit().unwrap();
    assert_eq!(expected.supply, supply);
    assert_eq!(expected.state_root, first.tip().header.state_root);
    for (index, host) in world.hosts.iter().enumerate() {
        assert_eq!(host.tip(), *first.tip(), "host {index}");
        assert_eq!(host.chain().snapshot().audit().unwrap(), expected, "host {index}");
    }
}
