"""Compiles every kernel for every target into `built/`, with no GPU.

Each bundle gets `NAME.zlib`, its kernels' images joined and compressed, and `NAME.json`, which
says where each image is and how to launch it. An image is a cubin, an AMD code object, or PTX that
ends in a zero byte. Cubins that the emulator runs also get `NAME.ptx.zlib`: the PTX from which they
were assembled, with a zero byte between kernels.
"""

import argparse
import json
import math
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import amdgcn
import audit
import compiler
import rewrite
from catalogue import FUNCTIONS, Bundle, Kernel, Multiprocessor, Target
from targets import TARGETS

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


def blocks_that_fit(multiprocessor: Multiprocessor, facts: audit.Facts, threads: int) -> int:
    """How many blocks one multiprocessor's registers and shared memory hold at once."""
    shared_bytes = max(facts.shared_bytes + multiprocessor.reserved_bytes, 1)
    granule = multiprocessor.register_granule
    registers = math.ceil(facts.registers / granule) * granule * threads
    return min(multiprocessor.shared_bytes // shared_bytes, multiprocessor.registers // registers)


def image_for(target: Target, bundle: Bundle, compiled: Any) -> tuple[bytes, list[str]]:
    """What a bundle's cards load of a compiled kernel, and the faults that only that has."""
    if bundle.ptx_for:
        ptx = rewrite.for_the_driver(compiled.asm["ptx"], bundle.name)
        faults = [fault for arch in bundle.ptx_for for fault in audit.ptx_faults(ptx, arch)]
        return ptx.encode() + b"\0", faults
    if target.is_generic:
        assembly = amdgcn.assembly_for(compiled.asm["amdgcn"], target.arch, bundle.name)
        image = amdgcn.assemble(assembly, bundle.name)
        return image, audit.chip_faults(compiled.asm["hsaco"], image)
    return compiled.asm["hsaco" if target.is_amd else "cubin"], []


def build_kernel(target: Target, kernel: Kernel) -> dict[Bundle, Built]:
    """A kernel for each of its target's bundles that has it."""
    compiled = compiler.compile_kernel(target, kernel)
    facts, function = audit.read_facts(target, compiled), FUNCTIONS[kernel.function]
    parameters = function.parameters | HIDDEN_PARAMETERS
    threads = compiled.metadata.num_warps * target.warp_size
    common_faults = audit.faults(target, kernel, facts, parameters)

    def build_for(bundle: Bundle) -> Built:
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
            "per_multiprocessor": blocks_that_fit(bundle.multiprocessor, facts, threads),
            "threads": threads,
            "shared_bytes": facts.shared_bytes,
            "scratch_bytes": getattr(compiled.metadata, "global_scratch_size", 0) or 0,
            "parameters": " ".join(f"{name}:{kind}" for name, kind in parameters.items()),
            "registers": facts.registers,
            "tensor_instructions": facts.tensor_instructions,
        }
        image, own_faults = image_for(target, bundle, compiled)
        faults = common_faults + own_faults
        if entry["per_multiprocessor"] == 0:
            faults.append("does not fit a multiprocessor")
        named = [f"{bundle.name} {kernel.name} {fault}" for fault in faults]
        return Built(image, facts.ptx, entry, named)

    return {bundle: build_for(bundle) for bundle in target.bundles if bundle.has(kernel)}


def files(target: Target, bundle: Bundle, kernels: list[Built]) -> dict[str, bytes]:
    """The contents of a bundle's files, before compression."""
    images, lines = b"", []
    for kernel in kernels:
        place = {"offset": len(images), "length": len(kernel.image)}
        lines.append(json.dumps(kernel.entry | place))
        images += kernel.image
    contents = {"json": ("[\n" + ",\n".join(lines) + "\n]\n").encode(), "zlib": images}
    if target.emulated and not bundle.ptx_for:
        contents["ptx.zlib"] = "\0".join(kernel.ptx for kernel in kernels).encode()
    return {f"{bundle.name}.{ending}": content for ending, content in contents.items()}


def is_current(file: Path, content: bytes) -> bool:
    """Compares what was compressed, as zlib's output depends on its version."""
    unpack = zlib.decompress if file.suffix == ".zlib" else bytes
    return file.exists() and unpack(file.read_bytes()) == content


def finish(target: Target, bundle: Bundle, kernels: list[Built], check: bool) -> list[str]:
    """Writes a bundle's files, or with `check` compares them, and returns all its faults."""
    faults = [fault for kernel in kernels for fault in kernel.faults]
    if len({kernel.image for kernel in kernels}) < len(kernels):
        faults.append(f"two kernels of {bundle.name} are the same")
    for name, content in files(target, bundle, kernels).items():
        file = BUILT / name
        if is_current(file, content):
            continue
        if check:
            faults.append(f"built/{name} is not what the sources compile to: rebuild it")
        else:
            is_packed = file.suffix == ".zlib"
            file.write_bytes(zlib.compress(content, 9) if is_packed else content)
    return faults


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
            results = [future.result() for future in futures]
            for bundle in target.bundles:
                kernels = [result[bundle] for result in results if bundle in result]
                faults += finish(target, bundle, kernels, args.check)
            names = " ".join(bundle.name for bundle in target.bundles)
            print(f"{target.arch}: {len(results)} kernels, for {names}", flush=True)
    for fault in faults:
        print(f"error: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
