"""Which kernels are built for which GPUs."""

from dataclasses import replace

import rewrite
import turing
from catalogue import KIB, Bundle, Kernel, Multiprocessor, Target, as_fp8


def plain(m: int, n: int, k: int, warps: int, stages: int) -> Kernel:
    return Kernel("fused", (m, n, k), warps, stages)


def bulk(m: int, n: int, k: int, warps: int, stages: int) -> Kernel:
    return Kernel("fused_tma", (m, n, k), warps, stages, "-tma")


def outer_layers(stages: int) -> tuple[Kernel, ...]:
    return (
        # The first layer has only 64 inputs.
        Kernel("fused", (64, 128, 64)),
        Kernel("product", (128, 128, 128), 8, stages),
        # The dev profile has only 64 outputs.
        Kernel("product", (128, 64, 64), 4, stages),
    )


def for_turing(function: str, m: int, n: int, overlap: bool = False) -> Kernel:
    return Kernel(
        function,
        (m, n, 64),
        warps=m * n // turing.WARP_TILE**2,
        suffix="-overlap" if overlap else "",
        switches=("OVERLAP",) if overlap else (),
        rewrites=(rewrite.as_turing_products,),
    )


def nvidia(
    arch: str,
    shared_limit: int,
    int8_instruction: str,
    shapes: tuple[Kernel, ...],
    fp8_instruction: str | None = None,
    emulated: bool = False,
) -> Target:
    """An architecture from Ampere on, where the driver sets 1 KiB aside for each block."""
    multiprocessor = Multiprocessor(64 * KIB, shared_limit + KIB, reserved_bytes=KIB)
    bundles = (Bundle(arch, multiprocessor),)
    outer = outer_layers(stages=3)
    return Target(
        arch, bundles, shared_limit, int8_instruction, fp8_instruction, shapes, outer, emulated
    )


def chips(multiprocessor: Multiprocessor, *names: str) -> tuple[Bundle, ...]:
    return tuple(Bundle(name, multiprocessor) for name in names)


def instinct(
    arch: str,
    multiprocessor: Multiprocessor,
    int8_instruction: str,
    shapes: tuple[Kernel, ...],
    fp8_instruction: str | None = None,
) -> Target:
    """One of AMD's data-centre chips."""
    bundles = chips(multiprocessor, arch)
    shared_limit = multiprocessor.shared_bytes
    outer = outer_layers(stages=2)
    return Target(arch, bundles, shared_limit, int8_instruction, fp8_instruction, shapes, outer)


def radeon(family: str, bundles: tuple[Bundle, ...]) -> Target:
    """A generation of Radeons that multiplies with WMMA."""
    outer = outer_layers(stages=2)
    first_chip = bundles[0].name
    return Target(family, bundles, 64 * KIB, WMMA, None, WMMA_SHAPES, outer, ir_from=first_chip)


TURING_MULTIPROCESSOR = Multiprocessor(64 * KIB, 64 * KIB)
TURING = Target(
    "sm_75",
    (
        Bundle("sm_75", TURING_MULTIPROCESSOR),
        # For cards with no int8 tensor cores. cuBLAS multiplies int8 from sm_61 on.
        Bundle(
            "compute_61",
            TURING_MULTIPROCESSOR,
            ptx_for=("sm_61", "sm_70", "sm_75"),
            has_tensor_cores=False,
        ),
    ),
    64 * KIB,
    r"IMMA\.8816\.S8\.S8",
    shapes=(
        for_turing("fused_turing", 128, 256, overlap=True),
        # Two of these share a multiprocessor, so one multiplies while the other waits.
        for_turing("fused_turing", 128, 128),
    ),
    outer_layers=(
        for_turing("fused_turing", 64, 128),
        for_turing("product_turing", 128, 128),
        for_turing("product_turing", 128, 64),
    ),
    emulated=True,
)

# These fit the 99 KiB of every sm_8x and sm_120 card.
MMA_SYNC = r"IMMA\.16832\.S8\.S8"
MMA_SYNC_SHAPES = (
    Kernel("fused_ring", (128, 256, 64), 8, suffix="-ring"),
    plain(128, 256, 64, 8, 4),
    plain(128, 128, 64, 4, 4),
    plain(128, 128, 128, 8, 3),
)

AMPERE = nvidia("sm_80", 99 * KIB, MMA_SYNC, MMA_SYNC_SHAPES, emulated=True)
# Its PTX uses nothing that a later card may lack, so it serves those that have no images.
LATER_CARDS = replace(AMPERE.bundles[0], name="compute_80", ptx_for=("sm_110", "sm_121"))

# 384 threads of 168 registers fill a multiprocessor. The copiers then hand most of theirs over.
HOPPER = Kernel(
    "fused_ws",
    (128, 256, 128),
    8,
    suffix="-ws",
    switches=("DEFER",),
    rewrites=(rewrite.as_int8,),
    max_registers=168,
)
HOPPER_PAIR = replace(HOPPER, tile=(256, 256, 128), suffix="-ws-pair", cluster=2)
HOPPER_SHAPES = (
    HOPPER,
    replace(HOPPER_PAIR, suffix="-ws-light", rewrites=(rewrite.as_int8, rewrite.with_light_fences)),
    HOPPER_PAIR,
    replace(HOPPER, suffix="-ws-eager", switches=()),
    replace(bulk(128, 256, 128, 8, 4), switches=("RETYPED",), rewrites=(rewrite.as_int8,)),
    # The shape to fall back on: Triton's own code, with no bulk copies and nothing rewritten.
    plain(128, 256, 128, 8, 4),
    # Two of these share a multiprocessor, so one multiplies while the other waits.
    plain(128, 128, 128, 4, 3),
    bulk(128, 128, 128, 4, 3),
)

BLACKWELL_SHAPES = (
    bulk(128, 256, 128, 8, 3),
    replace(bulk(128, 256, 128, 8, 3), suffix="-ws", switches=("SPECIALIZED",)),
    plain(128, 256, 128, 8, 4),
    plain(128, 128, 128, 4, 3),
)

MFMA_INT8 = r"v_mfma_i32_\w+_i8"
MFMA_FP8 = r"v_mfma_(scale_)?f32_\w+_(fp8|f8f6f4)"
MFMA_SHAPE = plain(128, 256, 128, 8, 2)

# The MI100's and MI200's are half as deep.
EARLY_MFMA_INT8 = r"v_mfma_i32_(32x32x8|16x16x16)i8"
EARLY_MFMA_SHAPES = (MFMA_SHAPE, plain(128, 256, 64, 8, 2), plain(128, 128, 128, 4, 2))

WMMA = "v_wmma_i32_16x16x16_iu8"
WMMA_SHAPES = (plain(128, 256, 64, 8, 2), plain(256, 256, 64, 16, 2), plain(128, 128, 64, 8, 2))

# The MI100 has as many registers again for sums, and a kernel's count is the larger of the two.
GCN = Multiprocessor(64 * KIB, 64 * KIB, register_granule=4)
CDNA = Multiprocessor(128 * KIB, 64 * KIB)
RDNA_1 = Multiprocessor(128 * KIB, 128 * KIB)
RDNA = Multiprocessor(128 * KIB, 128 * KIB, register_granule=16)
LARGE_RDNA = Multiprocessor(192 * KIB, 128 * KIB, register_granule=24)

TARGETS = (
    TURING,
    replace(AMPERE, bundles=(*AMPERE.bundles, LATER_CARDS)),
    # The FP8 tensor cores of these two keep 14 bits of a sum, and are no faster than their int8.
    nvidia("sm_89", 99 * KIB, MMA_SYNC, MMA_SYNC_SHAPES, emulated=True),
    nvidia("sm_90", 227 * KIB, r"IGMMA\.64x\d+x32\.S8\.S8", HOPPER_SHAPES, emulated=True),
    nvidia(
        "sm_100",
        227 * KIB,
        "UTCIMMA",
        (*BLACKWELL_SHAPES, *as_fp8(*BLACKWELL_SHAPES[:3])),
        fp8_instruction="UTCQMMA",
    ),
    # Its int8 is cut down to a tenth of its FP8.
    nvidia(
        "sm_103",
        227 * KIB,
        MMA_SYNC,
        (*as_fp8(*BLACKWELL_SHAPES), *MMA_SYNC_SHAPES[1:3]),
        fp8_instruction="UTCQMMA",
    ),
    nvidia(
        "sm_120",
        99 * KIB,
        MMA_SYNC,
        (*MMA_SYNC_SHAPES, *as_fp8(*MMA_SYNC_SHAPES[:2])),
        fp8_instruction=r"QMMA\.16832\.F32\.E4M3\.E4M3",
        emulated=True,
    ),
    instinct("gfx908", GCN, EARLY_MFMA_INT8, EARLY_MFMA_SHAPES),
    instinct("gfx90a", CDNA, EARLY_MFMA_INT8, EARLY_MFMA_SHAPES),
    instinct(
        "gfx942",
        CDNA,
        MFMA_INT8,
        (MFMA_SHAPE, plain(256, 256, 64, 8, 2), plain(128, 128, 128, 4, 2), *as_fp8(MFMA_SHAPE)),
        fp8_instruction=MFMA_FP8,
    ),
    instinct(
        "gfx950",
        replace(CDNA, shared_bytes=160 * KIB),
        MFMA_INT8,
        (MFMA_SHAPE, plain(256, 128, 128, 8, 2), plain(128, 128, 128, 4, 2), *as_fp8(MFMA_SHAPE)),
        fp8_instruction=MFMA_FP8,
    ),
    radeon(
        "gfx11-generic",
        chips(LARGE_RDNA, "gfx1100", "gfx1101", "gfx1151")
        + chips(RDNA, "gfx1102", "gfx1103", "gfx1150", "gfx1152", "gfx1153"),
    ),
    radeon("gfx12-generic", chips(LARGE_RDNA, "gfx1200", "gfx1201")),
    # These have no matrix units, and get what the vendor's library needs around it.
    Target("gfx900", chips(GCN, "gfx900"), 64 * KIB, ir_from="gfx908"),
    Target("gfx906", chips(GCN, "gfx906"), 64 * KIB, ir_from="gfx908"),
    Target(
        "gfx10-1-generic",
        chips(RDNA_1, "gfx1010", "gfx1011", "gfx1012"),
        64 * KIB,
        ir_from="gfx1100",
    ),
    Target(
        "gfx10-3-generic",
        chips(RDNA, "gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"),
        64 * KIB,
        ir_from="gfx1100",
    ),
)
