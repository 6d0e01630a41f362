"""Changes to the PTX between Triton and the assembler, for what Triton cannot be asked for."""

import re

FP8_PRODUCT = re.compile(r"(wgmma\.mma_async\S+k32)\.f32\.e4m3\.e4m3( [^;]*), 1, 1;")

AMPERE_PRODUCT = re.compile(r"mma\.sync\.aligned\.m16n8k32(\.row\.col\S+\.s8\.s8\.s32) ([^;]*);")

CLUSTER_FENCES = {
    "fence.proxy.async.shared::cluster": "fence.proxy.async.shared::cta",
    "mbarrier.arrive.release.cluster.": "mbarrier.arrive.",
    "try_wait.parity.acquire.cluster.": "try_wait.parity.",
}


# What driver 525, the oldest that the programs accept, can compile.
OLDEST_PTX_VERSION = "8.0"


def replace_all(text: str, old: str, new: str) -> str:
    """`str.replace`, for text that must be there."""
    if old not in text:
        raise ValueError(f"the kernel has no {old}")
    return text.replace(old, new)


def as_int8(ptx: str) -> str:
    """Turns every FP8 `wgmma` into the int8 one of the same shape.

    Triton 3.9 makes int8 products at most 128 wide and waits for each step of them, but makes FP8
    ones 256 wide and overlaps them. The two have the same layouts in shared memory and registers.
    The int8 one lacks the last two operands, which could negate the factors.
    """
    ptx, count = FP8_PRODUCT.subn(r"\1.s32.s8.s8\2;", ptx)
    if count == 0 or "e4m3" in ptx:
        raise ValueError("the kernel's FP8 instructions are not the products that were expected")
    if re.search(r"\b(?:add|sub|mul|fma)[.\w]*\.f32\b", ptx):
        raise ValueError("the kernel does FP32 arithmetic on sums that are integers")
    return ptx


def with_light_fences(ptx: str) -> str:
    """Gives the copiers' meeting before a multicast the scope of a block.

    Triton's has the cluster's scope, which costs two device-wide fences a step. The meeting hands
    over no data, only the news that a stage is free.
    """
    for heavy, light in CLUSTER_FENCES.items():
        ptx = replace_all(ptx, heavy, light)
    return ptx


def as_turing_products(ptx: str) -> str:
    """Turns every int8 `mma.sync` of 16 by 8 by 32, which Turing lacks, into four of 8 by 8 by 16.

    The large one's registers are those of the small ones, side by side. Register `2k + h` of `x`
    holds half `k` of the terms for half `h` of the rows, and register `k` of `w` the same terms.
    """

    def four_products(found: re.Match[str]) -> str:
        vectors = re.findall(r"\{([^}]*)\}", found[2])
        sums, x, w, addends = (vector.replace(",", " ").split() for vector in vectors)
        if sums != addends:
            raise ValueError(f"a product does not add to its own sums: {found[0]}")
        lines = []
        for terms in range(2):
            for rows in range(2):
                pair = f"{{ {sums[2 * rows]}, {sums[2 * rows + 1]} }}"
                factors = f"{{ {x[2 * terms + rows]} }}, {{ {w[terms]} }}"
                lines.append(f"mma.sync.aligned.m8n8k16{found[1]} {pair}, {factors}, {pair};")
        return "\n\t".join(lines)

    ptx, count = AMPERE_PRODUCT.subn(four_products, ptx)
    if count == 0:
        raise ValueError("the kernel has no product of 16 by 8 by 32")
    return ptx


def for_the_driver(ptx: str, virtual_arch: str) -> str:
    """PTX that any driver may compile for any card from `virtual_arch`, such as `compute_80`, on.

    The assembler refuses it if it has an instruction that is newer than it claims to be.
    """
    arch = virtual_arch.replace("compute_", "sm_")
    ptx = re.sub(r"^\.version .*", f".version {OLDEST_PTX_VERSION}", ptx, flags=re.MULTILINE)
    ptx = re.sub(r"^\.target .*", f".target {arch}", ptx, flags=re.MULTILINE)
    # This scope and ordering are the defaults, and cannot be spelled out before sm_70.
    return ptx.replace("atom.global.gpu.relaxed.", "atom.global.")
