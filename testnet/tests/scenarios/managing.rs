//! Adding, dropping and banning peers by hand.

use zpu_testnet::{Launch, Node, command, easy_params, wait_until};

use crate::support::*;

fn peers(node: &Node, words: &[&str]) -> Result<Ran> {
    run(command("zpu-cli").args(["--node", node.api().url(), "peers"]).args(words))
}

fn lone() -> Result<Node> {
    Launch::new(&easy_params())?.args(["--no-discovery"]).start()
}

#[test]
fn an_added_peer_is_kept_until_it_is_dropped_and_a_failed_dial_says_why() -> Result<()> {
    let node = lone()?;
    let mut other = lone()?;
    peers(&node, &["add", other.address()])?.ok();
    node.wait("the added peer", |status| status.peers == 1)?;
    other.stop()?;
    wait_until("the reason", || peers(&node, &[]).is_ok_and(|ran| ran.ok().contains("refused")))?;
    other.restart()?;
    node.wait("the added peer again", |status| status.peers == 1)?;

    peers(&node, &["drop", other.peer_id()])?.ok();
    other.wait("the end of the connection", |status| status.peers == 0)?;
    peers(&node, &["drop", other.peer_id()])?.fails(1, &["neither connected nor added"]);
    peers(&node, &["add", "localhost"])?.fails(1, &["no port"]);
    Ok(())
}

#[test]
fn a_ban_outlasts_a_kill_and_ends_when_lifted() -> Result<()> {
    let mut node = lone()?;
    let other = Launch::new(&easy_params())?.joining(&node).start()?;
    node.wait("a peer", |status| status.peers == 1)?;
    peers(&node, &["ban", "127.0.0.1"])?.fails(1, &["loopback"]);
    for target in ["2001:db8::7", other.peer_id()] {
        peers(&node, &["ban", target, "--seconds", "9000"])?.ok();
    }
    node.kill()?;
    node.restart()?;
    assert_mentions(peers(&node, &[])?.ok(), &["no peers", "banned 2001:db8::", other.peer_id()]);
    wait_warning(&other, "bootnode")?;

    peers(&node, &["unban", other.peer_id()])?.ok();
    node.wait("the peer again", |status| status.peers == 1)?;
    peers(&node, &["unban", other.peer_id()])?.fails(1, &["not banned"]);
    Ok(())
}
