"""Shows that the audit can fail, on kernels that really have the faults that it looks for."""

import unittest
from dataclasses import replace
from unittest import mock

import audit
import compiler
import rewrite
from catalogue import FUNCTIONS, TARGETS, Kernel, Target, plain

TARGET = {target.arch: target for target in TARGETS}


def facts_of(target: Target, kernel: Kernel) -> audit.Facts:
    return audit.read_facts(target, compiler.compile_kernel(target, kernel))


class Audit(unittest.TestCase):
    def test_hoppers_default_and_two_more_shapes_are_held_to_wide_overlapped_products(self) -> None:
        shapes = TARGET["sm_90"].shapes
        self.assertTrue(all(shape.is_retyped for shape in shapes[:3]))
        self.assertTrue(any(not shape.rewrites and not shape.fp8 for shape in shapes))

    def test_tritons_own_int8_is_narrow_and_serial(self) -> None:
        target, kernel = TARGET["sm_90"], plain(128, 256, 128, 8, 4)
        facts = facts_of(target, kernel)
        narrow, serial = audit.hopper_faults(facts)
        self.assertIn("not 256 wide", narrow)
        self.assertIn("no group of products in flight", serial)
        with self.assertRaisesRegex(ValueError, "not the products"):
            rewrite.as_int8(facts.ptx)

        for line, name in (
            ("add.s16x2 %r1, %r2, %r3;", "add.s16x2"),
            ("wgmma.mma_async.m64n8k32.s32.s8.s8 {%r1,%r2}, {%r5,%r6}, %rd1, p;", "in registers"),
        ):
            planted = replace(facts, ptx=facts.ptx + line)
            (fault,) = audit.instruction_faults(target, kernel, planted)
            self.assertIn(name, fault)

    def test_tritons_own_pipeline_has_two_barriers_and_nothing_ready(self) -> None:
        kernel = plain(128, 256, 64, 8, 4)
        for arch in ("sm_89", "sm_120"):
            barriers, waits = audit.ring_faults(kernel, facts_of(TARGET[arch], kernel))
            self.assertIn("2 barriers in 1 steps", barriers)
            self.assertIn("waits for fragments: [0, ", waits)

    def test_gfx950_asks_for_a_hostcall_buffer_unless_told_not_to(self) -> None:
        target = TARGET["gfx950"]
        kernel = target.shapes[0]
        with mock.patch.object(compiler, "UNUSED_AMD_ARGUMENTS", ()):
            facts = facts_of(target, kernel)
        faults = audit.resource_faults(target, facts, FUNCTIONS[kernel.function].parameters)
        self.assertIn("asks for hidden_hostcall_buffer", faults)


if __name__ == "__main__":
    unittest.main()
