//! A spec that is accepted is the same chain when written again, and its rules do not panic.

#![no_main]

use zpu_consensus::{Branch, Header};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let params = match zpu_genesis::from_toml(bytes) {
        Ok(params) => params,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    let again = zpu_genesis::from_toml(zpu_genesis::to_toml(&params).as_bytes()).unwrap();
    assert_eq!(again.genesis(), params.genesis());

    assert!(params.reward(u64::MAX) <= params.reward(1));
    let mut branch = Branch::genesis(&params);
    for height in 1..=4 {
        let parent = *branch.last();
        let timestamp_ms = parent.header.timestamp_ms + 1;
        let difficulty = params.difficulty(&parent, timestamp_ms);
        assert!(difficulty >= params.base_difficulty);
        let header =
            Header { height, parent: parent.hash, timestamp_ms, difficulty, ..parent.header };
        let linked = branch.extend(&params, &header, u64::MAX).is_ok();
        assert_eq!(linked, timestamp_ms < 1 << 48);
    }
});
