//! `mining pause` and `mining resume`.

use std::time::Duration;

use anyhow::Result;
use zpu_testnet::{Launch, easy_params, wait_until};

use crate::process::{Cli, regtest};

#[test]
fn a_paused_node_finds_no_block_until_it_is_resumed() -> Result<()> {
    let node = Launch::new(&easy_params())?.args(["--bootstrap"]).mining(0).start()?;
    node.wait_height(3)?;
    assert_eq!(Cli::json(&node, &["mining", "pause"])?["paused"], true);
    node.wait("the workers to rest", |status| !status.mining)?;
    assert!(Cli::text(&node, &["status"])?.contains("paused"));
    // A block that was found before the pause may still be on its way. On this chain, a worker
    // that went on would find many in a second.
    let height = || node.api().status().map(|status| status.height).ok();
    wait_until("a second without a block", || {
        let before = height();
        std::thread::sleep(Duration::from_secs(1));
        before.is_some() && height() == before
    })?;

    let paused_at = node.api().status()?.height;
    assert_eq!(Cli::json(&node, &["mining", "resume"])?["paused"], false);
    node.wait_height(paused_at + 3)?;
    Ok(())
}

#[test]
fn a_node_without_workers_has_none_to_pause() -> Result<()> {
    let node = regtest()?;
    Cli::start(&node, &["mining", "pause"])?.fails("--mine")
}
