"""Compiles one kernel for one target, with no GPU."""

import copy
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import triton
from triton._C.libtriton import passes
from triton.backends.amd.compiler import HIPBackend
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource

import amdgcn
from catalogue import FUNCTIONS, Kernel, Target, is_aligned

NVIDIA_TOOLS = Path(triton.__file__).parent / "backends/nvidia/bin"

# What an AMD kernel is given unless it says that it has no use for it. ROCm refuses to make a
# hostcall buffer on a machine without PCIe atomics.
UNUSED_AMD_ARGUMENTS = (
    "hostcall-ptr",
    "heap-ptr",
    "multigrid-sync-arg",
    "default-queue",
    "completion-action",
    "queue-ptr",
)

# These make what is compiled depend on the sources alone.
ENVIRONMENT = {
    "TRITON_DEFAULT_FP_FUSION": "0",
    # Line numbers would bring this checkout's path into the images.
    "TRITON_DISABLE_LINE_INFO": "1",
    # Triton's other assembler is of CUDA 13, whose images a CUDA 12 driver cannot load.
    "TRITON_PTXAS_BLACKWELL_PATH": str(NVIDIA_TOOLS / "ptxas"),
}


def options(target: Target, kernel: Kernel) -> dict[str, Any]:
    common = {"num_warps": kernel.warps, "num_stages": kernel.stages}
    if target.is_amd:
        unused = ",".join(f"amdgpu-no-{argument}" for argument in UNUSED_AMD_ARGUMENTS)
        return common | {"llvm_fn_attrs": unused}
    return common | {"num_ctas": kernel.cluster, "maxnreg": kernel.max_registers}


def patches_for_nvidia(kernel: Kernel) -> list[Any]:
    """Makes Triton assemble the rewritten PTX."""
    make_ptx = CUDABackend.make_ptx

    def make_rewritten_ptx(*arguments: Any) -> str:
        ptx: str = make_ptx(*arguments)
        for change in kernel.rewrites:
            ptx = change(ptx)
        return ptx

    return [mock.patch.object(CUDABackend, "make_ptx", make_rewritten_ptx)]


def patches_for_amd(target: Target) -> list[Any]:
    """Makes Triton generate the target's machine code from the LLVM IR of a chip that it knows."""
    if target.ir_from is None:
        return []
    make_amdgcn = HIPBackend.make_amdgcn

    def make_assembly(ir: str, metadata: Any, options: Any) -> Any:
        retargeted = copy.copy(options)
        # The options are frozen, and their constructor cannot read a family's name.
        object.__setattr__(retargeted, "arch", target.arch)
        return make_amdgcn(amdgcn.ir_for(ir, options.arch, target.arch), metadata, retargeted)

    def make_image(assembly: str, *_: Any) -> bytes:
        return amdgcn.assemble(assembly, target.arch)

    patches: list[Any] = [
        mock.patch.object(HIPBackend, "make_amdgcn", staticmethod(make_assembly)),
        mock.patch.object(HIPBackend, "make_hsaco", staticmethod(make_image)),
    ]
    if target.borrows_ir:
        # A buffer's descriptor is laid out for one generation.
        patches.append(mock.patch.dict(os.environ, AMDGCN_USE_BUFFER_OPS="0"))
    return patches


def compile_kernel(target: Target, kernel: Kernel) -> Any:
    """Triton's compiled kernel, whose PTX or assembly is the one that was assembled."""
    function, parameters = FUNCTIONS[kernel.function].source, target.parameters(kernel)
    if function.arg_names != [*parameters, *kernel.constants]:
        raise ValueError(f"the catalogue misdescribes {kernel.function}{function.arg_names}")
    aligned = {
        (index,): [["tt.divisibility", 16]]
        for index, parameter in enumerate(parameters.items())
        if is_aligned(*parameter)
    }
    signature = parameters | dict.fromkeys(kernel.constants, "constexpr")
    if target.is_amd:
        gpu = GPUTarget("hip", target.ir_from or target.arch, target.warp_size)
        patches = patches_for_amd(target)
    else:
        gpu = GPUTarget("cuda", int(target.arch.removeprefix("sm_")), target.warp_size)
        patches = patches_for_nvidia(kernel)

    with ExitStack() as stack:
        # Each has a cache to itself, which would not tell apart two that differ only by a rewrite.
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(mock.patch.dict(os.environ, ENVIRONMENT, TRITON_CACHE_DIR=cache))
        stack.enter_context(mock.patch.object(function, "repr", lambda _: kernel.entry_point))
        for patch in patches:
            stack.enter_context(patch)
        for name in target.harmful_passes(kernel):
            stack.enter_context(mock.patch.object(passes.ttgpuir, name, lambda _: None))
        source = GluonASTSource if function.is_gluon() else ASTSource
        return triton.compile(
            source(function, signature, kernel.constants, aligned),
            target=gpu,
            options=options(target, kernel),
        )
