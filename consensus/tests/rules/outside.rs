//! Worked values from a second implementation, in `$ZPU_SHARED/vectors`.

use serde_json::{Value, json};
use zpu_consensus::*;

use crate::support::{Chain, LATE, code};

fn vectors(name: &str) -> Value {
    let folder = std::env::var("ZPU_SHARED").expect("ZPU_SHARED names the folder of the vectors");
    serde_json::from_slice(&std::fs::read(format!("{folder}/vectors/{name}.json")).unwrap())
        .unwrap()
}

fn bytes(value: &Value) -> Vec<u8> {
    hex::decode(value.as_str().unwrap()).unwrap()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().filter(|items| !items.is_empty()).unwrap()
}

fn example(vectors: &Value) -> Params {
    zpu_genesis::from_toml(vectors["example"]["spec_toml"].as_str().unwrap().as_bytes()).unwrap()
}

#[test]
#[ignore = "needs ZPU_SHARED"]
fn outside_keys_and_genesis_blocks_match() {
    let vectors = vectors("chain");
    let account = &vectors["dev_account_0"];
    let address = zpu_genesis::dev_key(0).address();
    let secret = SecretKey::from_bytes(&bytes(&account["secret"]).try_into().unwrap());
    assert_eq!(secret.address(), address);
    assert_eq!(bytes(&account["public"]), address.0);
    assert_eq!(account["address"], address.to_string());

    for (name, expected) in vectors["genesis"].as_object().unwrap() {
        let params = zpu_genesis::builtin(name).unwrap_or_else(|| example(&vectors));
        let genesis = params.genesis();
        let identity = Hash::tagged("zpu/genesis/", &[&bytes(&expected["spec_bytes"])]);
        assert_eq!(genesis.header.parent, identity, "{name}");
        assert_eq!(encode(&genesis.header), bytes(&expected["header"]), "{name}");
        assert_eq!(expected["hash"], genesis.hash.to_string(), "{name}");
    }
}

#[test]
#[ignore = "needs ZPU_SHARED"]
fn outside_testnet_difficulties_and_anchor_heights_match() {
    let vectors = vectors("chain");
    let params = zpu_genesis::builtin("testnet").unwrap();
    for case in items(&vectors["testnet_difficulty"]) {
        let number = |key: &str| case[key].as_u64().unwrap();
        let mut parent = Entry { due_ms: number("parent_due"), ..*params.genesis() };
        parent.header.timestamp_ms = number("parent_timestamp_ms");
        let difficulty = params.difficulty(&parent, number("timestamp_ms"));
        assert_eq!(case["difficulty"], difficulty.to_string(), "{case}");
    }
    for (height, anchor) in vectors["testnet_anchor_height"].as_object().unwrap() {
        assert_eq!(*anchor, params.anchor_height(height.parse().unwrap()));
    }
}

#[test]
#[ignore = "needs ZPU_SHARED"]
fn outside_example_chain_replays_and_each_invalid_block_gets_its_code() {
    let vectors = vectors("chain");
    let params = example(&vectors);
    let example = &vectors["example"];
    let mut chain = Chain::new((*params).clone());
    let mut hashes = vec![params.genesis().hash];
    for expected in items(&example["blocks"]) {
        let raw = bytes(&expected["raw"]);
        chain.accept(&raw, LATE).unwrap();
        let entry = chain.branch.last();
        let block = Block::decode(&raw).unwrap();
        let found = json!({
            "height": entry.height(),
            "hash": entry.hash,
            "difficulty": entry.header.difficulty,
            "due": entry.due_ms,
            "total_work": entry.total_work as u64,
            "anchor_height": hashes.iter().position(|hash| *hash == entry.anchor),
            "reward": params.reward(entry.height()),
            "transaction_ids": Transaction::ids(&block.transactions),
            "raw": hex::encode(encode(&block)),
        });
        assert_eq!(found, *expected);
        hashes.push(entry.hash);
    }
    let accounts = chain.accounts.iter().filter(|(_, it)| it.exists()).map(|(address, it)| {
        (address.to_string(), json!({ "balance": it.balance, "nonce": it.nonce }))
    });
    assert_eq!(Value::Object(accounts.collect()), example["final_accounts"]);

    for case in items(&example["invalid_next_blocks"]) {
        let verdict = code(chain.accept(&bytes(&case["raw"]), LATE));
        assert_eq!(case["error"], verdict, "{}", case["case"]);
    }
    chain.accept(&bytes(&example["valid_next_block"]), LATE).unwrap();
}

#[test]
#[ignore = "needs ZPU_SHARED"]
fn outside_chain_with_upgrades_replays_and_each_invalid_block_gets_its_code() {
    let vectors = vectors("upgrades");
    let params = zpu_genesis::from_toml(vectors["spec_toml"].as_str().unwrap().as_bytes()).unwrap();
    assert_eq!(vectors["genesis_hash"], params.genesis().hash.to_string());
    let mut chain = Chain::new((*params).clone());
    let mut refused = 0;
    for expected in items(&vectors["blocks"]) {
        for case in items(&vectors["invalid_blocks"]) {
            if case["height"] == expected["height"] {
                assert_eq!(case["error"], code(chain.accept(&bytes(&case["raw"]), LATE)), "{case}");
                refused += 1;
            }
        }
        chain.accept(&bytes(&expected["raw"]), LATE).unwrap();
        let entry = chain.branch.last();
        let found = json!({
            "height": entry.height(),
            "version": params.rules(entry.height()).version,
            "hash": entry.hash,
            "difficulty": entry.header.difficulty,
            "due": entry.due_ms,
            "reward": params.reward(entry.height()),
            "raw": expected["raw"],
        });
        assert_eq!(found, *expected);
    }
    assert_eq!(refused, items(&vectors["invalid_blocks"]).len());
}
