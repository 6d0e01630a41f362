"""Records what a build offers, or checks that a build still offers what releases did."""

import argparse
import sys
from pathlib import Path

import program_surface


def broken_promises(record: Path, offered: set[str]) -> list[str]:
    """Lines of a record that are neither offered, nor listed as withdrawn in a file beside it."""
    withdrawn = set(record.with_name("withdrawn.txt").read_text().splitlines())
    return sorted(set(record.read_text().splitlines()) - offered - withdrawn)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of the built programs")
    parser.add_argument("records", type=Path, nargs="*", help="without any, it prints the surface")
    args = parser.parse_args()
    offered = program_surface.surface(args.programs.resolve())
    if not args.records:
        print(*sorted(offered), sep="\n")
    status = 0
    for record in args.records:
        for line in broken_promises(record, offered):
            print(
                f"error: {record.stem} had this, and this build does not: {line}", file=sys.stderr
            )
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
