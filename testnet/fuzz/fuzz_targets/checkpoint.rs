//! A checkpoint that decodes reads back the same, and is ordered strictly against another.

#![no_main]

use zpu_consensus::{Address, Checkpoint, encode};
use zpu_fuzz::{GENESIS, wire::checkpoints::LatestCheckpoint};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(message) = LatestCheckpoint::decode(bytes) {
        assert!(bytes.starts_with(&encode(&message)));
    }
    assert_eq!(Checkpoint::decode(bytes).is_ok(), bytes.len() == Checkpoint::SIZE);
    let Some((first, rest)) = bytes.split_at_checked(Checkpoint::SIZE) else { return };
    let one = Checkpoint::decode(first).unwrap();
    assert_eq!(encode(&one), first);
    if let Ok(steward) = rest.try_into() {
        assert!(!one.is_signed_by(&Address(steward), &GENESIS));
    }
    if let Ok(other) = Checkpoint::decode(rest) {
        let is_same = one.sequence == other.sequence && one.pin == other.pin;
        let verdicts = [is_same, one.is_later_than(&other), other.is_later_than(&one)];
        assert_eq!(verdicts.iter().filter(|&&holds| holds).count(), 1);
    }
});
