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

use super::desk::{Desk, Finding, Funds, Identity};
use crate::{output::printable, send::payer_name};

/// The pause between two looks at the node, unless a claim comes.
const POLL: Duration = Duration::from_millis(500);
/// A payer lasts this long. The next one leaves out the closed claims, and tries again those that
/// were refused or displaced.
const PAYER_LIFE: Duration = Duration::from_secs(30);
/// How long the node may fail before claims are refused.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Paying<'a> {
    pub(super) client: Client,
    pub(super) key: SecretKey,
    pub(super) identity: Identity,
    pub(super) fees: Fees,
    pub(super) activity: ActivityLog,
    pub(super) desk: &'a Mutex<Desk>,
    /// Gets a message when a claim is granted.
    pub(super) granted: Receiver<()>,
}

/// One payer, and the claims that it has been given.
struct Shift<'a> {
    session: Session<Client>,
    notes: Notes<'a>,
    /// The number of the first claim that it has not been given.
    next_number: u64,
}

struct Notes<'a> {
    desk: &'a Mutex<Desk>,
    /// Each claim's number, by the index of its intent.
    numbers: HashMap<usize, u64>,
}

impl Journal for Notes<'_> {
    fn store(&mut self, notes: &[(usize, Note)]) -> io::Result<()> {
        let of_claims =
            notes.iter().filter_map(|(index, note)| Some((*self.numbers.get(index)?, note)));
        self.desk.lock().add_notes(&of_claims.collect::<Vec<_>>())
    }
}

/// What has been logged, so that each trouble is logged once.
#[derive(Default)]
struct Troubles {
    last_answer: Option<Instant>,
    failure: Option<String>,
    refusal: Option<String>,
    is_dry: bool,
}

impl Paying<'_> {
    /// Calls `on_ready` once the desk knows whether claims can be paid. It ends only if the claims
    /// are damaged, or the system gives no random numbers.
    pub(super) fn run(&self, on_ready: impl FnOnce() -> Result<()>) -> Result<Infallible> {
        let mut troubles = Troubles::default();
        let mut on_ready = Some(on_ready);
        loop {
            let begun = self.begin_shift(&mut troubles);
            let begun = self.note_failure(begun, &mut troubles)?;
            if let Some(on_ready) = on_ready.take() {
                on_ready()?;
            }
            let Some(mut shift) = begun else { continue };
            let worked = self.work(&mut shift, &mut troubles);
            self.note_failure(worked, &mut troubles)?;
        }
    }

    fn begin_shift(&self, troubles: &mut Troubles) -> Result<Shift<'_>> {
        let Identity { genesis, address, .. } = self.identity;
        let mut session = Session::open(self.client.clone(), genesis, address)?;
        session.payer.set_name(payer_name(self.activity.folder()));
        session.use_activity_log(self.activity.clone());
        session.unlock(self.key.clone()).map_err(|error| anyhow::anyhow!("{error}"))?;
        let notes = Notes { desk: self.desk, numbers: HashMap::new() };
        let mut shift = Shift { session, notes, next_number: 0 };
        self.add_new_claims(&mut shift)?;
        shift.session.look()?;
        let fee = self.fee(shift.session.payer.view());
        let replace = Replace::Nothing;
        let consent = Consent { fee, fees: self.fees, replace, pay_again: false, fills_gaps: true };
        shift.session.payer.authorise(consent);
        self.publish(&mut shift, troubles)?;
        Ok(shift)
    }

    fn work(&self, shift: &mut Shift, troubles: &mut Troubles) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < PAYER_LIFE {
            self.add_new_claims(shift)?;
            match shift.session.round(&mut shift.notes) {
                Ok(_) => self.publish(shift, troubles)?,
                // The payer knows what the node has lost, so it stays through an outage.
                Err(error) if error.is_transient() => self.report(&error, troubles),
                Err(error) => return Err(error.into()),
            }
            self.granted.recv_timeout(POLL).ok();
        }
        Ok(())
    }

    fn add_new_claims(&self, shift: &mut Shift) -> Result<()> {
        let desk = self.desk.lock();
        let entries = desk.open_claims(shift.next_number);
        shift.next_number = desk.next_number();
        drop(desk);
        for entry in entries {
            let intent = entry.intent(&self.identity.genesis, self.identity.address);
            let intent = intent.with_context(|| {
                format!("claim {} in claims.jsonl is damaged. To start again with no claims and no limits, delete the file", entry.number)
            })?;
            shift.notes.numbers.insert(shift.session.payer.add(intent), entry.number);
        }
        Ok(())
    }

    /// The node's estimate, or the least fee if that is above the limit.
    fn fee(&self, view: &View) -> u64 {
        self.fees.choose(view.fee_estimate).unwrap_or(RELAY_FLOOR)
    }

    fn publish(&self, shift: &mut Shift, troubles: &mut Troubles) -> Result<()> {
        let payer = &shift.session.payer;
        let states = payer.states();
        let find =
            |(index, number): (&usize, &u64)| finding(payer, *index, *number, &states[*index]);
        let findings = shift.notes.numbers.iter().map(find).collect();
        let funds = Funds { spendable: payer.view().spendable(), fee: self.fee(payer.view()) };
        let mut desk = self.desk.lock();
        desk.update(funds, findings, unix_ms()).map_err(Error::Record)?;
        let is_dry = desk.status(unix_ms()).state == FaucetState::Dry;
        drop(desk);

        troubles.last_answer = Some(Instant::now());
        if troubles.failure.take().is_some() {
            tracing::info!("the faucet pays again");
        }
        if is_dry && !troubles.is_dry {
            tracing::warn!("the faucet is dry: pay {}", self.identity.address);
        }
        troubles.is_dry = is_dry;
        let refused = states.iter().find(|it| matches!(it, State::Refused(_) | State::Deferred(_)));
        if let Some(refusal) = refused.map(State::to_string)
            && troubles.refusal.as_ref() != Some(&refusal)
        {
            tracing::warn!("a payment is tried again later, as {}", printable(&refusal));
            troubles.refusal = Some(refusal);
        }
        Ok(())
    }

    /// A failure of the node or the disk is reported, and gives `None` after a pause.
    fn note_failure<T>(&self, result: Result<T>, troubles: &mut Troubles) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) => {
                self.report(&error.downcast::<Error>()?, troubles);
                thread::sleep(POLL);
                Ok(None)
            }
        }
    }

    fn report(&self, error: &Error, troubles: &mut Troubles) {
        let is_recent = troubles.last_answer.is_some_and(|last| last.elapsed() < PATIENCE);
        if error.is_transient() && is_recent {
            return;
        }
        // The error itself may name the node's address, which is not for visitors.
        self.desk.lock().report_outage(match error {
            Error::Behind => "the faucet's node has not caught up",
            Error::Record(_) => "the faucet cannot write to its disk",
            _ => "the faucet cannot use its node",
        });
        let text = error.to_string();
        if troubles.failure.as_ref() != Some(&text) {
            tracing::warn!("claims are refused for now: {}", printable(&text));
            troubles.failure = Some(text);
        }
    }
}

fn finding(payer: &Payer, index: usize, number: u64, state: &State) -> Finding {
    let view = payer.view();
    let holder = payer.intent(index).nonce().and_then(|nonce| view.holders.get(&nonce));
    let is_settled = holder.is_some_and(|holder| view.is_settled(holder));
    let mut finding = Finding {
        number,
        state: ClaimState::Unsent,
        id: state.payment().map(|payment| payment.id()),
        height: None,
        is_closed: false,
    };
    match state {
        State::Sent { .. } => finding.state = ClaimState::Sent,
        State::Paid { height, .. } => {
            finding.state = ClaimState::Paid;
            finding.height = Some(*height);
            finding.is_closed = is_settled;
        }
        State::Displaced { .. } if is_settled && !payer.may_pay_again(index, false) => {
            finding.state = ClaimState::Displaced;
            finding.is_closed = true;
        }
        State::Unknown => {
            finding.state = ClaimState::Unknown;
            finding.is_closed = true;
        }
        _ => {}
    }
    finding
}
