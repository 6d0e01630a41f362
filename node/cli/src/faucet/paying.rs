//! Pays the open claims through the wallet's payer, and follows each until it is settled.

use std::{
    collections::HashMap,
    convert::Infallible,
    io,
    sync::mpsc::Receiver,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use zpu_api::{ClaimState, Client, FaucetState, RELAY_FLOOR};
use zpu_consensus::SecretKey;
use zpu_support::time::unix_ms;
use zpu_wallet::{
    Error,
    activity::ActivityLog,
    fees::Fees,
    payer::{Consent, Note, Payer, Replace, State},
    session::{Journal, Session},
    view::View,
};

use super::store::{ClaimStore, ClaimUpdate, Funds, Identity};
use crate::{output::printable, send::payer_name};

/// The pause between two looks at the node, unless a claim comes.
const POLL: Duration = Duration::from_millis(500);
/// A payer lasts this long. The next one leaves out the closed claims, and tries again those that
/// were refused or displaced.
const PAYER_LIFE: Duration = Duration::from_secs(30);
/// How long the node may fail before claims are refused.
const OUTAGE_GRACE: Duration = Duration::from_secs(3);

/// The faucet never takes the risk of paying a displaced claim twice.
const PAY_AGAIN: bool = false;

pub(super) struct Paying<'a> {
    pub(super) client: Client,
    pub(super) key: SecretKey,
    pub(super) identity: Identity,
    pub(super) fees: Fees,
    pub(super) activity: ActivityLog,
    pub(super) store: &'a Mutex<ClaimStore>,
    /// Gets a message when a claim is granted.
    pub(super) granted: Receiver<()>,
}

/// One payer, and the claims that it has been given.
struct PayerRun<'a> {
    session: Session<Client>,
    journal: ClaimJournal<'a>,
    /// The number of the first claim that it has not been given.
    next_number: u64,
}

/// Stores the payer's notes with their claims.
struct ClaimJournal<'a> {
    store: &'a Mutex<ClaimStore>,
    /// Each claim's number, by the index of its intent.
    numbers: HashMap<usize, u64>,
}

impl Journal for ClaimJournal<'_> {
    fn store(&mut self, notes: &[(usize, Note)]) -> io::Result<()> {
        let of_claims =
            notes.iter().filter_map(|(index, note)| Some((*self.numbers.get(index)?, note)));
        self.store.lock().add_notes(&of_claims.collect::<Vec<_>>())
    }
}

/// What has been logged, so that each trouble is logged once.
#[derive(Default)]
struct Reported {
    last_answer: Option<Instant>,
    failure: Option<String>,
    refusal: Option<String>,
    is_dry: bool,
}

impl Paying<'_> {
    /// Calls `on_ready` once the store knows whether claims can be paid. It ends only if the claims
    /// are damaged, or the system gives no random numbers.
    pub(super) fn run(&self, on_ready: impl FnOnce() -> Result<()>) -> Result<Infallible> {
        let mut reported = Reported::default();
        let mut on_ready = Some(on_ready);
        loop {
            let started = self.start_payer(&mut reported);
            let started = self.tolerate_failure(started, &mut reported)?;
            if let Some(on_ready) = on_ready.take() {
                on_ready()?;
            }
            let Some(mut run) = started else { continue };
            let ended = self.pay_claims(&mut run, &mut reported);
            self.tolerate_failure(ended, &mut reported)?;
        }
    }

    fn start_payer(&self, reported: &mut Reported) -> Result<PayerRun<'_>> {
        let Identity { genesis, address, .. } = self.identity;
        let mut session = Session::open(self.client.clone(), genesis, address)?;
        session.payer.set_name(payer_name(self.activity.folder()));
        session.use_activity_log(self.activity.clone());
        session.unlock(self.key.clone()).map_err(|error| anyhow::anyhow!("{error}"))?;
        let journal = ClaimJournal { store: self.store, numbers: HashMap::new() };
        let mut run = PayerRun { session, journal, next_number: 0 };
        self.add_new_claims(&mut run)?;
        run.session.look()?;
        let fee = self.fee(run.session.payer.view());
        let replace = Replace::Nothing;
        let consent =
            Consent { fee, fees: self.fees, replace, pay_again: PAY_AGAIN, fills_gaps: true };
        run.session.payer.authorise(consent);
        self.publish(&mut run, reported)?;
        Ok(run)
    }

    fn pay_claims(&self, run: &mut PayerRun, reported: &mut Reported) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < PAYER_LIFE {
            self.add_new_claims(run)?;
            match run.session.round(&mut run.journal) {
                Ok(_) => self.publish(run, reported)?,
                // The payer knows what the node has lost, so it stays through an outage.
                Err(error) if error.is_transient() => self.report(&error, reported),
                Err(error) => return Err(error.into()),
            }
            self.granted.recv_timeout(POLL).ok();
        }
        Ok(())
    }

    fn add_new_claims(&self, run: &mut PayerRun) -> Result<()> {
        let store = self.store.lock();
        let entries = store.open_claims(run.next_number);
        run.next_number = store.next_number();
        drop(store);
        for entry in entries {
            let intent = entry.intent(&self.identity.genesis, self.identity.address);
            let intent = intent.with_context(|| {
                format!("claim {} in claims.jsonl is damaged. To start again with no claims and no limits, delete the file", entry.number)
            })?;
            let index = run.session.payer.add(intent);
            run.journal.numbers.insert(index, entry.number);
        }
        Ok(())
    }

    /// The node's estimate, or the least fee if that is above the limit.
    fn fee(&self, view: &View) -> u64 {
        self.fees.choose(view.fee_estimate).unwrap_or(RELAY_FLOOR)
    }

    /// Tells the store what the payer has found out, and logs what has changed.
    fn publish(&self, run: &mut PayerRun, reported: &mut Reported) -> Result<()> {
        let payer = &run.session.payer;
        let states = payer.states();
        let mut updates = Vec::new();
        for (&index, &number) in &run.journal.numbers {
            updates.push(claim_update(payer, index, number, &states[index]));
        }
        let funds = Funds { spendable: payer.view().spendable(), fee: self.fee(payer.view()) };
        let mut store = self.store.lock();
        store.update(funds, updates, unix_ms()).map_err(Error::Record)?;
        let is_dry = store.status(unix_ms()).state == FaucetState::Dry;
        drop(store);

        reported.last_answer = Some(Instant::now());
        if reported.failure.take().is_some() {
            tracing::info!("the faucet pays again");
        }
        if is_dry && !reported.is_dry {
            tracing::warn!("the faucet is dry: pay {}", self.identity.address);
        }
        reported.is_dry = is_dry;
        let refused = states.iter().find(|it| matches!(it, State::Refused(_) | State::Deferred(_)));
        if let Some(refusal) = refused.map(State::to_string)
            && reported.refusal.as_ref() != Some(&refusal)
        {
            tracing::warn!("a payment is tried again later, as {}", printable(&refusal));
            reported.refusal = Some(refusal);
        }
        Ok(())
    }

    /// A failure of the node or the disk is reported, and gives `None` after a pause.
    fn tolerate_failure<T>(&self, result: Result<T>, reported: &mut Reported) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) => {
                self.report(&error.downcast::<Error>()?, reported);
                thread::sleep(POLL);
                Ok(None)
            }
        }
    }

    /// Makes the faucet refuse claims, unless the failure is transient and the node has answered lately.
    fn report(&self, error: &Error, reported: &mut Reported) {
        let is_recent = reported.last_answer.is_some_and(|last| last.elapsed() < OUTAGE_GRACE);
        if error.is_transient() && is_recent {
            return;
        }
        // The error itself may name the node's address, which is not for visitors.
        self.store.lock().report_outage(match error {
            Error::Behind => "the faucet's node has not caught up",
            Error::Record(_) => "the faucet cannot write to its disk",
            _ => "the faucet cannot use its node",
        });
        let text = error.to_string();
        if reported.failure.as_ref() != Some(&text) {
            tracing::warn!("claims are refused for now: {}", printable(&text));
            reported.failure = Some(text);
        }
    }
}

/// What the `state` of the intent with this `index` means for the claim with this `number`.
fn claim_update(payer: &Payer, index: usize, number: u64, state: &State) -> ClaimUpdate {
    let view = payer.view();
    let holder = payer.intent(index).nonce().and_then(|nonce| view.holders.get(&nonce));
    let is_settled = holder.is_some_and(|holder| view.is_settled(holder));
    let mut update = ClaimUpdate {
        number,
        state: ClaimState::Unsent,
        id: state.payment().map(|payment| payment.id()),
        height: None,
        is_closed: false,
    };
    match state {
        State::Sent { .. } => update.state = ClaimState::Sent,
        State::Paid { height, .. } => {
            update.state = ClaimState::Paid;
            update.height = Some(*height);
            update.is_closed = is_settled;
        }
        State::Displaced { .. } if is_settled && !payer.may_pay_again(index, PAY_AGAIN) => {
            update.state = ClaimState::Displaced;
            update.is_closed = true;
        }
        State::Unknown => {
            update.state = ClaimState::Unknown;
            update.is_closed = true;
        }
        _ => {}
    }
    update
}
