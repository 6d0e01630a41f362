"""A hidden layer for the cards that multiply with `mma.sync`, in Gluon.

Triton's own pipeline meets at two barriers a step, and loads its fragments after them, while the
tensor cores wait. Here a step is two halves. Each half's fragments are loaded under the products of
the half before, and the step's one barrier falls between a load and the products that hide it.

Each stage is an allocation of its own and the ring is unrolled, because Triton adds a barrier
wherever it cannot prove that two accesses are to different memory.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import async_copy, mma_v2

from gemm import locate, to_int32

STAGES = gl.constexpr(4)

# The depth of one `mma.sync`, and of half a step.
HALF = gl.constexpr(32)

# Each of the eight warps has 64 by 64 sums.
SUMS = gl.constexpr(gl.NVMMADistributedLayout([2, 0], [2, 4], [16, 8]))
# Each thread copies, and at the end stores, sixteen neighbouring bytes.
COPIED = gl.constexpr(gl.BlockedLayout([1, 16], [8, 4], [8, 1], [1, 0]))
STORED = gl.constexpr(gl.BlockedLayout([1, 16], [2, 16], [8, 1], [1, 0]))
# Eight rows of 64 bytes have their 16-byte pieces in different banks.
STAGED = gl.constexpr(gl.SwizzledSharedLayout(16, 2, 4, [1, 0]))


@gluon.jit
def places(
    rows: gl.constexpr, width: gl.constexpr, stride: gl.tensor, layout: gl.constexpr
) -> gl.tensor:
    """The offset of each element of a tile from its corner."""
    row = gl.arange(0, rows, gl.SliceLayout(1, layout))
    return row[:, None] * stride + gl.arange(0, width, gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def fetch(stage: gl.tuple, sources: gl.tuple, depth: gl.tensor) -> None:
    """Starts to copy one step's operands, as one group."""
    for side in gl.static_range(2):
        async_copy.async_load(stage[side], sources[side] + depth, cache_modifier=".cg")
    async_copy.commit_group()


@gluon.jit
def as_words(fragment: gl.tensor) -> gl.tensor:
    """Hides that a fragment is bytes, which would go round a loop a byte to a register.

    Every fourth element holds four operands. The others are never written or read.
    """
    return gl.inline_asm_elementwise(
        "mov.b32 $0, $4;", "=r,=r,=r,=r,r", [fragment], gl.int32, is_pure=True, pack=4
    )


@gluon.jit
def as_operands(words: gl.tensor, OPERAND: gl.constexpr) -> gl.tensor:
    """Undoes `as_words`."""
    return gl.inline_asm_elementwise(
        "mov.b32 $0, $1;", "=r,r,r,r,r", [words], OPERAND.value, is_pure=True, pack=4
    )


@gluon.jit
def fragments(stage: gl.tuple, half: gl.constexpr) -> gl.tuple:
    """Half a step's operands, in registers."""
    x = stage[0].slice(half * HALF, HALF, dim=1)
    w = stage[1].slice(half * HALF, HALF, dim=1).permute((1, 0))
    x, w = x.load(gl.DotOperandLayout(0, SUMS, 4)), w.load(gl.DotOperandLayout(1, SUMS, 4))
    return as_words(x), as_words(w)


@gluon.jit
def multiply(words: gl.tuple, sums: gl.tensor, OPERAND: gl.constexpr) -> gl.tensor:
    """Adds half a step's products."""
    return mma_v2(as_operands(words[0], OPERAND), as_operands(words[1], OPERAND), sums)


@gluon.jit
def fused_ring(
    x: gl.tensor,
    w: gl.tensor,
    table: gl.tensor,
    out: gl.tensor,
    rows: gl.tensor,
    outputs: gl.tensor,
    inputs: gl.tensor,
    shift: gl.tensor,
    M: gl.constexpr,
    N: gl.constexpr,
    K: gl.constexpr,
) -> None:
    """A layer from bytes to bytes, whose depth is a whole number of turns of the ring."""
    gl.static_assert(K == 2 * HALF)
    OPERAND: gl.constexpr = x.dtype.element_ty
    tile_row, tile_column = locate(gl.program_id(0), rows // M, outputs // N)
    sources = (
        x + tile_row * M * inputs + places(M, K, inputs, COPIED),
        w + tile_column * N * inputs + places(N, K, inputs, COPIED),
    )
    ring: gl.tuple = ()
    for _ in gl.static_range(STAGES):
        x_stage = gl.allocate_shared_memory(OPERAND, [M, K], STAGED)
        ring = ring + ((x_stage, gl.allocate_shared_memory(OPERAND, [N, K], STAGED)),)

    for slot in gl.static_range(STAGES - 1):
        fetch(ring[slot], sources, slot * K)
    async_copy.wait_group(STAGES - 2)
    first = fragments(ring[0], 0)
    sums = gl.zeros((M, N), gl.float32 if OPERAND.is_fp8() else gl.int32, SUMS)
    for start in range(0, inputs, STAGES * K):
        for slot in gl.static_range(STAGES):
            second = fragments(ring[slot], 1)
            # Past the end it fetches the last step again, which is cheaper than a mask.
            ahead = gl.minimum(start + (slot + STAGES - 1) * K, inputs - K)
            fetch(ring[(slot + STAGES - 1) % STAGES], sources, gl.multiple_of(ahead, 16))
            sums = multiply(first, sums, OPERAND)
            async_copy.wait_group(STAGES - 2)
            first = fragments(ring[(slot + 1) % STAGES], 0)
            sums = multiply(second, sums, OPERAND)
    async_copy.wait_group(0)
    # Copies are landing until here, so nothing else may have been given the stages' memory.
    for slot in gl.static_range(STAGES):
        ring[slot][0]._keep_alive()
        ring[slot][1]._keep_alive()

    entries = gl.load(table + gl.arange(0, 256, gl.BlockedLayout([1], [32], [8], [0])))
    plain: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0])
    shared_table = gl.allocate_shared_memory(gl.uint8, [256], plain, entries)
    index = gl.reshape(to_int32(sums, False) >> shift & 255, (M * N,))
    operands = gl.convert_layout(shared_table.gather(index, 0).reshape((M, N)), STORED)
    corner = out + tile_row * M * outputs + tile_column * N
    gl.store(corner + places(M, N, outputs, STORED), operands)
