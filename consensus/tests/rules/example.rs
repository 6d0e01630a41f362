//! The worked example in `docs/consensus.md`, whose bytes another ed25519 library made.

use zpu_consensus::Terms;
use zpu_genesis::{builtin, dev_key};

#[test]
fn the_worked_example_is_what_we_sign() {
    let page = include_str!("../../../docs/consensus.md");
    let example = page.split_once("### A worked example").unwrap().1.split("```").nth(1).unwrap();
    let values: Vec<_> =
        example.lines().filter_map(|line| line.split_whitespace().nth(1)).collect();

    let genesis = builtin("dev").unwrap().genesis().hash;
    let payment = dev_key(0).transfer(
        &genesis,
        Terms { to: dev_key(1).address(), amount: 150_000_000, fee: 100_000, nonce: 0 },
    );
    let ours = [&b"zpu/sign/"[..], &genesis.0, &payment.to_bytes(), &payment.id().0].concat();
    assert_eq!(values.concat(), hex::encode(ours));
}
