"""Shows that the audit can fail, on kernels that really have the faults that it looks for."""

import unittest
from dataclasses import replace
from unittest import mock

import amdgcn
import audit
import compiler
import rewrite
from catalogue import FUNCTIONS, Kernel, Target
from targets import TARGETS, plain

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
        for target in (TARGET["sm_89"], TARGET["sm_120"]):
            barriers, waits = audit.ring_faults(target, kernel, facts_of(target, kernel))
            self.assertIn("2 barriers in 1 steps", barriers)
            self.assertIn("waits for fragments: [0, ", waits)

    def test_gfx950_asks_for_a_hostcall_buffer_unless_told_not_to(self) -> None:
        target = TARGET["gfx950"]
        kernel = target.shapes[0]
        with mock.patch.object(compiler, "UNUSED_AMD_ARGUMENTS", ()):
            facts = facts_of(target, kernel)
        faults = audit.resource_faults(target, facts, FUNCTIONS[kernel.function].parameters)
        self.assertIn("asks for hidden_hostcall_buffer", faults)

    def test_turings_one_stage_has_two_barriers_and_is_not_amperes_instruction(self) -> None:
        target = TARGET["sm_75"]
        kernel = target.shapes[1]
        facts = facts_of(target, kernel)
        barriers, waits = audit.ring_faults(target, kernel, facts)
        self.assertIn("2 barriers in 1 steps", barriers)
        self.assertIn("waits for fragments: [0, 0]", waits)
        (fault,) = audit.instruction_faults(TARGET["sm_80"], kernel, facts)
        self.assertIn("uses ['IMMA.8816.S8.S8.SAT']", fault)

    def test_ptx_that_a_card_cannot_compile_or_that_spills_there_is_refused(self) -> None:
        compiled = compiler.compile_kernel(TARGET["sm_80"], Kernel("fused", (64, 128, 64)))
        ptx = rewrite.for_the_driver(compiled.asm["ptx"], "compute_80")
        self.assertEqual(audit.ptx_faults(ptx, "sm_121"), [])
        (fault,) = audit.ptx_faults(rewrite.for_the_driver(ptx, "compute_61"), "sm_61")
        self.assertIn("does not assemble for sm_61", fault)
        cramped = rewrite.replace_all(ptx, ".reqntid 128", ".reqntid 128 .maxnreg 32")
        (fault,) = audit.ptx_faults(cramped, "sm_121")
        self.assertRegex(fault, r"spills \d+ bytes on sm_121")

    def test_a_radeons_products_its_waves_and_its_chips_images_are_checked(self) -> None:
        target = TARGET["gfx11-generic"]
        kernel = target.outer_layers[0]
        compiled = compiler.compile_kernel(target, kernel)
        facts = audit.read_facts(target, compiled)
        (fault,) = audit.instruction_faults(TARGET["gfx90a"], kernel, facts)
        self.assertIn("uses ['v_wmma_i32_16x16x16_iu8']", fault)
        (fault,) = audit.instruction_faults(target, Kernel("naive", (64, 64, 4)), facts)
        self.assertIn("uses tensor cores", fault)
        wrong_width = ["has waves of 32 threads, not 64"]
        self.assertEqual(audit.amd_faults(TARGET["gfx90a"], facts), wrong_width)

        unsigned = rewrite.replace_all(facts.assembly, "neg_lo:[1,1,0]", "neg_lo:[1,0,0]")
        faults = audit.amd_faults(target, replace(facts, assembly=unsigned))
        self.assertEqual(faults, ["multiplies unsigned bytes"])
        image = amdgcn.assemble(amdgcn.assembly_for(unsigned, target.arch, "gfx1102"), "gfx1102")
        faults = audit.chip_faults(compiled.asm["hsaco"], image)
        self.assertEqual(faults, ["differs from its family's in .text"])

    def test_tritons_buffer_loads_may_not_be_lent_to_another_generation(self) -> None:
        kernel = Kernel("requant", (4096,), 8)
        self.assertEqual(audit.borrowed_ir_faults(facts_of(TARGET["gfx10-3-generic"], kernel)), [])
        faults = audit.borrowed_ir_faults(facts_of(TARGET["gfx11-generic"], kernel))
        self.assertTrue(any("buffer.load" in fault for fault in faults), faults)


if __name__ == "__main__":
    unittest.main()
