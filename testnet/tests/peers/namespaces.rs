//! The misbehaving host of `scripts/netns-scenario`, which alone runs this.

use std::{env, fs, thread, time::Duration};

use anyhow::{Context, Result};
use zpu_consensus::Params;
use zpu_p2p::{
    limits::{MAX_INBOUND, MAX_INBOUND_PER_ADDRESS},
    wire::Topic,
};
use zpu_testnet::wait_until;

use crate::peer::Peer;

/// Long enough for a handshake that loses some packets, and for several dials.
const WATCH: Duration = Duration::from_secs(10);

fn setting(name: &str) -> Result<String> {
    env::var(name).context("run scripts/netns-scenario instead")
}

fn params() -> Result<Params> {
    Ok(zpu_genesis::from_toml(&fs::read(setting("ZPU_NETNS_SPEC")?)?)?)
}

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
    let params = params()?;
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

/// The node is on this host, so a connection comes from the very address that it dials.
#[test]
#[ignore = "run by scripts/netns-scenario"]
fn a_subnet_that_holds_every_slot_makes_way_for_a_newcomer() -> Result<()> {
    let params = params()?;
    let subnet = setting("ZPU_NETNS_CROWD")?;
    let addresses =
        subnet.split_whitespace().flat_map(|address| [address; MAX_INBOUND_PER_ADDRESS]);
    let crowd =
        addresses.map(|address| Peer::start(&params, address, Some)).collect::<Result<Vec<_>>>()?;
    wait_until("the crowd to hold every slot", || connected(&crowd) == MAX_INBOUND)?;

    let newcomer = Peer::start(&params, &setting("ZPU_NETNS_NEWCOMER")?, Some)?;
    wait_until("a slot to change hands", || {
        newcomer.is_connected() && connected(&crowd) < MAX_INBOUND
    })?;
    never_more_than(MAX_INBOUND - 1, &crowd);
    assert!(newcomer.is_connected());
    Ok(())
}
