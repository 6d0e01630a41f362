"""The kernels' functions, and the terms in which `targets.py` says what to build of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import attempt
import gemm
import hopper
import rewrite
import ring
import turing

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
_PRODUCT = {**_FACTORS, "sums": "*i32", **_SIZES}
_BATCH = {"batch": "*u32", "offsets": "*u64"}

FUNCTIONS = {
    "fused": Function(gemm.fused, _FUSED),
    "fused_tma": Function(gemm.fused_tma, _FUSED, resident=True),
    "fused_ws": Function(hopper.fused_ws, _FUSED, resident=True, permuted=True),
    "fused_ring": Function(ring.fused_ring, _FUSED),
    "fused_turing": Function(turing.fused_turing, _FUSED),
    "product": Function(gemm.product, _PRODUCT),
    "product_turing": Function(turing.product_turing, _PRODUCT),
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
        if "OVERLAP" in self.switches:
            return self.tile[2] * int(turing.STAGES.value)
        if "DEFER" in self.switches:
            return self.tile[2] * int(hopper.PARTS.value)
        return (self.tile + (1, 1))[2]

    @property
    def sum_bits(self) -> int:
        """How many of a sum's low bits it keeps."""
        return 16 if "DEFER" in self.switches else 32


@dataclass(frozen=True)
class Multiprocessor:
    """What the blocks that run together share. On RDNA it is a pair of compute units."""

    registers: int
    shared_bytes: int
    # A thread is given registers in multiples of this.
    register_granule: int = 8
    # The shared memory that the driver sets aside for each block.
    reserved_bytes: int = 0


@dataclass(frozen=True)
class Bundle:
    """A target's kernels in the form that one kind of card loads: a pair of files in `built/`."""

    name: str
    multiprocessor: Multiprocessor
    # If there are any, its images are PTX, and must assemble for each of these architectures.
    ptx_for: tuple[str, ...] = ()
    # Without them it leaves out the kernels that need them.
    has_tensor_cores: bool = True

    def has(self, kernel: Kernel) -> bool:
        return self.has_tensor_cores or not kernel.multiplies_on_tensor_cores


@dataclass(frozen=True)
class Target:
    """A GPU architecture for which machine code is generated."""

    arch: str
    bundles: tuple[Bundle, ...]
    # The most shared memory that a block may have, on the smallest card of the architecture.
    shared_limit: int
    # The instructions, as disassembled, that must do the multiplying.
    int8_instruction: str | None = None
    fp8_instruction: str | None = None
    # The hidden layers that qualification chooses from, the likeliest to be best first.
    shapes: tuple[Kernel, ...] = ()
    # The first and last layers of a fused path.
    outer_layers: tuple[Kernel, ...] = ()
    # Whether its PTX is kept for the emulator.
    emulated: bool = False
    # If Triton does not know it: the AMD chip whose LLVM IR is turned into its machine code.
    ir_from: str | None = None

    @property
    def is_amd(self) -> bool:
        return self.arch.startswith("gfx")

    @property
    def is_generic(self) -> bool:
        """Whether it is one of LLVM's families of AMD chips, whose code runs on every member."""
        return self.arch.endswith("-generic")

    @property
    def borrows_ir(self) -> bool:
        """Whether its LLVM IR was written for a chip of another generation."""
        return self.ir_from not in (None, *(bundle.name for bundle in self.bundles))

    @property
    def warp_size(self) -> int:
        return 64 if self.arch.startswith("gfx9") else 32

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
        return (
            *self.shapes,
            *self.outer_layers,
            *(as_fp8(*self.outer_layers) if self.fp8_instruction else ()),
            Kernel("naive", (64, 64, 4)),
            Kernel("requant", (4096,), 256 // self.warp_size),
            Kernel("inputs", (128,), 128 // self.warp_size),
            Kernel("digests", (128,), 128 // self.warp_size),
        )


def as_fp8(*kernels: Kernel) -> tuple[Kernel, ...]:
    return tuple(replace(kernel, fp8=True) for kernel in kernels)
