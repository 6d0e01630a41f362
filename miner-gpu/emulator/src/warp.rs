//! A warp is thirty-two threads. This holds their registers, and where each is in the code.

use crate::{
    Launch, Result,
    arithmetic::Lanes,
    program::{Initial, Program, Register},
    require,
    shared::{BASE, address_in},
    syntax::Guard,
};

/// One bit for each thread of a warp.
pub(crate) type Mask = u32;

/// What a register holds before it is written.
const UNWRITTEN: u64 = 0xdead_beef_dead_beef;

/// The threads of a mask, lowest first.
pub(crate) fn lanes(mask: Mask) -> impl Iterator<Item = usize> {
    (0..32).filter(move |lane| (mask >> lane) & 1 == 1)
}

/// Threads of a warp that are at the same instruction.
#[derive(Clone, Copy)]
pub(crate) struct Group {
    /// The index of their next instruction.
    pub place: usize,
    pub threads: Mask,
}

pub(crate) struct Warp {
    /// Its block's place in the cluster.
    pub rank: usize,
    /// Its place in its block.
    pub number: usize,
    /// Each register's value in each thread.
    pub values: Vec<Lanes>,
    /// The threads that have not ended, from the furthest on in the code to the furthest behind.
    /// The last group runs next, which brings the threads together again after a branch.
    groups: Vec<Group>,
}

impl Warp {
    pub(crate) fn new(program: &Program, launch: Launch, block: u32, number: usize) -> Self {
        let rank = u64::from(block % program.cluster);
        let value = |initial: &Initial| match *initial {
            Initial::Unwritten => [UNWRITTEN; 32],
            Initial::Literal(value) => [value; 32],
            Initial::Argument(index) => [launch.arguments[index]; 32],
            Initial::Thread => std::array::from_fn(|lane| (32 * number + lane) as u64),
            Initial::Block => [block.into(); 32],
            Initial::Blocks => [launch.blocks.into(); 32],
            Initial::RankInCluster => [rank; 32],
            Initial::SharedBase => [address_in(rank, BASE); 32],
        };
        let values = program.registers.iter().map(value).collect();
        Self {
            rank: rank as usize,
            number,
            values,
            groups: vec![Group { place: 0, threads: Mask::MAX }],
        }
    }

    /// The threads that run next. `None` once all have ended.
    pub(crate) fn next(&self) -> Option<Group> {
        self.groups.last().copied()
    }

    /// Moves the running group on to the following instruction.
    pub(crate) fn advance(&mut self) {
        self.advance_without(0);
    }

    /// Sends some threads of the running group to `target`, and moves the rest on.
    pub(crate) fn branch(&mut self, threads: Mask, target: usize) {
        self.advance_without(threads);
        self.join(target, threads);
    }

    /// Moves the running group on, but for the threads of `leaving`. Those end, unless the caller
    /// puts them elsewhere.
    pub(crate) fn advance_without(&mut self, leaving: Mask) {
        if let Some(group) = self.groups.pop() {
            self.join(group.place + 1, group.threads & !leaving);
        }
    }

    /// Puts threads at an instruction, in one group with any that are there already.
    fn join(&mut self, place: usize, threads: Mask) {
        if threads == 0 {
            return;
        }
        match self.groups.binary_search_by(|group| place.cmp(&group.place)) {
            Ok(index) => self.groups[index].threads |= threads,
            Err(index) => self.groups.insert(index, Group { place, threads }),
        }
    }

    /// The threads that a guard lets run its instruction.
    pub(crate) fn threads_passing(&self, guard: Guard<Register>) -> Mask {
        let mut where_true: Mask = 0;
        for (lane, &value) in self.values[guard.predicate].iter().enumerate() {
            where_true |= (value as Mask & 1) << lane;
        }
        if guard.value { where_true } else { !where_true }
    }

    /// Sets a register in these threads only.
    pub(crate) fn write(&mut self, register: Register, threads: Mask, values: &Lanes) {
        if threads == Mask::MAX {
            self.values[register] = *values;
        } else {
            for lane in lanes(threads) {
                self.values[register][lane] = values[lane];
            }
        }
    }

    /// A thread's address. The first two of `operands` are its base and its offset.
    pub(crate) fn address(&self, operands: &[Register], lane: usize) -> u64 {
        self.values[operands[0]][lane].wrapping_add(self.values[operands[1]][lane])
    }

    /// The low word of a register that the whole warp must agree on.
    pub(crate) fn uniform(&self, register: Register) -> Result<u32> {
        let [first, rest @ ..] = self.values[register].map(|value| value as u32);
        require!(rest.iter().all(|&value| value == first), "the threads of a warp disagree");
        Ok(first)
    }
}
