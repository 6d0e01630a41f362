//! A process that runs the real payer, and the checks of what it says after each round.

use std::{cell::RefCell, collections::HashSet, rc::Rc};

use zpu_consensus::Address;
use zpu_wallet::{
    Error,
    payer::{Consent, Intent, Note, State},
    session::Session,
    view::Obstacle,
};

use crate::{
    ledger::Ledger,
    link::{Link, Round},
    world::{AMOUNT, GENESIS, Owner, World},
};

pub(crate) struct Process {
    pub(crate) session: Session<Link>,
    link: Link,
    /// How many of its intents are rows. The others are the payer's own.
    rows: usize,
    /// How many of the world's replacements it has learnt.
    learnt: usize,
}

impl Process {
    /// Runs a customer's sheet, from whatever its record holds. It fails if the node is behind.
    pub(crate) fn resume(
        world: &Rc<RefCell<World>>,
        node: usize,
        customer: usize,
        payees: &[Address],
        removed: &[usize],
        consent: Consent,
    ) -> Option<Self> {
        let mut intents: Vec<_> = payees.iter().map(|payee| Intent::new(*payee, AMOUNT)).collect();
        for (index, note) in &world.borrow().records[customer] {
            if let Some(intent) = intents.get_mut(*index) {
                intent.recall(note.clone());
            }
        }
        for &index in removed {
            intents[index] = intents[index].clone().withdrawn();
        }
        let mut process =
            Self::start(world, node, Owner::Customer(customer), Some(customer), intents)?;
        process.session.payer.authorise(consent);
        Some(process)
    }

    /// A process that has looked at its intents, and is not authorised yet.
    pub(crate) fn start(
        world: &Rc<RefCell<World>>,
        node: usize,
        owner: Owner,
        customer: Option<usize>,
        intents: Vec<Intent>,
    ) -> Option<Self> {
        if !world.borrow().nodes[node].is_synced {
            return None;
        }
        // A session waits in real time if its first looks fail.
        let was_calm = std::mem::replace(&mut world.borrow_mut().is_calm, true);
        let key = world.borrow().key.clone();
        let link = Link { world: world.clone(), node, owner, customer, round: Rc::default() };
        let mut session = Session::open(link.clone(), GENESIS, key.address()).unwrap();
        let rows = intents.len();
        for intent in intents {
            session.payer.add(intent);
        }
        let learnt = world.borrow().replacements.len();
        for (old, new) in &world.borrow().replacements {
            session.payer.learn_replacement(*old, new.clone());
        }
        session.look().unwrap();
        session.payer.unlock(key, world.borrow_mut().random_hash().0);
        world.borrow_mut().is_calm = was_calm;
        Some(Self { session, link, rows, learnt })
    }

    pub(crate) fn states(&self) -> Vec<State> {
        let mut states = self.session.payer.states();
        states.truncate(self.rows);
        states
    }

    /// Takes one round. Returns whether the process lives on.
    pub(crate) fn take_round(&mut self) -> bool {
        self.link.round.replace(Round::default());
        self.learn_replacements();
        let result = self.session.round(&mut self.link.clone());
        let round = self.link.round.borrow();
        let mut world = self.link.world.borrow_mut();
        let has_noticed = matches!(result, Err(Error::FalseAnswer(_)));
        world.require(6, has_noticed || !round.was_given_a_forgery, || {
            format!("a forged answer gave {result:?}")
        });
        if result.is_ok() && self.link.customer.is_some() {
            self.check_claims(&mut world, &round);
            if world.is_calm && matches!(result, Ok(0)) {
                self.check_explanations(&mut world);
            }
        }
        !round.is_killed && result.err().is_none_or(|error| error.is_transient())
    }

    fn learn_replacements(&mut self) {
        let world = self.link.world.borrow();
        for (old, new) in &world.replacements[self.learnt..] {
            self.session.payer.learn_replacement(*old, new.clone());
        }
        self.learnt = world.replacements.len();
    }

    fn check_claims(&self, world: &mut World, round: &Round) {
        let mut claimed = HashSet::new();
        for state in self.states() {
            world.meet(state.name());
            let Some(id) = state.payment().map(|payment| payment.id()) else { continue };
            let owner = world.owner(id);
            world.require(1, owner == Some(self.link.owner) && claimed.insert(id), || {
                format!("{:?} counts a payment of {owner:?}", self.link.owner)
            });
            let is_said_paid = matches!(state, State::Paid { .. });
            world.require(3, !is_said_paid || round.mined.contains(&id), || {
                format!("it says \"{state}\" of what is not on the chain")
            });
        }
    }

    fn check_explanations(&self, world: &mut World) {
        for state in self.states() {
            let State::Sent { payment, obstacle, .. } = &state else { continue };
            let expected = true_obstacle(&world.nodes[self.link.node], payment.from, payment.nonce);
            let command = match expected {
                Some(Obstacle::Gap { nonce, .. }) => format!("zpu-cli send --nonce {nonce} "),
                Some(Obstacle::LowFee { id, .. }) => format!("zpu-cli bump {id}"),
                _ => String::new(),
            };
            match expected {
                Some(Obstacle::Gap { .. }) => world.meet("a gap that is left"),
                Some(_) => world.meet("an obstacle"),
                None => {}
            }
            world.require(7, *obstacle == expected && state.to_string().contains(&command), || {
                format!("it says \"{state}\", and the truth is {expected:?}")
            });
        }
    }
}

fn true_obstacle(ledger: &Ledger, address: Address, nonce: u64) -> Option<Obstacle> {
    if ledger.next_nonce() < nonce {
        return Some(Obstacle::Gap { address, nonce: ledger.next_nonce() });
    }
    let mut up_to_it = ledger.mempool.range(..=nonce).map(|(_, payment)| payment);
    let cheap = up_to_it.find(|payment| payment.fee < ledger.minimum_fee)?;
    Some(Obstacle::LowFee { id: cheap.id(), nonce: cheap.nonce })
}

/// Notes which ways of signing again a record shows.
pub(crate) fn note_signing_again(world: &mut World, customer: usize, row: usize) {
    let signed = world.records[customer].iter().filter_map(|(index, note)| match note {
        Note::Signed(payment) if *index == row => Some((payment.nonce, payment.fee)),
        _ => None,
    });
    let signed: Vec<_> = signed.collect();
    for pair in signed.windows(2) {
        if pair[0].0 != pair[1].0 {
            world.meet("a new nonce");
        } else if pair[0].1 != pair[1].1 {
            world.meet("a new fee");
        }
    }
}
