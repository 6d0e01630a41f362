//! A large batch, while everything around it fails. `scripts/test-payer` runs the long form.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Instant,
};

use anyhow::{Result, ensure};
use zpu_testnet::{Node, PATIENCE, wait_for_condition, wait_until};

use crate::{
    process::{file, regtest},
    proxy::Proxy,
    support::*,
};

/// So many blocks come only at the end, so that the wallet cannot finish before its troubles do.
const CONFIRMATIONS: u64 = 40;

#[derive(Clone, Copy)]
enum Trouble {
    KillTheWallet,
    KillTheNode,
    LoseTheMempool,
    /// Undoes the last block, with its payments.
    Reorganise,
}

/// These strike in turn, each after a further share of the rows has been sent.
const TROUBLES: [&[Trouble]; 8] = [
    &[Trouble::KillTheWallet],
    &[Trouble::Reorganise],
    &[Trouble::KillTheNode],
    &[Trouble::LoseTheMempool],
    &[Trouble::LoseTheMempool, Trouble::KillTheWallet],
    &[Trouble::Reorganise, Trouble::KillTheNode],
    &[Trouble::Reorganise, Trouble::KillTheWallet],
    &[Trouble::Reorganise, Trouble::LoseTheMempool],
];

#[derive(Default)]
struct Traffic {
    /// The proxy holds every POST beyond this number, so that a trouble meets one in flight.
    allowed: AtomicU64,
    posts: AtomicU64,
    repeated: AtomicU64,
    dropped: AtomicU64,
}

fn bad_proxy(node: &Node, traffic: Arc<Traffic>) -> Result<Proxy> {
    let random = Mutex::new(fastrand::Rng::with_seed(1));
    Proxy::start(node, move |request| {
        if request.is_payment() {
            let number = traffic.posts.fetch_add(1, SeqCst);
            wait_until("a POST's turn", || number < traffic.allowed.load(SeqCst))?;
        }
        let roll = random.lock().unwrap().u32(..100);
        if roll < 20 {
            traffic.repeated.fetch_add(1, SeqCst);
            request.forward()?;
        }
        // Half of these have reached the node above, and lose only their answer.
        let is_dropped = (16..24).contains(&roll);
        traffic.dropped.fetch_add(is_dropped.into(), SeqCst);
        ensure!(!is_dropped, "dropped");
        request.forward()
    })
}

fn pay_through_every_trouble(rows: u64, cycles: usize) -> Result<()> {
    let mut node = regtest()?;
    let path = file(&node, "pay.csv", sheet(rows))?;
    let traffic = Arc::new(Traffic::default());
    let proxy = bad_proxy(&node, traffic.clone())?;
    let confirmations = format!("--confirmations={CONFIRMATIONS}");
    let start_wallet = || batch(proxy.url(), &path, &["--wait", &confirmations]);
    let mut wallet = start_wallet()?;

    let share = rows / (cycles * TROUBLES.len() + 1) as u64;
    for troubles in TROUBLES.repeat(cycles) {
        let allowed = traffic.allowed.fetch_add(share, SeqCst) + share;
        wait_for_condition("the next share of the rows", PATIENCE, || {
            ensure!(!wallet.has_ended()?, "the wallet has ended:\n{}", wallet.log());
            Ok(traffic.posts.load(SeqCst) > allowed)
        })?;
        for trouble in troubles {
            match trouble {
                Trouble::KillTheWallet => {
                    drop(wallet);
                    wallet = start_wallet()?;
                }
                Trouble::KillTheNode => {
                    node.kill()?;
                    node.restart()?;
                }
                Trouble::LoseTheMempool => lose_mempool(&mut node)?,
                Trouble::Reorganise => {
                    mine(&node, 1)?;
                    let mined = node.api().account(&payer())?.nonce;
                    node.api().regtest_reorg(1)?;
                    assert!(node.api().account(&payer())?.nonce < mined, "nothing was undone");
                }
            }
        }
        mine(&node, 1)?;
    }
    traffic.allowed.store(u64::MAX, SeqCst);
    for _ in 0..rows.div_ceil(1000) * 3 {
        let nonce = node.api().account(&payer())?.nonce;
        let wanted = rows.min(nonce + 1000);
        wait_until("more rows", || {
            node.api().account(&payer()).is_ok_and(|account| account.next_nonce >= wanted)
        })?;
        mine(&node, 1)?;
    }
    mine(&node, CONFIRMATIONS)?;
    assert_eq!(states(&wallet.result(0)?), vec!["paid"; rows as usize]);
    assert_paid(&node, 1..=rows, 1)?;
    assert_eq!(node.api().account(&payer())?.next_nonce, rows);

    let repeated = traffic.repeated.load(SeqCst);
    let dropped = traffic.dropped.load(SeqCst);
    assert!(repeated > 0 && dropped > 0 && traffic.posts.load(SeqCst) > rows);
    let start = Instant::now();
    assert_eq!(batch(node.api().url(), &path, &[])?.result(0)?["paid_before"], rows);
    println!(
        "{rows} rows took {} POSTs; {repeated} requests were repeated and {dropped} dropped. Running it again took {:.1?}",
        traffic.posts.load(SeqCst),
        start.elapsed()
    );
    Ok(())
}

#[test]
fn three_hundred_rows_are_paid_once_through_every_trouble() -> Result<()> {
    pay_through_every_trouble(300, 1)
}

#[test]
#[ignore = "takes minutes: scripts/test-payer runs it"]
fn long_ten_thousand_rows_are_paid_once_through_every_trouble() -> Result<()> {
    pay_through_every_trouble(10_000, 2)
}
