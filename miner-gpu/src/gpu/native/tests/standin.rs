//! A device made of host memory, which refuses whatever a real one might get away with.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashSet},
    rc::Rc,
};

use super::{
    super::{
        Bundle,
        device::{Address, Argument, Device, Launch, Step},
        kernels::Kernel,
    },
    emulated::Emulator,
    models::{self, require},
};
use crate::{
    engine::Progress,
    error::{Error, Result},
    gpu::{encoding::Encoding, pipeline::LANES},
};

/// Fills new memory. It is no operand in any encoding.
const UNWRITTEN: u8 = 0x7b;

/// Allocations by address, with gaps between them. An address is never given out twice.
#[derive(Clone, Default)]
pub(super) struct Memory {
    allocations: BTreeMap<u64, Vec<u8>>,
}

impl Memory {
    /// From an address to the end of its allocation.
    pub(super) fn rest(&self, Address(address): Address) -> Option<&[u8]> {
        let (start, bytes) = self.allocations.range(..=address).next_back()?;
        bytes.get((address - start) as usize..)
    }

    pub(super) fn read(&self, address: Address, length: usize) -> Result<&[u8]> {
        let bytes = self.rest(address).and_then(|rest| rest.get(..length));
        bytes.ok_or_else(|| Error::Device("stand-in: an access is outside every allocation".into()))
    }

    pub(super) fn write(&mut self, address: Address, bytes: &[u8]) -> Result<()> {
        self.read(address, bytes.len())?;
        let (start, memory) = self.allocations.range_mut(..=address.0).next_back().unwrap();
        memory[(address.0 - start) as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    pub(super) fn used(&self) -> u64 {
        self.allocations.values().map(|bytes| bytes.len() as u64).sum()
    }
}

impl zpu_emulator::Memory for Memory {
    fn bytes(&mut self, address: u64, length: usize) -> Option<&mut [u8]> {
        let (start, bytes) = self.allocations.range_mut(..=address).next_back()?;
        bytes.get_mut((address - start) as usize..)?.get_mut(..length)
    }
}

/// Where a step runs.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub lane: usize,
    pub in_graph: bool,
}

/// Sees a step, and memory before and after it.
pub(super) type Observer = Box<dyn FnMut(&Step, &Memory, &Memory)>;

/// What a test can set, and see afterwards.
#[derive(Default)]
pub(super) struct State {
    pub memory: Memory,
    pub total_memory: u64,
    pub allocations: u64,
    /// Every step that was queued or recorded, as the pipeline gave it.
    pub steps: Vec<Step>,
    pub replays: usize,
    pub refuses_graphs: bool,
    /// Takes the place of the step with this number.
    pub mutation: Option<(usize, Step)>,
    /// The allocation with this number comes out a byte short.
    pub short_allocation: Option<u64>,
    pub multiprocessors: u32,
    /// Runs the kernels' PTX, in place of their models.
    pub emulator: Option<Emulator>,
    /// Says of each launch whether it goes wrong, so that its results' first byte is off.
    pub glitch: Option<fn(&Launch, Place) -> bool>,
    pub observer: Option<Observer>,
}

/// Steps run only when their lane is waited for, and then in turn with the other lane's, so lanes
/// that share a buffer get wrong results.
pub(super) struct StandIn {
    state: Rc<RefCell<State>>,
    bundle: &'static Bundle,
    library: Option<Encoding>,
    /// The kernels that were loaded ahead of their first launch.
    loaded: HashSet<*const Kernel>,
    queues: [Vec<(Step, Place)>; LANES],
    graphs: [Vec<Step>; LANES],
    /// What has run outside a graph, and so may be recorded.
    warmed: HashSet<String>,
}

fn identity(step: &Step) -> String {
    match step {
        Step::Launch(launch) => format!("{:p}", launch.kernel),
        Step::Matmul(call) => format!("{:?}", call.layouts()),
    }
}

impl StandIn {
    pub(super) fn new(bundle: &'static Bundle, state: Rc<RefCell<State>>) -> Self {
        Self {
            state,
            bundle,
            library: None,
            loaded: HashSet::new(),
            queues: Default::default(),
            graphs: Default::default(),
            warmed: HashSet::new(),
        }
    }

    fn execute(&self, step: &Step, place: Place) -> Result<()> {
        let state = &mut *self.state.borrow_mut();
        let before = if state.observer.is_some() { Some(state.memory.clone()) } else { None };
        match step {
            Step::Launch(launch) => {
                let is_ours =
                    self.bundle.kernels().iter().any(|kernel| std::ptr::eq(kernel, launch.kernel));
                require(is_ours, "a kernel is built for this architecture")?;
                require(
                    !self.bundle.is_ptx()
                        || self.loaded.contains(&std::ptr::from_ref(launch.kernel)),
                    "PTX is compiled before it is launched",
                )?;
                match &mut state.emulator {
                    Some(emulator) => emulator.launch(&mut state.memory, launch)?,
                    None => models::launch(&mut state.memory, launch, self.bundle.fp8())?,
                }
                if state.glitch.is_some_and(|glitch| glitch(launch, place))
                    && let Argument::Buffer(out) = launch.arguments[3]
                {
                    let negated = state.memory.read(out, 1)?[0].wrapping_neg();
                    state.memory.write(out, &[negated])?;
                }
            }
            Step::Matmul(call) => {
                require(self.library == Some(call.encoding), "the library is open")?;
                models::matmul(&mut state.memory, call, self.bundle.fp8())?;
            }
        }
        if let Some(observer) = &mut state.observer
            && let Some(before) = before
        {
            observer(step, &before, &state.memory);
        }
        Ok(())
    }
}

impl Device for StandIn {
    fn multiprocessors(&self) -> u32 {
        self.state.borrow().multiprocessors
    }

    fn load(&mut self, kernel: &'static Kernel) -> Result<()> {
        self.loaded.insert(kernel);
        Ok(())
    }

    fn open_library(&mut self, encoding: Encoding, _: Progress) -> Result<()> {
        self.library = Some(encoding);
        Ok(())
    }

    fn free_memory(&mut self) -> Result<u64> {
        let state = self.state.borrow();
        Ok(state.total_memory - state.memory.used())
    }

    fn allocate(&mut self, bytes: usize) -> Result<Address> {
        require(bytes > 0 && bytes as u64 <= self.free_memory()?, "an allocation fits")?;
        let mut state = self.state.borrow_mut();
        let bytes = bytes - usize::from(state.short_allocation == Some(state.allocations));
        state.allocations += 1;
        let address = state.allocations << 32;
        state.memory.allocations.insert(address, vec![UNWRITTEN; bytes]);
        Ok(Address(address))
    }

    fn release(&mut self, address: Address) {
        assert!(
            self.state.borrow_mut().memory.allocations.remove(&address.0).is_some(),
            "freed twice"
        );
    }

    fn upload(&mut self, lane: usize, to: Address, bytes: &[u8]) -> Result<()> {
        self.wait(lane)?;
        self.state.borrow_mut().memory.write(to, bytes)
    }

    fn download(&mut self, lane: usize, from: Address, bytes: &mut [u8]) -> Result<()> {
        self.wait(lane)?;
        bytes.copy_from_slice(self.state.borrow().memory.read(from, bytes.len())?);
        Ok(())
    }

    fn run(&mut self, lane: usize, step: &Step) -> Result<()> {
        let state = &mut *self.state.borrow_mut();
        let mutation = state.mutation.take_if(|(number, _)| *number == state.steps.len());
        state.steps.push(step.clone());
        self.warmed.insert(identity(step));
        let step = mutation.map_or_else(|| step.clone(), |(_, wrong)| wrong);
        self.queues[lane].push((step, Place { lane, in_graph: false }));
        Ok(())
    }

    fn record(&mut self, lane: usize, steps: &[Step]) -> Result<()> {
        assert!(
            steps.iter().all(|step| self.warmed.contains(&identity(step))),
            "recorded before its first run"
        );
        require(!self.state.borrow().refuses_graphs, "no graphs")?;
        self.graphs[lane] = steps.into();
        Ok(())
    }

    fn replay(&mut self, lane: usize) -> Result<()> {
        require(!self.graphs[lane].is_empty(), "a graph was recorded")?;
        self.state.borrow_mut().replays += 1;
        let place = Place { lane, in_graph: true };
        self.queues[lane].extend(self.graphs[lane].iter().map(|step| (step.clone(), place)));
        Ok(())
    }

    fn wait(&mut self, lane: usize) -> Result<()> {
        while !self.queues[lane].is_empty() {
            for turn in 0..LANES {
                if !self.queues[turn].is_empty() {
                    let (step, place) = self.queues[turn].remove(0);
                    self.execute(&step, place)?;
                }
            }
        }
        Ok(())
    }
}
