//! Nodes that fall behind what their peers keep, and joins that are held up.

use zpu_consensus::ChainIndex;
use zpu_node::snapshots::{Activity, Need, Snapshots, SyncMode};
use zpu_p2p::{
    sync::State,
    wire::snapshots::{Answer, Question},
};
use zpu_testnet::ChainBuilder;

use crate::{
    host::Retention,
    on_one_thread,
    snapshots::{NEWCOMER, busy, give, grow, has_joined, is_verified_at, newcomer_among, params},
    world::World,
};

const PRUNED: usize = 1;
const ARCHIVE: usize = 2;
const PRUNES: Option<Retention> = Some(Retention { mode: SyncMode::Full, kept: Some(96) });

/// A newcomer that does not run yet, a pruned peer that has `chain`, and a stopped archive.
fn beside_a_pruned_peer(chain: &ChainBuilder) -> World {
    let mut world = newcomer_among(chain.params(), 2);
    world.hosts[PRUNED].retention = PRUNES;
    give(&mut world, PRUNED, chain.blocks());
    world.run_for(200);
    world
}

/// The pruned peer gets 200 more blocks and prunes, before the newcomer hears of any.
fn leap(world: &mut World, chain: &mut ChainBuilder) {
    let known = chain.blocks().len();
    grow(chain, 200, 1);
    give(world, PRUNED, &chain.blocks()[known..]);
    world.tick_archive(PRUNED);
}

fn is_synced_at(world: &World, chain: &ChainBuilder) -> bool {
    let host = &world.hosts[NEWCOMER];
    host.tip() == *chain.tip() && host.running().syncer.progress().state == State::Synced
}

#[test]
fn a_node_that_misses_its_peers_window_is_not_synced_and_joins_again_and_proves_it_all() {
    on_one_thread(|| {
        let mut chain = busy(&params(1), 200);
        let mut world = beside_a_pruned_peer(&chain);
        world.start(NEWCOMER);
        assert!(world.run_until(20_000, |world| is_synced_at(world, &chain)));
        assert!(has_joined(&world));

        world.crash(NEWCOMER);
        leap(&mut world, &mut chain);
        world.start(NEWCOMER);
        assert!(world.run_until(30_000, |world| is_synced_at(world, &chain)));

        // This time it keeps its peer, as when a machine sleeps.
        leap(&mut world, &mut chain);
        world.run_for(1500);
        let progress = world.hosts[NEWCOMER].running().syncer.progress();
        assert_eq!((progress.state, progress.caught_up), (State::Syncing, false));
        assert!(world.run_until(30_000, |world| is_synced_at(world, &chain)));

        // No snapshot that it has passed through may count as verified.
        world.run_for(2000);
        let phase = world.report(NEWCOMER).phase.unwrap();
        assert_eq!((phase.activity, phase.done), (Activity::Verify, 0));
        give(&mut world, ARCHIVE, chain.blocks());
        assert!(world.run_until(60_000, |world| is_verified_at(world, NEWCOMER, &chain)));
        let audit = |host: usize| world.hosts[host].chain().snapshot().audit().unwrap();
        assert_eq!(audit(NEWCOMER), audit(ARCHIVE));
    });
}

#[test]
fn a_pruned_peer_that_is_far_ahead_stops_no_node_that_has_another_at_its_tip() {
    on_one_thread(|| {
        let mut chain = busy(&params(1), 20);
        let mut world = beside_a_pruned_peer(&chain);
        give(&mut world, ARCHIVE, chain.blocks());
        world.hosts[ARCHIVE].is_mute = true;
        give(&mut world, NEWCOMER, chain.blocks());
        assert!(world.run_until(20_000, |world| is_synced_at(world, &chain)));
        leap(&mut world, &mut chain);
        let is_stopped = |world: &World| {
            let process = world.hosts[NEWCOMER].running();
            process.is_joining() || !process.syncer.progress().caught_up
        };
        assert!(!world.run_until(20_000, is_stopped));
    });
}

#[test]
fn a_server_whose_disk_fails_for_a_while_serves_soon_after_and_the_newcomer_says_why_it_waits() {
    on_one_thread(|| {
        let chain = busy(&params(1), 200);
        let mut world = beside_a_pruned_peer(&chain);
        let disk = tempfile::tempdir().unwrap();
        let folder = disk.path().join("not yet");
        let snapshots = Snapshots::new(world.params.clone(), folder.clone());
        world.hosts[PRUNED].running_mut().snapshots = snapshots;
        world.start(NEWCOMER);
        let is_waiting = |world: &World| world.report(NEWCOMER).need == Some(Need::Snapshot);
        assert!(world.run_until(10_000, is_waiting));
        let base = world.hosts[PRUNED].chain().snapshot().best_hash(192).unwrap().unwrap();
        assert_eq!(world.served(PRUNED, Question::Manifest(base)), Answer::Unavailable);

        // Without its peer it stays at the stage that it had reached.
        world.hosts[PRUNED].group = 1;
        world.reconnect();
        world.run_for(5000);
        assert!(world.hosts[NEWCOMER].running().peers.is_empty());
        assert_eq!(world.report(NEWCOMER).phase.unwrap().activity.stage(), Some(3));

        std::fs::create_dir(folder).unwrap();
        world.hosts[PRUNED].group = 0;
        world.reconnect();
        assert!(world.run_until(20_000, has_joined));
    });
}
