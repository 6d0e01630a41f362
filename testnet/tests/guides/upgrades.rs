//! `docs/upgrades.md`: a host plans an upgrade, a friend misses it, and the network starts again.

use std::fs;

use anyhow::Result;
use zpu_consensus::{Address, ChainSpec, Params};
use zpu_testnet::{ChainBuilder, easy_spec};

use crate::guide::{Guide, Machine};

const UPGRADE: u64 = 6;
const PAYEE: Address = Address([7; 32]);

#[test]
fn the_commands_work_as_printed() -> Result<()> {
    let mut guide = Guide::open("upgrades.md")?;
    guide.replace("block_time_ms = 5000", "block_time_ms = 100");
    guide.replace("50000\n", format!("{UPGRADE}\n"));
    guide.replace("49999", UPGRADE - 1);
    guide.replace("--block-time 5", "--block-time 0.1 --profile dev");
    let spec = ChainSpec {
        name: "friends".into(),
        genesis_timestamp_ms: zpu_support::time::unix_ms() - 10_000,
        half_life_ms: 1000,
        ..easy_spec()
    };
    let params = Params::new(spec)?;
    let old_spec = zpu_genesis::to_toml(&params);

    // The friend's node has gone past the upgrade by the old rules, and has a payment there.
    let host = Machine::new()?;
    let mut friend = Machine::new()?;
    let mut chain = ChainBuilder::new(&params);
    chain.grow(UPGRADE - 2).write_chain_file(&host.path("chain.bin"))?;
    chain.grow(2);
    chain.push(vec![chain.payment(0, PAYEE, 123)]);
    chain.write_chain_file(&friend.path("chain.bin"))?;
    for machine in [&host, &friend] {
        fs::write(machine.path("friends.toml"), &old_spec)?;
        machine.run("zpu-node --chain friends.toml import chain.bin")?;
    }
    host.run("zpu-cli wallet new me.wallet")?;
    friend.set("ZPU_BOOTNODES", &host.listen);
    let node = host.start_node("zpu-node --chain friends.toml")?;

    host.run(&guide.next("zpu-cli status")?)?;
    let new_spec = old_spec + &guide.block("toml", "[[upgrades]]")?;
    fs::write(host.path("friends.toml"), &new_spec)?;
    let shown = host.run(&guide.next("genesis show")?)?;
    assert!(shown.contains(&params.genesis().hash.to_string()), "{shown}");
    node.stop()?;
    let node = host.start_node(&guide.next("--mine")?)?;
    let late = friend.start_node("zpu-node --chain friends.toml")?;
    host.wait("the friend", |status| status.peers == 1)?;
    let peers = host.run(&guide.next("zpu-cli peers")?)?;
    assert!(peers.contains(&format!("lacks the upgrade at height {UPGRADE}")), "{peers}");
    host.wait("the upgrade", |status| status.rules_version == 2)?;

    late.stop()?;
    fs::write(friend.path("friends.toml"), &new_spec)?;
    friend.run(&guide.next("db rewind")?)?;
    let late = friend.start_node(&guide.next("zpu-node")?)?;
    let is_paid = || friend.api.account(&PAYEE).is_ok_and(|account| account.balance == 123);
    friend.wait("the payment, again", |status| status.rules_version == 2 && is_paid())?;
    late.stop()?;

    host.run(&guide.next("accounts export")?)?;
    node.stop()?;
    host.run(&guide.next("genesis new")?)?;
    let node = host.start_node(&guide.next("--bootstrap")?)?;
    let status = host.wait("a block", |status| status.height > 0)?;
    assert_eq!((status.chain.as_str(), status.block_time_s), ("friends-2", 0.1));
    assert_eq!(host.api.account(&PAYEE)?.balance, 123);
    node.stop()?;
    guide.finish()
}
