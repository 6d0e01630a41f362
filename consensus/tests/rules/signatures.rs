//! Signatures on which ed25519 libraries disagree get one verdict, alone and in a block.

use curve25519_dalek::{EdwardsPoint, Scalar, constants::EIGHT_TORSION};
use sha2::{Digest, Sha512};
use zpu_consensus::*;

use crate::support::{Chain, LATE, address, spec};

/// Whether the signature is valid. The verdict must be the same in a small and a large block.
fn is_valid(chain: &Chain, transaction: &Transaction) -> bool {
    let alone = transaction.clone().verify(&chain.params.genesis().hash).is_ok();
    for others in [0, 20] {
        let mut transactions = vec![chain.pay(0, address(1), 1, 1, 0); others];
        transactions.push(transaction.clone());
        let block = chain.block(transactions);
        let proven = chain.proven(&block.header, LATE).unwrap();
        let checked =
            VerifiedBlock::check(&chain.params, proven, block.transactions, |_| Vec::new());
        let refusal = RuleError::BadSignature { index: others as u32 };
        assert_eq!(checked.err(), if alone { None } else { Some(refusal) });
    }
    alone
}

/// Signs with the key `[a]B + a_torsion` and `R = [r]B + r_torsion`, the torsions being multiples
/// of a point of order 8. Also returns the challenge `k` modulo 8.
fn craft(chain: &Chain, [a, r]: [u64; 2], torsions: [usize; 2]) -> (Transaction, usize) {
    let a = Scalar::from(a);
    let r = Scalar::from(r);
    let point = |scalar, torsion: usize| {
        (EdwardsPoint::mul_base(&scalar) + EIGHT_TORSION[torsion]).compress().to_bytes()
    };
    let key = point(a, torsions[0]);
    let big_r = point(r, torsions[1]);
    let mut transaction = Transaction { from: Address(key), ..chain.pay(0, address(1), 0, 0, 0) };
    let signed = &transaction.to_bytes()[..89];
    let hashed = [&big_r[..], &key, b"zpu/sign/", &chain.params.genesis().hash.0, signed].concat();
    let k = Scalar::from_bytes_mod_order_wide(&Sha512::digest(hashed).into());
    transaction.signature = [big_r, (r + k * a).to_bytes()].concat().try_into().unwrap();
    (transaction, usize::from(k.to_bytes()[0] % 8))
}

#[test]
fn a_signature_covers_every_field_and_the_chain() {
    let chain = Chain::new(spec());
    let good = chain.pay(0, address(1), 5, 1, 0);
    assert!(is_valid(&chain, &good));
    for at in 1..Transaction::SIZE {
        let mut bytes = good.to_bytes();
        bytes[at] ^= 1;
        let changed = Transaction::decode(&bytes).unwrap();
        assert!(changed.verify(&chain.params.genesis().hash).is_err(), "byte {at}");
    }
    assert!(!is_valid(&Chain::new(ChainSpec { name: "other".into(), ..spec() }), &good));
}

#[test]
fn an_all_zero_key_and_signature_are_refused() {
    let chain = Chain::new(spec());
    for nonce in 0..8 {
        let unsigned = chain.pay(0, address(1), 0, 0, nonce);
        let zero = Transaction { from: Address([0; 32]), signature: [0; 64], ..unsigned };
        assert!(!is_valid(&chain, &zero));
    }
}

#[test]
fn a_small_order_key_or_r_is_refused_even_when_the_equation_holds() {
    let chain = Chain::new(spec());
    assert!(is_valid(&chain, &craft(&chain, [5, 9], [0, 0]).0));
    for torsion in 0..8 {
        let mut keys = (1..500).map(|r| craft(&chain, [0, r], [torsion, 0]));
        assert!(!is_valid(&chain, &keys.find(|(_, k)| *k == 0).unwrap().0));
        let mut rs = (1..500).map(|a| craft(&chain, [a, 0], [1, torsion]));
        assert!(!is_valid(&chain, &rs.find(|(_, k)| (k + torsion) % 8 == 0).unwrap().0));
    }
}

#[test]
fn mixed_order_points_pass_exactly_when_the_equation_holds_without_a_cofactor() {
    let chain = Chain::new(spec());
    let mut passed = 0;
    for r in 1..=24 {
        for [in_key, in_r] in [[1, 0], [4, 0], [0, 1], [1, 3]] {
            let (transaction, k) = craft(&chain, [77, r], [in_key, in_r]);
            let torsion_cancels = (k * in_key + in_r) % 8 == 0;
            assert_eq!(is_valid(&chain, &transaction), torsion_cancels);
            passed += usize::from(torsion_cancels);
        }
    }
    assert!(passed > 0);
}

#[test]
fn adding_the_group_order_to_s_is_refused() {
    let chain = Chain::new(spec());
    let mut transaction = chain.pay(0, address(1), 5, 1, 0);
    let s = |it: &Transaction| Scalar::from_bytes_mod_order(it.signature[32..].try_into().unwrap());
    let before = s(&transaction);
    // L - 1, and a carry of 1.
    let mut carry = 1;
    for (byte, added) in transaction.signature[32..].iter_mut().zip((-Scalar::ONE).to_bytes()) {
        let sum = u16::from(*byte) + u16::from(added) + carry;
        *byte = sum as u8;
        carry = sum >> 8;
    }
    assert_eq!(s(&transaction), before);
    assert!(!is_valid(&chain, &transaction));
}

#[test]
fn a_key_that_is_no_point_is_refused() {
    let chain = Chain::new(spec());
    let mut from = Address([0; 32]);
    from.0[0] = 2;
    assert!(curve25519_dalek::edwards::CompressedEdwardsY(from.0).decompress().is_none());
    assert!(!is_valid(&chain, &Transaction { from, ..chain.pay(0, address(1), 5, 1, 0) }));
}
