"""SHA-256 and Keccak-f[1600], one hash a thread, on tuples of words that stay in registers."""

from math import isqrt

import triton
import triton.language as tl

PRIMES = [n for n in range(2, 312) if all(n % d for d in range(2, isqrt(n) + 1))]


def fraction_of_root(n: int, degree: int) -> int:
    """The first 32 bits after the point of a root of `n`."""
    root = 0
    for bit in reversed(range(40)):
        if (root | 1 << bit) ** degree <= n << 32 * degree:
            root |= 1 << bit
    return root & 0xFFFFFFFF


def keccak_moves() -> tuple[tuple[int, int], ...]:
    """For each lane after the rho and pi steps: the lane that it comes from, and its rotation."""
    moves = {0: (0, 0)}
    x, y = 1, 0
    for step in range(24):
        source = x + 5 * y
        x, y = y, (2 * x + 3 * y) % 5
        moves[x + 5 * y] = source, (step + 1) * (step + 2) // 2 % 64
    return tuple(moves[lane] for lane in range(25))


SHA_START = tl.constexpr(tuple(fraction_of_root(prime, 2) for prime in PRIMES[:8]))
SHA_ROUNDS = tl.constexpr(tuple(fraction_of_root(prime, 3) for prime in PRIMES))
SOURCES = tl.constexpr(tuple(source for source, _ in keccak_moves()))
TURNS = tl.constexpr(tuple(turn for _, turn in keccak_moves()))


@triton.jit
def swap_bytes(word: tl.tensor) -> tl.tensor:
    """A uint32 in the other byte order."""
    return word << 24 | (word & 0xFF00) << 8 | word >> 8 & 0xFF00 | word >> 24


@triton.jit
def sha_start(zero: tl.tensor) -> tl.tuple:
    """The state before the first block, in the shape of `zero`."""
    state: tl.tuple = ()
    for i in tl.static_range(8):
        state = state + (zero + SHA_START[i],)
    return state


@triton.jit
def sha_block(state: tl.tuple, w: tl.tuple) -> tl.tuple:
    """The state after sixteen more big-endian words."""
    a, b, c, d, e, f, g, h = state
    for i in tl.static_range(64):
        big_e = (e >> 6 | e << 26) ^ (e >> 11 | e << 21) ^ (e >> 25 | e << 7)
        big_a = (a >> 2 | a << 30) ^ (a >> 13 | a << 19) ^ (a >> 22 | a << 10)
        mixed = h + big_e + (g ^ e & (f ^ g)) + SHA_ROUNDS[i] + w[0]
        majority = a & b | c & (a | b)
        a, b, c, d, e, f, g, h = mixed + big_a + majority, a, b, c, d + mixed, e, f, g
        if i < 48:
            p, q = w[1], w[14]
            small_p = (p >> 7 | p << 25) ^ (p >> 18 | p << 14) ^ p >> 3
            small_q = (q >> 17 | q << 15) ^ (q >> 19 | q << 13) ^ q >> 10
            w = w + (w[0] + small_p + w[9] + small_q,)
        w = w[1:]
    last = (a, b, c, d, e, f, g, h)
    after: tl.tuple = ()
    for i in tl.static_range(8):
        after = after + (state[i] + last[i],)
    return after


@triton.jit
def keccak_round(a: tl.tuple, constant: tl.tensor) -> tl.tuple:
    """One round on 25 uint64 lanes."""
    parity: tl.tuple = ()
    for x in tl.static_range(5):
        parity = parity + (a[x] ^ a[x + 5] ^ a[x + 10] ^ a[x + 15] ^ a[x + 20],)
    theta: tl.tuple = ()
    for x in tl.static_range(5):
        right = parity[(x + 1) % 5]
        theta = theta + (parity[(x + 4) % 5] ^ (right << 1 | right >> 63),)
    b: tl.tuple = (a[0] ^ theta[0],)
    for i in tl.static_range(1, 25):
        lane = a[SOURCES[i]] ^ theta[SOURCES[i] % 5]
        b = b + (lane << TURNS[i] | lane >> (64 - TURNS[i]),)
    after: tl.tuple = ()
    for i in tl.static_range(25):
        first, second = b[i // 5 * 5 + (i + 1) % 5], b[i // 5 * 5 + (i + 2) % 5]
        after = after + (b[i] ^ (first ^ 0xFFFFFFFFFFFFFFFF) & second,)
    return (after[0] ^ constant,) + after[1:]


@triton.jit
def keccak(lanes: tl.tuple) -> tl.tuple:
    """The permutation. The round constants come from their shift register, so it can loop."""
    register = tl.full((), 1, tl.uint64)
    for _ in range(24):
        constant = tl.full((), 0, tl.uint64)
        for j in tl.static_range(7):
            constant |= (register & 1) << ((1 << j) - 1)
            register = register << 1 ^ (register >> 7) * 0x171
        lanes = keccak_round(lanes, constant)
    return lanes
