"""Which kernels are built for which GPUs."""

from dataclasses import dataclass
from typing import Any

import attempt
import gemm


@dataclass(frozen=True)
class Kernel:
    """One compilation of a function. Its tile is its constants `M`, `N` and `K`."""

    function: str
    tile: tuple[int, ...]
    warps: int = 4
    stages: int = 1

    @property
    def name(self) -> str:
        return f"{self.function}-{'x'.join(map(str, self.tile))}"

    @property
    def constants(self) -> dict[str, int]:
        return dict(zip("MNK", self.tile))


@dataclass(frozen=True)
class Target:
    """A GPU architecture."""

    arch: str
    # The instruction, as disassembled, that must do the multiplying.
    tensor_instruction: str
    shared_limit: int
    # Pipeline depth of the kernels that every target has.
    stages: int
    # The shapes that calibration chooses from, the default first.
    fused: tuple[Kernel, ...]

    @property
    def is_amd(self) -> bool:
        return self.arch.startswith("gfx")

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
        return (
            *self.fused,
            # The first layer has only 64 inputs.
            Kernel("fused", (64, 128, 64)),
            Kernel("product", (128, 128, 128), 8, self.stages),
            # The dev profile has only 64 outputs.
            Kernel("product", (128, 64, 64), 4, self.stages),
            Kernel("naive", (64, 64, 4)),
            Kernel("requant", (4096,), 4 if self.is_amd else 8),
            Kernel("inputs", (128,), hash_warps),
            Kernel("digests", (128,), hash_warps),
        )


def fused(m: int, n: int, k: int, warps: int, stages: int, tma: bool = False) -> Kernel:
    return Kernel("fused_tma" if tma else "fused", (m, n, k), warps, stages)


KIB = 1024
MMA_SYNC = r"IMMA\.16832\.S8\.S8"
# These fit the 99 KiB of every sm_8x and sm_120 card.
SMALL_SHARED = (fused(128, 256, 64, 8, 4), fused(128, 128, 64, 4, 4), fused(128, 128, 128, 8, 3))

TARGETS = (
    Target("sm_80", MMA_SYNC, 99 * KIB, 3, SMALL_SHARED),
    Target("sm_89", MMA_SYNC, 99 * KIB, 3, SMALL_SHARED),
    Target(
        "sm_90",
        r"IGMMA\.64x\d+x32\.S8\.S8",
        227 * KIB,
        3,
        (
            fused(128, 256, 128, 8, 4),
            fused(128, 256, 128, 8, 4, tma=True),
            # Two of these share a multiprocessor, so one multiplies while the other waits.
            fused(128, 128, 128, 4, 3),
            fused(128, 128, 128, 4, 3, tma=True),
        ),
    ),
    Target(
        "sm_100",
        r"UTCIMMA",
        227 * KIB,
        3,
        (
            fused(128, 256, 128, 8, 4),
            fused(128, 256, 128, 8, 3, tma=True),
            fused(128, 128, 128, 4, 3),
        ),
    ),
    Target("sm_103", MMA_SYNC, 227 * KIB, 3, SMALL_SHARED[:2]),
    Target("sm_120", MMA_SYNC, 99 * KIB, 3, SMALL_SHARED),
    Target(
        "gfx942",
        r"v_mfma_i32_\w+_i8",
        64 * KIB,
        2,
        (fused(128, 256, 128, 8, 2), fused(256, 256, 64, 8, 2), fused(128, 128, 128, 4, 2)),
    ),
    Target(
        "gfx950",
        r"v_mfma_i32_\w+_i8",
        160 * KIB,
        2,
        (fused(128, 256, 128, 8, 2), fused(256, 128, 128, 8, 2), fused(128, 128, 128, 4, 2)),
    ),
)

_SIZES = {"rows": "i32", "outputs": "i32", "inputs": "i32"}
_FUSED = {"x": "*i8", "w": "*i8", "table": "*u8", "out": "*u8", **_SIZES, "shift": "i32"}
_BATCH = {"batch": "*u32", "offsets": "*u64"}

# Each function's source, and the types of its parameters.
FUNCTIONS: dict[str, tuple[Any, dict[str, str]]] = {
    "fused": (gemm.fused, _FUSED),
    "fused_tma": (gemm.fused_tma, _FUSED),
    "product": (gemm.product, {"x": "*i8", "w": "*i8", "sums": "*i32", **_SIZES}),
    "naive": (gemm.naive, {"x": "*i32", "w": "*i32", "sums": "*i32", **_SIZES}),
    "requant": (
        gemm.requant,
        {"sums": "*i32", "table": "*u8", "out": "*u8", "shift": "i32", "floats": "i32"},
    ),
    "inputs": (attempt.inputs, {**_BATCH, "codes": "*u8", "x": "*u32", "winners": "*u32"}),
    "digests": (
        attempt.digests,
        {**_BATCH, "sums": "*i32", "winners": "*u32", "outputs": "i32", "floats": "i32"},
    ),
}

HASH_FUNCTIONS = ("inputs", "digests")
TENSOR_CORE_FUNCTIONS = ("fused", "fused_tma", "product")


def is_aligned(name: str, kind: str) -> bool:
    """Whether the compiler may take a parameter to be a multiple of 16."""
    return kind.startswith("*") or name in _SIZES
