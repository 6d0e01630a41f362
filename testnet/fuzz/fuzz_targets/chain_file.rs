//! The blocks read from a chain file, written again, are the file up to its first fault.

#![no_main]

use zpu_fuzz::{GENESIS, chain_file};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(mut reader) = chain_file::Reader::new(bytes, &GENESIS) else { return };
    let mut written = Vec::new();
    chain_file::write_start(&mut written, &GENESIS).unwrap();
    loop {
        match reader.next_block() {
            Ok(Some(block)) => chain_file::write_block(&mut written, &block).unwrap(),
            Ok(None) => return assert_eq!(written, bytes),
            Err(_) => return assert!(written.len() < bytes.len() && bytes.starts_with(&written)),
        }
    }
});
