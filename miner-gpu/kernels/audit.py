"""Reads facts off a compiled kernel, and holds it to what is expected of it."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from typing import Any

import sass
from catalogue import Kernel, Target
from compiler import NVIDIA_TOOLS

ANY_TENSOR_INSTRUCTION = r"\b(?:[A-Z]*MMA[.\w]*|v_mfma\w+)"

# The `ptxas` of CUDA 12.9.86 makes wrong machine code of these.
MISCOMPILED = {
    "add.s16x2": r"\badd\.[su]16x2\b",
    "wgmma with an operand in registers": r"wgmma\.mma_async\S*\s+\{[^}]*\}\s*,\s*\{",
}

# Each `mma.sync` takes 16 cycles or more, so this many outlast a load from shared memory.
READY_PRODUCTS = 8
MMA_SYNC_TERMS = 16 * 8 * 32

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


def ring_faults(kernel: Kernel, facts: Facts) -> list[str]:
    """Whether it has one barrier a step, behind which products are waiting with their fragments."""
    loop = sass.main_loop(list(facts.code))
    m, n, k = kernel.tile
    steps = sum(step.is_product for step in loop) * MMA_SYNC_TERMS * kernel.warps // (m * n * k)
    ready = sass.products_ready_at_barriers(loop)
    found = []
    if len(ready) != steps or steps == 0:
        found.append(f"has {len(ready)} barriers in {steps} steps")
    if min(ready, default=0) < READY_PRODUCTS:
        found.append(f"waits for fragments: {ready} products are ready at its barriers")
    return found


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
    if kernel.function == "fused_ring":
        found += ring_faults(kernel, facts)
    return [f"{target.arch} {kernel.name} {fault}" for fault in found]
