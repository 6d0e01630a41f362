"""Reads how a kernel's products are scheduled off its NVIDIA machine code."""

import re
from dataclasses import dataclass

BYTES_IN_WARP_REGISTER = 32 * 4


@dataclass(frozen=True)
class Instruction:
    opcode: str
    operands: tuple[str, ...]
    # The label in front of it, if there is one.
    label: str | None

    @property
    def is_product(self) -> bool:
        return re.match(r"[A-Z]*MMA\b", self.opcode) is not None

    @property
    def size(self) -> tuple[int, int, int]:
        """The rows, columns and terms of an `mma.sync` of bytes."""
        return (8, 8, 16) if ".8816." in self.opcode else (16, 8, 32)


def parse(listing: str) -> list[Instruction]:
    """The instructions of a listing by `nvdisasm`."""
    line = r"(?:^(\.L_x_\d+):\s+)?/\*[0-9a-f]{4,}\*/\s+(?:@\S+\s+)?([\w.]+)([^;]*);"
    return [
        Instruction(opcode, tuple(part.strip() for part in operands.split(",")), label or None)
        for label, opcode, operands in re.findall(line, listing, re.MULTILINE)
    ]


def groups_left_in_flight(code: list[Instruction]) -> int:
    """The fewest groups that are left running by the wait that follows a group of `wgmma`.

    The assembler falls back on waiting for every one when it cannot keep their registers apart.
    """
    left, is_running = [], False
    for instruction in code:
        if instruction.is_product:
            is_running = True
        elif is_running and instruction.opcode.startswith("WARPGROUP.DEPBAR"):
            left.append(int(instruction.operands[1], 16))
            is_running = False
    return min(left, default=0)


def main_loop(code: list[Instruction]) -> list[Instruction]:
    """The body of the loop that has the most products."""
    places = {instruction.label: place for place, instruction in enumerate(code)}
    loops = [
        code[places[target[0]] : end + 1]
        for end, instruction in enumerate(code)
        if instruction.opcode.startswith("BRA")
        and (target := re.search(r"\.L_x_\d+", instruction.operands[-1]))
    ]
    return max(loops, key=lambda loop: sum(step.is_product for step in loop), default=[])


def registers(operand: str, count: int) -> set[int]:
    """The register that an operand names, and those after it."""
    named = re.match(r"R(\d+)", operand)
    return set(range(int(named[1]), int(named[1]) + count)) if named else set()


def products_ready(code: list[Instruction]) -> int:
    """How many `mma.sync` come before the first that needs a fragment which this code loads."""
    loaded: set[int] = set()
    ready = 0
    for instruction in code:
        if instruction.opcode.startswith("LDSM"):
            loaded |= registers(instruction.operands[0], 4)
        elif instruction.is_product:
            _, x, w, *_ = instruction.operands
            rows, columns, terms = instruction.size
            x_registers = registers(x, rows * terms // BYTES_IN_WARP_REGISTER)
            w_registers = registers(w, columns * terms // BYTES_IN_WARP_REGISTER)
            if loaded & (x_registers | w_registers):
                break
            ready += 1
    return ready


def products_ready_at_barriers(loop: list[Instruction]) -> list[int]:
    """For each barrier of a loop, the products that can start at once when it opens."""
    barriers = [place for place, step in enumerate(loop) if step.opcode.startswith("BAR")]
    return [products_ready(loop[place:] + loop[:place]) for place in barriers]
