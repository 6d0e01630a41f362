"""Compiles every kernel for every target into `built/`, with no GPU.

Each target gets `ARCH.zlib`, its kernels' images joined and compressed, and `ARCH.json`, which
says where each image is and how to launch it. One that the emulator runs also gets
`ARCH.ptx.zlib`: the PTX from which the images were assembled, with a zero byte between kernels.
"""

import argparse
import json
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import audit
import compiler
from catalogue import FUNCTIONS, KIB, TARGETS, Kernel, Target

BUILT = Path(__file__).parent / "built"

# Triton appends these to every entry point.
HIDDEN_PARAMETERS = {"scratch": "*u8", "profile_scratch": "*u8"}


@dataclass(frozen=True)
class Built:
    """One kernel, compiled and audited."""

    image: bytes
    ptx: str
    entry: dict[str, Any]
    faults: list[str]


def blocks_that_fit(target: Target, facts: audit.Facts, threads: int) -> int:
    """How many blocks one multiprocessor's registers and shared memory hold at once."""
    # NVIDIA sets 1 KiB aside for each block. Both vendors give registers out by the eight.
    reserved, registers = (0, 128 * KIB) if target.is_amd else (KIB, 64 * KIB)
    by_memory = (target.shared_limit + reserved) // max(facts.shared_bytes + reserved, 1)
    return min(by_memory, registers // (-(-facts.registers // 8) * 8 * threads))


def build_kernel(target: Target, kernel: Kernel) -> Built:
    compiled = compiler.compile_kernel(target, kernel)
    facts, function = audit.read_facts(target, compiled), FUNCTIONS[kernel.function]
    parameters = function.parameters | HIDDEN_PARAMETERS
    threads = compiled.metadata.num_warps * compiled.metadata.target.warp_size
    entry = {
        "function": compiled.metadata.name,
        "shape": kernel.shape if kernel in target.shapes else None,
        "tile": (kernel.tile + (1, 1))[:3],
        "depth": kernel.depth,
        "fp8": kernel.fp8,
        "sum_bits": kernel.sum_bits,
        "permuted": function.permuted,
        "resident": function.resident,
        "cluster": kernel.cluster,
        "per_multiprocessor": blocks_that_fit(target, facts, threads),
        "threads": threads,
        "shared_bytes": facts.shared_bytes,
        "scratch_bytes": getattr(compiled.metadata, "global_scratch_size", 0) or 0,
        "parameters": " ".join(f"{name}:{kind}" for name, kind in parameters.items()),
        "registers": facts.registers,
        "tensor_instructions": facts.tensor_instructions,
    }
    image = compiled.asm["hsaco" if target.is_amd else "cubin"]
    return Built(image, facts.ptx, entry, audit.faults(target, kernel, facts, parameters))


def files(target: Target, kernels: list[Built]) -> dict[str, bytes]:
    """The contents of a target's files, before compression."""
    images, lines = b"", []
    for kernel in kernels:
        place = {"offset": len(images), "length": len(kernel.image)}
        lines.append(json.dumps(kernel.entry | place))
        images += kernel.image
    contents = {"json": ("[\n" + ",\n".join(lines) + "\n]\n").encode(), "zlib": images}
    if target.emulated:
        contents["ptx.zlib"] = "\0".join(kernel.ptx for kernel in kernels).encode()
    return {f"{target.arch}.{ending}": content for ending, content in contents.items()}


def is_current(file: Path, content: bytes) -> bool:
    """Compares what was compressed, as zlib's output depends on its version."""
    unpack = zlib.decompress if file.suffix == ".zlib" else bytes
    return file.exists() and unpack(file.read_bytes()) == content


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail on a difference; write nothing")
    parser.add_argument("--only", choices=[target.arch for target in TARGETS], action="append")
    args = parser.parse_args()
    targets = [target for target in TARGETS if not args.only or target.arch in args.only]
    faults = []
    with ProcessPoolExecutor() as pool:
        pending = [
            [pool.submit(build_kernel, target, kernel) for kernel in target.kernels]
            for target in targets
        ]
        for target, futures in zip(targets, pending):
            kernels = [future.result() for future in futures]
            faults += [fault for kernel in kernels for fault in kernel.faults]
            if len({kernel.image for kernel in kernels}) < len(kernels):
                faults.append(f"two kernels of {target.arch} are the same")
            for name, content in files(target, kernels).items():
                file = BUILT / name
                if is_current(file, content):
                    continue
                if args.check:
                    faults.append(f"built/{name} is not what the sources compile to: rebuild it")
                else:
                    is_packed = file.suffix == ".zlib"
                    file.write_bytes(zlib.compress(content, 9) if is_packed else content)
            print(f"{target.arch}: {len(kernels)} kernels", flush=True)
    for fault in faults:
        print(f"error: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
