//! The invalid blocks of `$ZPU_SHARED/vectors/chain.json`, each from a peer of its own.

use anyhow::{Context, Result};
use serde_json::Value;
use zpu_consensus::{Block, Transaction, encode};
use zpu_p2p::{CompactBlock, wire::Topic};
use zpu_testnet::{Launch, wait_until};

use crate::peer::Peer;

fn bytes(value: &Value) -> Result<Vec<u8>> {
    Ok(hex::decode(value.as_str().context("hex")?)?)
}

#[test]
#[ignore = "needs ZPU_SHARED"]
fn outside_each_invalid_block_from_a_peer_gets_its_code_and_changes_nothing() -> Result<()> {
    let file = format!("{}/vectors/chain.json", std::env::var("ZPU_SHARED")?);
    let example = serde_json::from_slice::<Value>(&std::fs::read(file)?)?["example"].take();
    let params = zpu_genesis::from_toml(example["spec_toml"].as_str().context("spec")?.as_bytes())?;
    let raws =
        example["blocks"].as_array().context("blocks")?.iter().map(|block| bytes(&block["raw"]));
    let mut blocks = raws.map(|raw| Ok(Block::decode(&raw?)?)).collect::<Result<Vec<_>>>()?;

    let node = Launch::new(&params)?.args(["--log-level", "debug"]).start()?;
    let honest = Peer::joining(&node, Some)?;
    honest.offer(&blocks);
    let before = node.wait_height(blocks.len() as u64)?;

    for case in example["invalid_next_blocks"].as_array().context("cases")? {
        let raw = bytes(&case["raw"])?;
        let peer = Peer::joining(&node, Some)?;
        // Read loosely, so that a wrong version and bytes left over reach the node.
        let mut rest = &raw[..];
        let block: Block = borsh::BorshDeserialize::deserialize(&mut rest)?;
        let compact = CompactBlock::new(block.header, &Transaction::ids(&block.transactions));
        let payload = [&encode(&compact), rest].concat();
        peer.hold(std::slice::from_ref(&block));
        let announce = || peer.network.publish(Topic::Blocks, payload.clone());

        let blameless = match case["error"].as_str() {
            Some("unknown_parent") => Some(format!("{} is not known", block.header.parent)),
            Some("bad_version") => Some(format!("has version {}", block.header.version)),
            _ => None,
        };
        if let Some(text) = blameless {
            wait_until(&text, || {
                announce();
                node.log().contains(&text)
            })?;
            let bans = node.api().peers()?.banned;
            assert!(bans.iter().all(|ban| ban.peer_id != peer.id().to_string()), "{bans:?}");
        } else {
            let code = peer.banned_for(&node, announce).context(case["case"].to_string())?;
            assert_eq!(case["error"], code, "{}", case["case"]);
        }
        let now = node.api().status()?;
        assert_eq!(now.best_hash, before.best_hash);
        assert_eq!(now.state_root, before.state_root);
    }
    for (address, expected) in example["final_accounts"].as_object().context("accounts")? {
        let account = node.api().account(&address.parse()?)?;
        assert!(expected["balance"] == account.balance && expected["nonce"] == account.nonce);
    }

    let valid = Block::decode(&bytes(&example["valid_next_block"])?)?;
    blocks.push(valid.clone());
    honest.offer(&blocks);
    node.wait_tip(&valid.header.hash()).map(drop)
}
