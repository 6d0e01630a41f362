//! A spec that is accepted is the same chain when written again, and its rules do not panic.

#![no_main]

use zpu_consensus::{Branch, Header, Rules};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let params = match zpu_genesis::from_toml(bytes) {
        Ok(params) => params,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    let again = zpu_genesis::from_toml(zpu_genesis::to_toml(&params).as_bytes()).unwrap();
    assert_eq!(again, params);

    assert!(params.supply(u64::MAX) >= params.supply(0) + u128::from(params.reward(1)));
    let mut branch = Branch::genesis(&params);
    for height in 1..=4 {
        let parent = *branch.last();
        let timestamp_ms = parent.header.timestamp_ms + 1;
        let difficulty = params.difficulty(&parent, timestamp_ms);
        let Rules { version, base_difficulty, .. } = params.rules(height);
        assert!(difficulty >= base_difficulty);
        let header = Header {
            version,
            height,
            parent: parent.hash,
            timestamp_ms,
            difficulty,
            ..parent.header
        };
        let linked = branch.extend(&params, &header, u64::MAX).is_ok();
        assert_eq!(linked, timestamp_ms < 1 << 48);
    }
});
