//! One run: a time of trouble, then calm in which every sheet must get paid, and then the count.

use std::{cell::RefCell, rc::Rc};

use zpu_api::RELAY_FLOOR;
use zpu_consensus::Address;
use zpu_wallet::{
    fees::{self, Fees},
    payer::{Consent, Goal, Intent, Note, Replace, State},
};

use crate::{
    customer::{Process, note_signing_again},
    world::{AMOUNT, Findings, Owner, SHARED_PAYEE, World},
};

const CUSTOMERS: usize = 3;
const TROUBLED_STEPS: usize = 70;
/// A calm sheet is done in this many blocks.
const CALM_BLOCKS: usize = 12;

struct Run {
    world: Rc<RefCell<World>>,
    /// Each customer's payees, row by row.
    sheets: Vec<Vec<Address>>,
    processes: Vec<Option<Process>>,
}

pub(crate) fn play(seed: u64) -> Findings {
    let mut world = World::new(seed, CUSTOMERS);
    let mut sheets = Vec::new();
    for customer in 0..CUSTOMERS {
        let own_payee = Address([customer as u8 + 1; 32]);
        let rows = world.random.usize(1..=3);
        let payee = |_| if world.random.bool() { SHARED_PAYEE } else { own_payee };
        sheets.push((0..rows).map(payee).collect());
    }
    let mut run = Run {
        world: Rc::new(RefCell::new(world)),
        sheets,
        processes: (0..CUSTOMERS).map(|_| None).collect(),
    };
    for _ in 0..TROUBLED_STEPS {
        run.take_troubled_step();
        run.count_payments(false);
    }
    run.calm_down();
    run.count_payments(true);
    std::mem::take(&mut run.world.borrow_mut().findings)
}

impl Run {
    fn pick(&self, choices: usize) -> usize {
        self.world.borrow_mut().random.usize(..choices)
    }

    fn take_troubled_step(&mut self) {
        let customer = self.pick(CUSTOMERS);
        let node = self.pick(2);
        match self.pick(20) {
            0..6 => self.world.borrow_mut().stir(),
            6 => self.cancel(node),
            7 | 8 => self.bump(node),
            9 => self.processes[customer] = None,
            10 => self.take_calm_rounds(customer),
            11 => self.resume_behind_a_lost_payment(customer),
            _ => self.take_round(customer, node),
        }
    }

    /// The customer's process takes a round, and is started on `node` if there is none.
    fn take_round(&mut self, customer: usize, node: usize) {
        let mut process = self.processes[customer].take();
        if process.is_none() {
            let given = [None, None, Some(RELAY_FLOOR / 2), Some(2 * RELAY_FLOOR)][self.pick(4)];
            let consent = Consent {
                fee: given.unwrap_or(RELAY_FLOOR),
                fees: Fees { given, limit: None },
                replace: if self.pick(8) == 0 { Replace::Anything } else { Replace::Nothing },
                pay_again: false,
                fills_gaps: self.pick(2) == 0,
            };
            process =
                Process::resume(&self.world, node, customer, &self.sheets[customer], &[], consent);
        }
        self.processes[customer] = process.and_then(|mut it| it.take_round().then_some(it));
    }

    /// With nothing changing meanwhile, what it says can be compared with the truth.
    fn take_calm_rounds(&mut self, customer: usize) {
        self.world.borrow_mut().is_calm = true;
        self.take_round(customer, 0);
        self.take_round(customer, 0);
        self.world.borrow_mut().is_calm = false;
    }

    /// A process that never saw the lost payment cannot send it again, and so meets a gap.
    fn resume_behind_a_lost_payment(&mut self, customer: usize) {
        self.take_calm_rounds(customer);
        self.processes[customer] = None;
        self.world.borrow_mut().nodes[0].mempool.pop_first();
        self.take_calm_rounds(customer);
    }

    fn bump(&mut self, node: usize) {
        let Some(old) = self.world.borrow_mut().any_waiting(node) else { return };
        let owner = self.world.borrow().owner(old.id()).unwrap();
        let fee = fees::to_replace(old.fee) + self.pick(2) as u64;
        let consent = Consent { fee, replace: Replace::Only(old.id()), ..Consent::default() };
        self.replace(node, owner, Intent::bump(old), consent, "a bump");
    }

    fn cancel(&mut self, node: usize) {
        let Some(old) = self.world.borrow_mut().any_waiting(node) else { return };
        let fee = fees::to_replace(old.fee);
        let consent = Consent { fee, replace: Replace::Only(old.id()), ..Consent::default() };
        let nothing = Intent::at_nonce(old.from, 0, old.nonce);
        self.replace(node, Owner::Stranger, nothing, consent, "a cancellation");
    }

    fn replace(
        &self,
        node: usize,
        owner: Owner,
        intent: Intent,
        consent: Consent,
        trouble: &'static str,
    ) {
        let Some(mut process) = Process::start(&self.world, node, owner, None, vec![intent]) else {
            return;
        };
        let Replace::Only(old) = consent.replace else { unreachable!() };
        let is_bump = process.session.payer.intent(0).amount() > 0;
        let fee = consent.fee;
        process.session.payer.authorise(consent);
        process.take_round();
        let mut world = self.world.borrow_mut();
        if let Some(new) =
            process.session.payer.intent(0).latest().filter(|it| is_bump && it.fee == fee)
        {
            world.parents.insert(new.id(), old);
        }
        let State::Sent { payment, .. } = process.states().swap_remove(0) else { return };
        world.meet(trouble);
        // The others were made on another machine.
        if world.random.bool() {
            world.replacements.push((old, payment));
        }
    }

    /// Lets the lost payments come back and sink deep, and then runs each sheet to its end.
    fn calm_down(&mut self) {
        self.processes.clear();
        let mut world = self.world.borrow_mut();
        world.is_calm = true;
        world.converge();
        world.nodes[0].is_synced = true;
        for _ in 0..world.random.usize(..6) {
            world.bring_back(0);
        }
        drop(world);
        // A sheet's row may be displaced once more, by another sheet's first run.
        for is_last in [false, false, true] {
            for customer in 0..CUSTOMERS {
                self.world.borrow_mut().bury();
                self.world.borrow_mut().bury();
                self.finish(customer, is_last);
            }
        }
    }

    fn finish(&self, customer: usize, must_succeed: bool) {
        let fee = self.world.borrow().nodes[0].minimum_fee;
        // A row that looks bumped by an equal payment is paid again only at the user's word. With
        // everything buried, that word is safe.
        let consent =
            Consent { fee, pay_again: must_succeed, fills_gaps: true, ..Consent::default() };
        let sheet = &self.sheets[customer];
        let removed = self.rows_paid_by_unknown_bumps(customer);
        let mut process =
            Process::resume(&self.world, 0, customer, sheet, &removed, consent).unwrap();
        process.take_round();
        if self.pick(2) == 0 {
            self.lose_own_payments(customer);
        }
        for _ in 0..CALM_BLOCKS {
            process.take_round();
            if process.session.payer.is_done(Goal::Paid(1)) {
                break;
            }
            self.world.borrow_mut().mine(0, usize::MAX);
        }
        let rows = process.states().into_iter().enumerate();
        let states: Vec<_> =
            rows.filter(|(row, _)| !removed.contains(row)).map(|(_, it)| it).collect();
        let is_due = |state: &State| must_succeed || !matches!(state, State::Displaced { .. });
        let is_paid = |state: &State| Goal::Paid(1).is_met_by(state);
        let mut world = self.world.borrow_mut();
        world.require(4, states.iter().filter(|it| is_due(it)).all(is_paid), || {
            format!(
                "in calm, customer {customer} ends with {:?}",
                states.iter().map(State::to_string).collect::<Vec<_>>()
            )
        });
        world.mine(0, usize::MAX);
        for row in 0..sheet.len() {
            note_signing_again(&mut world, customer, row);
        }
    }

    /// The displaced rows whose payees have the money, which a user checks before insisting. That
    /// takes several bumps, of which the process has missed the earlier ones.
    fn rows_paid_by_unknown_bumps(&self, customer: usize) -> Vec<usize> {
        let sheet = &self.sheets[customer];
        let process = Process::resume(&self.world, 0, customer, sheet, &[], Consent::default());
        let mut world = self.world.borrow_mut();
        let mut rows = Vec::new();
        for (row, state) in process.unwrap().states().iter().enumerate() {
            let State::Displaced { rival, .. } = state else { continue };
            let is_bump_of_row = world.records[customer].iter().any(|(index, note)| match note {
                Note::Signed(own) => *index == row && world.descends(rival.id(), own.id()),
                Note::Mined(..) => false,
            });
            if is_bump_of_row {
                let is_second_bump =
                    world.parents.get(&rival.id()).is_some_and(|it| world.parents.contains_key(it));
                world.require(3, is_second_bump, || "a first bump did not count".into());
                rows.push(row);
            }
        }
        rows
    }

    fn lose_own_payments(&self, customer: usize) {
        let mut world = self.world.borrow_mut();
        let mut mempool = world.nodes[0].mempool.clone();
        // What an earlier process sent to fill a gap is in no record, so it is left.
        mempool.retain(|_, payment| {
            payment.to == payment.from
                || world.owner(payment.id()) != Some(Owner::Customer(customer))
        });
        world.nodes[0].mempool = mempool;
    }

    /// Counts what every payee really has, from each customer, on each node's chain.
    fn count_payments(&self, is_final: bool) {
        let mut world = self.world.borrow_mut();
        if is_final {
            // Whatever can still be mined is.
            for _ in 0..CALM_BLOCKS {
                world.bring_back(0);
            }
            world.converge();
        }
        for (customer, sheet) in self.sheets.iter().enumerate() {
            for (payee, node) in sheet.iter().flat_map(|payee| [(payee, 0), (payee, 1)]) {
                let due = AMOUNT * sheet.iter().filter(|other| *other == payee).count() as u64;
                let mined = world.nodes[node].chain.payments.iter().map(|(_, payment)| payment);
                let own =
                    mined.filter(|it| world.owner(it.id()) == Some(Owner::Customer(customer)));
                let got: u64 = own.filter(|it| it.to == *payee).map(|it| it.amount).sum();
                let detail = || format!("customer {customer} owed a payee {due}, and paid {got}");
                world.require(2, got <= due, detail);
                world.require(4, got >= due || !is_final, detail);
            }
        }
    }
}
