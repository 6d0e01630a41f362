//! Decides which warp runs next, and when each bulk copy lands.

use std::collections::BTreeMap;

use crate::{
    Fault, Launch, Memory, Result,
    barriers::ThreadBarrier,
    cluster::{Block, Cluster, Wait},
    copies::BulkCopy,
    execute::{NextStep, Runner},
    program::Program,
    require,
    shared::Shared,
    warp::Warp,
};

/// The most instructions that a warp runs before another gets a chance.
const LONGEST_TURN: usize = 400;

/// Speeds are drawn again after about this many turns.
const TURNS_AT_ONE_SPEED: u32 = 200;

/// A cluster that takes more turns than this does not end. It is fifty times what one block needs
/// for a whole hidden layer of 512 rows.
const MOST_TURNS: u64 = 20_000_000;

struct Task<'a> {
    runner: Runner<'a>,
    wait: Option<Wait>,
    /// How likely it is to be picked, against the others.
    speed: f32,
}

/// A speed from 1 to 1,000, so that for a while a warp or the copy engine all but stands still.
fn random_speed(random: &mut fastrand::Rng) -> f32 {
    1000f32.powf(random.f32())
}

/// Picks an index with a chance that follows its weight. `None` if all are zero.
fn pick(weights: impl Iterator<Item = f32>, random: &mut fastrand::Rng) -> Option<usize> {
    let mut total = 0.0;
    let mut chosen = None;
    for (index, weight) in weights.enumerate().filter(|&(_, weight)| weight > 0.0) {
        total += weight;
        if random.f32() * total <= weight {
            chosen = Some(index);
        }
    }
    chosen
}

/// Runs a warp for a while. Returns whether it has more to do.
fn take_turn(
    task: &mut Task,
    cluster: &mut Cluster,
    in_flight: &mut Vec<BulkCopy>,
    length: usize,
) -> Result<bool> {
    task.wait = None;
    for _ in 0..length {
        match task.runner.step(cluster)? {
            None => return Ok(false),
            Some(NextStep::Continue) => continue,
            Some(NextStep::Pause) => {}
            Some(NextStep::Wait(wait)) => task.wait = Some(wait),
            Some(NextStep::Copy(copies)) => in_flight.extend(copies),
        }
        break;
    }
    Ok(true)
}

/// Runs a kernel to its end. The seed decides the order of everything that a card may do in any
/// order.
pub fn run(program: &Program, launch: Launch, memory: &mut dyn Memory, seed: u64) -> Result<()> {
    let threads = program.threads;
    let size = program.cluster;
    require!(launch.threads == threads, "a block has {} threads, not {threads}", launch.threads);
    require!(
        launch.blocks > 0 && launch.blocks.is_multiple_of(size),
        "a grid of {} blocks is not made of clusters of {size}",
        launch.blocks
    );
    let given = launch.arguments.len();
    let wanted = program.parameter_bytes().len();
    require!(given == wanted, "there are {given} arguments for {wanted} parameters");

    let mut random = fastrand::Rng::with_seed(seed);
    let mut firsts: Vec<u32> = (0..launch.blocks).step_by(size as usize).collect();
    random.shuffle(&mut firsts);
    for first in firsts {
        run_cluster(program, launch, first, memory, &mut random)?;
    }
    Ok(())
}

/// Runs the cluster whose first block is `first`.
fn run_cluster(
    program: &Program,
    launch: Launch,
    first: u32,
    global: &mut dyn Memory,
    random: &mut fastrand::Rng,
) -> Result<()> {
    let members = first..first + program.cluster;
    let warps = launch.threads as usize / 32;
    let block = |_| Block {
        shared: Shared::new(launch.shared_bytes as usize, random),
        thread_barriers: [ThreadBarrier::default(); 16],
        barriers: BTreeMap::new(),
        spare_registers: 0,
        running_warps: warps,
    };
    let blocks = members.clone().map(block).collect();
    let mut cluster = Cluster { global, blocks, thread_barrier: ThreadBarrier::default() };
    let mut tasks = Vec::new();
    for block in members {
        for number in 0..warps {
            let runner = Runner::new(program, Warp::new(program, launch, block, number));
            tasks.push(Task { runner, wait: None, speed: 0.0 });
        }
    }
    let mut in_flight = Vec::<BulkCopy>::new();
    let mut copy_speed = 0.0;

    for turn in 0..MOST_TURNS {
        if tasks.is_empty() {
            require!(in_flight.is_empty(), "a copy outlives block {first}");
            return Ok(());
        }
        if turn == 0 || random.u32(..TURNS_AT_ONE_SPEED) == 0 {
            for task in &mut tasks {
                task.speed = random_speed(random);
            }
            copy_speed = random_speed(random);
        }
        let can_run = |task: &Task| task.wait.is_none_or(|wait| cluster.is_over(wait));
        let weights = tasks.iter().map(|task| if can_run(task) { task.speed } else { 0.0 });
        let landing = if in_flight.is_empty() { 0.0 } else { copy_speed };
        // The copy engine is the last choice, after the warps.
        let index = pick(weights.chain([landing]), random)
            .ok_or_else(|| Fault(format!("block {first} hangs: every warp is waiting")))?;
        let Some(task) = tasks.get_mut(index) else {
            let copy = in_flight.swap_remove(random.usize(..in_flight.len()));
            copy.land(&mut cluster)?;
            continue;
        };
        let Warp { rank, number, .. } = task.runner.warp;
        let length = random.usize(1..=LONGEST_TURN);
        let goes_on = take_turn(task, &mut cluster, &mut in_flight, length).map_err(|fault| {
            Fault(format!("block {}, warp {number}: {fault}", first + rank as u32))
        })?;
        if !goes_on {
            cluster.blocks[rank].running_warps -= 1;
            tasks.swap_remove(index);
        }
    }
    Err(Fault(format!("block {first} does not end")))
}
