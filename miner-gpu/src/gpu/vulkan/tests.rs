//! The shader at real cards' sizes, and the host's answer to a device that fails.
//!
//! `scripts/check-shaders` runs these on lavapipe. It puts the SPIR-V tools on the path, and names
//! in `ZPU_SHADER_SCRATCH` a folder with `model.spv`, which is `layer.comp` built on `model.glsl`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    rc::Rc,
    time::Duration,
};

use ash::vk;
use zpu_pow::{LayerShape, Profile};

use super::{
    VulkanPipeline,
    adapter::Adapter,
    buffer::Buffer,
    device::Device,
    hashing::{self, DIGESTS, INPUTS},
    layer::{Multiplier, SPIRV, words},
    shader::Source,
    tiling::{self, Capabilities, MatrixSize, Tiling},
};
use crate::{
    engine::{
        Candidate, Info,
        stress::{Case, Stress},
    },
    gpu::{GpuEngine, encoding::Encoding, engine::Sizing, pipeline::word_bytes},
    settings::{GpuPath, MiningSettings},
};

/// The int8 matrices of NVIDIA's, AMD's and Intel's cards, each with the subgroups that go with it.
const CARDS: [([u32; 3], &[u32]); 6] = [
    ([16, 16, 32], &[32]),
    ([16, 8, 32], &[32]),
    ([8, 8, 32], &[32, 8]),
    ([8, 8, 16], &[32]),
    ([16, 16, 16], &[64, 32]),
    ([8, 16, 32], &[32, 16]),
];

/// Every tiling for one matrix, within the smallest limits that any of those cards has.
fn tilings([m, n, k]: [u32; 3], subgroup_sizes: &[u32]) -> Vec<Tiling> {
    let card = Capabilities {
        matrices: vec![MatrixSize { m, n, k }],
        subgroup_sizes: subgroup_sizes.into(),
        shared_bytes: 32 << 10,
        threads: 512,
        subgroups: 16,
    };
    let tilings: Vec<_> = tiling::shapes(&card).iter().map(|shape| shape.tiling).collect();
    assert_eq!(tilings.len(), 4 * subgroup_sizes.len());
    tilings
}

fn scratch(name: &str) -> PathBuf {
    let folder = std::env::var_os("ZPU_SHADER_SCRATCH").expect("run scripts/check-shaders");
    Path::new(&folder).join(name)
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn validate(file: &Path) {
    output_of(Command::new("spirv-val").args(["--target-env", "vulkan1.3"]).arg(file));
}

fn open_device() -> Device {
    let adapter = Adapter::nth(0).unwrap();
    adapter.shapes().unwrap().unwrap();
    Device::open(adapter, Duration::from_secs(180)).unwrap()
}

/// Three steps, two tiles across, and a last tile of rows that is not full.
fn check(multiplier: &Multiplier, tiling: Tiling, whole_tiles_down: u32) -> Stress {
    let rows = (whole_tiles_down * tiling.tile.rows + 32) as usize;
    let shape =
        LayerShape { inputs: 192, outputs: 2 * tiling.tile.outputs as usize, shift: Some(2) };
    let case = Case::new(rows, shape);
    let factors = Encoding::Int8.factors_of(&case);
    let stress = case.compare(&multiplier.product(&factors, shape).unwrap());
    assert_eq!(stress.compared, 2 * rows * shape.outputs);
    stress
}

fn modelled(device: &Rc<Device>, tiling: Tiling) -> Multiplier {
    let source = Source {
        spirv: &words(&fs::read(scratch("model.spv")).unwrap()),
        entry: c"main",
        constants: &tiling.constants(),
        subgroup_size: None,
    };
    Multiplier::from_source(device, &source, tiling.tile).unwrap()
}

#[test]
#[ignore = "needs the tools that scripts/check-shaders installs"]
fn the_spirv_validates_for_every_cards_matrices_and_subgroups_of_8_to_64() {
    let general = scratch("general.spv");
    let special = scratch("special.spv");
    fs::write(&general, SPIRV).unwrap();
    for tiling in CARDS.iter().flat_map(|&(matrix, _)| tilings(matrix, &[8, 16, 32, 64])) {
        let constants = tiling.constants().into_iter().enumerate();
        let values: Vec<_> = constants.map(|(number, value)| format!("{number}:{value}")).collect();
        output_of(
            Command::new("spirv-opt")
                .args(["--set-spec-const-default-value", &values.join(" ")])
                .args(["--freeze-spec-const", "--fold-spec-const-op-composite"])
                .args(["--target-env=vulkan1.3", "-o"])
                .args([&special, &general]),
        );
        validate(&special);

        // The host's count of shared memory is the shader's, and the sizes did reach its types.
        let text = output_of(Command::new("spirv-dis").arg(&special));
        let shared_words = tiling.shared_bytes() / 4;
        assert!(text.contains(&format!("Workgroup %_arr_uint_uint_{shared_words}")), "{tiling:?}");
        assert!(!text.contains("OpSpecConstant"), "{tiling:?}");
    }
}

#[test]
#[ignore = "needs the tools that scripts/check-shaders installs"]
fn the_hashing_shaders_translate_to_valid_spirv() {
    for profile in [Profile::V01, Profile::DEV] {
        for entry in [INPUTS, DIGESTS] {
            let file = scratch("hashing.spv");
            fs::write(&file, word_bytes(&hashing::translate(entry, profile).unwrap())).unwrap();
            validate(&file);
        }
    }
}

#[test]
#[ignore = "needs the tools that scripts/check-shaders installs"]
fn every_shape_is_exact_on_the_devices_own_matrices() {
    let device = Rc::new(open_device());
    for shape in device.adapter.shapes().unwrap().unwrap() {
        let multiplier = Multiplier::new(&device, shape.tiling).unwrap();
        // Workgroups go down a band of eight tiles, and then a shorter one.
        assert_eq!(check(&multiplier, shape.tiling, 10).first_mismatch, None, "{}", shape.name);
    }
}

#[test]
#[ignore = "needs the tools that scripts/check-shaders installs"]
fn every_shape_is_exact_on_a_model_of_every_cards_matrices() {
    let device = Rc::new(open_device());
    for tiling in CARDS.iter().flat_map(|&(matrix, sizes)| tilings(matrix, sizes)) {
        let stress = check(&modelled(&device, tiling), tiling, 1);
        assert_eq!(stress.first_mismatch, None, "{tiling:?}");
    }
}

#[test]
#[ignore = "needs the tools that scripts/check-shaders installs"]
fn the_model_shows_a_matrix_that_does_not_divide_the_tile() {
    let sound = tilings([16, 16, 16], &[32])[3];
    let unsound = Tiling { matrix: MatrixSize { m: 16, n: 16, k: 48 }, ..sound };
    let multiplier = modelled(&Rc::new(open_device()), unsound);
    assert!(check(&multiplier, unsound, 1).mismatches > 0);
}

#[test]
#[ignore = "needs the tools that scripts/check-shaders installs"]
fn full_batches_in_which_every_row_wins_agree_with_small_ones_on_both_lanes() {
    let candidate = Candidate { gemm: GpuPath::VulkanInt8, tile: Some("64x64x64".into()) };
    // More winners than come back with their count, and a last tile that is not full.
    let settings = MiningSettings { batch: Some(608), ..MiningSettings::default() }
        .for_gpu(0)
        .for_software_adapter();
    let pipeline = VulkanPipeline::new(0, &candidate, &settings, &|_| ()).unwrap();
    let mut engine = GpuEngine::new(Box::new(pipeline), Info::default(), Sizing::Fixed);
    let stress = engine.soak(Profile::DEV, &|| ()).unwrap();
    assert_eq!(stress, Stress { mismatches: 0, compared: 3 * 2 * 608, first_mismatch: None });
}

#[test]
#[ignore = "needs the tools that scripts/check-shaders installs"]
fn a_lost_device_is_named_and_not_used_again() {
    extern "system" fn lost(_: vk::Device, _: *const vk::SemaphoreWaitInfo, _: u64) -> vk::Result {
        vk::Result::ERROR_DEVICE_LOST
    }
    let mut device = open_device();
    let calls = &device.calls;
    device.calls = ash::Device::from_parts_1_3(
        calls.handle(),
        calls.fp_v1_0().clone(),
        calls.fp_v1_1().clone(),
        ash::DeviceFnV1_2 { wait_semaphores: lost, ..calls.fp_v1_2().clone() },
        calls.fp_v1_3().clone(),
    );
    let device = Rc::new(device);
    let error = Buffer::holding(&device, &[0; 4]).err().unwrap();
    assert!(
        error.to_string().contains("VK_ERROR_DEVICE_LOST. The driver reset the card"),
        "{error}"
    );
    assert_eq!(device.submit(|_| panic!("a command was recorded")).unwrap_err(), error);
}
