//! NVIDIA GPUs, through the driver API. Every library is loaded at run time.
#![allow(unsafe_code)]

mod blas;
mod green;
mod load;
mod lt;
mod toolkit;

use std::{
    collections::HashMap,
    ffi::CString,
    ptr::{self, null_mut},
};

use cudarc::driver::sys::{self, CUdevice_attribute::*};
use load::{Driver, Vendor, call, version_name};

use super::{
    device::{Address, Device, Launch, Step, WORKSPACE_BYTES, c_text, run_first_product},
    kernels::Kernel,
};
use crate::{
    engine::{Api, Progress, Status},
    error::{Error, Result},
    gpu::{Gpu, encoding::Encoding, pipeline::LANES},
};

/// Above this, a kernel's shared memory must be asked for.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

fn handle(calls: Vendor, ordinal: usize) -> Result<sys::CUdevice> {
    let mut device = 0;
    // SAFETY: it only writes `device`, and refuses a bad ordinal.
    unsafe { call!(calls, cuDeviceGet(&mut device, ordinal as i32)) }?;
    Ok(device)
}

fn attribute(calls: Vendor, device: sys::CUdevice, which: sys::CUdevice_attribute) -> Result<u32> {
    let mut value = 0;
    // SAFETY: it only writes `value`.
    unsafe { call!(calls, cuDeviceGetAttribute(&mut value, which, device)) }?;
    Ok(value as u32)
}

/// A card's compute capability, such as 90 for sm_90.
fn capability(calls: Vendor, device: sys::CUdevice) -> Result<u32> {
    let major = attribute(calls, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(calls, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok(10 * major + minor)
}

/// Each GPU that the driver counts, described if it answers.
///
/// It fails with [`Error::NoGpu`] on a machine that has no such driver or no such card, and with
/// [`Error::Device`] if the driver is there but too old or failed to start. Either lasts as long as
/// the process.
pub(crate) fn list() -> Result<Vec<Result<Gpu>>> {
    let Driver { calls, version } = Driver::get()?;
    let mut count = 0;
    // SAFETY: it only writes `count`.
    unsafe { call!(calls, cuDeviceGetCount(&mut count)) }?;
    let describe = |ordinal| {
        let device = handle(calls, ordinal)?;
        let mut name = [0u8; 256];
        let mut pci = [0u8; 32];
        let mut memory = 0;
        // SAFETY: each call writes only its first argument, and no more than the length given.
        unsafe {
            call!(calls, cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))?;
            call!(calls, cuDeviceGetPCIBusId(pci.as_mut_ptr().cast(), pci.len() as i32, device))?;
            call!(calls, cuDeviceTotalMem_v2(&mut memory, device))?;
        }
        Ok(Gpu {
            name: c_text(&name),
            arch: format!("sm_{}", capability(calls, device)?),
            driver: version_name(version),
            pci: Some(c_text(&pci).to_lowercase()),
            memory_bytes: Some(memory as u64),
            ..Gpu::new(Api::Cuda, ordinal)
        })
    };
    Ok((0..count as usize).map(describe).collect())
}

/// Adds the next step to a failure to load a kernel that the driver had to compile.
fn explain_load(kernel: &Kernel, error: Error) -> Error {
    if kernel.image.starts_with(b"\x7fELF") {
        return error;
    }
    Error::Device(format!(
        "the driver could not compile the {} kernel for this card: {error}; see that the driver's \
         libnvidia-ptxjitcompiler is installed, and that CUDA_DISABLE_PTX_JIT is not set",
        kernel.function
    ))
}

enum Library {
    Int8(Vec<blas::Blas>),
    Fp8(lt::Lt, Vec<Address>),
}

pub(crate) struct Cuda {
    driver: Driver,
    device: sys::CUdevice,
    green: Option<green::Green>,
    multiprocessors: u32,
    streams: Vec<sys::CUstream>,
    graphs: [sys::CUgraphExec; LANES],
    functions: HashMap<*const Kernel, sys::CUfunction>,
    library: Option<Library>,
}

impl Cuda {
    /// Makes a GPU current on this thread, confined to about `limit` multiprocessors if given.
    pub(crate) fn open(ordinal: usize, limit: Option<u32>) -> Result<Self> {
        let driver = Driver::get()?;
        let calls = driver.calls;
        let device = handle(calls, ordinal)?;
        let multiprocessors = attribute(calls, device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let mut context = null_mut();
        // SAFETY: they take a valid device, and only `context` is written.
        unsafe {
            // Waiting then sleeps instead of taking a core.
            call!(
                calls,
                cuDevicePrimaryCtxSetFlags_v2(
                    device,
                    sys::CUctx_flags::CU_CTX_SCHED_BLOCKING_SYNC as u32
                )
            )?;
            call!(calls, cuDevicePrimaryCtxRetain(&mut context, device))?;
        }
        let mut cuda = Self {
            driver,
            device,
            green: None,
            multiprocessors,
            streams: Vec::new(),
            graphs: [null_mut(); LANES],
            functions: HashMap::new(),
            library: None,
        };
        // SAFETY: the context was retained above, and is until `cuda` is dropped.
        unsafe { call!(calls, cuCtxSetCurrent(context)) }?;
        if let Some(limit) = limit.filter(|&limit| limit < multiprocessors) {
            let green = cuda.green.insert(green::Green::enter(driver, device, limit)?);
            cuda.multiprocessors = green.multiprocessors;
        }
        for _ in 0..LANES {
            let mut stream = null_mut();
            let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
            // SAFETY: a context is current, any green one is alive, and only `stream` is written.
            unsafe {
                match &cuda.green {
                    Some(green) => {
                        call!(calls, cuGreenCtxStreamCreate(&mut stream, green.handle, flags, 0))
                    }
                    None => call!(calls, cuStreamCreate(&mut stream, flags)),
                }
            }?;
            cuda.streams.push(stream);
        }
        Ok(cuda)
    }

    /// A kernel's function, loaded on first use. Its module lives as long as the context.
    fn function(&mut self, kernel: &'static Kernel) -> Result<sys::CUfunction> {
        if let Some(&function) = self.functions.get(&ptr::from_ref(kernel)) {
            return Ok(function);
        }
        let name =
            CString::new(kernel.function.as_str()).map_err(Error::system("name a kernel"))?;
        let mut module = null_mut();
        let mut function = null_mut();
        // SAFETY: the image is a whole cubin, or PTX that ends in a zero. Only `module` is written.
        let loaded = unsafe {
            call!(self.driver.calls, cuModuleLoadData(&mut module, kernel.image.as_ptr().cast()))
        };
        loaded.map_err(|error| explain_load(kernel, error))?;
        // SAFETY: `name` ends in a zero, and each handle is written before it is used.
        unsafe {
            call!(self.driver.calls, cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
            if kernel.shared_bytes > DEFAULT_SHARED_BYTES {
                let limit =
                    sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                call!(
                    self.driver.calls,
                    cuFuncSetAttribute(function, limit, kernel.shared_bytes as i32)
                )?;
            }
        }
        self.functions.insert(kernel, function);
        Ok(function)
    }

    fn launch(&mut self, lane: usize, launch: &Launch) -> Result<()> {
        let function = self.function(launch.kernel)?;
        let stream = self.streams[lane];
        let Kernel { threads, shared_bytes, .. } = *launch.kernel;
        let mut arguments = launch.argument_pointers();
        // SAFETY: there is a pointer for each parameter in the manifest, to a value of its size,
        // and the driver copies the values before it returns.
        unsafe {
            call!(
                self.driver.calls,
                cuLaunchKernel(
                    function,
                    launch.blocks,
                    1,
                    1,
                    threads,
                    1,
                    1,
                    shared_bytes,
                    stream,
                    arguments.as_mut_ptr(),
                    null_mut()
                )
            )
        }
    }

    fn forget_graph(&mut self, lane: usize) {
        let graph = std::mem::replace(&mut self.graphs[lane], null_mut());
        if !graph.is_null() {
            // SAFETY: it was instantiated here, and this was its only handle.
            let _ = unsafe { call!(self.driver.calls, cuGraphExecDestroy(graph)) };
        }
    }
}

impl Device for Cuda {
    fn multiprocessors(&self) -> u32 {
        self.multiprocessors
    }

    fn load(&mut self, kernel: &'static Kernel) -> Result<()> {
        self.function(kernel).map(drop)
    }

    fn open_library(&mut self, encoding: Encoding, progress: Progress) -> Result<()> {
        let capability = capability(self.driver.calls, self.device)?;
        // They are freed with the context.
        let workspaces =
            (0..LANES).map(|_| self.allocate(WORKSPACE_BYTES)).collect::<Result<Vec<_>>>()?;
        progress(Status::starting("loading cuBLAS".into()));
        self.library = Some(match encoding {
            Encoding::Int8 => {
                let library = self.driver.blas(capability)?;
                let open = |(lane, workspace)| {
                    progress(Status::starting(format!("starting cuBLAS on stream {lane}")));
                    blas::Blas::open(library, self.streams[lane], workspace)
                };
                Library::Int8(workspaces.into_iter().enumerate().map(open).collect::<Result<_>>()?)
            }
            Encoding::E4m3 => {
                let library = self.driver.blas_lt(capability)?;
                progress(Status::starting("starting cuBLASLt".into()));
                Library::Fp8(lt::Lt::open(library)?, workspaces)
            }
            Encoding::E4m3Fnuz => return Err(Error::Device("NVIDIA GPUs have no E4M3FNUZ".into())),
        });
        run_first_product(self, encoding, progress)
    }

    fn free_memory(&mut self) -> Result<u64> {
        let mut free = 0;
        let mut total = 0;
        // SAFETY: it only writes the two numbers.
        unsafe { call!(self.driver.calls, cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(free as u64)
    }

    fn allocate(&mut self, bytes: usize) -> Result<Address> {
        let mut address = 0;
        // SAFETY: it only writes `address`.
        unsafe { call!(self.driver.calls, cuMemAlloc_v2(&mut address, bytes)) }?;
        Ok(Address(address))
    }

    fn release(&mut self, address: Address) {
        // SAFETY: the driver refuses an address that it did not give out.
        let _ = unsafe { call!(self.driver.calls, cuMemFree_v2(address.0)) };
    }

    fn upload(&mut self, lane: usize, to: Address, bytes: &[u8]) -> Result<()> {
        // SAFETY: `bytes` is readable for its length, and stays borrowed until the copy is done.
        unsafe {
            call!(
                self.driver.calls,
                cuMemcpyHtoDAsync_v2(to.0, bytes.as_ptr().cast(), bytes.len(), self.streams[lane])
            )
        }?;
        self.wait(lane)
    }

    fn download(&mut self, lane: usize, from: Address, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: `bytes` is writable for its length, and stays borrowed until the copy is done.
        unsafe {
            call!(
                self.driver.calls,
                cuMemcpyDtoHAsync_v2(
                    bytes.as_mut_ptr().cast(),
                    from.0,
                    bytes.len(),
                    self.streams[lane]
                )
            )
        }?;
        self.wait(lane)
    }

    fn run(&mut self, lane: usize, step: &Step) -> Result<()> {
        match (step, &mut self.library) {
            (Step::Launch(launch), _) => self.launch(lane, launch),
            (Step::Matmul(call), Some(Library::Int8(handles))) => handles[lane].multiply(call),
            (Step::Matmul(call), Some(Library::Fp8(lt, workspaces))) => {
                lt.multiply(call, workspaces[lane], self.streams[lane])
            }
            (Step::Matmul(_), None) => Err(Error::Device("no library is open".into())),
        }
    }

    fn record(&mut self, lane: usize, steps: &[Step]) -> Result<()> {
        self.forget_graph(lane);
        let stream = self.streams[lane];
        let mut graph = null_mut();
        // SAFETY: the stream is alive, and its capture is ended below whatever the steps do.
        unsafe {
            call!(
                self.driver.calls,
                cuStreamBeginCapture_v2(
                    stream,
                    sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
                )
            )
        }?;
        let captured = steps.iter().try_for_each(|step| self.run(lane, step));
        // SAFETY: `graph` is used only once the capture has written it, and is destroyed once;
        // what was instantiated from it does not need it.
        unsafe {
            call!(self.driver.calls, cuStreamEndCapture(stream, &mut graph))?;
            let made = captured.and_then(|()| {
                call!(
                    self.driver.calls,
                    cuGraphInstantiateWithFlags(&mut self.graphs[lane], graph, 0)
                )
            });
            made.and(call!(self.driver.calls, cuGraphDestroy(graph)))
        }
    }

    fn replay(&mut self, lane: usize) -> Result<()> {
        // SAFETY: the stream is alive, and the graph is alive or null, which the driver refuses.
        unsafe { call!(self.driver.calls, cuGraphLaunch(self.graphs[lane], self.streams[lane])) }
    }

    fn wait(&mut self, lane: usize) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { call!(self.driver.calls, cuStreamSynchronize(self.streams[lane])) }
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        for lane in 0..LANES {
            self.forget_graph(lane);
        }
        self.library = None;
        for stream in self.streams.drain(..) {
            // SAFETY: it was created here, and the library handles that used it are gone.
            let _ = unsafe { call!(self.driver.calls, cuStreamDestroy_v2(stream)) };
        }
        // SAFETY: null only unbinds the thread's context.
        let _ = unsafe { call!(self.driver.calls, cuCtxSetCurrent(null_mut())) };
        self.green = None;
        // SAFETY: this balances the retain in `open`, and nothing uses the context afterwards.
        let _ = unsafe { call!(self.driver.calls, cuDevicePrimaryCtxRelease_v2(self.device)) };
    }
}
