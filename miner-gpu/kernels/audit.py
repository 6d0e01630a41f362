"""Reads facts off a compiled kernel, and holds it to what is expected of it."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import triton

from catalogue import TENSOR_CORE_FUNCTIONS, Kernel, Target

NVIDIA_TOOLS = Path(triton.__file__).parent / "backends/nvidia/bin"
ANY_TENSOR_INSTRUCTION = r"\b(?:[A-Z]*MMA[.\w]*|v_mfma\w+)"


@dataclass(frozen=True)
class Facts:
    """What the machine code, rather than the source, says."""

    parameter_sizes: list[int]
    registers: int
    spilled_bytes: int
    tensor_instructions: list[str]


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
        usage, sass = (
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
        tensor_instructions=tensor_instructions(sass),
    )


def amd_facts(compiled: Any) -> Facts:
    assembly = compiled.asm["amdgcn"]
    arguments = re.findall(r"\.size:\s+(\d+)\s+\.value_kind:\s+(\w+)", assembly)
    return Facts(
        parameter_sizes=[int(size) for size, kind in arguments if not kind.startswith("hidden")],
        registers=number(r"\.vgpr_count:\s+(\d+)", assembly),
        spilled_bytes=number(r"\.private_segment_fixed_size:\s+(\d+)", assembly),
        tensor_instructions=tensor_instructions(assembly),
    )


def faults(target: Target, kernel: Kernel, entry: dict[str, Any], facts: Facts) -> list[str]:
    """What is wrong with a kernel, given its entry in the manifest."""
    found = []
    expected = [re.match(target.tensor_instruction, used) for used in facts.tensor_instructions]
    if kernel.function in TENSOR_CORE_FUNCTIONS:
        if not expected or not all(expected):
            found.append(f"uses {facts.tensor_instructions}, not {target.tensor_instruction}")
    elif expected:
        found.append(f"uses tensor cores: {facts.tensor_instructions}")
    if facts.spilled_bytes:
        found.append(f"spills {facts.spilled_bytes} bytes")
    if entry["shared_bytes"] > target.shared_limit:
        found.append(f"needs {entry['shared_bytes']} bytes of shared memory")
    sizes = [8 if ":*" in parameter else 4 for parameter in entry["parameters"].split()]
    if sizes != facts.parameter_sizes:
        found.append(f"takes parameters of {facts.parameter_sizes} bytes, not {sizes}")
    return [f"{target.arch} {kernel.name} {fault}" for fault in found]
