//! Multiplies int8 operands with hipBLAS and FP8 operands with hipBLASLt.

use std::{
    collections::{HashMap, hash_map::Entry},
    ffi::c_void,
    ptr::{from_ref, null_mut},
    sync::OnceLock,
};

use super::load::{self, Handle, Installation};
use crate::{
    error::{Error, Result},
    gpu::{
        encoding::Encoding,
        native::device::{Address, Layout, Matmul, Matrix, WORKSPACE_BYTES},
    },
};

// `hipDataType`
const R_32F: i32 = 0;
const R_8I: i32 = 3;
const R_32I: i32 = 10;
const R_8F_E4M3: i32 = 28;
const R_8F_E4M3_FNUZ: i32 = 1000;
// `hipblasComputeType_t`
const COMPUTE_32F: i32 = 2;
const COMPUTE_32I: i32 = 9;
// `hipblasOperation_t`
const OP_N: i32 = 111;
const OP_T: i32 = 112;
// `hipblasGemmAlgo_t`
const GEMM_DEFAULT: i32 = 160;
// `hipblasLtMatmulDescAttributes_t` and `hipblasLtMatmulPreferenceAttributes_t`
const DESC_TRANSA: i32 = 0;
const DESC_TRANSB: i32 = 1;
const PREF_MAX_WORKSPACE_BYTES: i32 = 1;

/// `hipblasLtMatmulHeuristicResult_t`, which starts with the algorithm.
#[repr(C)]
#[derive(Default)]
struct Choice {
    algorithm: [u64; 3],
    _rest: [u64; 4],
}

fn describe(status: i32) -> String {
    match status {
        2 => "out of memory".into(),
        3 => "invalid value".into(),
        7 => "not supported".into(),
        _ => format!("hipBLAS status {status}"),
    }
}

fn operation(matrix: Matrix) -> i32 {
    if matrix.transposed { OP_T } else { OP_N }
}

load::functions! {
    BlasCalls, describe;
    create = "hipblasCreate"(handle: *mut Handle);
    destroy = "hipblasDestroy"(handle: Handle);
    set_stream = "hipblasSetStream"(handle: Handle, stream: Handle);
    // In ROCm 6 the plain name takes older type numbers. ROCm 7 gave it those of `_v2`.
    gemm = "hipblasGemmEx_v2" | "hipblasGemmEx"(
        handle: Handle, on_a: i32, on_b: i32, m: i32, n: i32, k: i32, alpha: *const i32,
        a: Handle, a_type: i32, a_stride: i32, b: Handle, b_type: i32, b_stride: i32,
        beta: *const i32, c: Handle, c_type: i32, c_stride: i32, compute: i32, algorithm: i32,
    );
}

load::functions! {
    LtCalls, describe;
    create = "hipblasLtCreate"(handle: *mut Handle);
    destroy = "hipblasLtDestroy"(handle: Handle);
    create_operation = "hipblasLtMatmulDescCreate"(
        operation: *mut Handle, compute: i32, scale: i32,
    );
    set_operation = "hipblasLtMatmulDescSetAttribute"(
        operation: Handle, which: i32, value: *const c_void, bytes: usize,
    );
    destroy_operation = "hipblasLtMatmulDescDestroy"(operation: Handle);
    create_layout = "hipblasLtMatrixLayoutCreate"(
        layout: *mut Handle, kind: i32, rows: u64, columns: u64, stride: i64,
    );
    destroy_layout = "hipblasLtMatrixLayoutDestroy"(layout: Handle);
    create_preference = "hipblasLtMatmulPreferenceCreate"(preference: *mut Handle);
    set_preference = "hipblasLtMatmulPreferenceSetAttribute"(
        preference: Handle, which: i32, value: *const c_void, bytes: usize,
    );
    destroy_preference = "hipblasLtMatmulPreferenceDestroy"(preference: Handle);
    choose = "hipblasLtMatmulAlgoGetHeuristic"(
        handle: Handle, operation: Handle, a: Handle, b: Handle, c: Handle, d: Handle,
        preference: Handle, wanted: i32, choices: *mut Choice, found: *mut i32,
    );
    matmul = "hipblasLtMatmul"(
        handle: Handle, operation: Handle, alpha: *const f32, a: Handle, a_layout: Handle,
        b: Handle, b_layout: Handle, beta: *const f32, c: Handle, c_layout: Handle, d: Handle,
        d_layout: Handle, algorithm: *const [u64; 3], workspace: Handle, bytes: usize,
        stream: Handle,
    );
}

impl BlasCalls {
    pub(super) fn get(rocm: &Installation) -> Result<&'static Self> {
        static CALLS: OnceLock<Result<BlasCalls>> = OnceLock::new();
        let names = ["libhipblas.so.3", "libhipblas.so.2", "libhipblas.so"];
        CALLS.get_or_init(|| Self::load(rocm.library(&names)?)).as_ref().map_err(Clone::clone)
    }
}

impl LtCalls {
    pub(super) fn get(rocm: &Installation) -> Result<&'static Self> {
        static CALLS: OnceLock<Result<LtCalls>> = OnceLock::new();
        let names = ["libhipblaslt.so.1", "libhipblaslt.so.0", "libhipblaslt.so"];
        CALLS.get_or_init(|| Self::load(rocm.library(&names)?)).as_ref().map_err(Clone::clone)
    }
}

/// A hipBLAS handle that works on one stream.
pub(super) struct Blas {
    calls: &'static BlasCalls,
    handle: Handle,
}

impl Blas {
    pub(super) fn open(calls: &'static BlasCalls, stream: Handle) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: it only writes `handle`.
        unsafe { calls.create(&mut handle) }?;
        let blas = Self { calls, handle };
        // SAFETY: the stream outlives the handle.
        unsafe { calls.set_stream(handle, stream) }?;
        Ok(blas)
    }

    pub(super) fn multiply(&self, call: &Matmul) -> Result<()> {
        let &Matmul { m, n, k, a, b, c, c_stride, .. } = call;
        // SAFETY: the only host memory read is the two scalars, which are int32 as the compute
        // type requires.
        unsafe {
            self.calls.gemm(
                self.handle,
                operation(a),
                operation(b),
                m,
                n,
                k,
                &1,
                a.address.as_pointer(),
                R_8I,
                a.stride,
                b.address.as_pointer(),
                R_8I,
                b.stride,
                &0,
                c.as_pointer(),
                R_32I,
                c_stride,
                COMPUTE_32I,
                GEMM_DEFAULT,
            )
        }
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: it was created here, and this was its only handle.
        let _ = unsafe { self.calls.destroy(self.handle) };
    }
}

/// The descriptions of one shape of product, and the algorithm chosen for it.
struct Shape {
    calls: &'static LtCalls,
    operation: Handle,
    layouts: [Handle; 3],
    preference: Handle,
    choice: Choice,
}

impl Shape {
    fn new(calls: &'static LtCalls, handle: Handle, call: &Matmul) -> Result<Self> {
        let mut shape = Self {
            calls,
            operation: null_mut(),
            layouts: [null_mut(); 3],
            preference: null_mut(),
            choice: Choice::default(),
        };
        let fp8 = if call.encoding == Encoding::E4m3Fnuz { R_8F_E4M3_FNUZ } else { R_8F_E4M3 };
        let on_a = operation(call.a);
        let on_b = operation(call.b);
        let workspace = WORKSPACE_BYTES as u64;
        let mut found = 0;
        // SAFETY: each handle is written before it is used, each attribute is given with the
        // size of its documented type, and there is room for the one result asked for.
        unsafe {
            calls.create_operation(&mut shape.operation, COMPUTE_32F, R_32F)?;
            calls.set_operation(shape.operation, DESC_TRANSA, from_ref(&on_a).cast(), 4)?;
            calls.set_operation(shape.operation, DESC_TRANSB, from_ref(&on_b).cast(), 4)?;
            for ((layout, kind), Layout { rows, columns, stride }) in
                shape.layouts.iter_mut().zip([fp8, fp8, R_32F]).zip(call.layouts())
            {
                calls.create_layout(layout, kind, rows, columns, stride)?;
            }
            calls.create_preference(&mut shape.preference)?;
            let preference = shape.preference;
            let [a, b, c] = shape.layouts;
            calls.set_preference(
                preference,
                PREF_MAX_WORKSPACE_BYTES,
                from_ref(&workspace).cast(),
                8,
            )?;
            calls.choose(
                handle,
                shape.operation,
                a,
                b,
                c,
                c,
                preference,
                1,
                &mut shape.choice,
                &mut found,
            )?;
        }
        if found == 0 {
            return Err(Error::Device("hipBLASLt has no FP8 algorithm for this GPU".into()));
        }
        Ok(shape)
    }
}

impl Drop for Shape {
    fn drop(&mut self) {
        // SAFETY: each handle that is not null was created here, and has no copy that outlives it.
        unsafe {
            if !self.preference.is_null() {
                let _ = self.calls.destroy_preference(self.preference);
            }
            for layout in self.layouts.into_iter().filter(|layout| !layout.is_null()) {
                let _ = self.calls.destroy_layout(layout);
            }
            if !self.operation.is_null() {
                let _ = self.calls.destroy_operation(self.operation);
            }
        }
    }
}

/// A hipBLASLt handle.
pub(super) struct Lt {
    calls: &'static LtCalls,
    handle: Handle,
    /// At most one for each layer and multiple of the granule.
    shapes: HashMap<[Layout; 3], Shape>,
}

impl Lt {
    pub(super) fn open(calls: &'static LtCalls) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: it only writes `handle`.
        unsafe { calls.create(&mut handle) }?;
        Ok(Self { calls, handle, shapes: HashMap::new() })
    }

    pub(super) fn multiply(
        &mut self,
        call: &Matmul,
        workspace: Address,
        stream: Handle,
    ) -> Result<()> {
        let shape = match self.shapes.entry(call.layouts()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(Shape::new(self.calls, self.handle, call)?),
        };
        let [a, b, c] = shape.layouts;
        let sums = call.c.as_pointer();
        // SAFETY: the handles are alive. The only other host memory read is the algorithm and the
        // two scalars, which are FP32 as described.
        unsafe {
            self.calls.matmul(
                self.handle,
                shape.operation,
                &1.0,
                call.a.address.as_pointer(),
                a,
                call.b.address.as_pointer(),
                b,
                &0.0,
                sums,
                c,
                sums,
                c,
                &shape.choice.algorithm,
                workspace.as_pointer(),
                WORKSPACE_BYTES,
                stream,
            )
        }
    }
}

impl Drop for Lt {
    fn drop(&mut self) {
        // SAFETY: it was created here, and this was its only handle.
        let _ = unsafe { self.calls.destroy(self.handle) };
    }
}
