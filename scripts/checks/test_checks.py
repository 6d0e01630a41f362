"""Shows that the checks can fail, and that they let through what is no break."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import imports
import program_surface


class Surface(unittest.TestCase):
    def test_a_lost_flag_default_or_value_is_found(self) -> None:
        text = (
            "Options:\n"
            "      --gemm <PATH>  How [default: auto] [env: ZPU_GEMM=] [possible values: a, b]\n"
            "  -y, --yes          Ask nothing\n"
        )
        released = set(program_surface.flags_in(text, "zpu"))
        for old, new, lost in (
            ("--yes", "--sure", "flag zpu --yes"),
            ("-y, ", "    ", "flag zpu --yes is also -y"),
            ("auto", "b", "flag zpu --gemm default auto"),
            ("a, b", "a, c", "flag zpu --gemm may be b"),
            ("ZPU_GEMM", "ZPU_PATH", "flag zpu --gemm env ZPU_GEMM"),
        ):
            changed = set(program_surface.flags_in(text.replace(old, new), "zpu"))
            self.assertIn(lost, released - changed)

    def test_a_lost_route_or_field_is_found_and_new_prose_or_names_are_not(self) -> None:
        def surface(route: str, field: str, prose: str, name: str) -> set[str]:
            status = {"properties": {field: {"type": "integer", "description": prose}}}
            schema = {"allOf": [{"$ref": f"#/components/schemas/{name}"}]}
            reply = {"content": {"application/json": {"schema": schema}}}
            paths = {route: {"get": {"summary": prose, "responses": {"200": reply}}}}
            document = {"paths": paths, "components": {"schemas": {name: status}}}
            return set(program_surface.api(document))

        released = surface("/v1/status", "height", "one", "Status")
        self.assertEqual(released, surface("/v1/status", "height", "another", "NodeStatus"))
        self.assertEqual(
            released - surface("/v1/status", "tip", "one", "Status"),
            {"route GET /v1/status 200 application/json .height may be integer"},
        )
        self.assertIn("route GET /v1/status", released - surface("/v2", "height", "one", "Status"))


class Skips(unittest.TestCase):
    def test_in_ci_a_skip_fails_unless_it_is_allowed_by_name(self) -> None:
        library = Path(__file__).parent / "../lib.sh"
        for variables, is_allowed in (
            ({}, True),
            ({"CI": "true"}, False),
            ({"CI": "true", "ZPU_ALLOW_SKIP": "full-disks,nat"}, False),
            ({"CI": "true", "ZPU_ALLOW_SKIP": "nat,full-disk"}, True),
        ):
            with tempfile.NamedTemporaryFile("r") as skipped:
                environment = {"PATH": os.defpath, "ZPU_SKIPPED": skipped.name} | variables
                command = ["bash", "-c", 'source "$0"; skip full-disk "no tmpfs"', str(library)]
                status = subprocess.run(command, env=environment, capture_output=True).returncode
                expected = (0, "full-disk: no tmpfs\n") if is_allowed else (1, "")
                self.assertEqual((status, skipped.read()), expected, variables)


class Imports(unittest.TestCase):
    def circles(self, files: dict[str, str]) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            for name, code in files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_text(code)
            return [circle.split(": ")[1] for circle in imports.circles(Path(folder))]

    def test_a_circle_is_found_through_files_and_re_exports_but_not_in_tests(self) -> None:
        files = {
            "lib.rs": "pub use run::{Folder as Place, Node};",
            "cli/mod.rs": "use crate::{clock::{self, now}};",
            "cli/flags.rs": "#[cfg(test)]\nmod tests { use crate::run::Node; }",
            "clock.rs": "// crate::run",
            "run/mod.rs": "use super::cli;",
            "run/folder.rs": "",
        }
        self.assertEqual(self.circles(files), [])
        files["clock.rs"] = "fn now() { crate::Node::new() }"
        self.assertIn("cli -> clock -> run -> cli", self.circles(files))

    def test_two_files_that_import_each_other_are_found_also_if_one_is_the_folders_own(
        self,
    ) -> None:
        files = {
            "lib.rs": "mod worker;",
            "worker/mod.rs": "mod link; mod process; pub use link::Link;",
            "worker/link.rs": "use super::process::Process;",
            "worker/process.rs": "",
        }
        self.assertEqual(self.circles(files), [])
        siblings = files | {"worker/process.rs": "use super::Link;"}
        self.assertEqual(self.circles(siblings), ["worker/link -> worker/process -> worker/link"])
        parent = files | {
            "worker/mod.rs": "mod link; struct Event; fn start() { link::open() }",
            "worker/link.rs": "use super::Event;",
        }
        self.assertEqual(self.circles(parent), ["worker -> worker/link -> worker"])


if __name__ == "__main__":
    unittest.main()
