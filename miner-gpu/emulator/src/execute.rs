//! Carries out one warp's instructions.

use crate::{
    Fault, Result,
    barriers::PhaseBarrier,
    cluster::{Block, Cluster, Wait},
    copies::{BulkCopy, ThreadCopies},
    decode::Operation,
    program::{Instruction, Program, Register},
    require,
    shared::{offset_of, rank_of},
    tensor::{self, GroupProducts},
    tensor_map, transfers,
    warp::{Mask, Warp, lanes},
};

/// A warp, with what it has under way.
pub(crate) struct Runner<'a> {
    program: &'a Program,
    pub warp: Warp,
    copies: ThreadCopies,
    products: GroupProducts,
    /// The registers that each of its threads has, in a kernel that uses `setmaxnreg`.
    registers: u32,
    /// The round of the cluster's barrier at which it last arrived.
    cluster_round: u64,
}

/// What is to follow an instruction.
pub(crate) enum NextStep {
    Continue,
    /// It did something that other warps may be waiting for, so they get a chance to run.
    Pause,
    Wait(Wait),
    Copy(Vec<BulkCopy>),
}

/// The lane of the one thread in a mask. It is for instructions that would be done several times
/// over if several threads ran them.
fn only_thread(threads: Mask) -> Result<usize> {
    require!(threads.count_ones() == 1, "{} threads do what one should", threads.count_ones());
    Ok(threads.trailing_zeros() as usize)
}

/// Whether all of a warp must run it together.
fn is_collective(operation: &Operation) -> bool {
    use Operation::*;
    matches!(
        operation,
        Shuffle
            | Elect
            | BranchByIndex(_)
            | LoadMatrices
            | StoreMatrices
            | BlockBarrier
            | ClusterArrive
            | ClusterWait
            | SetRegisters
            | BarrierWait
            | CommitCopies
            | WaitForCopies
            | PublishMap
            | WarpProduct(_)
            | SmallWarpProduct
            | GroupProduct
            | CommitProducts
            | WaitForProducts
    )
}

impl<'a> Runner<'a> {
    pub(crate) fn new(program: &'a Program, warp: Warp) -> Self {
        Self {
            program,
            warp,
            copies: ThreadCopies::default(),
            products: GroupProducts::default(),
            registers: program.registers_at_entry.unwrap_or(0),
            cluster_round: 0,
        }
    }

    /// Runs the next instruction. `None` if the warp has ended.
    pub(crate) fn step(&mut self, cluster: &mut Cluster) -> Result<Option<NextStep>> {
        let Some(group) = self.warp.next() else {
            require!(
                self.copies.is_idle() && self.products.is_idle(),
                "a warp ends with work in flight"
            );
            return Ok(None);
        };
        let instruction = self
            .program
            .code
            .get(group.place)
            .ok_or_else(|| Fault("a warp runs past the end of the kernel".into()))?;
        let mut threads = group.threads;
        if let Some(guard) = instruction.guard {
            threads &= self.warp.threads_passing(guard);
        }
        if threads == 0 {
            self.warp.advance();
            return Ok(Some(NextStep::Continue));
        }
        let next_step = self.execute(instruction, cluster, threads);
        next_step.map(Some).map_err(|fault| Fault(format!("{fault}, at `{}`", instruction.text)))
    }

    fn execute(
        &mut self,
        instruction: &Instruction,
        cluster: &mut Cluster,
        threads: Mask,
    ) -> Result<NextStep> {
        let Instruction { operation, operands, .. } = instruction;
        require!(threads == Mask::MAX || !is_collective(operation), "a warp has diverged");
        if !matches!(operation, Operation::GroupProduct) {
            self.products.check_free(operands)?;
        }
        match operation {
            Operation::Branch(target) => self.warp.branch(threads, *target),
            Operation::BranchByIndex(targets) => {
                let index = self.warp.uniform(operands[0])? as usize;
                require!(index < targets.len(), "a branch's index is out of range");
                self.warp.branch(threads, targets[index]);
            }
            Operation::Return => self.warp.advance_without(threads),
            _ => {
                let next_step = self.synchronize(operation, operands, cluster, threads)?;
                // A warp that lacks registers asks for them again, as another may take them first.
                if !matches!(next_step, NextStep::Wait(Wait::Registers { .. })) {
                    self.warp.advance();
                }
                return Ok(next_step);
            }
        }
        Ok(NextStep::Continue)
    }

    /// Carries out an instruction that concerns other warps, and passes any other to
    /// [`Self::compute`].
    fn synchronize(
        &mut self,
        operation: &Operation,
        operands: &[Register],
        cluster: &mut Cluster,
        threads: Mask,
    ) -> Result<NextStep> {
        let warp = &self.warp;
        let rank = self.warp.rank;
        let address_at = |index: usize, lane| warp.address(&operands[index..], lane);
        let all_threads = self.program.threads;
        Ok(match operation {
            Operation::BlockBarrier => {
                // The operands are the barrier's number and, if not all take part, the threads.
                let name = warp.uniform(operands[0])? as usize % 16;
                let count = match operands.get(1) {
                    Some(&count) => warp.uniform(count)?,
                    None => all_threads,
                };
                let round = cluster.blocks[rank].thread_barriers[name].arrive(count)?;
                NextStep::Wait(Wait::BlockBarrier { rank, name, round })
            }
            Operation::ClusterArrive => {
                self.cluster_round =
                    cluster.thread_barrier.arrive(all_threads * self.program.cluster)?;
                NextStep::Pause
            }
            Operation::ClusterWait => {
                NextStep::Wait(Wait::ClusterBarrier { round: self.cluster_round })
            }
            Operation::SetRegisters => {
                let wanted = warp.uniform(operands[0])?;
                self.set_registers(&mut cluster.blocks[rank], wanted)
            }
            Operation::BarrierInit => {
                // The operands are the barrier's address, and the arrivals of each phase.
                let lane = only_thread(threads)?;
                let block = &mut cluster.blocks[rank];
                let address = offset_of(address_at(0, lane));
                let arrivals = warp.values[operands[2]][lane];
                block.shared.write(address, 8)?;
                block.barriers.insert(address, PhaseBarrier::new(arrivals as u32));
                NextStep::Continue
            }
            Operation::BarrierInvalidate => {
                let address = offset_of(address_at(0, only_thread(threads)?));
                let block = &mut cluster.blocks[rank];
                block.barrier(address)?;
                block.barriers.remove(&address);
                NextStep::Continue
            }
            Operation::BarrierArrive => {
                // The operands are an unused result, the barrier's address, and any bytes to
                // expect.
                for lane in lanes(threads) {
                    let address = address_at(1, lane);
                    let bytes = operands.get(3).map_or(0, |&bytes| warp.values[bytes][lane]);
                    let block = cluster.block(rank_of(address))?;
                    block.barrier(offset_of(address))?.arrive(bytes as u32)?;
                }
                NextStep::Pause
            }
            Operation::BarrierWait => {
                // The operands are the resulting predicate, the barrier's address, and the parity.
                let barrier = offset_of(address_at(1, 0));
                let parity = warp.uniform(operands[3])? & 1 == 1;
                cluster.blocks[rank].barrier(barrier)?;
                // The result can be set at once, as the warp sleeps until the phase has ended.
                self.warp.values[operands[0]] = [1; 32];
                NextStep::Wait(Wait::Phase { rank, barrier, parity })
            }
            Operation::BulkCopy => {
                NextStep::Copy(BulkCopy::start(warp, cluster, operands, only_thread(threads)?)?)
            }
            _ => {
                self.compute(operation, operands, cluster, threads)?;
                NextStep::Continue
            }
        })
    }

    /// `setmaxnreg`: gives registers to the block's spare ones, or takes some if there are enough.
    fn set_registers(&mut self, block: &mut Block, wanted: u32) -> NextStep {
        let available = block.spare_registers + self.registers;
        if wanted > available {
            let count = wanted - self.registers;
            return NextStep::Wait(Wait::Registers { rank: self.warp.rank, count });
        }
        block.spare_registers = available - wanted;
        self.registers = wanted;
        NextStep::Pause
    }

    /// Carries out an instruction that a warp does by itself.
    fn compute(
        &mut self,
        operation: &Operation,
        operands: &[Register],
        cluster: &mut Cluster,
        threads: Mask,
    ) -> Result<()> {
        let rank = self.warp.rank;
        let warp = &mut self.warp;
        match *operation {
            Operation::Arithmetic(arithmetic, kind) => {
                // The last operand stands in for sources that the instruction does not have.
                let source = |index: usize| &warp.values[operands[index.min(operands.len() - 1)]];
                let result = arithmetic.apply(kind, [source(1), source(2), source(3)]);
                warp.write(operands[0], threads, &result);
            }
            Operation::Pack(bits) => transfers::pack(warp, bits, operands, threads),
            Operation::Unpack(bits) => transfers::unpack(warp, bits, operands, threads),
            Operation::Shuffle => transfers::shuffle(warp, operands)?,
            Operation::Elect => {
                // The results are the elected lane, which is always 0, and whether a thread is it.
                warp.values[operands[0]] = [0; 32];
                warp.values[operands[1]] = std::array::from_fn(|lane| (lane == 0).into());
            }
            Operation::Load(space, kind) => {
                transfers::load(warp, cluster, space, kind, operands, threads)?
            }
            Operation::Store(space, kind) => {
                transfers::store(warp, cluster, space, kind, operands, threads)?
            }
            Operation::AtomicAdd => transfers::atomic_add(warp, cluster, operands, threads)?,
            Operation::LoadMatrices => transfers::load_matrices(warp, cluster, operands)?,
            Operation::StoreMatrices => transfers::store_matrices(warp, cluster, operands)?,
            Operation::Copy => self.copies.start(warp, cluster, operands, threads)?,
            Operation::CommitCopies => self.copies.commit(),
            Operation::WaitForCopies => {
                self.copies.wait(cluster, rank, warp.uniform(operands[0])? as usize)?;
            }
            Operation::SetMapField(field) => {
                tensor_map::set_field(warp, cluster, field, operands, only_thread(threads)?)?;
            }
            Operation::PublishMap => tensor_map::publish(warp, cluster, operands)?,
            Operation::WarpProduct(format) => tensor::warp_product(warp, format, operands)?,
            Operation::SmallWarpProduct => tensor::small_warp_product(warp, operands)?,
            Operation::GroupProduct => {
                self.products.start(warp, &mut cluster.blocks[rank].shared, operands)?;
            }
            Operation::CommitProducts => self.products.commit(),
            Operation::WaitForProducts => {
                let pending = warp.uniform(operands[0])? as usize;
                self.products.wait(warp, &mut cluster.blocks[rank].shared, pending);
            }
            Operation::Nothing => {}
            _ => unreachable!("the callers carry out branches and barriers"),
        }
        Ok(())
    }
}
