//! Multiplies int8 operands with cuBLAS, for the `blas-int8` path.

use std::ptr::{from_ref, null_mut};

use cudarc::{
    cublas::sys::{
        self, cublasComputeType_t::CUBLAS_COMPUTE_32I, cublasGemmAlgo_t::CUBLAS_GEMM_DFALT,
        cublasOperation_t, cudaDataType_t::*,
    },
    driver::sys::CUstream,
};

use super::load::{Vendor, call};
use crate::{
    error::Result,
    gpu::native::device::{Address, Matmul, Matrix, WORKSPACE_BYTES},
};

pub(super) fn operation(matrix: Matrix) -> cublasOperation_t {
    if matrix.transposed { cublasOperation_t::CUBLAS_OP_T } else { cublasOperation_t::CUBLAS_OP_N }
}

/// A handle that works on one stream.
pub(super) struct Blas {
    calls: Vendor,
    handle: sys::cublasHandle_t,
}

impl Blas {
    pub(super) fn open(calls: Vendor, stream: CUstream, workspace: Address) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: it only writes `handle`.
        unsafe { call!(calls, cublasCreate_v2(&mut handle)) }?;
        let blas = Self { calls, handle };
        // SAFETY: the stream and the workspace outlive the handle. Setting the stream resets the
        // workspace, so it comes first.
        unsafe {
            call!(calls, cublasSetStream_v2(handle, stream.cast()))?;
            call!(calls, cublasSetWorkspace_v2(handle, workspace.as_pointer(), WORKSPACE_BYTES))?;
        }
        Ok(blas)
    }

    pub(super) fn multiply(&self, call: &Matmul) -> Result<()> {
        let &Matmul { m, n, k, a, b, c, c_stride, .. } = call;
        let alpha = 1i32;
        let beta = 0i32;
        // SAFETY: the only host memory read is the two scalars, which are int32 as the compute
        // type requires, and are read before the call returns.
        unsafe {
            call!(
                self.calls,
                cublasGemmEx(
                    self.handle,
                    operation(a),
                    operation(b),
                    m,
                    n,
                    k,
                    from_ref(&alpha).cast(),
                    a.address.as_pointer(),
                    CUDA_R_8I,
                    a.stride,
                    b.address.as_pointer(),
                    CUDA_R_8I,
                    b.stride,
                    from_ref(&beta).cast(),
                    c.as_pointer(),
                    CUDA_R_32I,
                    c_stride,
                    CUBLAS_COMPUTE_32I,
                    CUBLAS_GEMM_DFALT,
                )
            )
        }
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: it was created here, and this was its only handle.
        let _ = unsafe { call!(self.calls, cublasDestroy_v2(self.handle)) };
    }
}
