use zpu_consensus::{Account, Address, Hash, Terms, VerifiedTransaction};
use zpu_genesis::dev_key;

use super::{
    queues::TipChange,
    rules::{NONCE_WINDOW, Origin, RELAY_FLOOR},
    *,
};

const FEE: u64 = RELAY_FLOOR;
const RICH: Account = Account { balance: 1 << 40, nonce: 0 };

fn transfer(sender: u32, nonce: u64, amount: u64, fee: u64) -> VerifiedTransaction {
    let signed =
        dev_key(sender).transfer(&Hash::ZERO, Terms { to: Address([9; 32]), amount, fee, nonce });
    signed.verify(&Hash::ZERO).unwrap()
}

fn offer(mempool: &mut Mempool, sender: u32, nonce: u64, fee: u64) -> Result<Admission, Refusal> {
    mempool.insert(transfer(sender, nonce, 1, fee), &RICH, Origin::New)
}

fn mining_order(mempool: &Mempool) -> Vec<(u64, u64)> {
    mempool.best().map(|pooled| (pooled.nonce, pooled.fee / FEE)).collect()
}

fn follow(mempool: &mut Mempool, account: Account) {
    mempool
        .follow(TipChange::Reorganised, |senders| Ok::<_, ()>(vec![account; senders.len()]))
        .unwrap();
}

#[test]
fn a_gap_parks_later_nonces_until_it_is_filled() {
    let mempool = &mut Mempool::default();
    offer(mempool, 0, 0, FEE).unwrap();
    offer(mempool, 0, 2, FEE).unwrap();
    assert_eq!((mempool.pending(), mempool.len()), (1, 2));
    offer(mempool, 0, 1, FEE).unwrap();
    assert_eq!(mining_order(mempool), [(0, 1), (1, 1), (2, 1)]);
    assert_eq!(offer(mempool, 0, 1, FEE), Ok(Admission::Known));
}

#[test]
fn blocks_take_the_highest_fees_that_nonces_allow() {
    let mempool = &mut Mempool::default();
    for (sender, nonce, fees) in [(0, 0, 2), (0, 1, 9), (1, 0, 5), (1, 1, 1)] {
        offer(mempool, sender, nonce, fees * FEE).unwrap();
    }
    assert_eq!(mining_order(mempool), [(0, 5), (0, 2), (1, 9), (1, 1)]);
}

#[test]
fn each_limit_holds_at_its_boundary() {
    let mempool = &mut Mempool::default();
    assert_eq!(offer(mempool, 0, 0, FEE - 1), Err(Refusal::BelowFloor));
    offer(mempool, 0, 0, FEE).unwrap();
    assert_eq!(
        offer(mempool, 0, 0, 109_999),
        Err(Refusal::ReplacementTooCheap { needed: 110_000 })
    );
    assert_eq!((offer(mempool, 0, 0, 110_000), mempool.len()), (Ok(Admission::Added), 1));
    assert_eq!(offer(mempool, 0, NONCE_WINDOW, FEE), Err(Refusal::NonceTooHigh { account: 0 }));
    offer(mempool, 0, NONCE_WINDOW - 1, FEE).unwrap();

    let poor = Account { balance: 3 * FEE, nonce: 7 };
    let mut spend =
        |nonce, amount| mempool.insert(transfer(1, nonce, amount, FEE), &poor, Origin::New);
    assert_eq!(spend(6, 0), Err(Refusal::NonceUsed { account: 7, found: 6 }));
    spend(7, FEE).unwrap();
    assert_eq!(spend(8, 1), Err(Refusal::InsufficientBalance { balance: 3 * FEE }));
    spend(8, 0).unwrap();
}

#[test]
fn a_full_pool_drops_parked_transactions_then_the_lowest_fees() {
    let mempool = &mut Mempool { capacity: 3, ..Mempool::default() };
    for (sender, nonce, fees) in [(0, 0, 2), (1, 0, 3), (2, 5, 99)] {
        offer(mempool, sender, nonce, fees * FEE).unwrap();
    }
    offer(mempool, 3, 0, FEE).unwrap();
    assert_eq!(offer(mempool, 4, 0, FEE), Err(Refusal::Full { needed: FEE + 1 }));
    assert_eq!(offer(mempool, 4, 1, 99 * FEE), Err(Refusal::Full { needed: FEE + 1 }));
    offer(mempool, 4, 0, 4 * FEE).unwrap();
    assert_eq!(mining_order(mempool), [(0, 4), (0, 3), (0, 2)]);
}

#[test]
fn a_reverted_nonce_parks_its_successor_until_it_returns() {
    let mempool = &mut Mempool::default();
    mempool.insert(transfer(0, 1, 1, FEE), &Account { nonce: 1, ..RICH }, Origin::New).unwrap();
    follow(mempool, RICH);
    assert_eq!((mempool.pending(), mempool.len()), (0, 1));
    mempool.insert(transfer(0, 0, 1, 0), &RICH, Origin::Restored).unwrap();
    assert_eq!(mempool.pending(), 2);
}

#[test]
fn a_replacement_pays_for_all_that_it_displaces() {
    let mempool = &mut Mempool::default();
    let account = Account { balance: 100 * FEE, nonce: 0 };
    let queued = Vec::from_iter((0..10).map(|nonce| transfer(0, nonce, 0, FEE)));
    for each in &queued {
        mempool.insert(each.clone(), &account, Origin::New).ok();
    }
    let spending_all = |fee| transfer(0, 0, account.balance - fee, fee);
    let needed = 110_000 + 9 * FEE;
    assert_eq!(
        mempool.insert(spending_all(needed - 1), &account, Origin::New),
        Err(Refusal::ReplacementTooCheap { needed })
    );
    assert_eq!(
        (mempool.insert(spending_all(needed), &account, Origin::New), mempool.len()),
        (Ok(Admission::Added), 1)
    );
    assert_eq!(
        mempool.dropped.of(&queued[9].id()),
        Some(DropReason::Replaced(spending_all(needed).id()))
    );
}

#[test]
fn filling_a_gap_pays_for_what_it_displaces_too() {
    let mempool = &mut Mempool::default();
    let account = Account { balance: 100 * FEE, nonce: 0 };
    for nonce in 1..4 {
        mempool.insert(transfer(0, nonce, 0, FEE), &account, Origin::New).ok();
    }
    let filler = transfer(0, 0, 99 * FEE, FEE);
    assert!(mempool.is_contested(&filler, &account));
    assert_eq!(
        mempool.insert(filler, &account, Origin::New),
        Err(Refusal::ReplacementTooCheap { needed: 4 * FEE })
    );
}

#[test]
fn a_payment_whose_money_was_reverted_waits_for_it() {
    let mempool = &mut Mempool::default();
    offer(mempool, 0, 0, FEE).unwrap();
    follow(mempool, Account::default());
    assert_eq!((mempool.pending(), mempool.len(), mempool.shareable().count()), (0, 1, 0));
    assert_eq!(mempool.commitments(&dev_key(0).address(), &Account::default()).0, 1);
    // The block that pays it names other senders.
    let change = TipChange::Extended { senders: Vec::new() };
    mempool.follow(change, |senders| Ok::<_, ()>(vec![RICH; senders.len()])).unwrap();
    assert_eq!(mining_order(mempool), [(0, 1)]);
}

#[test]
fn whatever_happens_the_pool_is_bounded_affordable_and_in_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let mempool = &mut Mempool { capacity: 12, ..Mempool::default() };
    let mut account = Account { balance: 20 * FEE, nonce: 0 };
    for _ in 0..3000 {
        if random.u8(..10) == 0 {
            account = Account { balance: random.u64(..40) * FEE, nonce: random.u64(..4) };
            follow(mempool, account);
        }
        let new = transfer(
            random.u32(..4),
            random.u64(..9),
            random.u64(..3) * FEE,
            random.u64(1..5) * FEE,
        );
        let origin = if random.u8(..10) == 0 { Origin::Restored } else { Origin::New };
        if mempool.insert(new.clone(), &account, origin).is_ok() {
            assert_eq!(mempool.get(&new.id()), Some(&new));
        }
        assert!(mempool.len() <= 12 && mempool.all().count() == mempool.len());
        assert_eq!(mempool.best().count(), mempool.pending());
        for (sender, queue) in &mempool.queues {
            assert!(queue.cost <= account.balance.into() || queue.awaits_funds);
            let mut left = u128::from(account.balance);
            let own = mempool.all().filter(|pooled| pooled.from == *sender).zip(account.nonce..);
            let mut minable = Vec::new();
            for (pooled, nonce) in own {
                if pooled.nonce != nonce || pooled.cost() > left {
                    break;
                }
                left -= pooled.cost();
                minable.push(pooled);
            }
            let mined = mempool.best().filter(|pooled| pooled.from == *sender);
            assert!(mined.eq(minable));
        }
    }
}
