//! The calls that the pipeline makes on a CUDA or HIP device, as a trait that both implement.

use std::ffi::c_void;

use super::kernels::Kernel;
use crate::{
    engine::{Progress, Status},
    error::Result,
    gpu::encoding::Encoding,
};

/// An address in device memory. The host never reads through it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Address(pub u64);

impl Address {
    pub(crate) const NULL: Self = Self(0);

    pub(crate) fn as_pointer(self) -> *mut c_void {
        std::ptr::without_provenance_mut(self.0 as usize)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Argument {
    Buffer(Address),
    Int(i32),
}

#[derive(Clone)]
pub(crate) struct Launch {
    pub kernel: &'static Kernel,
    pub blocks: u32,
    /// One for each of the kernel's parameters.
    pub arguments: Vec<Argument>,
}

impl Launch {
    /// What both drivers take: for each argument, where its value is. Valid while `self` is.
    pub(crate) fn argument_pointers(&self) -> Vec<*mut c_void> {
        let pointer = |argument: &Argument| match argument {
            Argument::Buffer(Address(address)) => std::ptr::from_ref(address).cast_mut().cast(),
            Argument::Int(value) => std::ptr::from_ref(value).cast_mut().cast(),
        };
        self.arguments.iter().map(pointer).collect()
    }
}

/// One side of a product, column-major.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Matrix {
    pub address: Address,
    pub transposed: bool,
    /// Elements from the start of one stored column to the next.
    pub stride: i32,
}

/// `C = op(A) op(B)` in the terms of BLAS: `C` is `m` by `n`, and each sum has `k` terms. It holds
/// int32 for int8 operands and FP32 for FP8.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Matmul {
    pub encoding: Encoding,
    pub m: i32,
    pub n: i32,
    pub k: i32,
    pub a: Matrix,
    pub b: Matrix,
    pub c: Address,
    pub c_stride: i32,
}

/// A matrix as it is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub rows: u64,
    pub columns: u64,
    pub stride: i64,
}

impl Matrix {
    /// How it is stored, given its size in the product.
    fn layout(self, rows: i32, columns: i32) -> Layout {
        let stride = self.stride.into();
        if self.transposed {
            Layout { rows: columns as u64, columns: rows as u64, stride }
        } else {
            Layout { rows: rows as u64, columns: columns as u64, stride }
        }
    }
}

impl Matmul {
    /// The layouts of `A`, `B` and `C`.
    pub(crate) fn layouts(&self) -> [Layout; 3] {
        let c = Matrix { address: self.c, transposed: false, stride: self.c_stride };
        [self.a.layout(self.m, self.k), self.b.layout(self.k, self.n), c.layout(self.m, self.n)]
    }
}

/// One call that a stream queues.
#[derive(Clone)]
pub(crate) enum Step {
    Launch(Launch),
    Matmul(Matmul),
}

/// Workspace that a vendor library gets for each lane: what NVIDIA advises for Hopper.
pub(crate) const WORKSPACE_BYTES: usize = 32 << 20;

/// A GPU with a stream for each lane. It stays on the thread that opened it.
pub(crate) trait Device {
    /// The multiprocessors that kernels run on.
    fn multiprocessors(&self) -> u32;

    /// Loads a kernel ahead of its first launch, which would otherwise do so.
    fn load(&mut self, kernel: &'static Kernel) -> Result<()>;

    /// Loads the vendor library that multiplies operands of this encoding.
    fn open_library(&mut self, encoding: Encoding, progress: Progress) -> Result<()>;

    fn free_memory(&mut self) -> Result<u64>;

    fn allocate(&mut self, bytes: usize) -> Result<Address>;

    fn release(&mut self, address: Address);

    /// Copies after the lane's earlier work, and returns when done.
    fn upload(&mut self, lane: usize, to: Address, bytes: &[u8]) -> Result<()>;

    /// Copies after the lane's earlier work, and returns when done.
    fn download(&mut self, lane: usize, from: Address, bytes: &mut [u8]) -> Result<()>;

    /// Queues a step.
    fn run(&mut self, lane: usize, step: &Step) -> Result<()>;

    /// Whether these steps may be made a graph.
    fn can_record(&self, _steps: &[Step]) -> bool {
        true
    }

    /// Makes steps, each of which has run before, the lane's graph. It does not run them.
    /// If it fails, the lane can still run steps.
    fn record(&mut self, lane: usize, steps: &[Step]) -> Result<()>;

    /// Queues the lane's graph.
    fn replay(&mut self, lane: usize) -> Result<()>;

    /// Sleeps until the lane is idle.
    fn wait(&mut self, lane: usize) -> Result<()>;
}

/// Makes an open library multiply once. Only then does it load its kernels, which can take far
/// longer than a product, and find out whether it has any for this card.
pub(super) fn run_first_product(
    device: &mut impl Device,
    encoding: Encoding,
    progress: Progress,
) -> Result<()> {
    const SIDE: usize = 256;
    progress(Status::starting("running the library's first product".into()));
    // Both factors are one matrix of zeros, and the sums follow it.
    let memory = device.allocate(5 * SIDE * SIDE)?;
    let side = SIDE as i32;
    let product = Matmul {
        encoding,
        m: side,
        n: side,
        k: side,
        a: Matrix { address: memory, transposed: true, stride: side },
        b: Matrix { address: memory, transposed: false, stride: side },
        c: Address(memory.0 + (SIDE * SIDE) as u64),
        c_stride: side,
    };
    let outcome = device
        .upload(0, memory, &vec![0; SIDE * SIDE])
        .and_then(|()| device.run(0, &Step::Matmul(product)))
        .and_then(|()| device.wait(0));
    device.release(memory);
    outcome
}

/// A C string that a driver wrote into a buffer.
pub(super) fn c_text(buffer: &[u8]) -> String {
    String::from_utf8_lossy(buffer.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
