"""Machine code for AMD chips other than the one that Triton compiled a kernel for.

LLVM can generate one code for a whole family of chips, with every member's workarounds. Only recent
ROCm loads such a generic object. So its assembly is assembled again under each member's own name,
which takes no time and which every ROCm from 6.0 loads.
"""

import struct
import tempfile
from pathlib import Path

from triton._C.libtriton import amd
from triton.backends.amd.compiler import assemble_amdgcn

from rewrite import replace_all


def ir_for(ir: str, chip: str, processor: str) -> str:
    """A chip's LLVM IR, marked as being for another chip or for a family."""
    ir = replace_all(ir, amd.get_target_triple(chip), amd.get_target_triple(processor))
    if processor.endswith("-generic"):
        # Version 6 differs from 5 only in that it can name a family.
        ir = replace_all(ir, 'code_object_version", i32 500', 'code_object_version", i32 600')
    return ir


def assembly_for(assembly: str, family: str, chip: str) -> str:
    """A family's assembly under the name of one of its chips."""
    assembly = replace_all(assembly, amd.get_target_triple(family), amd.get_target_triple(chip))
    assembly = replace_all(assembly, family, chip)
    return replace_all(assembly, "code_object_version 6", "code_object_version 5")


def assemble(assembly: str, processor: str) -> bytes:
    """A code object that can be loaded."""
    with tempfile.TemporaryDirectory() as folder:
        unlinked = Path(folder, "unlinked")
        linked = Path(folder, "linked")
        unlinked.write_bytes(assemble_amdgcn(assembly, processor, ""))
        amd.link_hsaco(str(unlinked), str(linked))
        return linked.read_bytes()


def sections(image: bytes) -> dict[str, bytes]:
    """The contents of each section of a 64-bit ELF file."""
    (table,) = struct.unpack_from("<Q", image, 0x28)
    entry_bytes, count, names_index = struct.unpack_from("<3H", image, 0x3A)
    entries = []
    for index in range(count):
        name, offset, length = struct.unpack_from("<I20xQQ", image, table + index * entry_bytes)
        entries.append((name, image[offset : offset + length]))
    _, names = entries[names_index]
    return {names[name:].split(b"\0", 1)[0].decode(): contents for name, contents in entries}
