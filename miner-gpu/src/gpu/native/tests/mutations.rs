//! Shows that the stand-in's tests can fail: each thing that the host could get wrong is made
//! wrong, one at a time, and must be noticed.

use super::{
    super::device::{Address, Argument, Launch, Matmul, Step},
    *,
};

fn launch_mutations(launch: &Launch) -> Vec<(String, Launch)> {
    let mut all = Vec::new();
    let mut add = |name: String, change: &dyn Fn(&mut Launch)| {
        let mut wrong = launch.clone();
        change(&mut wrong);
        all.push((format!("{}: {name}", launch.kernel.function), wrong));
    };
    // Resident blocks share out the tiles, so fewer of them is only slower.
    let fewer = if launch.kernel.resident { 0 } else { launch.blocks / 2 };
    add("too few blocks".into(), &|launch| launch.blocks = fewer);
    add("too many blocks".into(), &|launch| launch.blocks *= 8);
    add("an argument too few".into(), &|launch| {
        launch.arguments.truncate(launch.arguments.len() - 1)
    });
    let is_used = |name: &str| {
        !name.ends_with("scratch") || name == "scratch" && launch.kernel.scratch_bytes > 0
    };
    for (index, (name, _)) in
        launch.kernel.parameters().enumerate().filter(|(_, (name, _))| is_used(name))
    {
        let wrong = match launch.arguments[index] {
            Argument::Buffer(_) if name == "scratch" => vec![Argument::Buffer(Address::NULL)],
            Argument::Buffer(Address(address)) => vec![Argument::Buffer(Address(address + 16))],
            Argument::Int(flag @ 0..=2) => vec![Argument::Int(flag ^ 1)],
            Argument::Int(size) => vec![Argument::Int(size / 2), Argument::Int(size * 2)],
        };
        for argument in wrong {
            add(format!("{name} is {argument:?}"), &|launch| launch.arguments[index] = argument);
        }
        if launch.arguments[index] != launch.arguments[index + 1] {
            add(format!("{name} swapped with the next"), &|launch| {
                launch.arguments.swap(index, index + 1)
            });
        }
    }
    all
}

fn matmul_mutations(call: Matmul) -> Vec<(String, Matmul)> {
    type Change = fn(&mut Matmul);
    let changes: [(&str, Change); 10] = [
        ("A not transposed", |call| call.a.transposed = false),
        ("B transposed", |call| call.b.transposed = true),
        ("A and B swapped", |call| std::mem::swap(&mut call.a.address, &mut call.b.address)),
        ("m halved", |call| call.m /= 2),
        ("n halved", |call| call.n /= 2),
        ("k halved", |call| call.k /= 2),
        ("A's stride", |call| call.a.stride += 16),
        ("B's stride", |call| call.b.stride += 16),
        ("C's stride", |call| call.c_stride += 16),
        ("the other FP8", |call| call.encoding = crate::gpu::encoding::Encoding::E4m3),
    ];
    let mutate = |(name, change): (&str, Change)| {
        let mut wrong = call;
        change(&mut wrong);
        (format!("matmul: {name}"), wrong)
    };
    changes.map(mutate).into()
}

fn mutations(step: &Step) -> Vec<(String, Step)> {
    match step {
        Step::Launch(launch) => launch_mutations(launch)
            .into_iter()
            .map(|(name, wrong)| (name, Step::Launch(wrong)))
            .collect(),
        Step::Matmul(call) => matmul_mutations(*call)
            .into_iter()
            .map(|(name, wrong)| (name, Step::Matmul(wrong)))
            .collect(),
    }
}

#[test]
fn any_wrong_argument_size_or_transposition_is_noticed() {
    let job = job(1, GRANULE as u64);
    let due = Ok(winners(&job));
    for kind in kinds() {
        let rig = Rig::new(kind.clone());
        assert_eq!(search(&mut rig.engine(), &job), due);
        let steps = std::mem::take(&mut rig.state.borrow_mut().steps);
        // The hidden layers are alike, so one of them stands for all.
        let per_layer = if kind.1.gemm.is_fused() { 1 } else { 2 };
        let repeats = 1 + 2 * per_layer..1 + 4 * per_layer;
        let all: Vec<_> =
            (steps.iter().enumerate().filter(|(number, _)| !repeats.contains(number)))
                .flat_map(|(number, step)| {
                    mutations(step).into_iter().map(move |(name, wrong)| (number, name, wrong))
                })
                .collect();
        let goes_unnoticed = |(number, _, wrong): &&(usize, String, Step)| {
            let rig = Rig::new(kind.clone());
            rig.state.borrow_mut().mutation = Some((*number, wrong.clone()));
            search(&mut rig.engine(), &job) == due
        };
        let unnoticed: Vec<_> =
            all.par_iter().filter(goes_unnoticed).map(|(number, name, _)| (number, name)).collect();
        assert!(
            all.len() > 80 && unnoticed.is_empty(),
            "{}: of {}, {unnoticed:?}",
            rig.name(),
            all.len()
        );
    }
}

#[test]
fn a_buffer_that_is_one_byte_short_is_noticed() {
    // Every row wins, so that every buffer of the first lane is used to its end.
    let job = Job { target: Hex([0xff; 32]), ..job(1, GRANULE as u64) };
    let nonces = vec![5; GRANULE];
    let works = |rig: &Rig| {
        let mut engine = rig.engine();
        search(&mut engine, &job).is_ok() && engine.digests(job.epoch, &CHALLENGE, &nonces).is_ok()
    };
    for kind in [
        path("sm_90", GpuPath::FusedInt8, Some("128x256x128")),
        path("gfx942", GpuPath::LtFp8, None),
    ] {
        assert!(works(&Rig::new(kind.clone())));
        // Five layers, three constants, and the first lane's six buffers.
        for allocation in 0..14 {
            let rig = Rig::new(kind.clone());
            rig.state.borrow_mut().short_allocation = Some(allocation);
            assert!(!works(&rig), "{}: allocation {allocation}", rig.name());
        }
    }
}
