//! Every reason that a bootnode is not joined is said, once and rightly.

use std::{fs, io::Write, net::TcpListener};

use zpu_testnet::{Launch, Node, easy_params};

use crate::support::*;

fn joining(address: &str) -> Result<Node> {
    Launch::new(&easy_params())?.args(["--bootnodes", address]).start()
}

#[test]
fn a_copied_peer_key_is_named_and_a_node_that_is_its_own_bootnode_is_not() -> Result<()> {
    let mut original = Launch::new(&easy_params())?.start()?;
    let copy = Launch::new(&easy_params())?.joining(&original);
    fs::create_dir(copy.chain_folder())?;
    fs::copy(
        original.launch().chain_folder().join("peer.key"),
        copy.chain_folder().join("peer.key"),
    )?;
    let copy = copy.start()?;
    assert_mentions(&wait_warning(&copy, "bootnode")?, &["this node's peer id", "peer.key"]);

    let own = original.address().to_owned();
    original.restart_with(&["--bootnodes", &own])?;
    original.wait_log("is this node")?;
    assert!(!original.log().contains("cannot join"), "{}", original.log());
    Ok(())
}

#[test]
fn what_answers_in_place_of_a_node_is_named_once() -> Result<()> {
    let other = Launch::new(&easy_params())?.start()?;
    let node = joining(other.api().url().trim_start_matches("http://"))?;
    assert_mentions(&wait_warning(&node, "bootnode")?, &["an HTTP server answered", "peer port"]);

    let listener = TcpListener::bind("127.0.0.1:0")?;
    let node = joining(&listener.local_addr()?.to_string())?;
    // Three dials, each with its second look.
    for stream in listener.incoming().take(6) {
        let mut stream = stream?;
        stream.write_all(b"SSH-2.0-Test\r\n")?;
        stream.shutdown(std::net::Shutdown::Write)?;
        std::io::copy(&mut stream, &mut std::io::sink()).ok();
    }
    assert_eq!(node.log().matches("it said \"SSH-2.0-Test\"").count(), 1, "{}", node.log());
    Ok(())
}

#[test]
fn the_warning_clears_once_the_bootnode_is_joined() -> Result<()> {
    let mut bootnode = Launch::new(&easy_params())?.start()?;
    bootnode.stop()?;
    let node = joining(bootnode.address())?;
    assert_mentions(&wait_warning(&node, "bootnode")?, &["refused"]);
    bootnode.restart()?;
    wait_cleared(&node, "bootnode")
}

#[test]
fn an_external_address_that_is_the_listening_one_is_listed_once() -> Result<()> {
    let mut node = Launch::new(&easy_params())?.start()?;
    let mut before = node.addresses().to_vec();
    let own = format!("127.0.0.1:{}", node.port());
    let with_id = node.address().to_owned();
    node.restart_with(&["--external-address", &own, "--external-address", &with_id])?;
    let mut listed = node.api().status()?.listen_addrs;
    listed.sort();
    before.sort();
    assert_eq!(listed, before);
    Ok(())
}
