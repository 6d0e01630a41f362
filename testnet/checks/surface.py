"""Records what a build offers, or checks that a build still offers what releases did."""

import argparse
import json
import sys
from pathlib import Path

import program_surface
from rust_surface import Crate

# It is for the project's own checks, and promises nothing.
UNRELEASED_CRATES = {"zpu_emulator"}


def surface(target: Path) -> set[str]:
    """Of the programs and the rustdoc JSON in a cargo target folder."""
    lines = program_surface.surface(target.resolve() / "release")
    for file in target.glob("doc/zpu_*.json"):
        if file.stem not in UNRELEASED_CRATES:
            lines |= Crate(json.loads(file.read_text())).surface()
    return lines


def broken_promises(record: Path, offered: set[str]) -> list[str]:
    return [line for line in record.read_text().splitlines() if line not in offered]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", type=Path, help="the build's cargo target folder")
    parser.add_argument("records", type=Path, nargs="*", help="without any, it prints the surface")
    args = parser.parse_args()
    offered = surface(args.target)
    if not args.records:
        print(*sorted(offered), sep="\n")
    broken = [
        (record, line) for record in args.records for line in broken_promises(record, offered)
    ]
    for record, line in broken:
        print(f"error: {record.stem} had this, and this build does not: {line}", file=sys.stderr)
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
