//! A peer address that is accepted prints as text that means the same.

#![no_main]

use zpu_fuzz::address::{PeerAddress, Scope};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(address) = String::from_utf8_lossy(bytes).parse::<PeerAddress>() else { return };
    let text = address.to_string();
    assert!(!text.contains(char::is_control), "{text:?} would garble a log");
    assert_eq!(text.parse().as_ref(), Ok(&address));
    assert!(address.ip().is_some() || Scope::of(address.multiaddr()).is_none());
});
