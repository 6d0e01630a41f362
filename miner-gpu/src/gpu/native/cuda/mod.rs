//! NVIDIA GPUs, through the driver API. Every library is loaded at run time.
#![allow(unsafe_code)]

mod blas;
mod green;
mod lt;

use std::{
    collections::HashMap,
    ffi::CString,
    ptr::{self, null_mut},
};

use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresult};

use super::{
    device::{Address, Device, Launch, Step, WORKSPACE_BYTES},
    kernels::Kernel,
    text,
};
use crate::{
    error::{Error, Result},
    gpu::{Api, Gpu, encoding::Encoding, pipeline::LANES},
};

/// The kernels are assembled by CUDA 12, and load on any driver of that major version or later.
const OLDEST_DRIVER: i32 = 12_000;

/// Above this, a kernel's shared memory must be asked for.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

fn check(call: &str, result: CUresult) -> Result<()> {
    match result {
        CUresult::CUDA_SUCCESS => Ok(()),
        failure => Err(Error::Device(format!("{call} failed: {failure:?}"))),
    }
}

/// Calls a driver function, and names it in the error.
macro_rules! cu {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::gpu::native::cuda::check(
            stringify!($function),
            cudarc::driver::sys::$function($($argument),*),
        )
    };
}
use cu;

fn version_name(version: i32) -> String {
    format!("CUDA {}.{}", version / 1000, version % 1000 / 10)
}

/// Loads and starts the driver, and returns its version. Nothing else may be called before this
/// succeeds, as cudarc panics on a missing library or symbol.
fn start() -> Result<i32> {
    // SAFETY: this loads NVIDIA's driver library, whose initialisers are safe to run at any time.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::Device(
            "libcuda was not found; NVIDIA GPUs need driver 525 or later".into(),
        ));
    }
    let mut version = 0;
    // SAFETY: every driver has this function, and it only writes `version`.
    unsafe { cu!(cuDriverGetVersion(&mut version)) }?;
    if version < OLDEST_DRIVER {
        let found = version_name(version);
        return Err(Error::Device(format!(
            "the driver is for {found}; CUDA 12.0 (driver 525) or later is needed"
        )));
    }
    // SAFETY: it takes no pointers, and may be called again and from any thread.
    unsafe { cu!(cuInit(0)) }?;
    Ok(version)
}

fn handle(ordinal: usize) -> Result<sys::CUdevice> {
    let mut device = 0;
    // SAFETY: it only writes `device`, and refuses a bad ordinal.
    unsafe { cu!(cuDeviceGet(&mut device, ordinal as i32)) }?;
    Ok(device)
}

fn attribute(device: sys::CUdevice, which: sys::CUdevice_attribute) -> Result<u32> {
    let mut value = 0;
    // SAFETY: it only writes `value`.
    unsafe { cu!(cuDeviceGetAttribute(&mut value, which, device)) }?;
    Ok(value as u32)
}

/// The GPUs that the driver shows, or why it shows none.
pub(crate) fn list() -> Result<Vec<Gpu>> {
    let (version, mut count) = (start()?, 0);
    // SAFETY: it only writes `count`.
    unsafe { cu!(cuDeviceGetCount(&mut count)) }?;
    let describe = |ordinal| {
        let (device, mut name, mut pci, mut memory) = (handle(ordinal)?, [0u8; 256], [0u8; 32], 0);
        // SAFETY: each call writes only its first argument, and no more than the length given.
        unsafe {
            cu!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))?;
            cu!(cuDeviceGetPCIBusId(pci.as_mut_ptr().cast(), pci.len() as i32, device))?;
            cu!(cuDeviceTotalMem_v2(&mut memory, device))?;
        }
        let major = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(Gpu {
            name: text(&name),
            arch: format!("sm_{major}{minor}"),
            driver: version_name(version),
            pci: Some(text(&pci).to_lowercase()),
            memory_bytes: Some(memory as u64),
            ..Gpu::new(Api::Cuda, ordinal)
        })
    };
    (0..count as usize).map(describe).collect()
}

enum Library {
    Int8(Vec<blas::Blas>),
    Fp8(lt::Lt, Vec<Address>),
}

pub(crate) struct Cuda {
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
        let (version, device) = (start()?, handle(ordinal)?);
        let multiprocessors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let mut context = null_mut();
        // SAFETY: they take a valid device, and only `context` is written.
        unsafe {
            // Waiting then sleeps instead of taking a core.
            cu!(cuDevicePrimaryCtxSetFlags_v2(
                device,
                sys::CUctx_flags::CU_CTX_SCHED_BLOCKING_SYNC as u32
            ))?;
            cu!(cuDevicePrimaryCtxRetain(&mut context, device))?;
        }
        let mut cuda = Self {
            device,
            green: None,
            multiprocessors,
            streams: Vec::new(),
            graphs: [null_mut(); LANES],
            functions: HashMap::new(),
            library: None,
        };
        // SAFETY: the context was retained above, and is until `cuda` is dropped.
        unsafe { cu!(cuCtxSetCurrent(context)) }?;
        if let Some(limit) = limit.filter(|&limit| limit < multiprocessors) {
            let green = cuda.green.insert(green::Green::enter(version, device, limit)?);
            cuda.multiprocessors = green.multiprocessors;
        }
        for _ in 0..LANES {
            let (mut stream, flags) =
                (null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
            // SAFETY: a context is current, any green one is alive, and only `stream` is written.
            unsafe {
                match &cuda.green {
                    Some(green) => cu!(cuGreenCtxStreamCreate(&mut stream, green.handle, flags, 0)),
                    None => cu!(cuStreamCreate(&mut stream, flags)),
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
        let (mut module, mut function) = (null_mut(), null_mut());
        // SAFETY: the image is a whole cubin, `name` ends in a zero, and each handle is written
        // by one call before the next uses it.
        unsafe {
            cu!(cuModuleLoadData(&mut module, kernel.image.as_ptr().cast()))?;
            cu!(cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
            if kernel.shared_bytes > DEFAULT_SHARED_BYTES {
                let limit =
                    sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                cu!(cuFuncSetAttribute(function, limit, kernel.shared_bytes as i32))?;
            }
        }
        self.functions.insert(kernel, function);
        Ok(function)
    }

    fn launch(&mut self, lane: usize, launch: &Launch) -> Result<()> {
        let (function, stream) = (self.function(launch.kernel)?, self.streams[lane]);
        let Kernel { threads, shared_bytes, .. } = *launch.kernel;
        let mut arguments = launch.argument_pointers();
        // SAFETY: there is a pointer for each parameter in the manifest, to a value of its size,
        // and the driver copies the values before it returns.
        unsafe {
            cu!(cuLaunchKernel(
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
            ))
        }
    }

    fn forget_graph(&mut self, lane: usize) {
        let graph = std::mem::replace(&mut self.graphs[lane], null_mut());
        if !graph.is_null() {
            // SAFETY: it was instantiated here, and this was its only handle.
            unsafe { sys::cuGraphExecDestroy(graph) };
        }
    }
}

impl Device for Cuda {
    fn multiprocessors(&self) -> u32 {
        self.multiprocessors
    }

    fn open_library(&mut self, encoding: Encoding) -> Result<()> {
        // They are freed with the context.
        let workspaces =
            (0..LANES).map(|_| self.allocate(WORKSPACE_BYTES)).collect::<Result<Vec<_>>>()?;
        self.library = Some(match encoding {
            Encoding::Int8 => {
                let handles = self
                    .streams
                    .iter()
                    .zip(workspaces)
                    .map(|(&stream, workspace)| blas::Blas::open(stream, workspace));
                Library::Int8(handles.collect::<Result<_>>()?)
            }
            Encoding::E4m3 => Library::Fp8(lt::Lt::open()?, workspaces),
            Encoding::E4m3Fnuz => return Err(Error::Device("NVIDIA GPUs have no E4M3FNUZ".into())),
        });
        Ok(())
    }

    fn free_memory(&mut self) -> Result<u64> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: it only writes the two numbers.
        unsafe { cu!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(free as u64)
    }

    fn allocate(&mut self, bytes: usize) -> Result<Address> {
        let mut address = 0;
        // SAFETY: it only writes `address`.
        unsafe { cu!(cuMemAlloc_v2(&mut address, bytes)) }?;
        Ok(Address(address))
    }

    fn release(&mut self, address: Address) {
        // SAFETY: the driver refuses an address that it did not give out.
        unsafe { sys::cuMemFree_v2(address.0) };
    }

    fn upload(&mut self, lane: usize, to: Address, bytes: &[u8]) -> Result<()> {
        // SAFETY: `bytes` is readable for its length, and stays borrowed until the copy is done.
        unsafe {
            cu!(cuMemcpyHtoDAsync_v2(to.0, bytes.as_ptr().cast(), bytes.len(), self.streams[lane]))
        }?;
        self.wait(lane)
    }

    fn download(&mut self, lane: usize, from: Address, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: `bytes` is writable for its length, and stays borrowed until the copy is done.
        unsafe {
            cu!(cuMemcpyDtoHAsync_v2(
                bytes.as_mut_ptr().cast(),
                from.0,
                bytes.len(),
                self.streams[lane]
            ))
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
        let (stream, mut graph) = (self.streams[lane], null_mut());
        // SAFETY: the stream is alive, and its capture is ended below whatever the steps do.
        unsafe {
            cu!(cuStreamBeginCapture_v2(
                stream,
                sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
            ))
        }?;
        let captured = steps.iter().try_for_each(|step| self.run(lane, step));
        // SAFETY: `graph` is used only once the capture has written it, and is destroyed once;
        // what was instantiated from it does not need it.
        unsafe {
            cu!(cuStreamEndCapture(stream, &mut graph))?;
            let made = captured
                .and_then(|()| cu!(cuGraphInstantiateWithFlags(&mut self.graphs[lane], graph, 0)));
            sys::cuGraphDestroy(graph);
            made
        }
    }

    fn replay(&mut self, lane: usize) -> Result<()> {
        // SAFETY: the stream is alive, and the graph is alive or null, which the driver refuses.
        unsafe { cu!(cuGraphLaunch(self.graphs[lane], self.streams[lane])) }
    }

    fn wait(&mut self, lane: usize) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { cu!(cuStreamSynchronize(self.streams[lane])) }
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        (0..LANES).for_each(|lane| self.forget_graph(lane));
        self.library = None;
        for stream in self.streams.drain(..) {
            // SAFETY: it was created here, and the library handles that used it are gone.
            unsafe { sys::cuStreamDestroy_v2(stream) };
        }
        // SAFETY: null only unbinds the thread's context.
        unsafe { sys::cuCtxSetCurrent(null_mut()) };
        self.green = None;
        // SAFETY: this balances the retain in `open`, and nothing uses the context afterwards.
        unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}
