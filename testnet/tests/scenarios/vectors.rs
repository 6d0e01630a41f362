//! The example chain of a second implementation, in `$ZPU_SHARED/vectors/chain.json`.

use std::{env, fs, path::Path};

use anyhow::Context;
use serde_json::Value;
use zpu_api::{BlockStatus, ErrorCode};
use zpu_consensus::Hash;
use zpu_testnet::Launch;

use crate::support::*;

fn example() -> Result<(Value, Launch)> {
    let folder = env::var_os("ZPU_SHARED").context("ZPU_SHARED is not set")?;
    let bytes = fs::read(Path::new(&folder).join("vectors/chain.json"))?;
    let example = serde_json::from_slice::<Value>(&bytes)?["example"].take();
    let params = zpu_genesis::from_toml(example["spec_toml"].as_str().unwrap().as_bytes())?;
    Ok((example, Launch::new(&params)?))
}

fn bytes(hex: &Value) -> Vec<u8> {
    hex::decode(hex.as_str().unwrap()).unwrap()
}

#[test]
#[ignore = "needs ZPU_SHARED"]
fn outside_each_invalid_block_is_refused_with_its_code_and_changes_nothing() -> Result<()> {
    let (example, launch) = example()?;
    let node = launch.start()?;
    for block in example["blocks"].as_array().unwrap() {
        let receipt = node.api().submit_block(bytes(&block["raw"]))?;
        assert_eq!(block["hash"], receipt.hash.to_string());
    }
    let tip = node.api().status()?.best_hash;
    let before = audit(node.launch())?;
    let cases = example["invalid_next_blocks"].as_array().unwrap();
    assert!(cases.len() >= 20);
    // The second time round, the node may know the block already.
    for case in cases.iter().chain(cases) {
        let refusal = node.api().submit_block(bytes(&case["raw"])).unwrap_err();
        let expected = case["error"].as_str().map(ErrorCode::from);
        assert_eq!(refusal.code(), expected.as_ref(), "{}", case["case"]);
        assert_eq!(node.api().status()?.best_hash, tip);
    }
    assert_eq!(audit(node.launch())?, before);
    for (address, expected) in example["final_accounts"].as_object().unwrap() {
        let account = node.api().account(&address.parse()?)?;
        assert_eq!(account.balance.to_string(), expected["balance"].to_string().trim_matches('"'));
        assert_eq!(expected["nonce"], account.nonce);
    }
    let receipt = node.api().submit_block(bytes(&example["valid_next_block"]))?;
    assert_eq!(receipt.status, BlockStatus::Tip);
    Ok(())
}

#[test]
#[ignore = "needs ZPU_SHARED"]
fn outside_the_example_chain_imports_and_exports_to_the_published_hash() -> Result<()> {
    let (example, launch) = example()?;
    let blocks = example["blocks"].as_array().unwrap();
    let mut file = [b"ZPUBLKS1", &launch.params().genesis().hash.0[..]].concat();
    for raw in blocks.iter().map(|block| bytes(&block["raw"])) {
        file.extend((raw.len() as u32).to_le_bytes().into_iter().chain(raw));
    }
    let input = launch.folder().join("in.bin");
    let output = launch.folder().join("out.bin");
    fs::write(&input, file)?;
    let imported = run(launch.command().args(["import", "--json"]).arg(input))?.json();
    assert_eq!(imported["best_hash"], blocks[blocks.len() - 1]["hash"]);
    run(launch.command().arg("export").arg(&output))?.ok();
    assert_eq!(example["chain_file_sha3_256"], Hash::tagged("", &[&fs::read(output)?]).to_string());
    Ok(())
}
