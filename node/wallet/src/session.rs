//! Runs a [`Payer`] against a node: the only place where its steps meet the network, the disk and
//! the clock.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use zpu_consensus::{Address, Hash, SecretKey};

use crate::{
    Error,
    activity::ActivityLog,
    node::{self, Delivery, Node},
    payer::{Goal, Note, Payer, Step},
    view::View,
    viewer::{Question, Viewer},
};

/// The pause between two looks at a node that has been sent nothing.
const POLL: Duration = Duration::from_millis(250);
/// A look at thousands of payments is slow, and the pause after it is this many times as long.
const REST_FACTOR: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The pause after a round in which something was sent.
const BRIEF_PAUSE: Duration = Duration::from_millis(10);
/// How long a node may fail before a caller that does not wait for blocks is told.
const BRIEF_OUTAGE: Duration = Duration::from_secs(2);

/// Where notes outlast the process.
pub trait Journal {
    /// Returns once the notes, each with the index of its intent, would survive a power cut.
    fn store(&mut self, notes: &[(usize, Note)]) -> io::Result<()>;
}

/// Keeps nothing, for payments that no later run resumes.
pub struct NoJournal;

impl Journal for NoJournal {
    fn store(&mut self, _: &[(usize, Note)]) -> io::Result<()> {
        Ok(())
    }
}

/// A payer, and the node that it pays through.
pub struct Session<N> {
    /// The payer, to add intents to, to authorise and to ask.
    pub payer: Payer,
    node: N,
    genesis: Hash,
    viewer: Viewer,
    activity: Option<ActivityLog>,
    is_interrupted: Arc<AtomicBool>,
}

impl<N: Node> Session<N> {
    /// Looks at an account. The node must have caught up with the chain of this genesis hash.
    pub fn open(node: N, genesis: Hash, address: Address) -> Result<Self, Error> {
        let mut viewer = Viewer::new(genesis, address);
        let view = retry_briefly(|| ensure_synced(viewer.look(&node, &Question::default())?))?;
        let payer = Payer::new(genesis, view);
        Ok(Self { payer, node, genesis, viewer, activity: None, is_interrupted: Arc::default() })
    }

    /// Gives the payer the account's key, and randomness from the system.
    pub fn unlock(&mut self, key: SecretKey) -> Result<(), getrandom::Error> {
        let mut randomness = [0; 32];
        getrandom::fill(&mut randomness)?;
        self.payer.unlock(key, randomness);
        Ok(())
    }

    /// Has the payer learn, at each look, which payments the user's other processes have replaced.
    pub fn use_activity_log(&mut self, activity: ActivityLog) {
        self.activity = Some(activity);
    }

    /// A flag that stops the session before its next payment, once any thread sets it.
    pub fn interrupter(&self) -> Arc<AtomicBool> {
        self.is_interrupted.clone()
    }

    /// Brings the payer's view up to date, and sends nothing.
    pub fn look(&mut self) -> Result<(), Error> {
        retry_briefly(|| self.look_once())
    }

    /// Takes one view, and every step that follows from it. Returns how many payments it sent.
    pub fn round(&mut self, journal: &mut impl Journal) -> Result<usize, Error> {
        self.ensure_uninterrupted()?;
        self.look_once()?;
        let mut sent = 0;
        loop {
            self.ensure_uninterrupted()?;
            let Some(mut step) = self.payer.next_step() else { return Ok(sent) };
            if let Step::Reserve(trial) = &step {
                self.payer.reserved(node::reserve(&self.node, trial)?);
                let Some(next) = self.payer.next_step() else { return Ok(sent) };
                step = next;
            }
            if let Step::Store(notes) = &step {
                journal.store(notes).map_err(Error::Record)?;
                // What is noted as sent is sent, even after an interrupt.
                let Some(next) = self.payer.next_step() else { return Ok(sent) };
                step = next;
            }
            if let Step::Send(payment, submission) = step {
                let delivery = node::deliver(&self.node, &self.genesis, &payment, submission);
                self.payer.delivered(delivery.as_ref().map_or(Delivery::Uncertain, Clone::clone));
                delivery?;
                sent += 1;
            }
        }
    }

    /// Takes rounds until the payer [is done](Payer::is_done), and calls `on_round` after each,
    /// with any transient error.
    ///
    /// It gives up after `timeout` in which no further intent reached the node. `Ok` does not say
    /// that the goal is met: the payer's states do.
    pub fn run(
        &mut self,
        goal: Goal,
        timeout: Duration,
        journal: &mut impl Journal,
        mut on_round: impl FnMut(&Payer, Option<&Error>),
    ) -> Result<(), Error> {
        let mut most_sent = 0;
        let mut last_progress = Instant::now();
        let mut last_answer = Instant::now();
        loop {
            let start = Instant::now();
            let round = self.round(journal);
            on_round(&self.payer, round.as_ref().err().filter(|error| error.is_transient()));
            let states = self.payer.states();
            let sent = states.iter().filter(|state| state.payment().is_some()).count();
            if sent > most_sent {
                most_sent = sent;
                last_progress = Instant::now();
                last_answer = last_progress;
            }
            let mut pause = POLL;
            match round {
                Ok(sends) => {
                    // A node may lose the first of many payments while the rest are sent, so the
                    // states are up to date only after one more view. One payment alone needs none.
                    let is_current = sends == 0 || (states.len() == 1 && sent == 1);
                    if is_current && self.payer.is_done(goal) {
                        return Ok(());
                    }
                    last_answer = Instant::now();
                    pause = match sends {
                        0 => (start.elapsed() * REST_FACTOR).clamp(POLL, LONGEST_PAUSE),
                        _ => BRIEF_PAUSE,
                    };
                }
                Err(error) => {
                    let waits = matches!(goal, Goal::Paid(_));
                    if !error.is_transient() || (!waits && last_answer.elapsed() > BRIEF_OUTAGE) {
                        return Err(error);
                    }
                }
            }
            if last_progress.elapsed() > timeout {
                return Err(Error::TimedOut);
            }
            thread::sleep(pause);
        }
    }

    fn ensure_uninterrupted(&self) -> Result<(), Error> {
        if self.is_interrupted.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    fn look_once(&mut self) -> Result<(), Error> {
        let view = ensure_synced(self.viewer.look(&self.node, &self.payer.question())?)?;
        for (old, new) in self.activity.iter_mut().flat_map(ActivityLog::new_replacements) {
            self.payer.learn_replacement(old, new);
        }
        self.payer.observe(view);
        Ok(())
    }
}

fn ensure_synced(view: View) -> Result<View, Error> {
    if view.is_synced { Ok(view) } else { Err(Error::Behind) }
}

/// Tries again for a short while, if the error is transient.
fn retry_briefly<T>(mut attempt: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(error) if error.is_transient() && start.elapsed() < BRIEF_OUTAGE => {
                thread::sleep(POLL);
            }
            other => return other,
        }
    }
}
