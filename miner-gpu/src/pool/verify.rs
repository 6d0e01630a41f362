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
const MAX_QUEUED_CLAIMS: usize = 64;

/// The most found blocks that are remembered.
const MAX_FOUND_BLOCKS: usize = 256;

/// The digest that a worker says a nonce has.
#[derive(Clone, Copy)]
pub(super) struct ClaimedDigest {
    pub nonce: u64,
    pub digest: [u8; 32],
}

/// What a worker has reported for the CPU to confirm: a winner, a share, or a spot check's digests.
pub(super) struct Claim {
    pub device: usize,
    pub assignment: Assignment,
    pub digests: Vec<ClaimedDigest>,
    pub is_share: bool,
}

impl Claim {
    /// The solution in a claim of a winner or a share, which has one digest.
    fn solution(&self) -> Solution {
        let ClaimedDigest { nonce, digest } = self.digests[0];
        let work = &self.assignment.work;
        Solution { work_id: work.id, nonce, digest, height: work.height, device: self.device }
    }
}

enum Task {
    Win(Claim),
    /// Get the weights ready, so that a winner does not wait for them.
    PrepareWeights,
}

/// Sends claims to the two threads. They end when every clone of it has been dropped.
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
        let (wins, win_queue) = mpsc::sync_channel(MAX_QUEUED_CLAIMS);
        let (spot_checks, spot_queue) = mpsc::sync_channel(MAX_QUEUED_CLAIMS);
        let for_wins = shared.clone();
        let for_checks = shared.clone();
        let threads = [
            spawn("pool-winners", move || run_wins(&for_wins, &win_queue, submit))?,
            spawn("pool-checks", move || run_spot_checks(&for_checks, &spot_queue))?,
        ];
        Ok((Self { shared: shared.clone(), wins, spot_checks }, threads))
    }

    pub(super) fn prepare_weights(&self) {
        let _ = self.wins.try_send(Task::PrepareWeights);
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
        let tip_number = assignment.tip_number;
        let is_share = winner.digest >= assignment.work.target;
        let digests = vec![ClaimedDigest { nonce: winner.nonce, digest: winner.digest }];
        let claim = Claim { device, assignment, digests, is_share };
        if is_share {
            return self.spot_check(claim);
        }
        let mut state = self.shared.lock();
        let is_current = tip_number == state.tip_number;
        if is_current && self.wins.try_send(Task::Win(claim)).is_ok() {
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
        claim.digests.iter().map(|claimed| Attempt { challenge, nonce: claimed.nonce }).collect();
    for (claimed, actual) in claim.digests.iter().zip(epoch.digests(&attempts)) {
        if claimed.digest != actual {
            let why = format!(
                "wrong digest for nonce {}: it gave {}, and the CPU gives {}",
                claimed.nonce,
                hex::encode(claimed.digest),
                hex::encode(actual)
            );
            shared.stop(claim.device, why);
            return false;
        }
    }
    true
}

/// The thread that confirms spot checks and shares.
fn run_spot_checks(shared: &SharedState, queue: &Receiver<Claim>) {
    for claim in queue {
        let id = claim.assignment.work.epoch();
        // The other thread holds only the current weights; older ones are not worth deriving.
        let wanted = {
            let state = shared.lock();
            !state.should_end(claim.device)
                && state.work.as_ref().is_some_and(|work| work.epoch() == id)
        };
        if wanted && confirm(shared, &id.on_cpu(), &claim) {
            shared.lock().devices[claim.device].status.spot_checks += claim.digests.len() as u64;
            if claim.is_share
                && let Some(shares) = &claim.assignment.shares
            {
                (shares.report)(claim.solution());
            }
        }
    }
}

/// The thread that confirms winners and submits them.
fn run_wins(shared: &SharedState, queue: &Receiver<Task>, submit: impl Fn(Solution) -> Verdict) {
    let mut submitter = WinSubmitter { shared, epochs: CpuEpochs::default(), last_accepted: None };
    for task in queue {
        match task {
            Task::Win(claim) => submitter.handle(&claim, &submit),
            Task::PrepareWeights => submitter.prepare_weights(),
        }
    }
}

/// The tip on which a block of ours was accepted, and when.
#[derive(Clone, Copy)]
struct Acceptance {
    tip_number: u64,
    time: Instant,
}

/// The state of the thread that confirms winners and submits them.
struct WinSubmitter<'a> {
    shared: &'a SharedState,
    epochs: CpuEpochs,
    last_accepted: Option<Acceptance>,
}

impl WinSubmitter<'_> {
    fn prepare_weights(&mut self) {
        let Some(work) = self.shared.lock().work.clone() else { return };
        self.epochs.get(work.epoch());
        if let Some(next) = work.next_epoch() {
            self.epochs.prepare(next);
        }
    }

    /// Whether the tip has changed, or is about to because a block of ours was just accepted on it.
    fn is_stale(&self, tip_number: u64) -> bool {
        let is_just_won = |accepted: Acceptance| {
            accepted.tip_number == tip_number && accepted.time.elapsed() < HOLD
        };
        self.shared.lock().tip_number != tip_number || self.last_accepted.is_some_and(is_just_won)
    }

    /// Submits a winner that is current and right. The workers then wait for the new tip if it was
    /// accepted, and otherwise go on at once.
    fn handle(&mut self, claim: &Claim, submit: &impl Fn(Solution) -> Verdict) {
        let shared = self.shared;
        let tip_number = claim.assignment.tip_number;
        if self.is_stale(tip_number) {
            shared.lock().devices[claim.device].status.stale += 1;
            return;
        }
        let should_end = shared.lock().should_end(claim.device);
        let epoch = claim.assignment.work.epoch();
        let mut is_accepted = false;
        if !should_end && confirm(shared, &self.epochs.get(epoch), claim) {
            let solution = claim.solution();
            // The tip may have changed while the CPU confirmed the digest.
            let verdict = if self.is_stale(tip_number) { Verdict::Stale } else { submit(solution) };
            is_accepted = matches!(verdict, Verdict::Accepted { .. });
            record(shared, &solution, verdict);
        }
        if is_accepted {
            self.last_accepted = Some(Acceptance { tip_number, time: Instant::now() });
        }
        shared.update(|state| {
            if state.tip_number == tip_number {
                state.hold_until = if is_accepted { Some(Instant::now() + HOLD) } else { None };
            }
        });
    }
}

/// Counts a solution's verdict in its device's status, and remembers an accepted block.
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
            state.found.truncate(MAX_FOUND_BLOCKS);
        }
    }
}
