//! The body rules, and their order.

use zpu_consensus::*;

use crate::support::{Chain, FUNDS, LATE, address, code, spec};

fn payments(chain: &Chain, count: u64) -> Vec<Transaction> {
    (0..count).map(|nonce| chain.pay(0, address(2), 1, 1, nonce)).collect()
}

#[test]
fn a_transaction_is_its_tag_and_fields_in_order() {
    let from = Address([1; 32]);
    let to = Address([2; 32]);
    let transaction = Transaction { from, to, amount: 3, fee: 4, nonce: 5, signature: [6; 64] };
    let numbers = [3u64, 4, 5].map(u64::to_le_bytes).concat();
    let bytes = [&[0][..], &from.0, &to.0, &numbers, &[6; 64]].concat();
    assert_eq!(transaction.to_bytes()[..], bytes);
    assert_eq!(Transaction::decode(&bytes).as_ref(), Ok(&transaction));
    assert_eq!(transaction.id(), Hash::tagged("", &[b"zpu/tx/", &bytes]));
}

#[test]
fn ids_in_bulk_equal_ids_one_by_one() {
    let transactions = payments(&Chain::new(spec()), 19);
    for count in 0..=transactions.len() {
        let some = &transactions[..count];
        assert_eq!(Transaction::ids(some), Vec::from_iter(some.iter().map(Transaction::id)));
    }
}

#[test]
fn a_body_that_misses_the_root_blames_the_sender_and_the_real_one_still_passes() {
    let chain = Chain::new(spec());
    let block = chain.block(payments(&chain, 3));
    // Repeating the last of an odd count keeps the root of trees that pad.
    for picks in [&[][..], &[0, 1], &[1, 0, 2], &[0, 1, 2, 2]] {
        let transactions = picks.iter().map(|&at: &usize| block.transactions[at].clone()).collect();
        let damaged = encode(&Block { header: block.header, transactions });
        let error = chain.clone().accept(&damaged, LATE).unwrap_err();
        assert_eq!((error.code(), error.fault()), ("bad_tx_root", Fault::Sender));
    }
    assert_eq!(chain.verdict(&block), "ok");
    assert!(VerifiedBlock::empty(chain.proven(&block.header, LATE).unwrap()).is_none());
}

#[test]
fn a_block_holds_at_most_the_limit() {
    for limit in [0, 1, 7] {
        let chain = Chain::new(ChainSpec { max_block_transactions: limit, ..spec() });
        assert_eq!(chain.verdict_on(&payments(&chain, limit.into())), "ok");
        let one_more = payments(&chain, u64::from(limit) + 1);
        assert_eq!(chain.verdict_on(&one_more), "too_many_transactions");
    }
}

#[test]
fn the_first_forged_signature_is_named_unless_it_was_checked_before() {
    let chain = Chain::new(spec());
    // Only evidence that is made up like this can show whether a signature is checked again.
    let other = Chain::new(ChainSpec { name: "other".into(), ..spec() });
    let verify = |chain: &Chain, transactions: &[Transaction]| -> Vec<_> {
        let genesis = &chain.params.genesis().hash;
        transactions.iter().map(|it| it.clone().verify(genesis).ok()).collect()
    };
    for (count, forged) in [(1, 0), (16, 15), (17, 16), (70, 0), (70, 33)] {
        let honest = payments(&chain, count);
        let foreign = payments(&other, count);
        let block = chain.block([&honest[..forged], &foreign[forged..]].concat());
        let proven = chain.proven(&block.header, LATE).unwrap();
        let check = |evidence: Vec<Option<VerifiedTransaction>>| {
            VerifiedBlock::check(&chain.params, proven, block.transactions.clone(), |_| evidence)
        };
        let for_all =
            [verify(&chain, &honest[..forged]), verify(&other, &foreign[forged..])].concat();
        let mut for_all_but_one = for_all.clone();
        for_all_but_one[forged] = None;
        let for_other_transactions = verify(&chain, &honest);

        let error = RuleError::BadSignature { index: forged as u32 };
        assert_eq!(check(Vec::new()), Err(error.clone()));
        assert_eq!(check(for_all_but_one), Err(error.clone()));
        assert_eq!(check(for_other_transactions), Err(error));
        assert_eq!(code(check(for_all)), "ok");
    }
}

#[test]
fn the_first_broken_rule_gives_the_code() {
    let chain = Chain::new(ChainSpec { max_block_transactions: 2, ..spec() });
    let judge = |transactions: &[Transaction], damage: fn(&mut Header)| {
        let mut block = chain.block(transactions.to_vec());
        block.header.state_root.0[0] ^= 1;
        damage(&mut block.header);
        block.header = chain.seal(block.header, true);
        let error = chain.clone().accept(&encode(&block), LATE).unwrap_err();
        (error.code(), error.fault())
    };
    let pay = |amount, nonce| chain.pay(0, address(2), amount, 0, nonce);
    let forged = Transaction { fee: 9, ..pay(1, 1) };
    let all = [pay(FUNDS + 1, 1), forged, pay(1, 2)];
    assert_eq!(judge(&[pay(1, 0)], |_| ()), ("bad_state_root", Fault::Block));
    assert_eq!(judge(&[pay(FUNDS + 1, 0)], |_| ()), ("insufficient_balance", Fault::Block));
    assert_eq!(judge(&all[..1], |_| ()), ("bad_nonce", Fault::Block));
    assert_eq!(judge(&all[..2], |_| ()), ("bad_signature", Fault::Block));
    assert_eq!(judge(&all, |_| ()), ("too_many_transactions", Fault::Block));
    assert_eq!(judge(&all, |it| it.tx_root.0[0] ^= 1), ("bad_tx_root", Fault::Sender));
}
