//! Reading and writing chain files.

use zpu_consensus::{Block, Hash, Header, Transaction, encode};
use zpu_storage::chain_file::{ReadError, Reader, write_block, write_start};

use crate::support::{MINER, params};

const GENESIS: Hash = Hash([7; 32]);

fn block(transactions: usize) -> Block {
    let from = MINER;
    let to = MINER;
    let signature = [1; 64];
    let transaction = Transaction { from, to, amount: 1, fee: 2, nonce: 3, signature };
    let header = Header { height: 1, ..params().genesis().header };
    Block { header, transactions: vec![transaction; transactions] }
}

fn write(genesis: &Hash, blocks: &[Block]) -> Vec<u8> {
    let mut file = Vec::new();
    write_start(&mut file, genesis).unwrap();
    for block in blocks.iter() {
        write_block(&mut file, block).unwrap();
    }
    file
}

fn read(file: &[u8]) -> Result<Vec<Block>, ReadError> {
    let mut reader = Reader::new(file, &GENESIS)?;
    std::iter::from_fn(|| reader.next_block().transpose()).collect()
}

#[test]
fn a_file_is_the_magic_the_genesis_and_blocks_after_their_lengths() {
    let expected = [b"ZPUBLKS1", &GENESIS.0[..], &[65, 1, 0, 0], &encode(&block(1))].concat();
    assert_eq!(write(&GENESIS, &[block(1)]), expected);
    let blocks = [0, 1, Block::MAX_TRANSACTIONS].map(block);
    assert_eq!(read(&write(&GENESIS, &blocks)).unwrap(), blocks);
}

#[test]
fn a_file_cut_anywhere_but_between_blocks_is_an_error() {
    let file = write(&GENESIS, &[block(0), block(1)]);
    for length in 0..file.len() {
        match (length, read(&file[..length])) {
            (..40, Err(ReadError::Magic)) => {}
            (40 | 212, blocks) => assert_eq!(blocks.unwrap().len(), length / 212),
            (41.., Err(error)) => assert!(error.to_string().contains("ends inside"), "{error}"),
            (_, other) => panic!("{length} bytes gave {other:?}"),
        }
    }
}

#[test]
fn another_chain_a_huge_length_and_a_newer_version_are_named() {
    let error = |file: Vec<u8>| read(&file).unwrap_err().to_string();
    let other = error(write(&Hash::ZERO, &[]));
    assert!(other.contains(&Hash::ZERO.to_string()) && other.contains(&GENESIS.to_string()));
    assert!(error(write(&GENESIS, &[block(Block::MAX_TRANSACTIONS + 1)])).contains("its length"));
    assert!(error([write(&GENESIS, &[]), vec![4, 0, 0, 0, 2, 0, 0, 0]].concat()).contains("n 2"));
}

#[test]
#[ignore = "needs ZPU_SHARED"]
fn outside_example_chain_file_has_the_stated_hash() {
    let folder = std::env::var("ZPU_SHARED").expect("ZPU_SHARED names the folder of the vectors");
    let json = std::fs::read(format!("{folder}/vectors/chain.json")).unwrap();
    let vectors: serde_json::Value = serde_json::from_slice(&json).unwrap();
    let decode = |block: &serde_json::Value| {
        Block::decode(&hex::decode(block["raw"].as_str().unwrap()).unwrap()).unwrap()
    };
    let blocks =
        Vec::from_iter(vectors["example"]["blocks"].as_array().unwrap().iter().map(decode));
    let file = write(&blocks[0].header.parent, &blocks);
    assert_eq!(vectors["example"]["chain_file_sha3_256"], Hash::tagged("", &[&file]).to_string());
}
