"""Records what a build offers, or checks that a build still offers what releases did."""

import argparse
import sys
from pathlib import Path

import program_surface


def broken_promises(record: Path, offered: set[str]) -> list[str]:
    return [line for line in record.read_text().splitlines() if line not in offered]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", type=Path, help="the build's cargo target folder")
    parser.add_argument("records", type=Path, nargs="*", help="without any, it prints the surface")
    args = parser.parse_args()
    offered = program_surface.surface(args.target.resolve() / "release")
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
