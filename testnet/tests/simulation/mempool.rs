//! The mempool and the templates of one host, as its chain changes.

use zpu_consensus::{Address, Block, Terms, Transaction};
use zpu_genesis::dev_key;
use zpu_node::{Admission, Refusal};
use zpu_testnet::{ChainBuilder, FEE, easy_params};

use crate::world::World;

const TO: Address = Address([5; 32]);

fn host_with(chain: &ChainBuilder) -> World {
    let mut world = World::new(chain.params().clone(), 1, 1);
    world.start(0);
    give(&mut world, chain);
    world
}

fn give(world: &mut World, chain: &ChainBuilder) {
    for block in chain.blocks() {
        world.submit(0, block.clone()).unwrap();
    }
}

fn transfer(world: &World, amount: u64, nonce: u64) -> Transaction {
    dev_key(0).transfer(&world.params.genesis().hash, Terms { to: TO, amount, fee: FEE, nonce })
}

/// The id and the block of the present work.
fn template(world: &World) -> (u64, Block) {
    let process = world.hosts[0].running();
    let id = process.templates.work(&process.chain, TO, world.now(0)).unwrap().id;
    (id, process.templates.solve(&process.chain, id, 0).unwrap())
}

#[test]
fn a_reverted_transaction_returns_ahead_of_its_waiting_successor() {
    let mut ours = ChainBuilder::new(&easy_params());
    let mut heavier = ours.clone();
    let first = ours.payment(0, TO, 1);
    ours.push(vec![first.clone()]);
    let world = &mut host_with(&ours);
    let second = transfer(world, 1, 1);
    world.offer(0, second.clone());
    give(world, heavier.grow(2));
    assert_eq!(template(world).1.transactions, [first, second]);
}

#[test]
fn a_successor_is_parked_if_its_reverted_predecessor_cannot_be_paid_for() {
    let mut ours = ChainBuilder::new(&easy_params());
    let mut heavier = ours.clone();
    let balance = ours.account(&dev_key(0).address()).balance;
    ours.push(vec![ours.payment(1, dev_key(0).address(), balance / 2)]);
    ours.push(vec![ours.payment(0, TO, balance + 1)]);
    let world = &mut host_with(&ours);
    let second = transfer(world, 1, 1);
    world.offer(0, second.clone());
    // Dev account 1 spends the same nonce otherwise.
    heavier.push(vec![heavier.payment(1, TO, 1)]);
    give(world, heavier.grow(2));
    assert_eq!(template(world).1.transactions, []);
    assert_eq!(world.hosts[0].chain().offer(second), Ok(Ok(Admission::Known)));
}

#[test]
fn a_forged_transaction_gets_one_verdict_from_the_mempool_and_in_a_block() {
    let chain = ChainBuilder::new(&easy_params());
    let world = &mut host_with(&chain);
    let zeroes = Transaction {
        from: Address::default(),
        to: TO,
        amount: 0,
        fee: 0,
        nonce: 0,
        signature: [0; 64],
    };
    assert_eq!(world.hosts[0].chain().offer(zeroes.clone()), Ok(Err(Refusal::BadSignature)));
    let block = chain.clone().push(vec![zeroes]).clone();
    let error = zpu_consensus::RuleError::BadSignature { index: 0 };
    assert_eq!(world.submit(0, block), Err(error.into()));
}

#[test]
fn quick_work_is_followed_by_full_work_and_both_go_stale_with_the_tip() {
    let world = &mut host_with(&ChainBuilder::new(&easy_params()));
    for nonce in 0..600 {
        world.offer(0, transfer(world, 1, nonce));
    }
    let (quick_id, quick) = template(world);
    world.tick();
    let (full_id, full) = template(world);
    assert_eq!(quick.transactions.len(), 512);
    assert_eq!(full.transactions.len(), 600);

    assert_eq!(world.submit(0, quick), Ok(zpu_node::Placement::Tip));
    let process = world.hosts[0].running();
    assert_eq!(
        [quick_id, full_id].map(|id| process.templates.solve(&process.chain, id, 0)),
        [None, None]
    );
    assert_eq!(template(world).1.transactions, full.transactions[512..]);
}
