//! Real nodes come back from a rewrite by an exclusion or a checkpoint.

use std::fs;

use zpu_api::{CauseCode, SyncState, TipState};
use zpu_consensus::{Address, ChainSpec, Hash, Params, Pin, Transaction};
use zpu_p2p::limits::TARGET_OUTBOUND;
use zpu_testnet::{ChainBuilder, Launch, Node, command, easy_params, easy_spec, wait_until};

use crate::{
    snapshots::{PRUNE, SNAPSHOT},
    support::*,
};

const FORK_HEIGHT: u64 = 5;
const ALONE: &str = "--no-discovery";

fn chain_command(node: &Node, words: &[&str]) -> Result<Ran> {
    run(command("zpu-cli").args(["--node", node.api().url(), "chain"]).args(words))
}

fn pin_at(chain: &ChainBuilder, height: u64) -> Pin {
    Pin { height, hash: chain.blocks()[height as usize - 1].header.hash() }
}

fn checkpoint(pin: Pin) -> String {
    format!("--checkpoint={pin}")
}

fn wait_synced_at(node: &Node, chain: &ChainBuilder) -> Result<()> {
    node.wait("the chain, and sync's end", |status| {
        status.best_hash == chain.tip().hash && status.sync == SyncState::Synced
    })?;
    Ok(())
}

fn is_confirmed(node: &Node, payment: &Transaction) -> Result<bool> {
    Ok(node.api().account(&payment.from)?.nonce > payment.nonce)
}

struct Rewrite {
    honest: ChainBuilder,
    rewritten: ChainBuilder,
    /// The rewrite reverts this one.
    honest_payment: Transaction,
    /// Only the rewritten chain has this one, near its tip.
    later_payment: Transaction,
}

impl Rewrite {
    /// A miner `strength` times stronger replaces the last `blocks` blocks.
    fn new(blocks: u64, strength: u64) -> Self {
        let spec = ChainSpec { epoch_length: 4, epoch_lag: 1, half_life_ms: 1000, ..easy_spec() };
        let mut honest = ChainBuilder::new(&Params::new(spec).unwrap());
        let mut rewritten = honest.grow(FORK_HEIGHT).clone();
        let fork_work = honest.tip().total_work;
        let honest_payment = honest.payment(0, Address([1; 32]), 5);
        honest.push(vec![honest_payment.clone()]);
        honest.grow(blocks - 1);

        // Quick blocks raise the difficulty, and blocks on time keep it there.
        rewritten.set_miner(Address([2; 32])).set_spacing_ms(500);
        while rewritten.tip().header.difficulty < strength {
            rewritten.grow(1);
        }
        rewritten.set_spacing_ms(1000).grow(blocks);
        let later_payment = rewritten.payment(1, Address([3; 32]), 5);
        rewritten.push(vec![later_payment.clone()]);
        let [honest_work, rewritten_work] =
            [&honest, &rewritten].map(|chain| chain.tip().total_work - fork_work);
        assert!(rewritten_work >= u128::from(strength) * honest_work);
        Self { honest, rewritten, honest_payment, later_payment }
    }
}

fn every_node_returns_by_one_command(blocks: u64, strength: u64) -> Result<()> {
    let Rewrite { honest, rewritten, honest_payment, later_payment } =
        Rewrite::new(blocks, strength);
    let launch = || anyhow::Ok(Launch::new(honest.params())?.args([ALONE]));
    let rewriter = launch()?.holding(&rewritten)?.args(["--bootstrap"]).start()?;
    let mut host = launch()?.holding(&honest)?.joining(&rewriter).start()?;
    let mut second = launch()?.holding(&honest)?.joining(&rewriter).joining(&host).start()?;
    let pruned = launch()?.args([PRUNE]).joining(&rewriter).joining(&host).start()?;
    for node in [&host, &second, &pruned] {
        node.wait_tip(&rewritten.tip().hash)?;
    }
    pruned.wait("pruning past the fork", |status| status.earliest_body > FORK_HEIGHT + 1)?;
    assert!(!is_confirmed(&host, &honest_payment)?);

    let first_of_rewrite = pin_at(&rewritten, FORK_HEIGHT + 1).hash.to_string();
    let tips = chain_command(&host, &["tips", "--json"])?.json();
    assert_eq!(tips["tips"][1]["hash"], honest.tip().hash.to_string());
    assert_eq!(tips["tips"][1]["fork_height"], FORK_HEIGHT);
    assert_eq!(tips["tips"][1]["rival_hash"], first_of_rewrite);
    assert_mentions(chain_command(&host, &["tips"])?.ok(), &["side", &first_of_rewrite]);

    let excluded = chain_command(&host, &["exclude", &first_of_rewrite])?;
    assert_mentions(excluded.ok(), &[&honest.tip().hash.to_string()]);
    assert!(is_confirmed(&host, &honest_payment)?);
    assert_eq!(host.api().tips()?.tips[1].state, TipState::Excluded);
    let pin = checkpoint(pin_at(&honest, FORK_HEIGHT + blocks - 3));
    second.restart_with(&[ALONE, &pin, "--bootnodes", rewriter.address()])?;
    assert_eq!(second.api().tips()?.tips[1].state, TipState::Checkpoint);
    assert_mentions(chain_command(&pruned, &["exclude", &first_of_rewrite])?.ok(), &["replays"]);
    let newcomer = launch()?.args([SNAPSHOT, &pin]).joining(&rewriter).joining(&host).start()?;
    for node in [&host, &second, &pruned, &newcomer] {
        wait_synced_at(node, &honest)?;
    }
    newcomer.wait_log("joined from a snapshot")?;
    assert!(!newcomer.log().contains(&rewritten.tip().hash.to_string()));
    newcomer.wait_log("every block from genesis is verified")?;

    // The exclusion and the payment that it reverted outlast a kill.
    host.kill()?;
    host.restart()?;
    wait_synced_at(&host, &honest)?;
    let warnings = host.api().status()?.warnings;
    assert!(warnings.iter().all(|warning| warning.code != "lost_blocks"), "{warnings:?}");
    assert!(!is_confirmed(&host, &later_payment)?);
    assert_eq!(audit(host.launch())?, replayed(&honest)?);
    let next = mine_one(&host)?;
    for node in [&host, &pruned, &newcomer] {
        node.wait_tip(&next)?;
        assert!(is_confirmed(node, &later_payment)?);
    }

    for node in [&host, &second, &pruned, &newcomer] {
        let peers = node.api().peers()?;
        assert!(peers.banned.is_empty(), "{peers:?}");
        assert!(peers.peers.iter().any(|peer| peer.peer_id == rewriter.peer_id()), "{peers:?}");
    }
    // The rewriter's node hears that the others have less work than before.
    wait_until("the lighter claims", || {
        let peers = rewriter.api().peers().map(|peers| peers.peers).unwrap_or_default();
        peers.iter().any(|peer| peer.peer_id == pruned.peer_id() && peer.best_hash == next)
    })?;
    let reconsidered = chain_command(&host, &["reconsider", &first_of_rewrite])?;
    assert_mentions(reconsidered.ok(), &[&rewritten.tip().hash.to_string()]);
    Ok(())
}

#[test]
fn every_node_returns_from_a_rewrite_with_the_rewriter_still_connected() -> Result<()> {
    every_node_returns_by_one_command(110, 1000)
}

#[test]
#[ignore = "it mines ten million attempts"]
fn long_every_node_returns_from_a_thousandfold_rewrite_of_10_000_blocks() -> Result<()> {
    every_node_returns_by_one_command(10_000, 1000)
}

/// In Bitcoin ABC, peers on the other branch took the slots, and the node stood still.
#[test]
fn peers_on_the_other_branch_give_up_their_outbound_slots() -> Result<()> {
    let mut honest = ChainBuilder::new(&easy_params());
    let mut rewritten = honest.clone();
    honest.grow(3);
    rewritten.set_miner(Address([2; 32])).grow(6);
    // These dial nobody.
    let start = |chain: &ChainBuilder| {
        let node = Launch::new(chain.params())?.args([ALONE, "--bootstrap"]).start()?;
        submit(&node, chain.blocks())?;
        anyhow::Ok(node)
    };
    let mut honest_peer = start(&honest)?;
    honest_peer.stop()?;
    let others = (0..TARGET_OUTBOUND).map(|_| start(&rewritten)).collect::<Result<Vec<_>>>()?;
    let addresses: Vec<&str> = others.iter().chain([&honest_peer]).map(Node::address).collect();
    let launch = Launch::new(honest.params())?;
    fs::create_dir_all(launch.chain_folder())?;
    fs::write(launch.chain_folder().join("peers.txt"), addresses.join("\n"))?;
    let node = launch.start()?;
    node.wait("full slots", |status| status.peers == TARGET_OUTBOUND && status.height == 6)?;

    honest_peer.restart()?;
    chain_command(&node, &["exclude", &pin_at(&rewritten, 1).hash.to_string()])?.ok();
    wait_synced_at(&node, &honest)?;
    node.wait("room in the slots", |status| status.peers < TARGET_OUTBOUND)?;
    let peers = node.api().peers()?;
    assert!(peers.banned.is_empty(), "{peers:?}");
    for peer in &peers.peers {
        assert_eq!(peer.set_aside.is_none(), peer.peer_id == honest_peer.peer_id(), "{peers:?}");
    }
    Ok(())
}

#[test]
fn wrong_pins_are_named_and_lose_nothing() -> Result<()> {
    let mut ours = ChainBuilder::new(&easy_params());
    let mut other = ours.grow(FORK_HEIGHT).clone();
    ours.grow(10);
    other.set_miner(Address([2; 32])).grow(4);
    let launch = Launch::new(ours.params())?.holding(&ours)?.holding(&other)?;
    let [low, high] = [pin_at(&other, 7), pin_at(&ours, 12)];
    for rival in [high, pin_at(&ours, 7)] {
        let both = format!("--checkpoint={low},{rival}");
        refused(&launch, &[&both])?.fails(2, &[&low.to_string(), &rival.to_string()]);
    }
    refused(&launch, &["--checkpoint=7"])?.fails(2, &["--checkpoint", "colon"]);

    let mistyped = Pin { height: 12, hash: Hash([7; 32]) };
    let mut node = launch.args([ALONE, "--bootstrap", &checkpoint(mistyped)]).start()?;
    assert_mentions(&wait_warning(&node, "checkpoint")?, &[&mistyped.to_string()]);
    assert_ne!(node.api().status()?.sync, SyncState::Synced);
    let _peer = Launch::new(ours.params())?.args([ALONE]).joining(&node).start()?;
    node.wait("the cause", |status| {
        status.waiting_for.as_ref().is_some_and(|cause| cause.code == CauseCode::Checkpoint)
    })?;
    assert!(node.api().work(Some(&dev_address(0)), None).is_err());
    assert_eq!(node.api().status()?.best_hash, ours.tip().hash);

    node.restart_with(&[ALONE, "--bootstrap", &checkpoint(high)])?;
    wait_synced_at(&node, &ours)?;
    wait_cleared(&node, "checkpoint")?;
    let below_pin = pin_at(&ours, 9).hash.to_string();
    chain_command(&node, &["exclude", &below_pin])?.fails(1, &[&below_pin, &high.to_string()]);
    let genesis = ours.params().genesis().hash.to_string();
    chain_command(&node, &["exclude", &genesis])?.fails(1, &["genesis"]);
    chain_command(&node, &["reconsider", &mistyped.hash.to_string()])?.fails(1, &["neither"]);

    // `import` and `resync` say where a chain leaves the pins.
    let fresh = Launch::new(ours.params())?;
    let file = fresh.folder().join("chain.bin");
    ours.write_chain_file(&file)?;
    let imported = run(fresh.command().args([&checkpoint(low), "import"]).arg(&file))?;
    imported.fails(1, &["block 7 is refused with checkpoint", &low.hash.to_string()]);
    let resync = [&checkpoint(low), "resync", "--bootnodes", node.address()];
    run(fresh.command().args(resync))?.fails(1, &["lacks", &low.to_string()]);

    // A file of exclusions as an editor on Windows saves it, and one that is spoiled.
    let exclusions = node.launch().chain_folder().join("exclusions.txt");
    node.stop()?;
    fs::write(&exclusions, "# ours\nblock 9\n")?;
    refused(node.launch(), &[])?.fails(1, &["exclusions.txt", "line 2"]);
    fs::write(&exclusions, format!("\u{feff}{below_pin}  # the rewrite\r\n\r\n"))?;
    refused(node.launch(), &[&checkpoint(high)])?.fails(2, &[&below_pin, &high.to_string()]);
    node.restart_with(&[ALONE, "--bootstrap"])?;
    wait_synced_at(&node, &other)
}
