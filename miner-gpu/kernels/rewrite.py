"""Changes to the PTX between Triton and the assembler, for what Triton cannot be asked for."""

import re

FP8_PRODUCT = re.compile(r"(wgmma\.mma_async\S+k32)\.f32\.e4m3\.e4m3( [^;]*), 1, 1;")

CLUSTER_FENCES = {
    "fence.proxy.async.shared::cluster": "fence.proxy.async.shared::cta",
    "mbarrier.arrive.release.cluster.": "mbarrier.arrive.",
    "try_wait.parity.acquire.cluster.": "try_wait.parity.",
}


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
        if heavy not in ptx:
            raise ValueError(f"the kernel has no {heavy}")
        ptx = ptx.replace(heavy, light)
    return ptx
