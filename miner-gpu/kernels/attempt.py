"""The two ends of an attempt: its inputs, and its digest. One thread does one attempt.

`batch` is twenty little-endian words: the challenge, the target, the first nonce, how many rows
count, and whether to report them all. Row `r` has the nonce `first + offsets[r]`. `winners` is a
count, then nine words a winner: its row and its digest.
"""

import struct

import triton
import triton.language as tl

from gemm import as_integers
from primitives import keccak, sha_block, sha_start, swap_bytes

TARGET = tl.constexpr(8)
FIRST_NONCE = tl.constexpr(16)
COUNT = tl.constexpr(18)
REPORT_ALL = tl.constexpr(19)
WINNER_WORDS = tl.constexpr(9)

# Every profile has 64 inputs: sixteen words.
INPUT_WORDS = tl.constexpr(16)

ID_TAG = tl.constexpr(struct.unpack(">4I", b"ZFX-attempt-v0.1"))
INPUT_TAG = tl.constexpr(struct.unpack("<2Q", b"ZFX-FP8C-X0-v0.1"))
# With one byte in front of this tag, everything after it falls on a word.
RESULT_TAG = tl.constexpr(struct.unpack("<4I", b"\0ZFX-result-v0.1"))


@triton.jit
def challenge_and_nonce(batch: tl.tensor, offsets: tl.tensor, row: tl.tensor) -> tl.tuple:
    """Ten little-endian words for each row."""
    low, high = tl.load(batch + FIRST_NONCE), tl.load(batch + FIRST_NONCE + 1)
    nonce = (high.to(tl.uint64) << 32 | low.to(tl.uint64)) + tl.load(offsets + row)
    words: tl.tuple = ()
    for i in tl.static_range(8):
        words = words + (tl.zeros(row.shape, tl.uint32) + tl.load(batch + i),)
    return words + (nonce.to(tl.uint32), (nonce >> 32).to(tl.uint32))


@triton.jit
def inputs(
    batch: tl.tensor,
    offsets: tl.tensor,
    codes: tl.tensor,
    x: tl.tensor,
    winners: tl.tensor,
    M: tl.constexpr,
) -> None:
    """Fills `x`, four operands a word, and empties `winners`. `codes` holds the 32 operands."""
    row = tl.program_id(0) * M + tl.arange(0, M)
    tl.store(winners + row, 0, mask=row == 0)
    zero = tl.zeros((M,), tl.uint32)

    # The attempt's id hashes 56 bytes, which leaves the length to a second block.
    suffix = challenge_and_nonce(batch, offsets, row)
    block: tl.tuple = ()
    for i in tl.static_range(4):
        block = block + (zero + ID_TAG[i],)
    for i in tl.static_range(10):
        block = block + (swap_bytes(suffix[i]),)
    state = sha_block(sha_start(zero), block + (zero + 0x80000000, zero))
    state = sha_block(state, (zero,) * 15 + (zero + 56 * 8,))

    # SHAKE256 of 48 bytes: one block of 17 lanes in, and part of one out.
    blank = zero.to(tl.uint64)
    lanes: tl.tuple = (blank + INPUT_TAG[0], blank + INPUT_TAG[1])
    for i in tl.static_range(4):
        low, high = swap_bytes(state[2 * i]), swap_bytes(state[2 * i + 1])
        lanes = lanes + (high.to(tl.uint64) << 32 | low.to(tl.uint64),)
    lanes = keccak(lanes + (blank + 0x1F,) + (blank,) * 9 + (blank + (1 << 63),) + (blank,) * 8)

    for i in tl.static_range(INPUT_WORDS):
        word = zero
        for byte in tl.static_range(4):
            operand = (lanes[i // 2] >> (32 * (i % 2) + 8 * byte) & 31).to(tl.int32)
            word |= tl.load(codes + operand).to(tl.uint32) << 8 * byte
        tl.store(x + row * INPUT_WORDS + i, word)


@triton.jit
def digests(
    batch: tl.tensor,
    offsets: tl.tensor,
    sums: tl.tensor,
    winners: tl.tensor,
    outputs: tl.tensor,
    floats: tl.tensor,
    M: tl.constexpr,
) -> None:
    """Hashes each row's `outputs` sums, a multiple of 16, and appends the winners."""
    row = tl.program_id(0) * M + tl.arange(0, M)
    zero = tl.zeros((M,), tl.uint32)

    # `words` runs one byte ahead of the message. Fourteen come before the sums, so every block
    # ends two words and a byte into sixteen sums; in the last, the padding takes their place.
    carried: tl.tuple = ()
    for i in tl.static_range(4):
        carried = carried + (zero + RESULT_TAG[i],)
    carried = carried + challenge_and_nonce(batch, offsets, row)
    state = sha_start(zero)
    for start in range(0, outputs + 1, 16):
        more = zero.to(tl.int32) + start < outputs
        words = carried
        for i in tl.static_range(16):
            stored = tl.load(sums + row * outputs + start + i, mask=more, other=0)
            value = as_integers(stored, floats).to(tl.uint32, bitcast=True)
            words = words + (tl.where(more, value, zero + 0x80) if i == 0 else value,)
        block: tl.tuple = ()
        for i in tl.static_range(15):
            block = block + (swap_bytes(words[i] >> 8 | words[i + 1] << 24),)
        bits = zero + ((55 + 4 * outputs) * 8).to(tl.uint32)
        end = tl.where(more, swap_bytes(words[15] >> 8 | words[16] << 24), bits)
        state = sha_block(state, block + (end,))
        carried = words[16:]

    below = zero != 0
    for i in tl.static_range(8):
        target = swap_bytes(tl.load(batch + TARGET + 7 - i))
        below = (state[7 - i] < target) | (state[7 - i] == target) & below
    counts = row < tl.load(batch + COUNT).to(tl.int32)
    wins = counts & (below | (zero != tl.load(batch + REPORT_ALL)))
    slot = tl.atomic_add(winners + zero.to(tl.int32), zero + 1, mask=wins, sem="relaxed")
    record = winners + 1 + slot.to(tl.int32) * WINNER_WORDS
    tl.store(record, row.to(tl.uint32), mask=wins)
    for i in tl.static_range(8):
        tl.store(record + 1 + i, swap_bytes(state[i]), mask=wins)
