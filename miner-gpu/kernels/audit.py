"""Reads facts off a compiled kernel, and holds it to what is expected of it."""

import math
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import amdgcn
import sass
from catalogue import Kernel, Target
from compiler import NVIDIA_TOOLS

ANY_TENSOR_INSTRUCTION = r"\b(?:[A-Z]*MMA[.\w]*|v_mfma\w+|v_wmma\w+)"

# The `ptxas` of CUDA 12.9.86 makes wrong machine code of these.
MISCOMPILED = {
    "add.s16x2": r"\badd\.[su]16x2\b",
    "wgmma with an operand in registers": r"wgmma\.mma_async\S*\s+\{[^}]*\}\s*,\s*\{",
}

# This many `mma.sync` outlast a load from shared memory. Each takes 16 cycles or more, and each of
# Turing's 4.
READY_PRODUCTS = 8
READY_TURING_PRODUCTS = 16

# LLVM translates these for any AMD chip. Another may have an operand that one generation alone
# reads as it was meant, such as the counters of a wait.
PORTABLE_INTRINSIC = r"(workgroup\.id\.x|workitem\.id\.x|s\.barrier|readfirstlane\.i32)$"

# Hidden arguments of AMD's that need nothing of the runtime but the launch's own numbers.
HARMLESS_ARGUMENT = r"hidden_(block_count|group_size|remainder|global_offset|grid_dims|dynamic_lds)"


@dataclass(frozen=True)
class Facts:
    """What the compiled code, rather than the source, says."""

    parameter_sizes: list[int]
    registers: int
    spilled_bytes: int
    shared_bytes: int
    tensor_instructions: list[str]
    # NVIDIA's.
    ptx: str = ""
    code: tuple[sass.Instruction, ...] = ()
    # AMD's.
    hidden_arguments: tuple[str, ...] = ()
    ir: str = ""
    assembly: str = ""


def number(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    if not found:
        raise ValueError(f"the compiler's output has nothing like {pattern!r}")
    return int(found[1])


def tensor_instructions(assembly: str) -> list[str]:
    # `HFMA2.MMA` is how the assembler writes a constant into a register.
    found = re.findall(ANY_TENSOR_INSTRUCTION, assembly.replace("HFMA2.MMA", ""))
    return sorted(set(found))


def nvidia_facts(compiled: Any) -> Facts:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(compiled.asm["cubin"])
        cubin.flush()
        usage, listing = (
            subprocess.run(command, check=True, capture_output=True, text=True).stdout
            for command in (
                [str(NVIDIA_TOOLS / "cuobjdump"), "--dump-resource-usage", cubin.name],
                [str(NVIDIA_TOOLS / "nvdisasm"), "--print-code", cubin.name],
            )
        )
    entry = compiled.asm["ptx"].split(".entry", 1)[1].split(")", 1)[0]
    return Facts(
        parameter_sizes=[int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", entry)],
        registers=number(r"REG:(\d+)", usage),
        spilled_bytes=number(r"STACK:(\d+)", usage) + number(r"LOCAL:(\d+)", usage),
        shared_bytes=compiled.metadata.shared,
        tensor_instructions=tensor_instructions(listing),
        ptx=compiled.asm["ptx"],
        code=tuple(sass.parse(listing)),
    )


def amd_facts(compiled: Any) -> Facts:
    assembly = compiled.asm["amdgcn"]
    arguments = re.findall(r"\.size:\s+(\d+)\s+\.value_kind:\s+(\w+)", assembly)
    return Facts(
        parameter_sizes=[int(size) for size, kind in arguments if not kind.startswith("hidden")],
        registers=number(r"\.vgpr_count:\s+(\d+)", assembly),
        spilled_bytes=number(r"\.private_segment_fixed_size:\s+(\d+)", assembly),
        shared_bytes=compiled.metadata.shared,
        tensor_instructions=tensor_instructions(assembly),
        hidden_arguments=tuple(kind for _, kind in arguments if kind.startswith("hidden")),
        ir=compiled.asm["llir"],
        assembly=assembly,
    )


def read_facts(target: Target, compiled: Any) -> Facts:
    return amd_facts(compiled) if target.is_amd else nvidia_facts(compiled)


def instruction_faults(target: Target, kernel: Kernel, facts: Facts) -> list[str]:
    """Whether it multiplies with what it should, and has nothing that is known to go wrong."""
    found = [f"has {name}" for name, form in MISCOMPILED.items() if re.search(form, facts.ptx)]
    used = facts.tensor_instructions
    due = target.fp8_instruction if kernel.fp8 else target.int8_instruction
    if not kernel.multiplies_on_tensor_cores:
        if used:
            found.append(f"uses tensor cores: {used}")
    elif not used or not all(due and re.match(due, name) for name in used):
        found.append(f"uses {used}, not {due}")
    return found


def hopper_faults(facts: Facts) -> list[str]:
    """Whether its products are 256 wide and never all waited for between steps."""
    found = []
    if facts.tensor_instructions != ["IGMMA.64x256x32.S8.S8"]:
        found.append(f"has products that are not 256 wide: {facts.tensor_instructions}")
    if sass.groups_left_in_flight(list(facts.code)) < 1:
        found.append("leaves no group of products in flight")
    return found


def ring_faults(target: Target, kernel: Kernel, facts: Facts) -> list[str]:
    """Whether it has one barrier a step, behind which products are waiting with their fragments."""
    loop = sass.main_loop(list(facts.code))
    multiplications = sum(math.prod(step.size) for step in loop if step.is_product)
    steps = multiplications * kernel.warps // math.prod(kernel.tile)
    ready = sass.products_ready_at_barriers(loop)
    enough = READY_TURING_PRODUCTS if target.arch == "sm_75" else READY_PRODUCTS
    found = []
    if len(ready) != steps or steps == 0:
        found.append(f"has {len(ready)} barriers in {steps} steps")
    if min(ready, default=0) < enough:
        found.append(f"waits for fragments: {ready} products are ready at its barriers")
    return found


def amd_faults(target: Target, facts: Facts) -> list[str]:
    """Whether its waves are as wide as the host launches them, and its WMMA operands signed."""
    found = []
    width = number(r"\.wavefront_size:\s+(\d+)", facts.assembly)
    if width != target.warp_size:
        found.append(f"has waves of {width} threads, not {target.warp_size}")
    # One opcode serves both kinds of byte. These two bits say that both factors are signed.
    products = re.findall(r"v_wmma_\w+_iu8.*", facts.assembly)
    if not all("neg_lo:[1,1,0]" in product for product in products):
        found.append("multiplies unsigned bytes")
    return found


def borrowed_ir_faults(facts: Facts) -> list[str]:
    """Whether LLVM IR that was written for one generation means the same on another."""
    intrinsics = sorted(set(re.findall(r"@llvm\.amdgcn\.([\w.]+)", facts.ir)))
    unportable = [name for name in intrinsics if not re.match(PORTABLE_INTRINSIC, name)]
    if re.search(r"\bcall\b.* asm ", facts.ir):
        unportable.append("inline assembly")
    return [f"has {name}, which was written for another generation" for name in unportable]


def chip_faults(family_image: bytes, chip_image: bytes) -> list[str]:
    """Whether a chip's image has the very code and kernel descriptor of its family's."""
    family = amdgcn.sections(family_image)
    chip = amdgcn.sections(chip_image)
    differing = [name for name in (".text", ".rodata") if chip[name] != family[name]]
    return [f"differs from its family's in {name}" for name in differing]


def ptx_faults(ptx: str, arch: str) -> list[str]:
    """Whether a driver can compile PTX for a card without spills, by the assembler's showing."""
    # Cards after sm_100 have drivers of CUDA 13, which dropped those before sm_75.
    assembler = "ptxas-blackwell" if int(arch.removeprefix("sm_")) > 100 else "ptxas"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [str(NVIDIA_TOOLS / assembler), "--verbose", f"--gpu-name={arch}", "kernel.ptx"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode != 0:
        return [f"does not assemble for {arch}: {result.stderr.splitlines()[0]}"]
    spilled = number(r"(\d+) bytes stack frame", result.stderr)
    return [f"spills {spilled} bytes on {arch}"] if spilled else []


def resource_faults(target: Target, facts: Facts, parameters: dict[str, str]) -> list[str]:
    """Whether it fits the card, and takes what the host will give it and nothing more."""
    found = []
    if facts.spilled_bytes:
        found.append(f"spills {facts.spilled_bytes} bytes")
    if facts.shared_bytes > target.shared_limit:
        found.append(f"needs {facts.shared_bytes} bytes of shared memory")
    sizes = [8 if kind.startswith("*") else 4 for kind in parameters.values()]
    if sizes != facts.parameter_sizes:
        found.append(f"takes parameters of {facts.parameter_sizes} bytes, not {sizes}")
    hidden = facts.hidden_arguments
    return found + [f"asks for {kind}" for kind in hidden if not re.match(HARMLESS_ARGUMENT, kind)]


def faults(target: Target, kernel: Kernel, facts: Facts, parameters: dict[str, str]) -> list[str]:
    """All that is wrong with a kernel, which the host will call with these parameters."""
    found = instruction_faults(target, kernel, facts) + resource_faults(target, facts, parameters)
    if kernel.is_retyped:
        found += hopper_faults(facts)
    if kernel.function == "fused_ring" or "OVERLAP" in kernel.switches:
        found += ring_faults(target, kernel, facts)
    if target.is_amd:
        found += amd_faults(target, facts)
    if target.borrows_ir:
        found += borrowed_ir_faults(facts)
    return found
