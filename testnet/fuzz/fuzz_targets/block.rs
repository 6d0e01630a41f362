//! A block or transaction that decodes has one encoding, and the rules judge it without a panic.

#![no_main]

use std::{convert::Infallible, sync::LazyLock};

use zpu_consensus::{Account, Address, Block, Branch, Changes, Params, Transaction, encode};

static PARAMS: LazyLock<Params> = LazyLock::new(|| zpu_genesis::builtin("dev").unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(transaction) = Transaction::decode(bytes) {
        assert_eq!(transaction.to_bytes(), bytes);
    }
    let Ok(block) = Block::decode(bytes) else { return };
    assert_eq!(encode(&block), bytes);

    let mut branch = Branch::genesis(&PARAMS);
    let linked = branch.extend(&PARAMS, &block.header, u64::MAX);
    assert_eq!(linked.is_ok(), branch.last().height() == 1);

    // An address gives its own balance, so that the fuzzer can reach every overflow.
    let account = |address: &Address| Account {
        balance: u64::from_le_bytes(address.0.as_chunks().0[0]),
        nonce: 0,
    };
    let read = |addresses: &[Address]| Ok::<_, Infallible>(addresses.iter().map(account).collect());
    let Ok(mut changes) = Changes::load(&block.transactions, None, read);
    if let Ok(fees) = changes.transfer(&block.transactions) {
        let lost = changes
            .iter()
            .map(|change| change.before.balance as i128 - change.after.balance as i128);
        assert_eq!(lost.sum::<i128>(), fees.into(), "units were made or lost");
    }
});
