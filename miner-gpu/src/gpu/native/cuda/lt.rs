//! Multiplies FP8 operands with cuBLASLt and sums them in FP32, for the `lt-fp8` path.

use std::{
    collections::{HashMap, hash_map::Entry},
    ptr::{from_ref, null_mut},
};

use cudarc::{
    cublaslt::sys::{
        self, cublasComputeType_t::CUBLAS_COMPUTE_32F, cublasLtMatmulDescAttributes_t::*,
        cublasLtMatmulPreferenceAttributes_t::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
        cudaDataType_t::*,
    },
    driver::sys::CUstream,
};

use super::{
    blas::operation,
    load::{Vendor, call},
};
use crate::{
    error::{Error, Result},
    gpu::native::device::{Address, Layout, Matmul, WORKSPACE_BYTES},
};

/// The descriptions of one shape of product, and the algorithm chosen for it.
struct Shape {
    calls: Vendor,
    operation: sys::cublasLtMatmulDesc_t,
    layouts: [sys::cublasLtMatrixLayout_t; 3],
    preference: sys::cublasLtMatmulPreference_t,
    choice: sys::cublasLtMatmulHeuristicResult_t,
}

impl Shape {
    fn new(calls: Vendor, handle: sys::cublasLtHandle_t, call: &Matmul) -> Result<Self> {
        let mut shape = Self {
            calls,
            operation: null_mut(),
            layouts: [null_mut(); 3],
            preference: null_mut(),
            // SAFETY: it is numbers, and a status in which zero is success.
            choice: unsafe { std::mem::zeroed() },
        };
        let types = [CUDA_R_8F_E4M3, CUDA_R_8F_E4M3, CUDA_R_32F];
        let on_a = operation(call.a) as i32;
        let on_b = operation(call.b) as i32;
        // Fast accumulation never moves its sums into FP32, and so loses their low bits.
        let fast = 0i8;
        let workspace = WORKSPACE_BYTES as u64;
        let mut found = 0;
        // SAFETY: each handle is written before it is used, each attribute is given with the
        // size of its documented type, and there is room for the one result asked for.
        unsafe {
            call!(
                calls,
                cublasLtMatmulDescCreate(&mut shape.operation, CUBLAS_COMPUTE_32F, CUDA_R_32F)
            )?;
            let operation = shape.operation;
            call!(
                calls,
                cublasLtMatmulDescSetAttribute(
                    operation,
                    CUBLASLT_MATMUL_DESC_TRANSA,
                    from_ref(&on_a).cast(),
                    4
                )
            )?;
            call!(
                calls,
                cublasLtMatmulDescSetAttribute(
                    operation,
                    CUBLASLT_MATMUL_DESC_TRANSB,
                    from_ref(&on_b).cast(),
                    4
                )
            )?;
            call!(
                calls,
                cublasLtMatmulDescSetAttribute(
                    operation,
                    CUBLASLT_MATMUL_DESC_FAST_ACCUM,
                    from_ref(&fast).cast(),
                    1
                )
            )?;
            for ((layout, kind), Layout { rows, columns, stride }) in
                shape.layouts.iter_mut().zip(types).zip(call.layouts())
            {
                call!(calls, cublasLtMatrixLayoutCreate(layout, kind, rows, columns, stride))?;
            }
            call!(calls, cublasLtMatmulPreferenceCreate(&mut shape.preference))?;
            let preference = shape.preference;
            let [a, b, c] = shape.layouts;
            call!(
                calls,
                cublasLtMatmulPreferenceSetAttribute(
                    preference,
                    CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                    from_ref(&workspace).cast(),
                    8
                )
            )?;
            call!(
                calls,
                cublasLtMatmulAlgoGetHeuristic(
                    handle,
                    operation,
                    a,
                    b,
                    c,
                    c,
                    preference,
                    1,
                    &mut shape.choice,
                    &mut found
                )
            )?;
        }
        if found == 0 {
            return Err(Error::Device("cuBLASLt has no FP8 algorithm for this GPU".into()));
        }
        Ok(shape)
    }
}

impl Drop for Shape {
    fn drop(&mut self) {
        // SAFETY: each handle that is not null was created here, and has no copy that outlives it.
        unsafe {
            if !self.preference.is_null() {
                let _ = call!(self.calls, cublasLtMatmulPreferenceDestroy(self.preference));
            }
            for layout in self.layouts.into_iter().filter(|layout| !layout.is_null()) {
                let _ = call!(self.calls, cublasLtMatrixLayoutDestroy(layout));
            }
            if !self.operation.is_null() {
                let _ = call!(self.calls, cublasLtMatmulDescDestroy(self.operation));
            }
        }
    }
}

pub(super) struct Lt {
    calls: Vendor,
    handle: sys::cublasLtHandle_t,
    /// At most one for each layer and multiple of the granule.
    shapes: HashMap<[Layout; 3], Shape>,
}

impl Lt {
    pub(super) fn open(calls: Vendor) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: it only writes `handle`.
        unsafe { call!(calls, cublasLtCreate(&mut handle)) }?;
        Ok(Self { calls, handle, shapes: HashMap::new() })
    }

    pub(super) fn multiply(
        &mut self,
        call: &Matmul,
        workspace: Address,
        stream: CUstream,
    ) -> Result<()> {
        let shape = match self.shapes.entry(call.layouts()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(Shape::new(self.calls, self.handle, call)?),
        };
        let [a, b, c] = shape.layouts;
        let alpha = 1f32;
        let beta = 0f32;
        // SAFETY: the handles are alive. The only other host memory read is the algorithm and the
        // two scalars, which are FP32 as described, all before the call returns.
        unsafe {
            call!(
                self.calls,
                cublasLtMatmul(
                    self.handle,
                    shape.operation,
                    from_ref(&alpha).cast(),
                    call.a.address.as_pointer(),
                    a,
                    call.b.address.as_pointer(),
                    b,
                    from_ref(&beta).cast(),
                    call.c.as_pointer(),
                    c,
                    call.c.as_pointer(),
                    c,
                    &shape.choice.algo,
                    workspace.as_pointer(),
                    WORKSPACE_BYTES,
                    stream.cast(),
                )
            )
        }
    }
}

impl Drop for Lt {
    fn drop(&mut self) {
        // SAFETY: it was created here, and this was its only handle.
        let _ = unsafe { call!(self.calls, cublasLtDestroy(self.handle)) };
    }
}
