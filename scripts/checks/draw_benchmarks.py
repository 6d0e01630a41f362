"""Draws the chart of docs/benchmarks.md, as SVG on stdout, from what `scripts/bench` has recorded.

ZPU_BENCH_RESULTS=$PWD/results.jsonl scripts/bench
python3 scripts/checks/draw_benchmarks.py results.jsonl >docs/images/benchmarks.svg
"""

import argparse
import json
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

INK = "#1f2933"
MET = "#2f6fb0"
MISSED = "#c8551b"
TOP = 64
ROW = 26
# The room for one character of a label, and the length of a bar that just meets its target.
CHARACTER = 7
TARGET = 200
# A longer bar is cut to this many times its target.
LONGEST = 2.2


def multiple_of_target(result: dict[str, Any]) -> float:
    """Above 1 where the target is beaten, whether more or less is better."""
    share = float(result["value"]) / float(result["target"])
    return share if result["more_is_better"] else 1 / max(share, 1e-9)


def draw(results: list[dict[str, Any]]) -> Iterator[str]:
    left = 26 + CHARACTER * max(len(result["what"]) for result in results)
    width = left + round(LONGEST * TARGET) + 16
    height = TOP + ROW * len(results) + 16
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">'
    )
    yield f'<rect width="{width}" height="{height}" fill="#fff"/>'
    title = "Each figure as a multiple of its target; longer is better"
    yield f'<text x="16" y="26" font-size="15" font-weight="bold">{title}</text>'
    for row, result in enumerate(results):
        top = TOP + ROW * row
        multiple = multiple_of_target(result)
        length = round(TARGET * min(multiple, LONGEST))
        colour = MET if multiple >= 1 else MISSED
        figure = f"{multiple:.2f}" if multiple >= 1 else f"{multiple:.2f}, missed"
        label = escape(result["what"])
        yield f'<text x="{left - 10}" y="{top + 14}" text-anchor="end">{label}</text>'
        yield f'<rect x="{left}" y="{top}" width="{length}" height="18" fill="{colour}"/>'
        yield f'<text x="{left + 4}" y="{top + 14}" fill="#fff">{figure}</text>'
    yield f'<path d="M{left + TARGET} 56V{height - 16}" stroke="{INK}" stroke-dasharray="4 3"/>'
    yield f'<text x="{left + TARGET}" y="51" text-anchor="middle">target</text>'
    yield "</svg>"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a JSON line for each result")
    lines = parser.parse_args().results.read_text().splitlines()
    print(*draw([json.loads(line) for line in lines]), sep="\n")


if __name__ == "__main__":
    main()
