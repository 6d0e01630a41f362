//! Recomputes on the CPU what workers claim, and submits the winners.
//!
//! Winners have one thread, and spot checks and shares another, so neither a slow submission nor a
//! check holds up the other, and no worker waits for either.

use std::{
    sync::{
        Arc,
        mpsc::{self, Receiver, SyncSender},
    },
    thread::JoinHandle,
    time::Instant,
};

use zpu_pow::{Attempt, Epoch};
use zpu_support::time::unix_ms;

use super::{
    FoundBlock, FoundBlockState, Solution, Verdict,
    state::{Assignment, HOLD, SharedState},
};
use crate::{
    engine::{Winner, prefetch::CpuEpochs},
    error::{Result, spawn},
};

/// Claims that may wait, so that a worker with many winners cannot fill the memory. The rest are
/// dropped: one winner is enough for a tip, and a later spot check serves as well.
const QUEUE: usize = 64;

/// Found blocks that are remembered.
const FOUND: usize = 256;

/// Digests that a worker says its nonces have.
pub(super) struct Claim {
    pub device: usize,
    pub assignment: Assignment,
    pub results: Vec<(u64, [u8; 32])>,
    pub is_share: bool,
}

impl Claim {
    fn solution(&self) -> Solution {
        let (nonce, digest) = self.results[0];
        let work = &self.assignment.work;
        Solution { work_id: work.id, nonce, digest, height: work.height, device: self.device }
    }
}

enum Task {
    Win(Claim),
    /// Get the weights ready, so that a winner does not wait for them.
    Warm,
}

/// The way to the two threads, which end when every clone is gone.
#[derive(Clone)]
pub(super) struct Verifier {
    shared: Arc<SharedState>,
    wins: SyncSender<Task>,
    spot_checks: SyncSender<Claim>,
}

impl Verifier {
    pub(super) fn start(
        shared: &Arc<SharedState>,
        submit: impl Fn(Solution) -> Verdict + Send + 'static,
    ) -> Result<(Self, [JoinHandle<()>; 2])> {
        let (wins, win_queue) = mpsc::sync_channel(QUEUE);
        let (spot_checks, spot_queue) = mpsc::sync_channel(QUEUE);
        let for_wins = shared.clone();
        let for_checks = shared.clone();
        let threads = [
            spawn("pool-winners", move || submit_wins(&for_wins, &win_queue, submit))?,
            spawn("pool-checks", move || run_spot_checks(&for_checks, &spot_queue))?,
        ];
        Ok((Self { shared: shared.clone(), wins, spot_checks }, threads))
    }

    pub(super) fn warm(&self) {
        let _ = self.wins.try_send(Task::Warm);
    }

    /// Takes a digest that a job with this `target` has found.
    pub(super) fn claim(
        &self,
        device: usize,
        assignment: Assignment,
        winner: Winner,
        target: &[u8; 32],
    ) {
        if winner.digest >= *target {
            let nonce = winner.nonce;
            return self.shared.stop(
                device,
                format!("it claimed a win for nonce {nonce} with a digest that misses the target"),
            );
        }
        let tip = assignment.tip;
        let is_share = winner.digest >= assignment.work.target;
        let claim =
            Claim { device, assignment, results: vec![(winner.nonce, winner.digest)], is_share };
        if is_share {
            return self.spot_check(claim);
        }
        let mut state = self.shared.lock();
        let current = tip == state.tip;
        if current && self.wins.try_send(Task::Win(claim)).is_ok() {
            state.hold_until.get_or_insert(Instant::now() + HOLD);
        } else {
            state.devices[device].status.stale += 1;
        }
    }

    pub(super) fn spot_check(&self, claim: Claim) {
        let _ = self.spot_checks.try_send(claim);
    }
}

/// Whether the CPU agrees with a claim. If not, the device is stopped.
fn confirm(shared: &SharedState, epoch: &Epoch, claim: &Claim) -> bool {
    let challenge = claim.assignment.work.challenge;
    let attempts: Vec<_> =
        claim.results.iter().map(|&(nonce, _)| Attempt { challenge, nonce }).collect();
    let truth = epoch.digests(&attempts);
    let wrong = claim.results.iter().zip(truth).find(|((_, claimed), actual)| claimed != actual);
    let Some(((nonce, claimed), actual)) = wrong else { return true };
    let claimed = hex::encode(claimed);
    let actual = hex::encode(actual);
    shared.stop(
        claim.device,
        format!("wrong digest for nonce {nonce}: it gave {claimed}, and the CPU gives {actual}"),
    );
    false
}

fn run_spot_checks(shared: &SharedState, queue: &Receiver<Claim>) {
    for claim in queue {
        let id = claim.assignment.work.epoch();
        // The other thread holds only the current weights; older ones are not worth deriving.
        let wanted = {
            let state = shared.lock();
            !state.is_over(claim.device)
                && state.work.as_ref().is_some_and(|work| work.epoch() == id)
        };
        if wanted && confirm(shared, &id.on_cpu(), &claim) {
            shared.lock().devices[claim.device].status.spot_checks += claim.results.len() as u64;
            if claim.is_share
                && let Some(shares) = &claim.assignment.shares
            {
                (shares.report)(claim.solution());
            }
        }
    }
}

fn submit_wins(shared: &SharedState, queue: &Receiver<Task>, submit: impl Fn(Solution) -> Verdict) {
    let mut epochs = CpuEpochs::default();
    // The last tip on which a block was accepted, and when.
    let mut won: Option<(u64, Instant)> = None;
    for task in queue {
        let Task::Win(claim) = task else {
            let Some(work) = shared.lock().work.clone() else { continue };
            epochs.get(work.epoch());
            if let Some(next) = work.next_epoch() {
                epochs.prepare(next);
            }
            continue;
        };
        let device = claim.device;
        let Assignment { work, tip, .. } = &claim.assignment;
        let is_stale = || {
            shared.lock().tip != *tip
                || won.is_some_and(|(won, at)| won == *tip && at.elapsed() < HOLD)
        };
        if is_stale() {
            shared.lock().devices[device].status.stale += 1;
            continue;
        }
        let is_over = shared.lock().is_over(device);
        let mut accepted = false;
        if !is_over && confirm(shared, &epochs.get(work.epoch()), &claim) {
            let solution = claim.solution();
            let verdict = if is_stale() { Verdict::Stale } else { submit(solution) };
            accepted = matches!(verdict, Verdict::Accepted { .. });
            record(shared, &solution, verdict);
        }
        if accepted {
            won = Some((*tip, Instant::now()));
        }
        shared.update(|state| {
            if state.tip == *tip {
                state.hold_until = if accepted { Some(Instant::now() + HOLD) } else { None };
            }
        });
    }
}

fn record(shared: &SharedState, solution: &Solution, verdict: Verdict) {
    let &Solution { device, height, .. } = solution;
    let mut state = shared.lock();
    let status = &mut state.devices[device].status;
    match verdict {
        Verdict::Stale => status.stale += 1,
        Verdict::Rejected { reason } => {
            let message = format!("a solution at height {height} was rejected: {reason}");
            status.rejected += 1;
            status.last_error = Some(message.clone());
            drop(state);
            tracing::warn!("{message}");
        }
        Verdict::Accepted { block_hash: hash } => {
            status.accepted += 1;
            let found_at_ms = unix_ms();
            state.found.push_front(FoundBlock {
                height,
                hash,
                device,
                found_at_ms,
                fate: FoundBlockState::Accepted,
            });
            state.found.truncate(FOUND);
        }
    }
}
