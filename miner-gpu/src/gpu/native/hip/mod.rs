//! AMD GPUs, through the HIP runtime of ROCm 6 or later. Every library is loaded at run time.
#![allow(unsafe_code)]

mod blas;
mod load;

use std::{
    collections::HashMap,
    ffi::{CString, c_char, c_void},
    fs::OpenOptions,
    io::ErrorKind,
    path::Path,
    ptr::{self, null_mut},
    sync::OnceLock,
};

use load::{Handle, Installation};

use super::{
    device::{Address, Device, Launch, Step, WORKSPACE_BYTES, c_text, run_first_product},
    kernels::Kernel,
};
use crate::{
    engine::{Api, Progress, Status},
    error::{Error, Result},
    gpu::{Gpu, encoding::Encoding, pipeline::LANES},
};

const SCHEDULE_BLOCKING_SYNC: u32 = 4;
const STREAM_NON_BLOCKING: u32 = 1;
const CAPTURE_THREAD_LOCAL: i32 = 1;

// The runtime starts with one or the other of these when it sees no card.
const NO_DEVICE: i32 = 100;
const INVALID_DEVICE: i32 = 101;

/// The file through which ROCm reaches the kernel's driver.
const DRIVER_FILE: &str = "/dev/kfd";

/// `hipDeviceProp_tR0600`, whose layout the name fixes, with only the fields that are read.
#[repr(C)]
struct Properties {
    name: [u8; 256],
    _identity: [u8; 32],
    memory: usize,
    _limits: [u8; 92],
    multiprocessors: i32,
    _features: [u8; 768],
    arch: [u8; 256],
    _rest: [u8; 56],
}

const _: () =
    assert!(size_of::<Properties>() == 1472 && std::mem::offset_of!(Properties, arch) == 1160);

fn describe(status: i32) -> String {
    match status {
        2 => "out of memory".into(),
        NO_DEVICE => "no device".into(),
        209 => "no image for this GPU".into(),
        700 => "illegal address".into(),
        _ => format!("HIP error {status}"),
    }
}

load::functions! {
    Runtime, describe;
    init = "hipInit"(flags: u32);
    version = "hipRuntimeGetVersion"(version: *mut i32);
    count = "hipGetDeviceCount"(count: *mut i32);
    properties = "hipGetDevicePropertiesR0600"(properties: *mut Properties, device: i32);
    pci = "hipDeviceGetPCIBusId"(id: *mut c_char, length: i32, device: i32);
    set_device = "hipSetDevice"(device: i32);
    set_flags = "hipSetDeviceFlags"(flags: u32);
    memory = "hipMemGetInfo"(free: *mut usize, total: *mut usize);
    malloc = "hipMalloc"(address: *mut Handle, bytes: usize);
    free = "hipFree"(address: Handle);
    to_device = "hipMemcpyHtoDAsync"(to: Handle, from: *const c_void, bytes: usize, stream: Handle);
    to_host = "hipMemcpyDtoHAsync"(to: *mut c_void, from: Handle, bytes: usize, stream: Handle);
    create_stream = "hipStreamCreateWithFlags"(stream: *mut Handle, flags: u32);
    synchronize = "hipStreamSynchronize"(stream: Handle);
    destroy_stream = "hipStreamDestroy"(stream: Handle);
    load_module = "hipModuleLoadData"(module: *mut Handle, image: *const c_void);
    unload_module = "hipModuleUnload"(module: Handle);
    function = "hipModuleGetFunction"(function: *mut Handle, module: Handle, name: *const c_char);
    launch = "hipModuleLaunchKernel"(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32,
        block_z: u32, shared: u32, stream: Handle, arguments: *mut Handle, extra: *mut Handle,
    );
    begin_capture = "hipStreamBeginCapture"(stream: Handle, mode: i32);
    end_capture = "hipStreamEndCapture"(stream: Handle, graph: *mut Handle);
    instantiate = "hipGraphInstantiateWithFlags"(runnable: *mut Handle, graph: Handle, flags: u64);
    launch_graph = "hipGraphLaunch"(runnable: Handle, stream: Handle);
    destroy_graph = "hipGraphDestroy"(graph: Handle);
    destroy_runnable = "hipGraphExecDestroy"(runnable: Handle);
}

/// Why the runtime did not start. A machine may well have ROCm and no card.
fn start_error(status: i32, driver_file: &Path) -> Error {
    if ![NO_DEVICE, INVALID_DEVICE].contains(&status) {
        return Error::Device(format!(
            "hipInit failed: {}; see whether `rocminfo` works, and what `dmesg` says of amdgpu",
            describe(status)
        ));
    }
    match OpenOptions::new().read(true).write(true).open(driver_file) {
        Err(error) if error.kind() != ErrorKind::NotFound => Error::Device(format!(
            "ROCm cannot open {}: {error}; add this user to the groups render and video",
            driver_file.display()
        )),
        _ => Error::NoGpu("the driver shows no GPU".into()),
    }
}

/// Loads and starts the runtime, once, and says which installation it is from.
fn rocm() -> Result<&'static (Installation, Runtime)> {
    static ROCM: OnceLock<Result<(Installation, Runtime)>> = OnceLock::new();
    let start = || {
        let names = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"];
        let (installation, runtime) = Installation::find(&names, Runtime::load)?;
        // SAFETY: HIP is the first driver that a process starts, so no thread is in C. Starting it
        // takes no pointers.
        let status = unsafe {
            installation.point_at_kernels();
            (runtime.init)(0)
        };
        if status != 0 {
            return Err(start_error(status, DRIVER_FILE.as_ref()));
        }
        Ok((installation, runtime))
    };
    ROCM.get_or_init(start).as_ref().map_err(Clone::clone)
}

fn properties(runtime: &Runtime, ordinal: usize) -> Result<Properties> {
    // SAFETY: it is all integers, so zero is valid, and it has the size that the call fills.
    unsafe {
        let mut properties = std::mem::zeroed();
        runtime.properties(&mut properties, ordinal as i32)?;
        Ok(properties)
    }
}

/// Each GPU that the runtime counts, described if it answers.
///
/// It fails with [`Error::NoGpu`] on a machine that has no ROCm or no card for it, and with
/// [`Error::Device`] if ROCm is there but too old or failed to start. Either lasts as long as the
/// process.
pub(crate) fn list() -> Result<Vec<Result<Gpu>>> {
    let (_, runtime) = rocm()?;
    let mut version = 0;
    let mut count = 0;
    // SAFETY: each only writes its number.
    unsafe { runtime.version(&mut version).and(runtime.count(&mut count)) }?;
    let describe = |ordinal| {
        let properties = properties(runtime, ordinal)?;
        let mut pci = [0u8; 32];
        // SAFETY: it writes no more than the length given.
        unsafe { runtime.pci(pci.as_mut_ptr().cast(), pci.len() as i32, ordinal as i32) }?;
        Ok(Gpu {
            name: c_text(&properties.name),
            // Features follow the name, as in `gfx942:sramecc+:xnack-`.
            arch: c_text(&properties.arch).split(':').next().unwrap_or_default().into(),
            driver: format!(
                "HIP {}.{}.{}",
                version / 10_000_000,
                version / 100_000 % 100,
                version % 100_000
            ),
            pci: Some(c_text(&pci).to_lowercase()),
            memory_bytes: Some(properties.memory as u64),
            ..Gpu::new(Api::Hip, ordinal)
        })
    };
    Ok((0..count as usize).map(describe).collect())
}

enum Library {
    Int8(Vec<blas::Blas>),
    /// Each with its workspace. A handle has state of its own, so lanes do not share one.
    Fp8(Vec<(blas::Lt, Address)>),
}

pub(crate) struct Hip {
    runtime: &'static Runtime,
    multiprocessors: u32,
    streams: Vec<Handle>,
    graphs: [Handle; LANES],
    modules: Vec<Handle>,
    functions: HashMap<*const Kernel, Handle>,
    library: Option<Library>,
}

impl Hip {
    /// Makes a GPU current on this thread.
    pub(crate) fn open(ordinal: usize) -> Result<Self> {
        let (_, runtime) = rocm()?;
        // SAFETY: they take no pointers. With the flag, waiting sleeps instead of taking a core.
        unsafe {
            runtime.set_device(ordinal as i32).and(runtime.set_flags(SCHEDULE_BLOCKING_SYNC))
        }?;
        let mut hip = Self {
            runtime,
            multiprocessors: properties(runtime, ordinal)?.multiprocessors as u32,
            streams: Vec::new(),
            graphs: [null_mut(); LANES],
            modules: Vec::new(),
            functions: HashMap::new(),
            library: None,
        };
        for _ in 0..LANES {
            hip.streams.push(hip.new_stream()?);
        }
        Ok(hip)
    }

    fn new_stream(&self) -> Result<Handle> {
        let mut stream = null_mut();
        // SAFETY: it only writes `stream`.
        unsafe { self.runtime.create_stream(&mut stream, STREAM_NON_BLOCKING) }?;
        Ok(stream)
    }

    /// A kernel's function, loaded on first use.
    fn function(&mut self, kernel: &'static Kernel) -> Result<Handle> {
        if let Some(&function) = self.functions.get(&ptr::from_ref(kernel)) {
            return Ok(function);
        }
        let name =
            CString::new(kernel.function.as_str()).map_err(Error::system("name a kernel"))?;
        let mut module = null_mut();
        let mut function = null_mut();
        // SAFETY: the image is a whole code object that is never freed, `name` ends in a zero,
        // and the module is written before it is used.
        unsafe {
            self.runtime.load_module(&mut module, kernel.image.as_ptr().cast())?;
            self.modules.push(module);
            self.runtime.function(&mut function, module, name.as_ptr())?;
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
        // and the runtime copies the values before it returns.
        unsafe {
            self.runtime.launch(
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
                null_mut(),
            )
        }
    }

    fn capture(&mut self, lane: usize, steps: &[Step]) -> Result<()> {
        self.forget_graph(lane);
        let stream = self.streams[lane];
        let mut graph = null_mut();
        // SAFETY: the stream is alive, and its capture is ended below whatever the steps do.
        unsafe { self.runtime.begin_capture(stream, CAPTURE_THREAD_LOCAL) }?;
        let captured = steps.iter().try_for_each(|step| self.run(lane, step));
        // SAFETY: `graph` is used only once the capture has written it, and is destroyed once;
        // what was instantiated from it does not need it.
        unsafe {
            self.runtime.end_capture(stream, &mut graph)?;
            let made =
                captured.and_then(|()| self.runtime.instantiate(&mut self.graphs[lane], graph, 0));
            made.and(self.runtime.destroy_graph(graph))
        }
    }

    fn forget_graph(&mut self, lane: usize) {
        let graph = std::mem::replace(&mut self.graphs[lane], null_mut());
        if !graph.is_null() {
            // SAFETY: it was instantiated here, and this was its only handle.
            let _ = unsafe { self.runtime.destroy_runnable(graph) };
        }
    }
}

impl Device for Hip {
    fn multiprocessors(&self) -> u32 {
        self.multiprocessors
    }

    fn load(&mut self, kernel: &'static Kernel) -> Result<()> {
        self.function(kernel).map(drop)
    }

    fn open_library(&mut self, encoding: Encoding, progress: Progress) -> Result<()> {
        let (installation, _) = rocm()?;
        let starting =
            |lane| progress(Status::starting(format!("starting hipBLAS on stream {lane}")));
        progress(Status::starting("loading hipBLAS".into()));
        self.library = Some(match encoding {
            Encoding::Int8 => {
                let calls = blas::BlasCalls::get(installation)?;
                let lane = |lane| {
                    starting(lane);
                    blas::Blas::open(calls, self.streams[lane])
                };
                Library::Int8((0..LANES).map(lane).collect::<Result<_>>()?)
            }
            Encoding::E4m3 | Encoding::E4m3Fnuz => {
                let calls = blas::LtCalls::get(installation)?;
                let lane = |lane| {
                    starting(lane);
                    Ok((blas::Lt::open(calls)?, self.allocate(WORKSPACE_BYTES)?))
                };
                Library::Fp8((0..LANES).map(lane).collect::<Result<_>>()?)
            }
        });
        run_first_product(self, encoding, progress)
    }

    fn free_memory(&mut self) -> Result<u64> {
        let mut free = 0;
        let mut total = 0;
        // SAFETY: it only writes the two numbers.
        unsafe { self.runtime.memory(&mut free, &mut total) }?;
        Ok(free as u64)
    }

    fn allocate(&mut self, bytes: usize) -> Result<Address> {
        let mut address = null_mut();
        // SAFETY: it only writes `address`.
        unsafe { self.runtime.malloc(&mut address, bytes) }?;
        Ok(Address(address.addr() as u64))
    }

    fn release(&mut self, address: Address) {
        // SAFETY: the runtime refuses an address that it did not give out.
        let _ = unsafe { self.runtime.free(address.as_pointer()) };
    }

    fn upload(&mut self, lane: usize, to: Address, bytes: &[u8]) -> Result<()> {
        // SAFETY: `bytes` is readable for its length, and stays borrowed until the copy is done.
        unsafe {
            self.runtime.to_device(
                to.as_pointer(),
                bytes.as_ptr().cast(),
                bytes.len(),
                self.streams[lane],
            )
        }?;
        self.wait(lane)
    }

    fn download(&mut self, lane: usize, from: Address, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: `bytes` is writable for its length, and stays borrowed until the copy is done.
        unsafe {
            self.runtime.to_host(
                bytes.as_mut_ptr().cast(),
                from.as_pointer(),
                bytes.len(),
                self.streams[lane],
            )
        }?;
        self.wait(lane)
    }

    fn run(&mut self, lane: usize, step: &Step) -> Result<()> {
        match (step, &mut self.library) {
            (Step::Launch(launch), _) => self.launch(lane, launch),
            (Step::Matmul(call), Some(Library::Int8(handles))) => handles[lane].multiply(call),
            (Step::Matmul(call), Some(Library::Fp8(handles))) => {
                let (lt, workspace) = &mut handles[lane];
                lt.multiply(call, *workspace, self.streams[lane])
            }
            (Step::Matmul(_), None) => Err(Error::Device("no library is open".into())),
        }
    }

    /// The libraries allocate and synchronize as they see fit, which a capture does not survive,
    /// and their handles are bound to the stream that a failed capture ruins.
    fn can_record(&self, steps: &[Step]) -> bool {
        steps.iter().all(|step| matches!(step, Step::Launch(_)))
    }

    fn record(&mut self, lane: usize, steps: &[Step]) -> Result<()> {
        let recorded = self.capture(lane, steps);
        if recorded.is_err() {
            // On ROCm 6.4 to 7.2 a stream refuses all work once a capture on it has failed.
            let fresh = self.new_stream()?;
            let ruined = std::mem::replace(&mut self.streams[lane], fresh);
            // SAFETY: it was created here, is idle, and no library handle is bound to it.
            let _ = unsafe { self.runtime.destroy_stream(ruined) };
        }
        recorded
    }

    fn replay(&mut self, lane: usize) -> Result<()> {
        // SAFETY: the stream is alive, and the graph is alive or null, which the runtime refuses.
        unsafe { self.runtime.launch_graph(self.graphs[lane], self.streams[lane]) }
    }

    fn wait(&mut self, lane: usize) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { self.runtime.synchronize(self.streams[lane]) }
    }
}

impl Drop for Hip {
    fn drop(&mut self) {
        for lane in 0..LANES {
            self.forget_graph(lane);
        }
        if let Some(Library::Fp8(handles)) = self.library.take() {
            for (handle, workspace) in handles {
                self.release(workspace);
                drop(handle);
            }
        }
        // SAFETY: each was created here, and the graphs and library handles that used it are gone.
        unsafe {
            for &stream in &self.streams {
                let _ = self.runtime.destroy_stream(stream);
            }
            for &module in &self.modules {
                let _ = self.runtime.unload_module(module);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_that_this_user_may_not_open_is_a_fault_and_no_card_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let driver_file = folder.path().join("kfd");
        for status in [NO_DEVICE, INVALID_DEVICE] {
            assert!(matches!(start_error(status, &driver_file), Error::NoGpu(_)));
            // Not even root can open a folder for writing.
            let refused = start_error(status, folder.path());
            assert!(matches!(refused, Error::Device(text) if text.contains("groups render")));
        }
        std::fs::write(&driver_file, "").unwrap();
        assert!(matches!(start_error(NO_DEVICE, &driver_file), Error::NoGpu(_)));
        assert!(matches!(start_error(999, &driver_file), Error::Device(_)));
    }
}
