//! int8 products by cuBLAS.

use std::ptr::{from_ref, null_mut};

use cudarc::{
    cublas::sys::{
        self, cublasComputeType_t::CUBLAS_COMPUTE_32I, cublasGemmAlgo_t::CUBLAS_GEMM_DFALT,
        cublasOperation_t, cublasStatus_t, cudaDataType_t::*,
    },
    driver::sys::CUstream,
};

use crate::{
    error::{Error, Result},
    gpu::native::device::{Address, Matmul, Matrix, WORKSPACE_BYTES},
};

fn check(call: &str, status: cublasStatus_t) -> Result<()> {
    match status {
        cublasStatus_t::CUBLAS_STATUS_SUCCESS => Ok(()),
        failure => Err(Error::Device(format!("{call} failed: {failure:?}"))),
    }
}

pub(super) fn operation(matrix: Matrix) -> cublasOperation_t {
    if matrix.transposed { cublasOperation_t::CUBLAS_OP_T } else { cublasOperation_t::CUBLAS_OP_N }
}

/// A handle that works on one stream.
pub(super) struct Blas(sys::cublasHandle_t);

impl Blas {
    pub(super) fn open(stream: CUstream, workspace: Address) -> Result<Self> {
        // SAFETY: this loads NVIDIA's library, whose initialisers are safe to run at any time. The
        // symbol, the newest of those used, is only looked up.
        let usable = unsafe {
            sys::is_culib_present()
                && sys::culib().get::<*const ()>(&b"cublasSetWorkspace_v2"[..]).is_ok()
        };
        if !usable {
            return Err(Error::Device(
                "neither libcublas.so.13 nor libcublas.so.12 is on the library path".into(),
            ));
        }
        let mut handle = null_mut();
        // SAFETY: it only writes `handle`.
        check("cublasCreate", unsafe { sys::cublasCreate_v2(&mut handle) }).map_err(|error| {
            Error::Device(format!("{error}; is cuBLAS of a newer CUDA than the driver?"))
        })?;
        let blas = Self(handle);
        // SAFETY: the stream and the workspace outlive the handle. Setting the stream resets the
        // workspace, so it comes first.
        unsafe {
            check("cublasSetStream", sys::cublasSetStream_v2(handle, stream.cast()))?;
            check(
                "cublasSetWorkspace",
                sys::cublasSetWorkspace_v2(handle, workspace.as_pointer(), WORKSPACE_BYTES),
            )?;
        }
        Ok(blas)
    }

    pub(super) fn multiply(&self, call: &Matmul) -> Result<()> {
        let (&Matmul { m, n, k, a, b, c, c_stride, .. }, alpha, beta) = (call, 1i32, 0i32);
        // SAFETY: the only host memory read is the two scalars, which are int32 as the compute
        // type requires, and are read before the call returns.
        let status = unsafe {
            sys::cublasGemmEx(
                self.0,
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
        };
        check("cublasGemmEx", status)
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: it was created here, and this was its only handle.
        unsafe { sys::cublasDestroy_v2(self.0) };
    }
}
