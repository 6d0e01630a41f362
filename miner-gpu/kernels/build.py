"""Compiles every kernel for every target into `built/`, with no GPU.

Each target gets `ARCH.zlib`, its kernels' images joined and compressed, and `ARCH.json`, which
says where each image is and how to launch it.
"""

import argparse
import json
import os
import sys
import tempfile
import zlib
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import triton
from triton._C.libtriton import passes
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import audit
from catalogue import FUNCTIONS, TARGETS, Kernel, Target, is_aligned

BUILT = Path(__file__).parent / "built"

# Triton appends these to every entry point.
HIDDEN_PARAMETERS = {"scratch": "*u8", "profile_scratch": "*u8"}


def compile_kernel(target: Target, kernel: Kernel) -> tuple[bytes, dict[str, Any], list[str]]:
    """A kernel's image, its entry in the manifest, and what is wrong with it."""
    function, parameters = FUNCTIONS[kernel.function]
    if function.arg_names != [*parameters, *kernel.constants]:
        raise ValueError(f"the catalogue misdescribes {kernel.function}{function.arg_names}")
    aligned = {
        (index,): [["tt.divisibility", 16]]
        for index, parameter in enumerate(parameters.items())
        if is_aligned(*parameter)
    }
    signature = parameters | dict.fromkeys(kernel.constants, "constexpr")
    gpu = (
        GPUTarget("hip", target.arch, 64)
        if target.is_amd
        else GPUTarget("cuda", int(target.arch.removeprefix("sm_")), 32)
    )
    with ExitStack() as stack:
        for name in target.harmful_passes(kernel):
            stack.enter_context(mock.patch.object(passes.ttgpuir, name, lambda _: None))
        compiled = triton.compile(
            ASTSource(function, signature, kernel.constants, aligned),
            target=gpu,
            options={"num_warps": kernel.warps, "num_stages": kernel.stages},
        )
    facts = audit.amd_facts(compiled) if target.is_amd else audit.nvidia_facts(compiled)
    metadata = compiled.metadata
    entry = {
        "function": metadata.name,
        "tile": kernel.tile + (1,) * (3 - len(kernel.tile)),
        "threads": metadata.num_warps * gpu.warp_size,
        "shared_bytes": metadata.shared,
        "scratch_bytes": getattr(metadata, "global_scratch_size", 0) or 0,
        "parameters": " ".join(f"{n}:{t}" for n, t in (parameters | HIDDEN_PARAMETERS).items()),
        "registers": facts.registers,
        "tensor_instructions": facts.tensor_instructions,
    }
    image = compiled.asm["hsaco" if target.is_amd else "cubin"]
    return image, entry, audit.faults(target, kernel, entry, facts)


def build(target: Target, check: bool) -> list[str]:
    """Writes a target's files, or compares them with a fresh build. Returns what is wrong."""
    images, lines, faults = b"", [], []
    for kernel in target.kernels:
        image, entry, found = compile_kernel(target, kernel)
        lines.append(json.dumps(entry | {"offset": len(images), "length": len(image)}))
        images += image
        faults += found
    manifest = "[\n" + ",\n".join(lines) + "\n]\n"
    manifest_file, images_file = BUILT / f"{target.arch}.json", BUILT / f"{target.arch}.zlib"
    # Compare the images, as zlib's output depends on its version.
    same = (
        manifest_file.exists()
        and images_file.exists()
        and manifest_file.read_text() == manifest
        and zlib.decompress(images_file.read_bytes()) == images
    )
    if not same and check:
        faults.append(f"built/{target.arch} is not what the sources compile to: rebuild it")
    elif not same:
        manifest_file.write_text(manifest)
        images_file.write_bytes(zlib.compress(images, 9))
    print(f"{target.arch}: {len(lines)} kernels, {len(images)} bytes", flush=True)
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail on a difference; write nothing")
    parser.add_argument("--only", choices=[target.arch for target in TARGETS], action="append")
    args = parser.parse_args()
    targets = [target for target in TARGETS if not args.only or target.arch in args.only]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        os.environ["TRITON_DEFAULT_FP_FUSION"] = "0"
        # Line numbers would bring this checkout's path into the images.
        os.environ["TRITON_DISABLE_LINE_INFO"] = "1"
        # Triton's other assembler is of CUDA 13, whose images a CUDA 12 driver cannot load.
        os.environ["TRITON_PTXAS_BLACKWELL_PATH"] = str(audit.NVIDIA_TOOLS / "ptxas")
        with ProcessPoolExecutor() as pool:
            results = pool.map(build, targets, [args.check] * len(targets))
            faults = [fault for result in results for fault in result]
    for fault in faults:
        print(f"error: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
