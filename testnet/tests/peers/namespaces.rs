//! The misbehaving host of `scripts/netns-scenario`, which alone runs this.

use std::{env, fs, thread, time::Duration};

use anyhow::{Context, Result};
use zpu_p2p::{limits::MAX_INBOUND_PER_ADDRESS, wire::Topic};
use zpu_testnet::wait_until;

use crate::peer::Peer;

/// Long enough for a handshake that loses some packets, and for several dials.
const WATCH: Duration = Duration::from_secs(10);

fn connected(peers: &[Peer]) -> usize {
    peers.iter().filter(|peer| peer.is_connected()).count()
}

fn never_more_than(limit: usize, peers: &[Peer]) {
    for _ in 0..100 {
        assert!(connected(peers) <= limit, "{} connections", connected(peers));
        thread::sleep(WATCH / 100);
    }
}

#[test]
#[ignore = "run by scripts/netns-scenario"]
fn limits_and_bans_hold_for_an_address_whatever_its_identities() -> Result<()> {
    let setting = |name| env::var(name).context("run scripts/netns-scenario instead");
    let params = zpu_genesis::from_toml(&fs::read(setting("ZPU_NETNS_SPEC")?)?)?;
    let node = setting("ZPU_NETNS_NODE")?;
    let crowd = || (0..12).map(|_| Peer::start(&params, &node, Some)).collect::<Result<_>>();

    let first: Vec<_> = crowd()?;
    wait_until("its share of slots", || connected(&first) >= MAX_INBOUND_PER_ADDRESS)?;
    never_more_than(MAX_INBOUND_PER_ADDRESS, &first);

    let culprit = first.iter().find(|peer| peer.is_connected()).context("a connected peer")?;
    wait_until("all of them to be thrown out", || {
        culprit.network.publish(Topic::Blocks, vec![1, 0, 0, 0]);
        connected(&first) == 0
    })?;
    drop(first);
    never_more_than(0, &crowd()?);
    Ok(())
}
