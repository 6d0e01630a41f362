//! SIGKILLs in the middle of work. A kill counts only if the database shows that it was.

use std::{fs, thread, time::Duration};

use anyhow::bail;
use zpu_consensus::Hash;
use zpu_storage::Reorganisation;
use zpu_testnet::{Launch, PATIENCE, easy_params, wait_for};

use crate::support::*;

/// Small commits give a kill many different places to land.
const SMALL_COMMITS: [&str; 2] = ["--commit-memory", "16384"];

/// Calls `round` until it has reported `wanted` kills that landed mid-work.
fn until_landed(
    wanted: usize,
    mut round: impl FnMut(Duration) -> Result<Option<u64>>,
) -> Result<()> {
    let mut heights = Vec::new();
    for rounds in 1..=10 * wanted {
        heights.extend(round(Duration::from_micros(fastrand::u64(..20_000)))?);
        if heights.len() == wanted {
            println!("{wanted} of {rounds} kills landed mid-work, at heights {heights:?}");
            return Ok(());
        }
    }
    bail!("only {} kills landed mid-work", heights.len())
}

/// The tip's height and hash, and the unfinished reorganisation.
fn position(launch: &Launch) -> Result<(u64, Hash, Option<Reorganisation>)> {
    inspect(launch, |view| Ok((view.tip().height(), view.tip().hash, view.reorganisation()?)))
}

fn kills_in_sync(wanted: usize) -> Result<()> {
    let chain = busy_chain(&easy_params(), 4000, 4);
    let source = node_with(&chain)?;
    let expected = audit(source.launch())?;
    let victim = Launch::new(chain.params())?.joining(&source).args(SMALL_COMMITS);
    until_landed(wanted, |delay| {
        let mut node = victim.clone().start()?;
        let reopened = node.api().status()?.height;
        let target = chain.tip().height();
        let seen = node.wait_height(target.min(reopened + 1))?.height;
        thread::sleep(delay);
        node.kill()?;
        let (height, ..) = position(&victim)?;
        let audit = audit(&victim)?;
        assert!(height >= seen, "blocks that the API had shown are lost");
        if height == target {
            assert_eq!(audit, expected);
            fs::remove_dir_all(database(&victim))?;
        }
        Ok(if height < target { Some(height) } else { None })
    })?;
    let node = victim.start()?;
    node.wait_tip(&chain.tip().hash)?;
    assert_eq!(audit(node.launch())?, expected);
    Ok(())
}

fn kills_in_reorganisation(wanted: usize) -> Result<()> {
    let mut old = busy_chain(&easy_params(), 5, 2);
    let mut new = old.clone();
    grow_busy(&mut old, 1500, 3, 2);
    grow_busy(&mut new, 1510, 3, 3);
    let source = node_with(&new)?;
    let template = Launch::new(old.params())?.holding(&old)?;
    let expected = audit(source.launch())?;
    let victim = Launch::new(old.params())?.joining(&source).args(SMALL_COMMITS);
    copy_folder(&database(&template), &database(&victim))?;
    until_landed(wanted, |delay| {
        let (_, before, _) = position(&victim)?;
        let mut node = victim.clone().spawn()?;
        // A node that is opening its database moves files about, so a look may fail.
        let moved = || Ok(position(&victim).ok().filter(|(_, tip, _)| *tip != before));
        wait_for("the tip to move", PATIENCE, moved).map_err(|it| it.context(node.log_ending()))?;
        thread::sleep(delay);
        node.kill()?;
        let (height, tip, unfinished) = position(&victim)?;
        let audit = audit(&victim)?;
        if tip == new.tip().hash {
            assert_eq!(audit, expected);
            copy_folder(&database(&template), &database(&victim))?;
        }
        Ok(unfinished.filter(|_| tip != new.tip().hash).map(|_| height))
    })?;

    // The last kill left a reorganisation, which needs no peer to finish.
    let (_, _, unfinished) = position(&victim)?;
    let mut source = source;
    source.stop()?;
    let node = victim.start()?;
    let heavier = node.wait("the heavier branch", |it| it.total_work > old.tip().total_work)?;
    assert_eq!(heavier.best_hash, new.blocks()[heavier.height as usize - 1].header.hash());
    assert_eq!(unfinished.map(|it| it.from), Some(old.tip().hash));
    source.restart()?;
    node.wait_tip(&new.tip().hash)?;
    assert_eq!(audit(node.launch())?, expected);
    Ok(())
}

fn kills_in_mining(wanted: usize) -> Result<()> {
    let victim = Launch::new(&easy_params())?.args(["--bootstrap"]).mining(0);
    until_landed(wanted, |delay| {
        let mut node = victim.clone().start()?;
        let seen = node.wait_height(node.api().status()?.height + 2)?;
        thread::sleep(delay);
        node.kill()?;
        audit(&victim)?;
        let kept = inspect(&victim, |view| Ok(view.best_entry(seen.height)?.hash))?;
        assert_eq!(kept, seen.best_hash, "a mined block is lost");
        let (height, ..) = position(&victim)?;
        Ok(if seen.mining && height > seen.height { Some(height) } else { None })
    })?;
    let fresh = Launch::new(victim.params())?;
    let file = victim.folder().join("chain.bin");
    run(victim.command().arg("export").arg(&file))?.ok();
    run(fresh.command().arg("import").arg(&file))?.ok();
    assert_eq!(audit(&victim)?, audit(&fresh)?);
    Ok(())
}

#[test]
fn twenty_kills_in_sync_end_equal_to_a_replay() -> Result<()> {
    kills_in_sync(20)
}

#[test]
fn twenty_kills_in_a_deep_reorganisation_end_equal_to_a_replay() -> Result<()> {
    kills_in_reorganisation(20)
}

#[test]
fn ten_kills_in_mining_end_equal_to_a_replay() -> Result<()> {
    kills_in_mining(10)
}

#[test]
#[ignore = "takes minutes"]
fn long_200_kills_end_equal_to_a_replay() -> Result<()> {
    kills_in_sync(80)?;
    kills_in_reorganisation(80)?;
    kills_in_mining(40)
}
