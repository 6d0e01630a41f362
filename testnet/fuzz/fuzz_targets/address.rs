//! An address or a hash that is accepted has one spelling, apart from case.

#![no_main]

use zpu_consensus::{Address, Hash};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(address) = text.parse::<Address>() {
        assert_eq!(address.to_string(), text.to_lowercase());
    }
    if let Ok(hash) = text.parse::<Hash>() {
        assert_eq!(hash.to_string(), text.to_lowercase());
    }
    if let Some(key) = bytes.first_chunk() {
        assert_eq!(Address(*key).to_string().parse(), Ok(Address(*key)));
    }
});
