"""The layers: products of `x[rows][inputs]` with `w[outputs][inputs]`, and requantization.

The host pads the rows to a multiple of every tile, and picks tiles that divide a layer, so
nothing here is masked. `table` maps a byte of a sum to the operand that it becomes. Operands are
int8 or FP8, as the catalogue types `x` and `w`.
"""

import triton
import triton.language as tl

# Consecutive blocks walk down this many rows of tiles before moving right, so that those running
# together share their operands in the L2 cache.
GROUP = tl.constexpr(8)

# From 2^23 to 2^24 the floats are the integers, so a sum that is added to the middle of that range
# appears in the low bits. An addition is four times as quick as a conversion.
MIDDLE = tl.constexpr(1.5 * 2**23)
MIDDLE_BITS = tl.constexpr(0x4B400000)


@triton.jit
def no_sums(x: tl.tensor, M: tl.constexpr, N: tl.constexpr) -> tl.tensor:
    """A tile of zeros, of the type in which the operands behind `x` are summed."""
    return tl.zeros((M, N), tl.float32 if x.dtype.element_ty.is_fp8() else tl.int32)


@triton.jit
def to_int32(sums: tl.tensor, RETYPED: tl.constexpr) -> tl.tensor:
    """A tile of sums as integers. `RETYPED` ones are so already; see `rewrite.py`."""
    if RETYPED or sums.dtype.is_int():
        whole = sums.to(tl.int32, bitcast=True)
    else:
        whole = (sums + MIDDLE).to(tl.int32, bitcast=True) - MIDDLE_BITS
    return whole


@triton.jit
def locate(tile: tl.tensor, tile_rows: tl.tensor, tile_columns: tl.tensor) -> tl.tuple:
    """The row and column, in tiles, of the tile with this number."""
    top = tile // (tile_columns * GROUP) * GROUP
    height = tl.minimum(tile_rows - top, GROUP)
    within = tile % (tile_columns * GROUP)
    return top + within % height, within // height


@triton.jit
def tile_sums(
    x: tl.tensor,
    w: tl.tensor,
    rows: tl.tensor,
    outputs: tl.tensor,
    inputs: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
) -> tl.tuple:
    """This block's tile of sums, on tensor cores, and each sum's place in the result."""
    tile_row, tile_column = locate(tl.program_id(0), rows // M, outputs // N)
    row = tile_row * M + tl.arange(0, M)
    column = tile_column * N + tl.arange(0, N)
    depth = tl.arange(0, K)
    x_tile = x + row[:, None] * inputs + depth[None, :]
    w_tile = w + column[None, :] * inputs + depth[:, None]
    sums = no_sums(x, M, N)
    for _ in range(inputs // K):
        sums = tl.dot(tl.load(x_tile), tl.load(w_tile), sums, out_dtype=sums.dtype)
        x_tile += K
        w_tile += K
    return to_int32(sums, False), row[:, None] * outputs + column[None, :]


@triton.jit
def look_up(table: tl.tensor, sums: tl.tensor, shift: tl.tensor) -> tl.tensor:
    """Requantizes. A gather reads the table from shared memory, with no 64-bit addresses."""
    index = tl.reshape(sums >> shift & 255, (sums.numel,))
    return tl.reshape(tl.gather(tl.load(table + tl.arange(0, 256)), index, 0), sums.shape)


@triton.jit
def fused(
    x: tl.tensor,
    w: tl.tensor,
    table: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    outputs: tl.tensor,
    inputs: tl.tensor,
    shift: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
) -> None:
    """A layer from bytes to bytes: its sums never leave the multiprocessor."""
    sums, place = tile_sums(x, w, rows, outputs, inputs, M, N, K)
    tl.store(out + place, look_up(table, sums, shift))


@triton.jit
def fused_tma(
    x: tl.tensor,
    w: tl.tensor,
    table: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    outputs: tl.tensor,
    inputs: tl.tensor,
    shift: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    RETYPED: tl.constexpr,
    SPECIALIZED: tl.constexpr,
) -> None:
    """`fused` in blocks that stay resident, and whose operands the bulk copy engine fetches.

    `SPECIALIZED` has Triton give copies, products and look-ups warps of their own, which it can do
    only for tensor cores that keep their sums outside the registers.
    """
    x_tiles = tl.make_tensor_descriptor(x, [rows, inputs], [inputs, 1], [M, K])
    w_tiles = tl.make_tensor_descriptor(w, [outputs, inputs], [inputs, 1], [N, K])
    tiles = (rows // M) * (outputs // N)
    first, stride = tl.program_id(0), tl.num_programs(0)
    for tile in tl.range(first, tiles, stride, flatten=True, warp_specialize=SPECIALIZED):
        tile_row, tile_column = locate(tile, rows // M, outputs // N)
        sums = no_sums(x, M, N)
        for step in range(inputs // K):
            x_tile = x_tiles.load([tile_row * M, step * K])
            w_tile = w_tiles.load([tile_column * N, step * K])
            sums = tl.dot(x_tile, w_tile.T, sums, out_dtype=sums.dtype)
        row = tile_row * M + tl.arange(0, M)
        column = tile_column * N + tl.arange(0, N)
        operands = look_up(table, to_int32(sums, RETYPED), shift)
        tl.store(out + row[:, None] * outputs + column[None, :], operands)


@triton.jit
def product(
    x: tl.tensor,
    w: tl.tensor,
    sums: tl.tensor,
    rows: tl.tensor,
    outputs: tl.tensor,
    inputs: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
) -> None:
    """The last layer, whose sums are hashed whole."""
    tile, place = tile_sums(x, w, rows, outputs, inputs, M, N, K)
    tl.store(sums + place, tile)


@triton.jit
def naive(
    x: tl.tensor,
    w: tl.tensor,
    sums: tl.tensor,
    rows: tl.tensor,
    outputs: tl.tensor,
    inputs: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
) -> None:
    """`product` in plain integer arithmetic, reading the operands four to a word."""
    tile_row, tile_column = locate(tl.program_id(0), rows // M, outputs // N)
    row = tile_row * M + tl.arange(0, M)
    column = tile_column * N + tl.arange(0, N)
    words = inputs // K
    tile = tl.zeros((M, N), tl.int32)
    for word in range(words):
        x_word = tl.load(x + row[:, None] * words + word)
        w_word = tl.load(w + column[None, :] * words + word)
        for byte in tl.static_range(K):
            tile += (x_word << (24 - 8 * byte) >> 24) * (w_word << (24 - 8 * byte) >> 24)
    tl.store(sums + row[:, None] * outputs + column[None, :], tile)


@triton.jit
def as_integers(words: tl.tensor, floats: tl.tensor) -> tl.tensor:
    """Sums as int32, from words that hold FP32 if `floats` is set and int32 if not."""
    return tl.where(floats != 0, words.to(tl.float32, bitcast=True).to(tl.int32), words)


@triton.jit
def requant(
    sums: tl.tensor,
    table: tl.tensor,
    out: tl.tensor,
    shift: tl.tensor,
    floats: tl.tensor,
    M: tl.constexpr,
) -> None:
    """Turns `M` stored sums into the next layer's operands."""
    place = tl.program_id(0) * M + tl.arange(0, M)
    tl.store(out + place, look_up(table, as_integers(tl.load(sums + place), floats), shift))
