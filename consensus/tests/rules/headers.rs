//! The header rules, and their order.

use zpu_consensus::*;

use crate::support::{Chain, LATE, code, spec};

fn verdict_with(change: impl FnOnce(&mut Header)) -> &'static str {
    let chain = Chain::new(spec());
    let mut block = chain.block(Vec::new());
    change(&mut block.header);
    block.header = chain.seal(block.header, true);
    chain.verdict(&block)
}

#[test]
fn a_header_is_its_fields_in_order() {
    let header = Header {
        version: 1,
        height: 2,
        parent: Hash([3; 32]),
        tx_root: Hash([4; 32]),
        state_root: Hash([5; 32]),
        miner: Address([6; 32]),
        timestamp_ms: 7,
        difficulty: 8,
        nonce: 9,
    };
    let height = 2u64.to_le_bytes();
    let timestamp = 7u64.to_le_bytes();
    let difficulty = 8u64.to_le_bytes();
    let nonce = 9u64.to_le_bytes();
    let hashes = [[3; 32], [4; 32], [5; 32], [6; 32]].concat();
    let bytes = [&[1, 0, 0, 0][..], &height, &hashes, &timestamp, &difficulty, &nonce].concat();
    assert_eq!((encode(&header), Header::SIZE), (bytes.clone(), bytes.len()));
    assert_eq!(header.without_nonce(), bytes[..156]);
    assert_eq!(header.hash(), Hash::tagged("", &[b"zpu/header/", &bytes]));
}

#[test]
fn only_version_one_passes_and_a_higher_one_is_nobodys_fault() {
    let verdicts = [0, 1, 2].map(|version| verdict_with(|it| it.version = version));
    assert_eq!(verdicts, ["bad_version", "ok", "bad_version"]);
    // Four bytes are enough, whatever follows.
    let mut chain = Chain::new(spec());
    let fault = |version: u32| chain.accept(&version.to_le_bytes(), LATE).unwrap_err().fault();
    assert_eq!([0, 1, 2].map(fault), [Fault::Block, Fault::Sender, Fault::None]);
}

#[test]
fn a_block_with_a_byte_too_few_or_too_many_is_malformed() {
    let chain = Chain::new(spec());
    let bytes = encode(&chain.block(vec![chain.pay(0, Address([1; 32]), 1, 1, 0)]));
    assert_eq!(code(Block::decode(&bytes)), "ok");
    for length in 0..bytes.len() {
        assert_eq!(code(Block::decode(&bytes[..length])), "malformed", "{length} bytes");
    }
    assert_eq!(code(Block::decode(&[&bytes[..], &[0]].concat())), "malformed");
    for (at, replacement) in [(168, &[1][..]), (164, &[0xff; 4])] {
        let mut bytes = bytes.clone();
        bytes[at..at + replacement.len()].copy_from_slice(replacement);
        assert_eq!(code(Block::decode(&bytes)), "malformed");
    }
}

#[test]
fn the_height_is_the_parents_plus_one() {
    let verdicts = [0, 1, 2, u64::MAX].map(|height| verdict_with(|it| it.height = height));
    assert_eq!(verdicts, ["bad_height", "ok", "bad_height", "bad_height"]);
}

#[test]
fn the_timestamp_is_above_the_parents_and_below_two_to_the_48() {
    let parent = spec().genesis_timestamp_ms;
    let verdicts = [parent, parent + 1, (1 << 48) - 1, 1 << 48, u64::MAX]
        .map(|timestamp| verdict_with(|it| it.timestamp_ms = timestamp));
    assert_eq!(verdicts, ["bad_timestamp", "ok", "ok", "bad_timestamp", "bad_timestamp"]);
}

#[test]
fn the_difficulty_is_exactly_the_computed_one() {
    let verdicts = [0, 1, 2, 3].map(|difficulty| verdict_with(|it| it.difficulty = difficulty));
    assert_eq!(verdicts, ["bad_difficulty", "bad_difficulty", "ok", "bad_difficulty"]);
}

#[test]
fn a_block_is_early_until_the_clock_is_within_the_limit() {
    let chain = Chain::new(spec());
    let header = chain.block(Vec::new()).header;
    let first_moment = header.timestamp_ms - u64::from(chain.params.max_future_ms);
    let error = chain.proven(&header, first_moment - 1).unwrap_err();
    assert_eq!((error.fault(), error), (Fault::None, RuleError::TooEarly { wait_ms: 1 }));
    assert_eq!(code(chain.proven(&header, first_moment)), "ok");
}

#[test]
fn a_batch_of_proofs_gets_the_verdicts_of_the_scalar_function() {
    let chain = Chain::new(spec());
    let params = &chain.params;
    let header = chain.block(Vec::new()).header;
    let link = |nonce| chain.branch.clone().extend(params, &Header { nonce, ..header }, LATE);
    let linked: Vec<_> = (0..64).map(|nonce| link(nonce).unwrap()).collect();
    let seed = zpu_pow::epoch_seed(&params.genesis().hash.0, &params.pow_profile);
    let scalar = zpu_pow::scalar::Epoch::new(params.pow_profile, seed);
    // At difficulty 2 a digest wins if its top bit is clear.
    let wins = |it: &Linked| scalar.digest(&it.header.attempt())[0] < 0x80;
    let expected: Vec<_> =
        linked.iter().map(|it| if wins(it) { "ok" } else { "bad_pow" }).collect();
    let verdicts = prove(params, &chain.epoch(&params.genesis().hash), &linked);
    assert_eq!(Vec::from_iter(verdicts.into_iter().map(code)), expected);
    assert!(expected.contains(&"ok") && expected.contains(&"bad_pow"));
}

#[test]
fn the_first_broken_rule_gives_the_code_and_the_branch_stays() {
    let mut chain = Chain::new(spec());
    let good = chain.block(Vec::new());
    let mut block = good.clone();
    let now = block.header.timestamp_ms;
    // From the last rule to the first, each break hides all those before it.
    block.transactions.push(chain.pay(0, Address([1; 32]), 1, 1, 0));
    assert_eq!(chain.verdict(&block), "bad_tx_root");
    block.header = chain.seal(block.header, false);
    assert_eq!(chain.verdict(&block), "bad_pow");
    type Break = fn(&mut Header);
    let breaks: [(Break, _); 5] = [
        (|it| it.timestamp_ms += 1 << 20, "too_early"),
        (|it| it.difficulty += 1, "bad_difficulty"),
        (|it| it.timestamp_ms = 1 << 48, "bad_timestamp"),
        (|it| it.height += 1, "bad_height"),
        (|it| it.parent.0[31] ^= 1, "unknown_parent"),
    ];
    for (change, expected) in breaks {
        change(&mut block.header);
        block.header = chain.seal(block.header, false);
        assert_eq!(code(chain.accept(&encode(&block), now)), expected);
        assert_eq!(code(chain.branch.extend(&chain.params, &block.header, now)), expected);
    }
    let mut bytes = [encode(&block), vec![0]].concat();
    assert_eq!(code(chain.accept(&bytes, now)), "malformed");
    bytes[0] = 2;
    assert_eq!(code(chain.accept(&bytes, now)), "bad_version");
    assert_eq!(chain.verdict(&good), "ok");
}

#[test]
fn work_sums_from_genesis_and_a_tie_does_not_outweigh() {
    let mut chain = Chain::new(spec());
    let mut rival = chain.clone();
    chain.mine(Vec::new());
    rival.mine(vec![rival.pay(0, Address([1; 32]), 1, 1, 0)]);
    let ours = chain.branch.last();
    let theirs = *rival.branch.last();
    assert_eq!(ours.total_work, 4);
    assert!(!theirs.outweighs(ours) && !ours.outweighs(&theirs));
    assert!(Entry { total_work: 5, ..theirs }.outweighs(ours));
}
