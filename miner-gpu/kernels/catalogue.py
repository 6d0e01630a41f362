"""Which kernels are built for which GPUs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import attempt
import gemm
import hopper
import rewrite
import ring

KIB = 1024


@dataclass(frozen=True)
class Function:
    """A kernel's source, and what the host must know to call it."""

    source: Any
    # The type of each parameter. `*operand` points to int8 or FP8, as the kernel is built.
    parameters: dict[str, str]
    # Its blocks share out all the tiles, however few blocks there are.
    resident: bool = False
    # The rows of `w` must be in the order that `hopper.py` gives.
    permuted: bool = False


_SIZES = {"rows": "i32", "outputs": "i32", "inputs": "i32"}
_FACTORS = {"x": "*operand", "w": "*operand"}
_FUSED = {**_FACTORS, "table": "*u8", "out": "*u8", **_SIZES, "shift": "i32"}
_BATCH = {"batch": "*u32", "offsets": "*u64"}

FUNCTIONS = {
    "fused": Function(gemm.fused, _FUSED),
    "fused_tma": Function(gemm.fused_tma, _FUSED, resident=True),
    "fused_ws": Function(hopper.fused_ws, _FUSED, resident=True, permuted=True),
    "fused_ring": Function(ring.fused_ring, _FUSED),
    "product": Function(gemm.product, {**_FACTORS, "sums": "*i32", **_SIZES}),
    "naive": Function(gemm.naive, {"x": "*i32", "w": "*i32", "sums": "*i32", **_SIZES}),
    "requant": Function(
        gemm.requant,
        {"sums": "*i32", "table": "*u8", "out": "*u8", "shift": "i32", "floats": "i32"},
    ),
    "inputs": Function(attempt.inputs, {**_BATCH, "codes": "*u8", "x": "*u32", "winners": "*u32"}),
    "digests": Function(
        attempt.digests,
        {**_BATCH, "sums": "*i32", "winners": "*u32", "outputs": "i32", "floats": "i32"},
    ),
}

HASH_FUNCTIONS = ("inputs", "digests")


def is_aligned(name: str, kind: str) -> bool:
    """Whether the compiler may take a parameter to be a multiple of 16."""
    return kind.startswith("*") or name in _SIZES


@dataclass(frozen=True)
class Kernel:
    """One compilation of a function. Its tile is its constants `M`, `N` and `K`."""

    function: str
    tile: tuple[int, ...]
    warps: int = 4
    stages: int = 1
    # What follows the tile in the name that `--tile` takes.
    suffix: str = ""
    fp8: bool = False
    # The function's other constants that are true.
    switches: tuple[str, ...] = ()
    rewrites: tuple[Callable[[str], str], ...] = ()
    # Blocks that work on one tile together.
    cluster: int = 1
    max_registers: int | None = None

    @property
    def shape(self) -> str:
        return "x".join(map(str, self.tile)) + self.suffix

    @property
    def entry_point(self) -> str:
        return self.function + "_fp8" * self.fp8

    @property
    def name(self) -> str:
        return f"{self.entry_point}-{self.shape}"

    @property
    def multiplies_on_tensor_cores(self) -> bool:
        return "*operand" in FUNCTIONS[self.function].parameters.values()

    @property
    def is_retyped(self) -> bool:
        """Whether it is compiled as FP8 and runs as int8."""
        return rewrite.as_int8 in self.rewrites

    @property
    def constants(self) -> dict[str, int]:
        function = FUNCTIONS[self.function]
        others = function.source.arg_names[len(function.parameters) + len(self.tile) :]
        return dict(zip("MNK", self.tile)) | {name: name in self.switches for name in others}

    @property
    def depth(self) -> int:
        """A layer's inputs must be a multiple of this."""
        if self.function == "fused_ring":
            return self.tile[2] * int(ring.STAGES.value)
        if "DEFER" in self.switches:
            return self.tile[2] * int(hopper.PARTS.value)
        return (self.tile + (1, 1))[2]

    @property
    def sum_bits(self) -> int:
        """How many of a sum's low bits it keeps."""
        return 16 if "DEFER" in self.switches else 32


@dataclass(frozen=True)
class Target:
    """A GPU architecture."""

    arch: str
    # The instructions, as disassembled, that must do the multiplying.
    int8_instruction: str
    fp8_instruction: str | None
    # The most shared memory that a block may have, on the smallest card of the architecture.
    shared_limit: int
    # Pipeline depth of the kernels that every target has.
    stages: int
    # The hidden layers that qualification chooses from, the likeliest to be best first.
    shapes: tuple[Kernel, ...]
    # Whether its PTX is kept for the emulator.
    emulated: bool = False

    @property
    def is_amd(self) -> bool:
        return self.arch.startswith("gfx")

    def parameters(self, kernel: Kernel) -> dict[str, str]:
        """The types with which Triton compiles a kernel."""
        fp8 = "*fp8e4b8" if self.arch == "gfx942" else "*fp8e4nv"
        operand = fp8 if kernel.fp8 or kernel.is_retyped else "*i8"
        declared = FUNCTIONS[kernel.function].parameters
        return {name: operand if kind == "*operand" else kind for name, kind in declared.items()}

    def harmful_passes(self, kernel: Kernel) -> list[str]:
        """Optimisations of Triton's that are left out."""
        if kernel.function in HASH_FUNCTIONS:
            # With one attempt a thread there is nothing to coalesce, and trying takes minutes.
            return ["add_coalesce"]
        # On sm_8x it carries operands round the loop a byte to a register, which spills.
        return ["add_prefetch"] if self.arch.startswith("sm_8") else []

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        hash_warps = 2 if self.is_amd else 4
        outer_layers = (
            # The first layer has only 64 inputs.
            Kernel("fused", (64, 128, 64)),
            Kernel("product", (128, 128, 128), 8, self.stages),
            # The dev profile has only 64 outputs.
            Kernel("product", (128, 64, 64), 4, self.stages),
        )
        return (
            *self.shapes,
            *outer_layers,
            *(as_fp8(*outer_layers) if self.fp8_instruction else ()),
            Kernel("naive", (64, 64, 4)),
            Kernel("requant", (4096,), 4 if self.is_amd else 8),
            Kernel("inputs", (128,), hash_warps),
            Kernel("digests", (128,), hash_warps),
        )


def as_fp8(*kernels: Kernel) -> tuple[Kernel, ...]:
    return tuple(replace(kernel, fp8=True) for kernel in kernels)


def plain(m: int, n: int, k: int, warps: int, stages: int) -> Kernel:
    return Kernel("fused", (m, n, k), warps, stages)


def bulk(m: int, n: int, k: int, warps: int, stages: int) -> Kernel:
    return Kernel("fused_tma", (m, n, k), warps, stages, "-tma")


# These fit the 99 KiB of every sm_8x and sm_120 card.
MMA_SYNC = r"IMMA\.16832\.S8\.S8"
MMA_SYNC_SHAPES = (
    Kernel("fused_ring", (128, 256, 64), 8, suffix="-ring"),
    plain(128, 256, 64, 8, 4),
    plain(128, 128, 64, 4, 4),
    plain(128, 128, 128, 8, 3),
)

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

TARGETS = (
    Target("sm_80", MMA_SYNC, None, 99 * KIB, 3, MMA_SYNC_SHAPES, emulated=True),
    # The FP8 tensor cores of these two keep 14 bits of a sum, and are no faster than their int8.
    Target("sm_89", MMA_SYNC, None, 99 * KIB, 3, MMA_SYNC_SHAPES, emulated=True),
    Target("sm_90", r"IGMMA\.64x\d+x32\.S8\.S8", None, 227 * KIB, 3, HOPPER_SHAPES, emulated=True),
    Target(
        "sm_100",
        "UTCIMMA",
        "UTCQMMA",
        227 * KIB,
        3,
        (*BLACKWELL_SHAPES, *as_fp8(*BLACKWELL_SHAPES[:3])),
    ),
    # Its int8 is cut down to a tenth of its FP8.
    Target(
        "sm_103",
        MMA_SYNC,
        "UTCQMMA",
        227 * KIB,
        3,
        (*as_fp8(*BLACKWELL_SHAPES), *MMA_SYNC_SHAPES[1:3]),
    ),
    Target(
        "sm_120",
        MMA_SYNC,
        r"QMMA\.16832\.F32\.E4M3\.E4M3",
        99 * KIB,
        3,
        (*MMA_SYNC_SHAPES, *as_fp8(*MMA_SYNC_SHAPES[:2])),
        emulated=True,
    ),
    Target(
        "gfx942",
        MFMA_INT8,
        MFMA_FP8,
        64 * KIB,
        2,
        (MFMA_SHAPE, plain(256, 256, 64, 8, 2), plain(128, 128, 128, 4, 2), *as_fp8(MFMA_SHAPE)),
    ),
    Target(
        "gfx950",
        MFMA_INT8,
        MFMA_FP8,
        160 * KIB,
        2,
        (MFMA_SHAPE, plain(256, 128, 128, 8, 2), plain(128, 128, 128, 4, 2), *as_fp8(MFMA_SHAPE)),
    ),
)
