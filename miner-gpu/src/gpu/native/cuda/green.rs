//! Confines mining to some of a GPU's multiprocessors, for `--gpu-sms`. CUDA calls such a share a
//! green context.

use std::ptr::null_mut;

use cudarc::driver::sys;

use super::load::{Driver, Vendor, call, version_name};
use crate::error::{Error, Result};

/// The first version with every call that is needed.
const OLDEST_DRIVER: i32 = 12_050;

pub(super) struct Green {
    calls: Vendor,
    pub handle: sys::CUgreenCtx,
    /// The number asked for, rounded up to what the device allows.
    pub multiprocessors: u32,
}

impl Green {
    /// Makes one, and makes it this thread's context.
    pub(super) fn enter(
        Driver { calls, version }: Driver,
        device: sys::CUdevice,
        wanted: u32,
    ) -> Result<Self> {
        if version < OLDEST_DRIVER {
            let found = version_name(version);
            return Err(Error::Device(format!(
                "--gpu-sms needs CUDA 12.5 (driver 555) or later, and the driver is for {found}"
            )));
        }
        // SAFETY: the structure is integers and an enum in which zero means "invalid".
        let mut whole: sys::CUdevResource = unsafe { std::mem::zeroed() };
        // SAFETY: the same holds for this one.
        let mut share: sys::CUdevResource = unsafe { std::mem::zeroed() };
        let mut groups = 1;
        let mut description = null_mut();
        let mut handle = null_mut();
        let mut context = null_mut();
        // SAFETY: the driver has these calls. `groups` says that there is room for one share, and
        // the remainder may be null.
        unsafe {
            call!(
                calls,
                cuDeviceGetDevResource(
                    device,
                    &mut whole,
                    sys::CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM
                )
            )?;
            call!(
                calls,
                cuDevSmResourceSplitByCount(&mut share, &mut groups, &whole, null_mut(), 0, wanted)
            )?;
        }
        if groups == 0 {
            return Err(Error::Device(format!(
                "the GPU cannot set {wanted} multiprocessors apart; try a lower --gpu-sms"
            )));
        }
        // SAFETY: the split filled `share` as a resource of multiprocessors, and each handle is
        // written by one call before the next uses it.
        unsafe {
            call!(calls, cuDevResourceGenerateDesc(&mut description, &mut share, 1))?;
            call!(
                calls,
                cuGreenCtxCreate(
                    &mut handle,
                    description,
                    device,
                    sys::CUgreenCtxCreate_flags::CU_GREEN_CTX_DEFAULT_STREAM as u32
                )
            )?;
            let green = Self { calls, handle, multiprocessors: share.__bindgen_anon_1.sm.smCount };
            call!(calls, cuCtxFromGreenCtx(&mut context, handle))?;
            call!(calls, cuCtxSetCurrent(context))?;
            Ok(green)
        }
    }
}

impl Drop for Green {
    fn drop(&mut self) {
        // SAFETY: it was created here, and its streams are gone.
        let _ = unsafe { call!(self.calls, cuGreenCtxDestroy(self.handle)) };
    }
}
