"""A hidden layer for sm_90 that keeps the tensor cores busy, in Gluon.

Blocks stay resident. One warp fills a ring of stages by bulk copies, and eight multiply, always
leaving one group of products in flight. Each stage has a barrier that says it is full, and one
that says it may be filled again.

The operands are int8 typed as FP8, and the sums int32 typed as FP32; see `rewrite.py`.

Results go from registers straight to memory. A thread holds two neighbouring sums of every eight,
so the host permutes the rows of `w` to give it sixteen neighbouring outputs: within each 64, row
`8j + 2q + e` holds the weights of output `16q + 2j + e`, for `j < 8`, `q < 4` and `e < 2`.

In a cluster of two, the blocks take neighbouring rows and share each tile of `w` by multicast.
The tile's height, and the numbers that `gl.program_id` gives, are then the cluster's.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    mbarrier,
    tma,
    warpgroup_mma,
    warpgroup_mma_wait,
)

STAGES = gl.constexpr(4)
BLOCK_ROWS = gl.constexpr(128)

# A deferred tile is finished in this many parts, each under one step of the next tile.
PARTS = gl.constexpr(4)

# What the copying warp keeps. Its group of four gives the rest up to those that multiply.
COPIER_REGISTERS = gl.constexpr(24)


@gluon.constexpr_function
def across_cluster(blocks: int, *step: int) -> list[list[int]]:
    """A layout's part that says where the second block of a cluster starts, if there is one."""
    return [list(step)] if blocks == 2 else []


@gluon.constexpr_function
def within_thread(width: int) -> list[list[int]]:
    """Where each bit of a register's number moves a result, once the outputs are in order."""
    return [[0, column] for column in (1, 2, 4, 8, 64, 128) if column < width] + [[8, 0]]


@gluon.jit
def copy_tiles(tiles_of: gl.tuple, ring: gl.tuple, grid: gl.tuple) -> None:
    """The copying warp: fills each stage as soon as it is free."""
    x_tiles, w_tiles = tiles_of
    x_stages, w_stages, full, free = ring
    tiles, columns, steps = grid
    M: gl.constexpr = x_stages.shape[1]
    N: gl.constexpr = w_stages.shape[1]
    K: gl.constexpr = w_stages.shape[2]
    turn = 0
    for tile in range(gl.program_id(0), tiles, gl.num_programs(0)):
        row, column = tile // columns * M, tile % columns * N
        for step in range(steps):
            slot = turn & (STAGES - 1)
            # A new barrier counts as having just ended phase 1, so the first round does not wait.
            mbarrier.wait(free.index(slot), (turn // STAGES & 1) ^ 1)
            filled = full.index(slot)
            mbarrier.expect(filled, (BLOCK_ROWS + N) * K)
            tma.async_load(x_tiles, [row, step * K], filled, x_stages.index(slot))
            # Triton has both blocks' copiers meet before a multicast, so both slots are free.
            shared: gl.constexpr = gl.num_ctas() == 2
            w_stage = w_stages.index(slot)
            tma.async_load(w_tiles, [column, step * K], filled, w_stage, multicast=shared)
            turn += 1


@gluon.jit
def release(ring: gl.tuple, turn: gl.tensor, wanted: gl.tensor) -> None:
    """Frees the stage of a step whose products are done."""
    mbarrier.arrive(ring[3].index(turn & (STAGES - 1)), pred=wanted)


@gluon.jit
def multiply(sums: gl.tensor, ring: gl.tuple, turn: gl.tensor, continues: gl.tensor) -> gl.tensor:
    """Starts one step's products, and waits for those of the step before."""
    x_stages, w_stages, full, _ = ring
    slot = turn & (STAGES - 1)
    mbarrier.wait(full.index(slot), turn // STAGES & 1)
    x, w = x_stages.index(slot), w_stages.index(slot).permute((1, 0))
    sums = warpgroup_mma(x, w, sums, use_acc=continues, is_async=True)
    sums = warpgroup_mma_wait(1, deps=(sums,))
    release(ring, turn - 1, continues)
    return sums


@gluon.jit
def in_order(sums: gl.tensor) -> gl.tensor:
    """A tile as integers, with the host's permutation undone. No value changes its register."""
    M: gl.constexpr = sums.shape[0]
    N: gl.constexpr = sums.shape[1]
    digits = sums.to(gl.int32, bitcast=True).reshape((M, N // 64, 8, 4, 2))
    return digits.permute((0, 1, 3, 2, 4)).reshape((M, N))


@gluon.jit
def store(
    table: gl.shared_memory_descriptor,
    index: gl.tensor,
    corner: gl.tensor,
    outputs: gl.tensor,
    wanted: gl.tensor,
) -> None:
    """Looks up part of a tile, and writes it sixteen bytes at a time."""
    ROWS: gl.constexpr = index.shape[0]
    WIDTH: gl.constexpr = index.shape[1]
    operands = table.gather(gl.reshape(index, (index.numel,)), 0).reshape(index.shape)
    # It only renames registers. Without it the stores are two bytes wide.
    layout: gl.constexpr = gl.DistributedLinearLayout(
        within_thread(WIDTH),
        [[0, 16], [0, 32], [1, 0], [2, 0], [4, 0]],
        [[16, 0], [32, 0], [64, 0]],
        across_cluster(gl.num_ctas(), BLOCK_ROWS, 0),
        [ROWS, WIDTH],
    )
    operands = gl.convert_layout(operands, layout, assert_trivial=True)
    row = gl.arange(0, ROWS, gl.SliceLayout(1, layout))
    column = gl.arange(0, WIDTH, gl.SliceLayout(0, layout))
    gl.store(corner + (row[:, None] * outputs + column[None, :]), operands, mask=wanted)


@gluon.jit
def halves(tile: gl.tensor) -> gl.tuple:
    """The left half and the right."""
    return gl.split(tile.reshape((tile.shape[0], 2, tile.shape[1] // 2)).permute((0, 2, 1)))


@gluon.jit
def set_aside(sums: gl.tensor) -> gl.tuple:
    """A tile's low 16 bits, two to a register, in parts. Only this keeps the tensor cores idle."""
    tile = in_order(sums)
    even, odd = gl.split(tile.reshape((tile.shape[0], tile.shape[1] // 2, 2)))
    pairs = gl.inline_asm_elementwise(
        "prmt.b32 $0, $1, $2, 0x5410;", "=r,r,r", [even, odd], gl.int32, is_pure=True, pack=1
    )
    left, right = halves(pairs)
    return halves(left) + halves(right)


@gluon.jit
def finish_part(
    parts: gl.tuple, part: gl.constexpr, corner: gl.tensor, result: gl.tuple, wanted: gl.tensor
) -> None:
    """Requantizes and stores a part that was set aside. The shift must be 8 or less."""
    table, _, outputs, shift = result
    pairs = parts[part] >> shift
    WIDTH: gl.constexpr = 2 * pairs.shape[1]
    index = gl.join(pairs & 255, pairs >> 16 & 255).reshape((pairs.shape[0], WIDTH))
    store(table, index, corner + WIDTH * part, outputs, wanted)


@gluon.jit
def multiply_tiles(ring: gl.tuple, grid: gl.tuple, result: gl.tuple, DEFER: gl.constexpr) -> None:
    """The eight multiplying warps. `DEFER` finishes each tile under the next one's products."""
    tiles, columns, steps = grid
    table, out, outputs, shift = result
    M: gl.constexpr = ring[0].shape[1]
    N: gl.constexpr = ring[1].shape[1]
    layout: gl.constexpr = gl.NVMMADistributedLayout(
        [3, 0], [8, 1], [16, N, 32], across_cluster(gl.num_ctas(), 1, 0)
    )
    parts = set_aside(gl.zeros((M, N), gl.float32, layout))
    turn, place = 0, 0
    gl.assume(steps > 0)
    for tile in range(gl.program_id(0), tiles, gl.num_programs(0)):
        sums = gl.zeros((M, N), gl.float32, layout)
        if DEFER:
            for part in gl.static_range(PARTS):
                sums = multiply(sums, ring, turn + part, part > 0)
                finish_part(parts, part, out + place, result, turn > 0)
        for step in range(PARTS if DEFER else 0, steps):
            sums = multiply(sums, ring, turn + step, step > 0)
        turn += steps
        sums = warpgroup_mma_wait(0, deps=(sums,))
        release(ring, turn - 1, True)
        place = tile // columns * M * outputs + tile % columns * N
        if DEFER:
            parts = set_aside(sums)
        else:
            store(table, in_order(sums) >> shift & 255, out + place, outputs, True)
    if DEFER:
        for part in gl.static_range(PARTS):
            finish_part(parts, part, out + place, result, turn > 0)


@gluon.jit
def fused_ws(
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
    DEFER: gl.constexpr,
) -> None:
    """A layer from bytes to bytes. With `DEFER` it must be at least `PARTS` steps deep."""
    BLOCKS: gl.constexpr = gl.num_ctas()
    gl.static_assert(M == BLOCK_ROWS * BLOCKS and N == 256 and K == 128)
    split: gl.constexpr = gl.NVMMASharedLayout(K, 8, cga_layout=across_cluster(BLOCKS, 1, 0))
    common: gl.constexpr = gl.NVMMASharedLayout(K, 8, cga_layout=across_cluster(BLOCKS, 0, 0))
    x_tiles = tma.make_tensor_descriptor(x, [rows, inputs], [inputs, 1], [M, K], split)
    w_tiles = tma.make_tensor_descriptor(w, [outputs, inputs], [inputs, 1], [N, K], common)
    x_stages = gl.allocate_shared_memory(x.dtype.element_ty, [STAGES, M, K], split)
    w_stages = gl.allocate_shared_memory(w.dtype.element_ty, [STAGES, N, K], common)

    flat: gl.constexpr = gl.BlockedLayout([1], [32], [8], [0], across_cluster(BLOCKS, 0))
    plain: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0], across_cluster(BLOCKS, 0))
    entries = gl.load(table + gl.arange(0, 256, flat))
    shared_table = gl.allocate_shared_memory(gl.uint8, [256], plain, entries)

    full, free = mbarrier.allocate_mbarrier(STAGES), mbarrier.allocate_mbarrier(STAGES)
    for slot in gl.static_range(STAGES):
        mbarrier.init(full.index(slot), 1)
        mbarrier.init(free.index(slot), 1)

    ring = (x_stages, w_stages, full, free)
    grid = (rows // M * (outputs // N), outputs // N, inputs // K)
    gl.warp_specialize(
        [
            (multiply_tiles, (ring, grid, (shared_table, out, outputs, shift), DEFER)),
            (copy_tiles, ((x_tiles, w_tiles), ring, grid)),
        ],
        [1],
        [COPIER_REGISTERS],
    )
