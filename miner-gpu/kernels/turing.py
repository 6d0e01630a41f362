"""The layers for Turing (sm_75), in Gluon.

Turing cannot copy to shared memory in the background, so operands pass through registers. Each
warp has 64 by 64 sums, and a block has as many warps as its tile needs.

With `OVERLAP` there are two stages and one barrier a step. A step's operands are fetched a whole
step before they are stored, and each half step's fragments are loaded under the products of the
half before, as in `ring.py`. Without it there is one stage, and a layer may be one step deep.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from gemm import locate
from ring import HALF, STAGED, as_operands, as_words, multiply, places

STAGES = gl.constexpr(2)

# The rows, and the outputs, of one warp's sums.
WARP_TILE = 64


@gluon.constexpr_function
def sums_layout(rows: int, outputs: int) -> gl.NVMMADistributedLayout:
    warps = [rows // WARP_TILE, outputs // WARP_TILE]
    return gl.NVMMADistributedLayout([2, 0], warps, [16, 8])


@gluon.constexpr_function
def bytes_layout(width: int, warps: int) -> gl.BlockedLayout:
    """Each thread has sixteen neighbouring bytes of a row."""
    threads_in_row = width // 16
    return gl.BlockedLayout([1, 16], [32 // threads_in_row, threads_in_row], [warps, 1], [1, 0])


@gluon.jit
def new_stage(M: gl.constexpr, N: gl.constexpr, K: gl.constexpr) -> gl.tuple:
    x_stage = gl.allocate_shared_memory(gl.int8, [M, K], STAGED)
    w_stage = gl.allocate_shared_memory(gl.int8, [N, K], STAGED)
    return x_stage, w_stage


@gluon.jit
def fetch(sources: gl.tuple, depth: gl.tensor) -> gl.tuple:
    """One step's operands, from device memory into registers."""
    depth = gl.multiple_of(depth, 16)
    return as_words(gl.load(sources[0] + depth)), as_words(gl.load(sources[1] + depth))


@gluon.jit
def store(stage: gl.tuple, fetched: gl.tuple) -> None:
    for side in gl.static_range(2):
        stage[side].store(as_operands(fetched[side], gl.int8))


@gluon.jit
def fragments(stage: gl.tuple, half: gl.constexpr, SUMS: gl.constexpr) -> gl.tuple:
    """Half a step's operands, as the tensor cores take them."""
    x = stage[0].slice(half * HALF, HALF, dim=1)
    w = stage[1].slice(half * HALF, HALF, dim=1).permute((1, 0))
    x_fragments = x.load(gl.DotOperandLayout(0, SUMS, 4))
    w_fragments = w.load(gl.DotOperandLayout(1, SUMS, 4))
    return as_words(x_fragments), as_words(w_fragments)


@gluon.jit
def sums_in_one_stage(
    sources: gl.tuple, inputs: gl.tensor, M: gl.constexpr, N: gl.constexpr, K: gl.constexpr
) -> gl.tensor:
    SUMS: gl.constexpr = sums_layout(M, N)
    stage = new_stage(M, N, K)
    sums = gl.zeros((M, N), gl.int32, SUMS)
    for depth in range(0, inputs, K):
        store(stage, fetch(sources, depth))
        for half in gl.static_range(2):
            sums = multiply(fragments(stage, half, SUMS), sums, gl.int8)
    return sums


@gluon.jit
def sums_in_two_stages(
    sources: gl.tuple, inputs: gl.tensor, M: gl.constexpr, N: gl.constexpr, K: gl.constexpr
) -> gl.tensor:
    SUMS: gl.constexpr = sums_layout(M, N)
    stages = (new_stage(M, N, K), new_stage(M, N, K))
    store(stages[0], fetch(sources, gl.to_tensor(0)))
    fetched = fetch(sources, gl.to_tensor(K))
    first = fragments(stages[0], 0, SUMS)
    sums = gl.zeros((M, N), gl.int32, SUMS)
    for start in range(0, inputs, STAGES * K):
        for slot in gl.static_range(STAGES):
            second = fragments(stages[slot], 1, SUMS)
            sums = multiply(first, sums, gl.int8)
            store(stages[1 - slot], fetched)
            # Past the end it fetches the last step again, which is cheaper than a mask.
            fetched = fetch(sources, gl.minimum(start + (slot + 2) * K, inputs - K))
            first = fragments(stages[1 - slot], 0, SUMS)
            sums = multiply(second, sums, gl.int8)
    return sums


@gluon.jit
def tile_sums(
    x: gl.tensor,
    w: gl.tensor,
    rows: gl.tensor,
    outputs: gl.tensor,
    inputs: gl.tensor,
    M: gl.constexpr,
    N: gl.constexpr,
    K: gl.constexpr,
    OVERLAP: gl.constexpr,
) -> gl.tuple:
    """This block's tile of sums, and the place of its corner in the result."""
    gl.static_assert(K == 2 * HALF)
    COPIED: gl.constexpr = bytes_layout(K, gl.num_warps())
    tile_row, tile_column = locate(gl.program_id(0), rows // M, outputs // N)
    sources = (
        x + tile_row * M * inputs + places(M, K, inputs, COPIED),
        w + tile_column * N * inputs + places(N, K, inputs, COPIED),
    )
    if OVERLAP:
        sums = sums_in_two_stages(sources, inputs, M, N, K)
    else:
        sums = sums_in_one_stage(sources, inputs, M, N, K)
    return sums, tile_row * M * outputs + tile_column * N


@gluon.jit
def fused_turing(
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
    OVERLAP: gl.constexpr,
) -> None:
    """A layer from bytes to bytes."""
    WARPS: gl.constexpr = gl.num_warps()
    STORED: gl.constexpr = bytes_layout(N, WARPS)
    sums, corner = tile_sums(x, w, rows, outputs, inputs, M, N, K, OVERLAP)
    entries = gl.load(table + gl.arange(0, 256, gl.BlockedLayout([1], [32], [WARPS], [0])))
    plain: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0])
    shared_table = gl.allocate_shared_memory(gl.uint8, [256], plain, entries)
    index = gl.reshape(sums >> shift & 255, (M * N,))
    operands = gl.convert_layout(shared_table.gather(index, 0).reshape((M, N)), STORED)
    gl.store(out + corner + places(M, N, outputs, STORED), operands)


@gluon.jit
def product_turing(
    x: gl.tensor,
    w: gl.tensor,
    sums: gl.tensor,
    rows: gl.tensor,
    outputs: gl.tensor,
    inputs: gl.tensor,
    M: gl.constexpr,
    N: gl.constexpr,
    K: gl.constexpr,
    OVERLAP: gl.constexpr,
) -> None:
    """The last layer, whose sums are hashed whole."""
    tile, corner = tile_sums(x, w, rows, outputs, inputs, M, N, K, OVERLAP)
    gl.store(sums + corner + places(M, N, outputs, sums_layout(M, N)), tile)
