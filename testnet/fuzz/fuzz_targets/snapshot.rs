//! A snapshot's message that decodes is within its limits, and its headers shorten to the same.

#![no_main]

use std::sync::LazyLock;

use zpu_consensus::{Branch, Params, encode};
use zpu_fuzz::wire::snapshots::{Answer, BriefHeaders, Question};

static PARAMS: LazyLock<Params> = LazyLock::new(|| zpu_genesis::builtin("dev").unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(question) = Question::decode(bytes) {
        assert!(bytes.starts_with(&encode(&question)));
    }
    let Ok(answer) = Answer::decode(bytes) else { return };
    assert!(bytes.starts_with(&encode(&answer)));
    let link = |brief: &BriefHeaders| brief.link(&PARAMS, &mut Branch::genesis(&PARAMS), u64::MAX);
    if let Answer::Headers(brief) = answer
        && let Ok(linked) = link(&brief)
    {
        let entries = Vec::from_iter(linked.iter().map(|linked| **linked));
        assert_eq!(link(&BriefHeaders::new(PARAMS.genesis(), &entries)), Ok(linked));
    }
});
