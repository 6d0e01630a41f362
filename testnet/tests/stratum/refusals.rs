//! Nodes that give good work, and refuse what comes of it.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use anyhow::Result;
use serde_json::{Value, json};
use zpu_testnet::Node;

use crate::{
    process::stratum_launch,
    proxy::{Proxy, Reply},
    rigs::rig,
};

/// The URL of a way to the node's Stratum, for one connection, that refuses every share itself.
fn refusing_stratum(node: &Node) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("stratum+tcp://{}", listener.local_addr()?);
    let mut to_node = TcpStream::connect(node.stratum().trim_start_matches("stratum+tcp://"))?;
    thread::spawn(move || {
        let (from_rig, _) = listener.accept()?;
        let to_rig = Arc::new(Mutex::new(from_rig.try_clone()?));
        let from_node = BufReader::new(to_node.try_clone()?);
        let passed_on = to_rig.clone();
        thread::spawn(move || {
            from_node.lines().try_for_each(|line| {
                let line = line?;
                writeln!(passed_on.lock().unwrap(), "{line}")
            })
        });
        for line in BufReader::new(from_rig).lines() {
            let request: Value = serde_json::from_str(&line?)?;
            if request["method"] == "mining.submit" {
                let refusal = json!({ "id": request["id"], "error": [20, "no room", null] });
                writeln!(to_rig.lock().unwrap(), "{refusal}")?;
            } else {
                writeln!(to_node, "{request}")?;
            }
        }
        anyhow::Ok(())
    });
    Ok(url)
}

#[test]
fn a_rig_goes_to_its_spare_when_its_shares_are_refused() -> Result<()> {
    let node = stratum_launch(1 << 40)?.start()?;
    let miner = rig(&format!("{},{}", refusing_stratum(&node)?, node.stratum()), &[])?;
    let figures = miner.wait_stats("the spare's shares", |it| it["shares"]["valid"] != 0)?;
    assert_eq!(figures["node"], node.stratum());
    assert_eq!(figures["nodes"][0]["state"], "refusing shares");
    assert!(figures["warnings"].to_string().contains("is refusing shares: no room"));
    Ok(())
}

#[test]
fn a_refused_block_sends_a_rig_to_its_spare_or_makes_it_pause() -> Result<()> {
    let node = stratum_launch(256)?.start()?;
    let read_only = Proxy::start(&node, |request| {
        if request.method == "POST" {
            return Ok(Reply { status: 403, json: "no posts".into() });
        }
        request.forward()
    })?;
    let both = format!("{},{}", read_only.url(), node.api().url());
    let result = rig(&both, &["--max-blocks=2"])?.result(0)?;
    assert!(result["accepted"] == 2 && result["rejected"] != 0, "{result}");

    let alone = rig(read_only.url(), &[])?;
    alone.wait_log(&format!("waiting: {} is refusing blocks", read_only.url()))?;
    assert!(alone.log().contains("403 Forbidden"));
    Ok(())
}
