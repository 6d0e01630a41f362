//! `zpu-devnet load`: sends payments at a steady rate from accounts that it funds first. It then
//! checks that all are confirmed, and that the balances sum to the supply.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use zpu_api::{Client, ClientError, ErrorCode};
use zpu_consensus::{Hash, Params, SecretKey, Terms};
use zpu_genesis::{DEV_ACCOUNTS, dev_key};

use super::{
    output::{Report, log},
    scan::Scan,
};
use crate::{FEE, wait_for, wait_until};

pub(super) const MAX_TPS: u64 = 20_000;
/// The connections to the node. Each has its own senders, so that nonces arrive in order.
const CONNECTIONS: u64 = 16;
/// Up to this rate each sender pays once a second, far below the pool's limit for one sender.
const MAX_SENDERS: u64 = 2000;
const AMOUNT: u64 = 1000;
/// How long the count of confirmed payments may stand still.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
const REGTEST_BLOCK_TIME: Duration = Duration::from_secs(1);
/// After this long without a block, the user is told what the load waits for.
const SILENCE: Duration = Duration::from_secs(10);

/// Two loads that funded their senders at once would take the same nonces of the dev accounts.
static FUNDING: Mutex<()> = Mutex::new(());

#[derive(clap::Args)]
pub(super) struct Args {
    /// The API of a node whose chain funds the dev accounts
    #[arg(long, value_name = "URL", default_value = zpu_api::DEFAULT_URL)]
    pub(super) node: String,
    /// Payments a second
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MAX_TPS))]
    pub(super) tps: u64,
    /// How long to send for
    #[arg(long, value_name = "S", value_parser = clap::value_parser!(u64).range(1..=3600))]
    pub(super) seconds: u64,
}

#[derive(Default)]
struct Sent {
    accepted: HashSet<Hash>,
    /// How many were refused with each code.
    refused: BTreeMap<String, u64>,
}

pub(super) fn run(args: &Args) -> Result<Report> {
    let api = Client::new(&args.node, None);
    let genesis = api.block(0)?.summary;
    let dev = Params::new(zpu_genesis::dev())?;
    ensure!(
        genesis.state_root == dev.genesis().header.state_root,
        "the node's chain does not start with the dev accounts: use a node of `zpu-devnet up` \
         or of `zpu-node --dev`"
    );
    let is_regtest = genesis.hash == Params::new(zpu_genesis::regtest())?.genesis().hash;
    // The thread below ends when `running` is dropped.
    let (running, ended) = mpsc::channel::<()>();
    let watched = api.clone();
    thread::spawn(move || {
        if is_regtest {
            mine_while_payments_wait(&watched, &ended)
        } else {
            report_stall(&watched, &ended)
        }
    });
    let report = send_and_check(args, &api, &genesis.hash, &dev);
    drop(running);
    report
}

/// Nobody mines on regtest unless asked, so the load asks.
fn mine_while_payments_wait(api: &Client, ended: &mpsc::Receiver<()>) {
    log("this is regtest, so a block is mined each second while payments wait");
    while ended.recv_timeout(REGTEST_BLOCK_TIME) == Err(mpsc::RecvTimeoutError::Timeout) {
        if api.status().is_ok_and(|status| status.mempool > 0)
            && let Err(error) = api.regtest_mine(1, None)
        {
            return log(&format!("cannot mine: {error}. Run `zpu-cli regtest mine` yourself"));
        }
    }
}

fn report_stall(api: &Client, ended: &mpsc::Receiver<()>) {
    let height = || api.status().ok().map(|status| status.height);
    let mut last = height();
    while ended.recv_timeout(SILENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
        let now = height();
        if now == last {
            log("waiting for a block: the load needs a miner on this network");
        }
        last = now;
    }
}

/// Sends the load, and leaves it to the caller to see what becomes of the payments.
pub(super) fn send_unchecked(args: &Args) -> Result<()> {
    let api = Client::new(&args.node, None);
    let genesis = api.status()?.genesis_hash;
    let senders = funded_senders(args, &api, &genesis)?;
    let sent = send(args, &genesis, &senders)?;
    ensure!(!sent.accepted.is_empty(), "the node refused every payment: {:?}", sent.refused);
    Ok(())
}

fn funded_senders(args: &Args, api: &Client, genesis: &Hash) -> Result<Vec<SecretKey>> {
    let count = args.tps.min(MAX_SENDERS).next_multiple_of(CONNECTIONS);
    // These keys hold only coins that anybody can take from the dev accounts.
    let random_key = |_| SecretKey::from_bytes(&std::array::from_fn(|_| fastrand::u8(..)));
    let senders: Vec<_> = (0..count).map(random_key).collect();
    let units_each = (args.tps * args.seconds).div_ceil(count) * (AMOUNT + FEE);
    let _funding_lock = FUNDING.lock().expect("no holder panics");
    fund(api, genesis, &senders, units_each)
        .context("cannot fund the senders. Is any node mining?")?;
    Ok(senders)
}

fn send_and_check(args: &Args, api: &Client, genesis: &Hash, dev: &Params) -> Result<Report> {
    log("funding the senders from the dev accounts");
    let senders = funded_senders(args, api, genesis)?;

    log(&format!("sending {} payments a second for {} s", args.tps, args.seconds));
    let start = Instant::now();
    let sent = send(args, genesis, &senders)?;
    let sending_s = start.elapsed().as_secs_f64();

    let accepted = sent.accepted.len();
    log(&format!("waiting for {accepted} accepted payments"));
    let allocated = dev.allocations.iter().map(|(address, _)| *address);
    let mut scan = Scan::new(api, *genesis, allocated, &sent.accepted);
    let balances = settle(&mut scan, accepted)?;
    let allocations: u128 = dev.allocations.iter().map(|(_, units)| u128::from(*units)).sum();
    let supply = allocations + scan.rewards();
    let confirmed = scan.confirmed();
    let height = scan.height();

    let tps = accepted as f64 / sending_s.max(args.seconds as f64);
    let refused: u64 = sent.refused.values().sum();
    let codes: String = sent.refused.iter().map(|(code, n)| format!(", {n} {code}")).collect();
    let failure = if accepted == 0 {
        Some("the node accepted no payment")
    } else if confirmed < accepted {
        Some("some accepted payments were not confirmed")
    } else if balances != supply {
        Some("the sum of the balances is not the allocations plus the rewards")
    } else {
        None
    };
    Ok(Report {
        text: format!(
            "accepted   {accepted} ({tps:.0} a second)\nrefused    {refused}{codes}\n\
             confirmed  {confirmed}, by height {height}\nbalances   {balances} units\n\
             supply     {supply} units, allocated or rewarded"
        ),
        json: json!({
            "accepted": accepted,
            "refused": refused,
            "refusals": sent.refused,
            "confirmed": confirmed,
            "tps": tps,
            "height": height,
            "balances": balances.to_string(),
            "supply": supply.to_string(),
            "elapsed_s": start.elapsed().as_secs_f64(),
        }),
        failure: failure.map(String::from),
    })
}

/// Pays each sender from a dev account, and waits until all can spend.
fn fund(api: &Client, genesis: &Hash, senders: &[SecretKey], units_each: u64) -> Result<()> {
    for (index, sender) in senders.iter().enumerate() {
        let payer = dev_key(index as u32 % DEV_ACCOUNTS);
        let nonce = api.account(&payer.address())?.next_nonce;
        let payment = payer
            .transfer(genesis, Terms { to: sender.address(), amount: units_each, fee: FEE, nonce });
        wait_for("room in the pool", STALL_TIMEOUT, || match api.submit_transaction(&payment) {
            Err(error)
                if matches!(error.code(), Some(ErrorCode::PoolFull | ErrorCode::NotSynced)) =>
            {
                Ok(None)
            }
            receipt => Ok(Some(receipt?)),
        })?;
    }
    for sender in senders.iter().map(SecretKey::address) {
        wait_until("a block", || api.account(&sender).is_ok_and(|it| it.balance >= units_each))?;
    }
    Ok(())
}

/// Sends the share of the connection with this number: every [`CONNECTIONS`]th payment, each when it
/// is due after `start`.
fn send_share(
    args: &Args,
    genesis: &Hash,
    senders: &[SecretKey],
    connection: u64,
    start: Instant,
) -> Result<Sent> {
    let api = Client::new(&args.node, None);
    let mut sent = Sent::default();
    let mut nonces = vec![0; senders.len()];
    for number in (connection..args.tps * args.seconds).step_by(CONNECTIONS as usize) {
        let due = Duration::from_secs_f64(number as f64 / args.tps as f64);
        thread::sleep(due.saturating_sub(start.elapsed()));
        // The first sender pays the last, the second pays the last but one, and so on.
        let sender = number as usize % senders.len();
        let to = senders[senders.len() - 1 - sender].address();
        let terms = Terms { to, amount: AMOUNT, fee: FEE, nonce: nonces[sender] };
        match api.submit_transaction(&senders[sender].transfer(genesis, terms)) {
            Ok(receipt) => {
                sent.accepted.insert(receipt.id);
                nonces[sender] += 1;
            }
            Err(ClientError::Refused(error)) => {
                *sent.refused.entry(error.code.to_string()).or_default() += 1;
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(sent)
}

/// Sends the whole load, over all the connections at once.
fn send(args: &Args, genesis: &Hash, senders: &[SecretKey]) -> Result<Sent> {
    let start = Instant::now();
    thread::scope(|scope| {
        let connections: Vec<_> = (0..CONNECTIONS)
            .map(|index| scope.spawn(move || send_share(args, genesis, senders, index, start)))
            .collect();
        let mut all = Sent::default();
        for connection in connections {
            let sent =
                connection.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            all.accepted.extend(sent.accepted);
            for (code, count) in sent.refused {
                *all.refused.entry(code).or_default() += count;
            }
        }
        Ok(all)
    })
}

/// The sum of the balances at a tip that confirms every payment, or after [`STALL_TIMEOUT`] at any tip.
fn settle(scan: &mut Scan, accepted: usize) -> Result<u128> {
    let mut most = 0;
    let mut progressed = Instant::now();
    loop {
        scan.follow()?;
        if scan.confirmed() > most {
            most = scan.confirmed();
            progressed = Instant::now();
        }
        let stalled = progressed.elapsed() > STALL_TIMEOUT;
        if scan.confirmed() == accepted || stalled {
            let balances = scan.sum_of_balances()?;
            // A reorganisation meanwhile may have put payments back in the pool.
            if scan.confirmed() == accepted || stalled {
                return Ok(balances);
            }
        }
        thread::sleep(Duration::from_millis(200));
    }
}
