"""Runs each Triton kernel's own source on the CPU, in Triton's interpreter.

It is the only check of the source for the targets that the emulator does not know. Gluon kernels
cannot be interpreted, and are built only for targets that it does.

The launches come from the Rust test `write_kernel_cases`: what the host pipeline really asks for,
in runs whose results equal the scalar implementation's. Each buffer must end as it did there.
"""

import argparse
import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

# Triton reads this when a kernel is defined.
os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import triton.language as tl
from numpy.typing import NDArray
from triton.runtime import interpreter

from catalogue import FUNCTIONS
from targets import TARGETS

TYPES = {"*i8": tl.int8, "*u8": tl.uint8, "*i32": tl.int32, "*u32": tl.uint32, "*u64": tl.uint64}
OPERANDS = {"Int8": tl.int8, "E4m3": tl.float8e4nv, "E4m3Fnuz": tl.float8e4b8}

GLUON_FUNCTIONS = ("fused_ws", "fused_ring", "fused_turing", "product_turing")

# Bytes on each side of a buffer, which must not change.
FENCE = 4096


class Buffer:
    """Host memory, with as much of a tensor's interface as the interpreter uses."""

    def __init__(self, contents: bytes, dtype: tl.dtype) -> None:
        self.dtype = dtype
        self.memory = fenced(contents)

    def data_ptr(self) -> int:
        return int(self.memory.ctypes.data) + FENCE


def fenced(contents: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(b"\x55" * FENCE + contents + b"\x55" * FENCE, np.uint8).copy()


# These copy PyTorch tensors off a GPU and back. Ours are on the host already.
interpreter.GridExecutor._init_args_hst = lambda _, arguments, named: (arguments, named)
interpreter.GridExecutor._restore_args_dev = lambda *_: None
# Words are meant to wrap, and looking for that doubles the time.
interpreter.interpreter_builder.options = interpreter.InterpreterOptions(sanitize_overflow=False)


def run(folder: Path, name: str, case: dict[str, Any]) -> list[str]:
    """Repeats one launch, and returns what differs."""
    described = FUNCTIONS[case["function"].removesuffix("_fp8")]
    function, parameters = described.source, described.parameters
    types = TYPES | {"*operand": OPERANDS[case["encoding"]]}
    arguments, expected = [], {}
    for (parameter, kind), given in zip(parameters.items(), case["arguments"], strict=True):
        if kind in types:
            before, after = ((folder / file).read_bytes() for file in given)
            arguments.append(Buffer(before, types[kind]))
            expected[parameter] = arguments[-1], fenced(after)
        else:
            arguments.append(given)
    # The constants after the tile only steer the compiler.
    constants = dict(zip(function.arg_names[len(arguments) :], case["tile"] + [False, False]))
    # Sums that are integers are also read as floats, and that reading thrown away.
    with np.errstate(invalid="ignore"):
        function[(case["blocks"],)](*arguments, **constants)
    return [
        f"{name}: {wrong} bytes of `{parameter}` are wrong"
        for parameter, (buffer, due) in expected.items()
        if (wrong := np.count_nonzero(buffer.memory != due))
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where write_kernel_cases wrote")
    folder = parser.parse_args().folder
    cases = json.loads((folder / "cases.json").read_text())
    launched = {(case["function"], tuple(case["tile"])) for case in cases.values()}
    built = {
        (kernel.entry_point, (kernel.tile + (1, 1))[:3])
        for target in TARGETS
        for kernel in target.kernels
        if not (target.emulated and kernel.function in GLUON_FUNCTIONS)
    }
    faults = [f"no case launches {kernel}" for kernel in sorted(built - launched)]
    with ProcessPoolExecutor() as pool:
        results = pool.map(run, [folder] * len(cases), cases, cases.values())
        faults += [fault for result in results for fault in result]
    for fault in faults:
        print(f"error: {fault}", file=sys.stderr)
    print(f"{len(cases)} launches of {len(launched)} kernels interpreted, {len(faults)} faults")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
