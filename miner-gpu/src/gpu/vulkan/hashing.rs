//! Compiles the shaders that hash an attempt's inputs and its digest. They are the `wgpu` path's
//! own, translated to SPIR-V.

use std::{ffi::CStr, rc::Rc};

use naga::{
    ShaderStage,
    back::{pipeline_constants::process_overrides, spv},
    valid::{Capabilities, ValidationFlags, Validator},
};
use zpu_pow::Profile;

use super::{
    device::Device,
    shader::{Shader, Source},
};
use crate::{
    error::{Error, Result},
    gpu::portable::ATTEMPT,
};

pub(super) const INPUTS: &CStr = c"inputs";
pub(super) const DIGESTS: &CStr = c"digests";

/// The rows that a workgroup of either takes.
pub(super) const WORKGROUP_ROWS: usize = 32;

fn untranslatable(cause: impl std::fmt::Display) -> Error {
    Error::Device(format!("the hashing shader cannot be translated to SPIR-V: {cause}"))
}

pub(super) fn translate(entry: &CStr, profile: Profile) -> Result<Vec<u32>> {
    let module = naga::front::wgsl::parse_str(ATTEMPT).map_err(untranslatable)?;
    let mut validator = Validator::new(ValidationFlags::all(), Capabilities::empty());
    let info = validator.validate(&module).map_err(untranslatable)?;
    let name = entry.to_string_lossy();
    let overrides = [("outputs".to_owned(), f64::from(profile.d_out))].into_iter().collect();
    let (module, info) =
        process_overrides(&module, &info, Some((ShaderStage::Compute, &name)), &overrides)
            .map_err(untranslatable)?;
    // naga's run-time guards are meant for untrusted shaders, and would keep a driver from
    // unrolling the rounds.
    let options = spv::Options {
        lang_version: (1, 3),
        flags: spv::WriterFlags::empty(),
        force_loop_bounding: false,
        emit_int_div_checks: false,
        ..spv::Options::default()
    };
    let only =
        spv::PipelineOptions { shader_stage: ShaderStage::Compute, entry_point: name.into() };
    spv::write_vec(&module, &info, &options, Some(&only)).map_err(untranslatable)
}

pub(super) fn compile(device: &Rc<Device>, entry: &CStr, profile: Profile) -> Result<Rc<Shader>> {
    let spirv = translate(entry, profile)?;
    Shader::compile(device, &Source { spirv: &spirv, entry, constants: &[], subgroup_size: None })
}
