//! A list of addresses that decodes is within its limits, and reads back the same.

#![no_main]

use zpu_fuzz::{limits::MAX_CONTACTS, wire::contacts::Contacts};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(contacts) = Contacts::decode(bytes) {
        assert!(contacts.peers.len() <= MAX_CONTACTS);
        assert_eq!(Contacts::decode(&contacts.encode()), Ok(contacts));
    }
});
