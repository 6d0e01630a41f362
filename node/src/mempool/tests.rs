use zpu_genesis::dev_key;

use super::*;

const FEE: u64 = RELAY_FLOOR;
const RICH: Account = Account { balance: 1 << 40, nonce: 0 };

fn transfer(sender: u32, nonce: u64, amount: u64, fee: u64) -> VerifiedTransaction {
    let signed = dev_key(sender).transfer(&Hash::ZERO, Address([9; 32]), amount, fee, nonce);
    signed.verify(&Hash::ZERO).unwrap()
}

fn offer(pool: &mut Mempool, sender: u32, nonce: u64, fee: u64) -> Result<Admission, Refusal> {
    pool.insert(transfer(sender, nonce, 1, fee), &RICH, Origin::New)
}

fn mining_order(pool: &Mempool) -> Vec<(u64, u64)> {
    pool.best().map(|(pooled, _)| (pooled.nonce, pooled.fee / FEE)).collect()
}

fn follow(pool: &mut Mempool, account: Account) {
    pool.follow(None, |senders| Ok::<_, ()>(vec![account; senders.len()])).unwrap();
}

#[test]
fn a_gap_parks_later_nonces_until_it_is_filled() {
    let pool = &mut Mempool::default();
    offer(pool, 0, 0, FEE).unwrap();
    offer(pool, 0, 2, FEE).unwrap();
    assert_eq!((pool.pending(), pool.len()), (1, 2));
    offer(pool, 0, 1, FEE).unwrap();
    assert_eq!(mining_order(pool), [(0, 1), (1, 1), (2, 1)]);
    assert_eq!(offer(pool, 0, 1, FEE), Ok(Admission::Known));
}

#[test]
fn blocks_take_the_highest_fees_that_nonces_allow() {
    let pool = &mut Mempool::default();
    for (sender, nonce, fees) in [(0, 0, 2), (0, 1, 9), (1, 0, 5), (1, 1, 1)] {
        offer(pool, sender, nonce, fees * FEE).unwrap();
    }
    assert_eq!(mining_order(pool), [(0, 5), (0, 2), (1, 9), (1, 1)]);
}

#[test]
fn each_limit_holds_at_its_boundary() {
    let pool = &mut Mempool::default();
    assert_eq!(offer(pool, 0, 0, FEE - 1), Err(Refusal::BelowFloor));
    offer(pool, 0, 0, FEE).unwrap();
    assert_eq!(offer(pool, 0, 0, 109_999), Err(Refusal::ReplacementTooCheap { needed: 110_000 }));
    assert_eq!((offer(pool, 0, 0, 110_000), pool.len()), (Ok(Admission::Added), 1));
    assert_eq!(offer(pool, 0, NONCE_WINDOW, FEE), Err(Refusal::NonceTooHigh { account: 0 }));
    offer(pool, 0, NONCE_WINDOW - 1, FEE).unwrap();

    let poor = Account { balance: 3 * FEE, nonce: 7 };
    let mut spend =
        |nonce, amount| pool.insert(transfer(1, nonce, amount, FEE), &poor, Origin::New);
    assert_eq!(spend(6, 0), Err(Refusal::NonceUsed { account: 7, found: 6 }));
    spend(7, FEE).unwrap();
    assert_eq!(spend(8, 1), Err(Refusal::InsufficientBalance { balance: 3 * FEE }));
    spend(8, 0).unwrap();
}

#[test]
fn a_full_pool_drops_parked_transactions_then_the_lowest_fees() {
    let pool = &mut Mempool { capacity: 3, ..Mempool::default() };
    for (sender, nonce, fees) in [(0, 0, 2), (1, 0, 3), (2, 5, 99)] {
        offer(pool, sender, nonce, fees * FEE).unwrap();
    }
    offer(pool, 3, 0, FEE).unwrap();
    assert_eq!(offer(pool, 4, 0, FEE), Err(Refusal::Full { needed: FEE + 1 }));
    assert_eq!(offer(pool, 4, 1, 99 * FEE), Err(Refusal::Full { needed: FEE + 1 }));
    offer(pool, 4, 0, 4 * FEE).unwrap();
    assert_eq!(mining_order(pool), [(0, 4), (0, 3), (0, 2)]);
}

#[test]
fn a_reverted_nonce_parks_its_successor_until_it_returns() {
    let pool = &mut Mempool::default();
    pool.insert(transfer(0, 1, 1, FEE), &Account { nonce: 1, ..RICH }, Origin::New).unwrap();
    follow(pool, RICH);
    assert_eq!((pool.pending(), pool.len()), (0, 1));
    pool.insert(transfer(0, 0, 1, 0), &RICH, Origin::Restored).unwrap();
    assert_eq!(pool.pending(), 2);
}

#[test]
fn a_replacement_pays_for_all_that_it_displaces() {
    let pool = &mut Mempool::default();
    let account = Account { balance: 100 * FEE, nonce: 0 };
    let queued = Vec::from_iter((0..10).map(|nonce| transfer(0, nonce, 0, FEE)));
    queued.iter().for_each(|each| drop(pool.insert(each.clone(), &account, Origin::New)));
    let spending_all = |fee| transfer(0, 0, account.balance - fee, fee);
    let needed = 110_000 + 9 * FEE;
    assert_eq!(
        pool.insert(spending_all(needed - 1), &account, Origin::New),
        Err(Refusal::ReplacementTooCheap { needed })
    );
    assert_eq!(
        (pool.insert(spending_all(needed), &account, Origin::New), pool.len()),
        (Ok(Admission::Added), 1)
    );
    assert_eq!(pool.fates.of(&queued[9].id()), Some(Fate::Replaced(spending_all(needed).id())));
}

#[test]
fn filling_a_gap_pays_for_what_it_displaces_too() {
    let pool = &mut Mempool::default();
    let account = Account { balance: 100 * FEE, nonce: 0 };
    (1..4).for_each(|nonce| drop(pool.insert(transfer(0, nonce, 0, FEE), &account, Origin::New)));
    let filler = transfer(0, 0, 99 * FEE, FEE);
    assert!(pool.is_contested(&filler, &account));
    assert_eq!(
        pool.insert(filler, &account, Origin::New),
        Err(Refusal::ReplacementTooCheap { needed: 4 * FEE })
    );
}

#[test]
fn a_payment_whose_money_was_reverted_waits_for_it() {
    let pool = &mut Mempool::default();
    offer(pool, 0, 0, FEE).unwrap();
    follow(pool, Account::default());
    assert_eq!((pool.pending(), pool.len(), pool.shareable().count()), (0, 1, 0));
    assert_eq!(pool.commitments(&dev_key(0).address(), &Account::default()).0, 1);
    // The block that pays it names other senders.
    pool.follow(Some(Vec::new()), |senders| Ok::<_, ()>(vec![RICH; senders.len()])).unwrap();
    assert_eq!(mining_order(pool), [(0, 1)]);
}

#[test]
fn whatever_happens_the_pool_is_bounded_affordable_and_in_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let pool = &mut Mempool { capacity: 12, ..Mempool::default() };
    let mut account = Account { balance: 20 * FEE, nonce: 0 };
    for _ in 0..3000 {
        if random.u8(..10) == 0 {
            account = Account { balance: random.u64(..40) * FEE, nonce: random.u64(..4) };
            follow(pool, account);
        }
        let new = transfer(
            random.u32(..4),
            random.u64(..9),
            random.u64(..3) * FEE,
            random.u64(1..5) * FEE,
        );
        let origin = if random.u8(..10) == 0 { Origin::Restored } else { Origin::New };
        if pool.insert(new.clone(), &account, origin).is_ok() {
            assert_eq!(pool.get(&new.id()), Some(&new));
        }
        assert!(pool.len() <= 12 && pool.all().count() == pool.len());
        assert_eq!(pool.best().count(), pool.pending());
        for (sender, queue) in &pool.queues {
            assert!(queue.cost <= account.balance.into() || queue.awaits_funds);
            let mut left = u128::from(account.balance);
            let own = pool.all().filter(|pooled| pooled.from == *sender).zip(account.nonce..);
            let minable = own.take_while(|(pooled, nonce)| {
                pooled.nonce == *nonce
                    && left.checked_sub(pooled.cost()).map(|rest| left = rest).is_some()
            });
            let mined =
                pool.best().map(|(pooled, _)| pooled).filter(|pooled| pooled.from == *sender);
            assert!(mined.eq(minable.map(|(pooled, _)| pooled)));
        }
    }
}
