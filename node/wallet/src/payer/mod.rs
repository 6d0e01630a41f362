//! The payer: a state machine without I/O that pays each of its intents once.
//!
//! A [`View`] of the account goes in, and [`Step`]s come out: nonces to reserve, notes to store,
//! and payments to send. It holds these invariants:
//!
//! 1. **Two intents never count one payment.** Each has a signature of its own.
//! 2. **An intent is paid at most once.** All its signatures share a nonce. Whoever has seen a
//!    signature can have it mined, whatever the node's answer was. So the intent takes another
//!    nonce only when the payment that has its own is settled, or the user says so. Payers that run
//!    at once keep out of each other's way by reserving a nonce before they sign for it.
//! 3. **"Paid" is true.** It is said only of a payment on the best chain.
//! 4. **It makes progress.** What the node has lost is sent again, lowest nonce first, and a
//!    signature with too low a fee is replaced at the same nonce.
//! 5. **It survives a kill.** A signature is noted before it is sent.
//! 6. **It believes nothing that it can check.** A view holds only checked payments.
//! 7. **It explains.** A [`State`] names what holds a payment up, and the way out.
//!
//! The code uses these words:
//!
//! | word | meaning |
//! |---|---|
//! | intent | the wish to pay an address an amount, once |
//! | task | an intent, with what this run has learnt about it |
//! | holder | the payment that has one of the account's nonces, in the mempool or in a block |
//! | rival | the holder of an intent's nonce, if it does not pay that intent |
//! | held | the node has a payment that pays the intent |
//! | settled | in a block that is final, or so deep that no reorganisation is expected to undo it |
//! | trial | a payment that is valid on no chain, with which a node reserves a nonce |
//! | helper | a task that the payer adds itself, to fill a gap or to send a lost payment again |
//! | to move | to give an intent a new nonce, because a rival has used its own |

mod intent;
mod recovery;
mod replacements;
mod sending;
mod signing;
mod state;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use zpu_api::{ErrorCode, ErrorDetail};
use zpu_consensus::{Hash, SecretKey, Terms, Transaction, VerifiedTransaction};

use self::{intent::Origin, replacements::Replacements, signing::Signer};
pub use self::{
    intent::{Intent, Note},
    state::{Goal, State},
};
use crate::{
    fees::Fees,
    node::{BlockId, Submission},
    view::{Holder, Place, View},
    viewer::Question,
};

/// What the user has agreed to.
#[derive(Clone, Debug, Default)]
pub struct Consent {
    /// The fee of each payment. Unless it was given, it rises to what the node asks, within `fees`.
    pub fee: u64,
    /// What the user has said about fees.
    pub fees: Fees,
    /// Which waiting payments may be replaced.
    pub replace: Replace,
    /// Whether an intent takes a new nonce though the payment that has its own is not settled.
    pub pay_again: bool,
    /// Whether [gaps](Payer::gaps) are filled, each with a payment of nothing to the account itself.
    pub fills_gaps: bool,
}

/// Which waiting payments an intent may replace, until it has been sent once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Replace {
    /// None.
    #[default]
    Nothing,
    /// The one with this id.
    Only(Hash),
    /// Whichever has its nonce, or needs its money.
    Anything,
}

/// What the payer needs done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Ask the node to reserve the nonce of this trial, which is a payment signed for no chain, and
    /// report to [`Payer::reserved`].
    Reserve(Transaction),
    /// Store these notes, each with the index of its intent, so that they outlast a power cut.
    /// If that fails, drop the payer.
    Store(Vec<(usize, Note)>),
    /// Hand this payment to the node, and report to [`Payer::delivered`].
    Send(VerifiedTransaction, Submission),
}

/// An intent, and what this run knows of it beyond its notes.
struct Task {
    intent: Intent,
    /// Whether the holder of its nonce in the last view pays it.
    is_held: bool,
    /// Whether the node has held it since the payer was authorised.
    was_held: bool,
    /// Whether the user has agreed to a new nonce for it.
    may_move: bool,
    /// Whether the payer has added it, to send a payment that is not an intent's.
    is_helper: bool,
    /// What had replaced its payment, if the node has lost both.
    lost_replacement: Option<VerifiedTransaction>,
    /// The terms of its last trial or payment that went to the node.
    offered: Option<Terms>,
    /// The tip at which it was last sent with that nonce, and how often it was sent at that tip.
    sends: Option<(BlockId, u32)>,
    /// How often the node has said that another payer has that nonce.
    nonce_conflicts: u32,
    /// The node's last answer about it, if that was a refusal.
    refusal: Option<ErrorDetail>,
}

/// What is on its way to the node, for the task with this index.
enum InFlight {
    Trial { index: usize, trial: Transaction },
    Payment { index: usize, payment: VerifiedTransaction, submission: Submission },
}

/// Pays intents from one account. It only follows them until it is [authorised](Self::authorise).
pub struct Payer {
    genesis: Hash,
    view: View,
    tasks: Vec<Task>,
    consent: Option<Consent>,
    signer: Option<Signer>,
    /// The salt of its trials, by which a node tells its reservations from another payer's.
    name: Option<Hash>,
    /// The intents to send by the last view, each with its nonce, lowest first.
    plan: VecDeque<(usize, u64)>,
    /// The notes for the next [`Step::Store`].
    unstored: Vec<(usize, Note)>,
    /// The trial or the payment whose answer it waits for.
    flight: Option<InFlight>,
    /// By nonce, the payment with the highest fee that any view has shown.
    seen: BTreeMap<u64, VerifiedTransaction>,
    replacements: Replacements,
    /// The index of each helper, by its nonce.
    helpers: HashMap<u64, usize>,
}

impl Payer {
    /// A payer with no intents, for the account of `view` on the chain with this genesis hash.
    pub fn new(genesis: Hash, view: View) -> Self {
        let mut payer = Self {
            genesis,
            view,
            tasks: Vec::new(),
            consent: None,
            signer: None,
            name: None,
            plan: VecDeque::new(),
            unstored: Vec::new(),
            flight: None,
            seen: BTreeMap::new(),
            replacements: Replacements::default(),
            helpers: HashMap::new(),
        };
        payer.remember_holders();
        payer
    }

    /// Adds an intent, and returns its index. Its state means nothing before the next view.
    pub fn add(&mut self, intent: Intent) -> usize {
        self.tasks.push(Task {
            intent,
            is_held: false,
            was_held: false,
            may_move: false,
            is_helper: false,
            lost_replacement: None,
            offered: None,
            sends: None,
            nonce_conflicts: 0,
            refusal: None,
        });
        self.tasks.len() - 1
    }

    /// The intent with this index.
    pub fn intent(&self, index: usize) -> &Intent {
        &self.tasks[index].intent
    }

    /// The last view, with the payments that the node has taken since.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// What the next view must answer.
    pub fn question(&self) -> Question<'_> {
        let mut question = Question::default();
        for Task { intent, .. } in &self.tasks {
            question.nonces.extend(intent.nonce());
            for signature in &intent.signatures {
                question.known.insert(signature.id(), signature);
            }
            if let Some((id, block)) = intent.sighting
                && let Some(signature) = intent.signature(id)
            {
                question.sightings.push((signature, block));
            }
        }
        question
    }

    /// Takes in the answer to [`Payer::question`], from a node that has caught up.
    pub fn observe(&mut self, view: View) {
        self.view = view;
        self.flight = None;
        self.remember_holders();
        self.find_payments();
        self.find_lost_replacements();
        self.add_helpers();
        self.plan = self.make_plan();
    }

    /// Gives the payer the account's key. `randomness` must be fresh.
    ///
    /// # Panics
    /// If the key is of another account.
    pub fn unlock(&mut self, key: SecretKey, randomness: [u8; 32]) {
        assert_eq!(key.address(), self.view.address, "the key is of another account");
        self.name.get_or_insert(Hash(randomness));
        self.signer = Some(Signer::new(key, self.genesis, randomness));
        self.find_payments();
    }

    /// Lets it take over the reservation of a killed payer that had this name. No other payer that
    /// runs may have it.
    pub fn set_name(&mut self, name: Hash) {
        self.name = Some(name);
    }

    /// Lets the payer send, from the next view on.
    ///
    /// Only the intents that [`Payer::may_pay_again`] now will take a new nonce. So a payment that
    /// is cancelled while the payer runs stays cancelled.
    pub fn authorise(&mut self, consent: Consent) {
        for index in 0..self.tasks.len() {
            self.tasks[index].may_move = self.may_pay_again(index, consent.pay_again);
        }
        self.consent = Some(consent);
    }

    /// Whether an intent that another payment has displaced can take a new nonce. With
    /// `is_insisting`, the user takes the risk that the intent's first payment comes back.
    pub fn may_pay_again(&self, index: usize, is_insisting: bool) -> bool {
        let task = &self.tasks[index];
        let intent = &task.intent;
        let Some(rival) = self.rival(task) else { return false };
        if intent.has_fixed_nonce() || intent.is_withdrawn {
            return false;
        }
        // A cancellation says that the intent is not wanted, however long ago it was made.
        if rival.payment.to == self.view.address && rival.payment.amount == 0 {
            return is_insisting && rival.is_mined();
        }
        // What looks like a bump may be one, by a program that signs in a way of its own.
        let is_gone = self.view.is_settled(rival) && !intent.could_be_bumped_to(&rival.payment);
        is_gone || (is_insisting && rival.is_mined())
    }

    /// The state of each intent, by its index. The payer's own payments, which fill gaps or send
    /// again what others have lost, follow those that were added.
    pub fn states(&self) -> Vec<State> {
        let obstacles = self.view.obstacles();
        let state = |(index, task): (usize, &Task)| {
            let Some(holder) = self.holder(task) else { return self.state_without_holder(task) };
            let payment = holder.payment.clone();
            let confirmations = self.view.confirmations(holder);
            match holder.place {
                Place::Waiting(_) if self.is_replacing(task, holder) => self.unsent_state(task),
                _ if !task.is_held => match self.unsent_state(task) {
                    halted if halted != State::Unsent && self.takes_new_nonce(index) => halted,
                    _ => State::Displaced { rival: payment, confirmations },
                },
                Place::Waiting(status) => {
                    let obstacle = obstacles.get(&payment.nonce).copied();
                    State::Sent { payment, status, obstacle }
                }
                Place::Mined(block) => {
                    let is_final = self.view.is_final(holder);
                    State::Paid { payment, height: block.height, confirmations, is_final }
                }
            }
        };
        self.tasks.iter().enumerate().map(state).collect()
    }

    /// Whether each intent has met `goal`, or never will by waiting.
    pub fn is_done(&self, goal: Goal) -> bool {
        let states = self.states();
        // Payments are mined in the order of their nonces, so one that is stuck stops the rest.
        let is_halted = |state: &State| match state {
            State::Refused(_) => true,
            State::Deferred(refusal) => match goal {
                Goal::Offered => true,
                Goal::Sent => refusal.code != ErrorCode::PoolFull,
                Goal::Paid(_) => false,
            },
            _ => false,
        };
        let is_over = |(index, state): (usize, &State)| match state {
            _ if self.tasks[index].intent.is_withdrawn => true,
            _ if self.tasks[index].is_helper => *state != State::Unsent,
            State::Displaced { .. } if self.takes_new_nonce(index) => false,
            // Either may still be mined.
            State::Displaced { confirmations: 0, .. } if self.tasks[index].was_held => {
                !matches!(goal, Goal::Paid(_))
            }
            State::Displaced { .. } | State::Unknown => true,
            _ => goal.is_met_by(state),
        };
        let mut live = states.iter().zip(&self.tasks).filter(|(_, task)| !task.intent.is_withdrawn);
        live.any(|(state, _)| is_halted(state)) || states.iter().enumerate().all(is_over)
    }

    /// Works out which intents the view's payments pay, and notes what is new about them.
    fn find_payments(&mut self) {
        let mut counted = HashSet::new();
        for index in 0..self.tasks.len() {
            let task = &self.tasks[index];
            let own = self.holder(task).filter(|holder| {
                self.pays(task, &holder.payment) && counted.insert(holder.payment.id())
            });
            let is_replacing = own.is_some_and(|holder| self.is_replacing(task, holder));
            let own = own.filter(|_| !is_replacing).cloned();
            self.tasks[index].is_held = own.is_some();
            let Some(Holder { payment, place }) = own else { continue };

            let id = payment.id();
            let task = &mut self.tasks[index];
            task.was_held = self.consent.is_some();
            task.refusal = None;
            if task.intent.signature(id).is_none() {
                self.note(index, Note::Signed(payment));
            }
            if let Place::Mined(block) = place
                && self.tasks[index].intent.sighting != Some((id, block))
            {
                self.note(index, Note::Mined(id, block));
            }
        }
    }

    /// Whether `payment`, which has the task's nonce, pays its intent.
    fn pays(&self, task: &Task, payment: &VerifiedTransaction) -> bool {
        task.intent.is_paid_by(payment, self.signer.as_ref(), &self.replacements)
    }

    fn note(&mut self, index: usize, note: Note) {
        self.tasks[index].intent.recall(note.clone());
        self.unstored.push((index, note));
    }

    /// The nonces that no payment has and that are not `taken`, lowest first.
    fn free_nonces(&self, taken: &HashSet<u64>) -> impl Iterator<Item = u64> {
        let is_free =
            |nonce: &u64| !taken.contains(nonce) && !self.view.holders.contains_key(nonce);
        (self.view.nonce..u64::MAX).filter(is_free)
    }

    fn holder(&self, task: &Task) -> Option<&Holder> {
        self.view.holders.get(&task.intent.nonce()?)
    }

    /// The payment that has the intent's nonce and does not pay it.
    fn rival(&self, task: &Task) -> Option<&Holder> {
        self.holder(task).filter(|_| !task.is_held)
    }

    /// The state of an intent that has no nonce, or whose nonce no payment in the view has.
    fn state_without_holder(&self, task: &Task) -> State {
        match (task.intent.nonce(), &task.lost_replacement) {
            (Some(nonce), _) if nonce < self.view.nonce => State::Unknown,
            (_, Some(rival)) => State::Displaced { rival: rival.clone(), confirmations: 0 },
            _ => self.unsent_state(task),
        }
    }

    /// Whether the intent is about to take a new nonce.
    fn takes_new_nonce(&self, index: usize) -> bool {
        let task = &self.tasks[index];
        let Some(consent) = &self.consent else { return false };
        task.may_move && self.may_pay_again(index, consent.pay_again)
    }

    /// Whether the intent is about to take the place of `holder`, which has its nonce.
    fn is_replacing(&self, task: &Task, holder: &Holder) -> bool {
        let Some(consent) = &self.consent else { return false };
        let intent = &task.intent;
        let is_allowed = match consent.replace {
            Replace::Nothing => false,
            Replace::Only(id) => id == holder.payment.id(),
            Replace::Anything => true,
        };
        let is_first_time = !task.was_held && !intent.is_withdrawn;
        if !is_allowed || !is_first_time || task.is_helper || holder.is_mined() {
            return false;
        }
        // A payment that pays the intent gives way only to a higher fee that the user has asked for.
        let is_named = matches!(intent.origin, Origin::AtNonce(_) | Origin::Bump(_));
        let is_raising = is_named && holder.payment.fee < consent.fee;
        is_raising || !self.pays(task, &holder.payment)
    }
}
