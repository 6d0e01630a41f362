//! A warp is thirty-two threads. This holds their registers, and where each is in the code.

use crate::{
    Launch, Result,
    arithmetic::Lanes,
    program::{Initial, Program, Register},
    require,
    shared::BASE,
};

/// One bit for each thread of a warp.
pub(crate) type Mask = u32;

/// What a register holds before it is written.
const UNWRITTEN: u64 = 0xdead_beef_dead_beef;

/// The threads of a mask, lowest first.
pub(crate) fn lanes(mask: Mask) -> impl Iterator<Item = usize> {
    (0..32).filter(move |lane| mask >> lane & 1 == 1)
}

pub(crate) struct Warp {
    /// Its block's place in the cluster.
    pub rank: usize,
    /// Its place in its block.
    pub number: usize,
    pub values: Vec<Lanes>,
    /// The next instruction of each set of threads that are together, the furthest on first.
    /// Running those that are furthest behind brings them together again after a branch.
    paths: Vec<(usize, Mask)>,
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
            Initial::SharedBase => [rank << 24 | BASE as u64; 32],
        };
        let values = program.registers.iter().map(value).collect();
        Self { rank: rank as usize, number, values, paths: vec![(0, Mask::MAX)] }
    }

    /// The instruction that is next, and the threads that are at it. `None` once all have ended.
    pub(crate) fn next(&self) -> Option<(usize, Mask)> {
        self.paths.last().copied()
    }

    /// Moves on from the next instruction. The threads of `leaving` go to `target`, or end.
    pub(crate) fn advance(&mut self, leaving: Mask, target: Option<usize>) {
        let Some((place, threads)) = self.paths.pop() else { return };
        self.join(place + 1, threads & !leaving);
        if let Some(target) = target {
            self.join(target, leaving);
        }
    }

    fn join(&mut self, place: usize, threads: Mask) {
        if threads == 0 {
            return;
        }
        match self.paths.binary_search_by(|(other, _)| place.cmp(other)) {
            Ok(index) => self.paths[index].1 |= threads,
            Err(index) => self.paths.insert(index, (place, threads)),
        }
    }

    /// The threads in which a predicate has this value.
    pub(crate) fn threads_where(&self, predicate: Register, value: bool) -> Mask {
        let set = self.values[predicate].iter().rfold(0, |mask, bit| mask << 1 | *bit as Mask & 1);
        if value { set } else { !set }
    }

    pub(crate) fn write(&mut self, register: Register, threads: Mask, values: &Lanes) {
        if threads == Mask::MAX {
            self.values[register] = *values;
        } else {
            for lane in lanes(threads) {
                self.values[register][lane] = values[lane];
            }
        }
    }

    /// A thread's address, from a base and an offset.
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
