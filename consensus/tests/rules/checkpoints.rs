//! The steward's checkpoints: their bytes, their signature, and which of two is later.

use serde_json::Value;
use zpu_consensus::{Address, Checkpoint, Hash, Pin, encode};
use zpu_genesis::dev_key;

const GENESIS: Hash = Hash([7; 32]);

fn signed(sequence: u64, height: u64, hash_byte: u8) -> Checkpoint {
    Checkpoint::sign(&dev_key(0), &GENESIS, sequence, Pin { height, hash: Hash([hash_byte; 32]) })
}

#[test]
fn a_checkpoint_is_112_bytes_and_no_other_length_decodes() {
    let checkpoint = signed(0x0102, 0x0304, 5);
    let bytes = encode(&checkpoint);
    assert_eq!(hex::encode(&bytes[..18]), "020100000000000004030000000000000505");
    assert_eq!(bytes[48..], checkpoint.signature);
    assert_eq!(Checkpoint::decode(&bytes), Ok(checkpoint));
    assert!(Checkpoint::decode(&bytes[..111]).is_err());
    assert!(Checkpoint::decode(&[bytes, vec![0]].concat()).is_err());
}

#[test]
fn the_signature_covers_every_byte_the_steward_and_the_chain() {
    let steward = dev_key(0).address();
    let checkpoint = signed(1, 2, 3);
    assert!(checkpoint.is_signed_by(&steward, &GENESIS));
    assert!(!checkpoint.is_signed_by(&steward, &Hash::ZERO));
    assert!(!checkpoint.is_signed_by(&dev_key(1).address(), &GENESIS));
    for index in 0..Checkpoint::SIZE {
        let mut bytes = encode(&checkpoint);
        bytes[index] ^= 1;
        assert!(!Checkpoint::decode(&bytes).unwrap().is_signed_by(&steward, &GENESIS), "{index}");
    }
}

#[test]
fn a_steward_of_small_order_signs_nothing() {
    // Under the neutral point as the key, this signature satisfies the equation for any message.
    let mut neutral = [0; 32];
    neutral[0] = 1;
    let mut signature = [0; 64];
    signature[..32].copy_from_slice(&neutral);
    let forged = Checkpoint { signature, ..signed(1, 2, 3) };
    assert!(!forged.is_signed_by(&Address(neutral), &GENESIS));
}

#[test]
fn the_sequence_decides_as_a_number_and_a_tie_goes_by_the_bytes() {
    // The first byte of height 256 is 0, so on a tie it comes before height 1.
    let earliest_first = [
        signed(1, 256, 9),
        signed(1, 1, 0),
        signed(1, 1, 1),
        signed(255, 900, 9),
        signed(256, 0, 0),
    ];
    for (index, one) in earliest_first.iter().enumerate() {
        for (other_index, other) in earliest_first.iter().enumerate() {
            assert_eq!(one.is_later_than(other), index > other_index, "{index} {other_index}");
        }
        assert!(!Checkpoint { signature: [0xff; 64], ..*one }.is_later_than(one));
    }
}

#[test]
#[ignore = "needs ZPU_SHARED"]
fn outside_checkpoint_verifies_and_is_signed_alike() {
    let folder = std::env::var("ZPU_SHARED").expect("ZPU_SHARED names the folder of the vectors");
    let file = std::fs::read(format!("{folder}/vectors/upgrades.json")).unwrap();
    let vectors: Value = serde_json::from_slice(&file).unwrap();
    let params = zpu_genesis::from_toml(vectors["spec_toml"].as_str().unwrap().as_bytes()).unwrap();
    let genesis = params.genesis().hash;
    let expected = &vectors["checkpoint"];
    let raw = hex::decode(expected["raw"].as_str().unwrap()).unwrap();

    let checkpoint = Checkpoint::decode(&raw).unwrap();
    let Checkpoint { sequence, pin, .. } = checkpoint;
    assert_eq!(expected["sequence"], sequence);
    assert_eq!(expected["height"], pin.height);
    assert_eq!(vectors["blocks"][pin.height as usize - 1]["hash"], pin.hash.to_string());
    assert!(checkpoint.is_signed_by(&params.steward.unwrap(), &genesis));
    assert_eq!(encode(&Checkpoint::sign(&dev_key(9), &genesis, sequence, pin)), raw);
}
