//! The real host code driving the kernels' compiled PTX, in the emulator.

use std::collections::HashMap;

use zpu_emulator::Program;
use zpu_pow::{Epoch, vectors::wide_last_layer};

use super::{
    super::{device::Argument, kernels::Kernel},
    standin::Memory,
    *,
};
use crate::error::Error;

/// A change to the PTX of the kernel for hidden layers: the text to find, and what takes its place.
type Plant = (&'static str, &'static str);

#[derive(Default)]
pub(super) struct Emulator {
    programs: HashMap<*const Kernel, Program>,
    plant: Option<Plant>,
    /// Counts launches, so that each has an order of its own.
    seed: u64,
}

impl Emulator {
    pub(super) fn launch(&mut self, memory: &mut Memory, launch: &Launch) -> Result<()> {
        let kernel = launch.kernel;
        let program = self.programs.entry(kernel).or_insert_with(|| {
            let ptx = zpu_emulator::ptx_of(&kernel.image).unwrap();
            let plant = if kernel.shape.is_some() { self.plant } else { None };
            let Some((old, new)) = plant else {
                return Program::parse(ptx).unwrap();
            };
            let lines = ptx.lines().filter(|line| !line.trim_start().starts_with("//"));
            let ptx = lines.collect::<Vec<_>>().join("\n").replace(" \t", " ");
            assert!(ptx.contains(old), "{} has no `{old}`", kernel.function);
            Program::parse(&ptx.replace(old, new)).unwrap()
        });
        let value = |argument: &Argument| match *argument {
            Argument::Buffer(address) => address.0,
            Argument::Int(value) => (value as u32).into(),
        };
        let arguments: Vec<u64> = launch.arguments.iter().map(value).collect();
        let Kernel { threads, shared_bytes, .. } = *kernel;
        let launch = zpu_emulator::Launch {
            blocks: launch.blocks,
            threads,
            shared_bytes,
            arguments: &arguments,
        };
        self.seed += 1;
        zpu_emulator::run(program, launch, memory, self.seed)
            .map_err(|fault| Error::Device(fault.to_string()))
    }
}

type Path = (&'static Bundle, Candidate);

fn emulated(path: Path, emulator: Emulator) -> Rig {
    let rig = Rig::new(path);
    rig.state.borrow_mut().emulator = Some(emulator);
    rig
}

fn emulated_paths() -> Vec<Path> {
    let emulated = ["sm_75", "sm_80", "sm_89", "sm_90", "sm_120", "compute_61", "compute_80"];
    all_paths().into_iter().filter(|(bundle, _)| emulated.contains(&bundle.arch)).collect()
}

/// Eight tiles or more, for three multiprocessors, so that resident blocks come round again.
fn case(inputs: usize) -> (stress::Case, LayerShape) {
    let shape = LayerShape { outputs: 512, inputs, ..stress::SHAPE };
    (stress::Case::new(2 * GRANULE, shape), shape)
}

/// What is wrong with a path's products, if anything is.
fn fault_in(rig: &Rig, (case, shape): &(stress::Case, LayerShape)) -> Option<String> {
    let mut pipeline = rig.pipeline(Some(GRANULE));
    let factors = pipeline.encoding().factors_of(case);
    match pipeline.product(&factors, *shape) {
        Ok(results) => {
            case.compare(&results).first_mismatch.map(|first| format!("wrong bytes: {first}"))
        }
        Err(error) => Some(error.to_string()),
    }
}

#[test]
fn every_shape_gives_exact_bytes_over_several_tiles() {
    // `mma.sync` is slower to emulate.
    let deep = case(4096);
    let shallow = case(512);
    emulated_paths().into_par_iter().filter(|(_, path)| path.gemm.is_fused()).for_each(|path| {
        let rig = emulated(path, Emulator::default());
        let case = if rig.bundle.arch == "sm_90" { &deep } else { &shallow };
        assert_eq!(fault_in(&rig, case), None, "{}", rig.name());
    });
}

#[test]
fn every_path_finds_exactly_the_winners_of_the_dev_profile() {
    let job = job(1, GRANULE as u64 + 9);
    let due = winners(&job);
    emulated_paths().into_par_iter().for_each(|path| {
        let rig = emulated(path, Emulator::default());
        assert_eq!(search(&mut rig.engine(), &job).as_ref(), Ok(&due), "{}", rig.name());
    });
}

#[test]
fn every_hopper_shape_gives_every_digest_of_the_production_profile() {
    // One of these attempts has a final sum outside 16 bits.
    let wide = wide_last_layer();
    let Attempt { challenge, nonce } = wide.attempts[0];
    let job = Job {
        epoch: EpochId::new(wide.profile, wide.seed),
        challenge: Hex(challenge),
        target: Hex([0xff; 32]),
        nonce_start: Decimal(nonce - 100),
        ..job(0, GRANULE as u64)
    };
    let attempts: Vec<_> =
        (nonce - 100..).take(GRANULE).map(|nonce| Attempt { challenge, nonce }).collect();
    let digests = Epoch::new(wide.profile, wide.seed).digests(&attempts);
    let all = attempts
        .iter()
        .zip(digests)
        .map(|(attempt, digest)| Winner { nonce: attempt.nonce, digest });
    let due: Vec<_> = all.collect();
    assert!(due.contains(&Winner { nonce, digest: wide.digests[0] }));

    let hopper = Bundle::for_arch("sm_90").unwrap();
    hopper.fused_paths().collect::<Vec<_>>().into_par_iter().for_each(|path| {
        let rig = emulated((hopper, path), Emulator::default());
        assert_eq!(search(&mut rig.engine(), &job).as_ref(), Ok(&due), "{}", rig.name());
    });
}

/// Makes a wait for a barrier's phase end at once.
const NO_WAIT: &str = "mov.pred complete, 1; //";

const HOPPER: (&str, &str) = ("sm_90", "128x256x128-ws");
const PAIR: (&str, &str) = ("sm_90", "256x256x128-ws-pair");
const BULK: (&str, &str) = ("sm_90", "128x256x128-tma");
const RING: (&str, &str) = ("sm_89", "128x256x64-ring");
const TURING: (&str, &str) = ("sm_75", "128x256x64-overlap");
const SMALL_TURING: (&str, &str) = ("sm_75", "128x128x64");

/// A shape, a fault in it, and part of what the emulator must say. Where a fault can show in
/// several ways, that part is only the colon which every message has.
const PLANTED: [((&str, &str), Plant, &str); 21] = [
    // Barriers and waits.
    (
        HOPPER,
        ("wait_group.sync.aligned 1", "wait_group.sync.aligned 2"),
        "overwritten under a product",
    ),
    (
        HOPPER,
        ("wait_group.sync.aligned 0", "wait_group.sync.aligned 1"),
        "before its product was waited for",
    ),
    (HOPPER, ("aligned 1;\n\tbar.sync 0, 256;", "aligned 1;"), ":"),
    (HOPPER, (", 49152;", ", 32768;"), ":"),
    (HOPPER, (", 49152;", ", 49168;"), "hangs"),
    (HOPPER, ("mbarrier.try_wait.parity.shared::cta.b64 complete,", NO_WAIT), ":"),
    (HOPPER, ("aligned.u32 240", "aligned.u32 248"), "hangs"),
    (PAIR, ("mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 complete,", NO_WAIT), ":"),
    (
        BULK,
        ("wait_group.sync.aligned 1", "wait_group.sync.aligned 2"),
        "overwritten under a product",
    ),
    (RING, ("cp.async.wait_group 2", "cp.async.wait_group 3"), "before its copy has landed"),
    (RING, ("wait_group 2;\n\tbar.sync 0;", "wait_group 2;"), "before its copy has landed"),
    (TURING, ("bar.sync 0;\n\tldmatrix", "ldmatrix"), "wrong bytes"),
    (SMALL_TURING, ("bar.sync 0;\n\tst.shared.v4", "st.shared.v4"), "wrong bytes"),
    // The wrong half of a factor in one of the four products that stand for a large one.
    (TURING, ("{ %r465 }, { %r468 }", "{ %r464 }, { %r468 }"), "wrong bytes"),
    (TURING, ("{ %r465 }, { %r468 }", "{ %r465 }, { %r467 }"), "wrong bytes"),
    // Offsets.
    (TURING, ("+45056], {", "+40960], {"), "wrong bytes"),
    // Fetching ahead runs past the last step.
    (
        TURING,
        ("min.s32 %r1137, %r1877, %r30", "mov.b32 %r1137, %r1877"),
        "outside every allocation",
    ),
    (HOPPER, (", 131072;", ", 130048;"), ":"),
    (HOPPER, ("+196608], ", "+196609], "), "wrong bytes"),
    (HOPPER, ("0x5410;", "0x7632;"), "wrong bytes"),
    (HOPPER, ("+ 0 ], { %r", "+ 16 ], { %r"), ":"),
];

#[test]
fn faults_planted_in_barriers_and_offsets_are_each_found() {
    let case = case(1024);
    PLANTED.into_par_iter().for_each(|((arch, shape), plant, cause)| {
        let emulator = Emulator { plant: Some(plant), ..Emulator::default() };
        let rig = emulated(path(arch, GpuPath::FusedInt8, Some(shape)), emulator);
        let fault = fault_in(&rig, &case).unwrap_or("nothing".into());
        assert!(fault.contains(cause), "{shape} with {plant:?} gave {fault}");
    });
}

#[test]
fn a_launch_that_does_not_suit_its_kernel_is_found() {
    let case = case(512);
    let hidden_layer = |rig: &Rig| {
        assert_eq!(fault_in(rig, &case), None);
        let Step::Launch(launch) = rig.state.borrow().steps[1].clone() else { unreachable!() };
        launch
    };
    let rig = |shape| emulated(path("sm_90", GpuPath::FusedInt8, Some(shape)), Emulator::default());
    let permuted = "128x256x128-ws";
    let in_order = "128x256x128-tma";
    let ws = hidden_layer(&rig(permuted));
    let tma = hidden_layer(&rig(in_order));
    let pair = hidden_layer(&rig("256x256x128-ws-pair"));
    let with = |index: usize, argument| {
        let mut wrong = ws.clone();
        wrong.arguments[index] = argument;
        wrong
    };
    for (shape, wrong, cause) in [
        // Each kernel on the weights as they were arranged for the other.
        (in_order, Launch { kernel: ws.kernel, ..tma.clone() }, "wrong bytes"),
        (permuted, Launch { kernel: tma.kernel, ..ws.clone() }, "wrong bytes"),
        // A block too many has no scratch memory for its tensor maps.
        (permuted, Launch { blocks: 4, ..ws.clone() }, "outside every allocation"),
        (permuted, with(4, Argument::Int(1024)), "outside every allocation"),
        (permuted, with(6, Argument::Int(256)), "hangs"),
        ("256x256x128-ws-pair", Launch { blocks: 1, ..pair }, "clusters of 2"),
    ] {
        let rig = rig(shape);
        rig.state.borrow_mut().mutation = Some((1, Step::Launch(wrong)));
        let fault = fault_in(&rig, &case).unwrap_or("nothing".into());
        assert!(fault.contains(cause), "{cause}: {fault}");
    }
}
