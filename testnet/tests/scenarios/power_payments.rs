//! Power cuts while payments are sent, replaced, mined and reverted.

use std::os::unix::process::ExitStatusExt;

use anyhow::{Context, ensure};
use zpu_api::{Client, ClientError, MempoolQuery};
use zpu_consensus::{Address, Hash, Terms};
use zpu_genesis::dev_key;
use zpu_testnet::{FEE, Launch};

use crate::{shim::Shim, support::*};

const PAYEE: Address = Address([0x42; 32]);
/// Cuts of one folder, after which the next begins from nothing.
const ROUNDS_A_LIFE: usize = 10;
const PAYERS: usize = 3;
/// The dev account that replaces its payments. It leaves nonce 0 out, so that none is ever mined.
const REPLACER: u32 = PAYERS as u32;
const REPLACED_NONCES: usize = 4;
/// What each sender tries to send between two cuts.
const PAYMENTS_A_ROUND: usize = 12;

/// What the node has acknowledged, and what it may have taken without saying so.
#[derive(Debug, Default)]
struct Sent {
    /// For each payer, how many payments, from nonce 0.
    paid: [u64; PAYERS],
    /// For each of the replacer's nonces from 1.
    fees: [Fees; REPLACED_NONCES],
    reorganisations: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Fees {
    acknowledged: u64,
    offered: u64,
}

/// What the cuts met, to show that they tested something.
#[derive(Debug, Default)]
struct Tally {
    cuts: usize,
    checks: usize,
    damaged_pools: usize,
    payments: u64,
    reorganisations: usize,
}

/// Passes over the end of a conversation that a cut has caused.
fn unless_cut(result: Result<()>) -> Result<bool> {
    let Err(error) = result else { return Ok(true) };
    match error.downcast_ref() {
        Some(ClientError::Unreachable { .. }) => Ok(false),
        _ => Err(error),
    }
}

fn pay(api: &Client, genesis: &Hash, payer: u32, paid: &mut u64) -> Result<()> {
    for _ in 0..PAYMENTS_A_ROUND {
        api.submit_transaction(
            &dev_key(payer)
                .transfer(genesis, Terms { to: PAYEE, amount: 1, fee: FEE, nonce: *paid }),
        )?;
        *paid += 1;
    }
    Ok(())
}

fn replace(api: &Client, genesis: &Hash, all_fees: &mut [Fees]) -> Result<()> {
    for turn in 0..PAYMENTS_A_ROUND {
        let fees = &mut all_fees[turn % REPLACED_NONCES];
        let nonce = 1 + (turn % REPLACED_NONCES) as u64;
        fees.offered = FEE.max(fees.offered + fees.offered / 8);
        let payment = dev_key(REPLACER)
            .transfer(genesis, Terms { to: PAYEE, amount: 1, fee: fees.offered, nonce });
        api.submit_transaction(&payment)?;
        fees.acknowledged = fees.offered;
    }
    Ok(())
}

fn mine_and_revert(api: &Client, random: &mut fastrand::Rng, reverts: &mut usize) -> Result<()> {
    for _ in 0..3 {
        let height = api.regtest_mine(1, None)?.height;
        for _ in 0..random.u8(..3) {
            api.regtest_reorg(random.u64(1..=height.min(4)))?;
            *reverts += 1;
        }
    }
    Ok(())
}

impl Sent {
    /// Has every sender go at once, so that their payments share syncs.
    fn send(&mut self, api: &Client, genesis: &Hash, random: &mut fastrand::Rng) -> Result<()> {
        let Self { paid, fees, reorganisations } = self;
        std::thread::scope(|scope| {
            let mut senders = vec![scope.spawn(|| replace(api, genesis, fees))];
            for (payer, paid) in (0..).zip(paid) {
                senders.push(scope.spawn(move || pay(api, genesis, payer, paid)));
            }
            unless_cut(mine_and_revert(api, random, reorganisations))?;
            for sender in senders {
                unless_cut(sender.join().expect("a sender panicked"))?;
            }
            Ok(())
        })
    }

    fn check(&self, api: &Client) -> Result<()> {
        for (payer, paid) in (0..).zip(self.paid) {
            // It is the first nonce that is neither confirmed nor pooled.
            let next = api.account(&dev_address(payer))?.next_nonce;
            ensure!(next >= paid, "payment {next} of payer {payer} is lost, of {paid}");
        }
        let query = MempoolQuery { address: Some(dev_address(REPLACER)), ..Default::default() };
        let pooled = api.mempool(query)?.transactions;
        for (nonce, fees) in (1..).zip(self.fees) {
            let found = pooled.iter().find(|each| each.transfer.nonce == nonce);
            let fee = found.map_or(0, |each| each.transfer.fee);
            ensure!(fee >= fees.acknowledged, "nonce {nonce} has the fee {fee}, after {fees:?}");
        }
        Ok(())
    }
}

/// One folder, from its creation on.
fn live(random: &mut fastrand::Rng, tally: &mut Tally) -> Result<()> {
    let params = zpu_genesis::builtin("regtest").context("no regtest chain")?;
    let shim = Shim::new()?;
    let launch = shim.under(Launch::new(&params)?);
    let mut sent = Sent::default();
    for _ in 0..ROUNDS_A_LIFE {
        let (name, most) =
            [("mempool", 30), ("mempool", 30), (".log", 20), ("", 90)][random.usize(..4)];
        let doomed = launch.clone().env("SHIM_CUT_IN", name);
        let mut node = doomed.env("SHIM_CUT_AT", random.u32(1..most).to_string()).spawn()?;
        if node.wait_started().is_ok() {
            tally.checks += usize::from(unless_cut(sent.check(node.api()))?);
            sent.send(node.api(), &params.genesis().hash, random)?;
        }
        let ending = if random.u8(..4) == 0 { node.stop()? } else { node.kill()? };
        ensure!(ending.success() || ending.signal().is_some(), "{ending}. {}", node.log_ending());
        let damaged = shim.cut_power(&[database(&launch), launch.chain_folder()], random)?;
        tally.damaged_pools += usize::from(damaged.iter().any(|it| it.ends_with("mempool.bin")));
        tally.cuts += 1;
    }
    sent.check(launch.start()?.api())?;
    tally.payments += sent.paid.iter().sum::<u64>();
    tally.reorganisations += sent.reorganisations;
    Ok(())
}

fn survive(cuts: usize, seed: u64) -> Result<()> {
    let random = &mut fastrand::Rng::with_seed(seed);
    let mut tally = Tally::default();
    for _ in 0..cuts / ROUNDS_A_LIFE {
        live(random, &mut tally).with_context(|| format!("{tally:?}"))?;
    }
    println!("{tally:?}");
    assert!(tally.checks > 0 && tally.payments > 0, "{tally:?}");
    assert!(tally.damaged_pools > 0 && tally.reorganisations > 0, "{tally:?}");
    Ok(())
}

#[test]
fn thirty_power_cuts_lose_no_acknowledged_payment() -> Result<()> {
    survive(30, 1)
}

#[test]
#[ignore = "takes minutes"]
fn long_1000_power_cuts_lose_no_acknowledged_payment() -> Result<()> {
    survive(1000, 2)
}
