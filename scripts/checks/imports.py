"""Fails if, within a crate, a file or a folder imports itself through others.

What a file takes from a `mod.rs` or `lib.rs` that only passes it on counts as taken from the file
that defines it. Declaring a module is no import of it.
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]
ROOTS = ("lib", "main", "mod")


def code_of(file: Path) -> str:
    """Without comments, strings and unit tests."""
    text = re.sub(r'//.*|"(?:\\[\s\S]|[^"\\])*"|\'\\?"\'', "", file.read_text())
    return re.split(r"#\[cfg\(test\)\]\s*(?:pub\(\w+\) )?mod \w+ \{", text)[0]


def expand(tree: str) -> Iterator[Module]:
    """The paths of `a::{b, c::{d, e}}`."""
    prefixes: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+|[{},]", re.sub(r" as \w+", "", tree) + ","):
        if token == "{":
            prefixes.append(path)
        elif token not in ",}":
            path += (token,)
            continue
        elif path != prefixes[-1]:
            yield path
        if token == "}":
            prefixes.pop()
        path = prefixes[-1]


def absolute(path: Module, module: Module, modules: set[Module]) -> Module | None:
    """A path from the crate's root, unless it names another crate."""
    if path[0] not in ("crate", "self", "super") and (*module, path[0]) not in modules:
        return None
    for name in path:
        steps = {"crate": (), "self": module, "super": module[:-1]}
        module = steps.get(name, (*module, name))
    return module


def imports_of(code: str, module: Module, modules: set[Module]) -> list[Module]:
    trees = re.findall(r"\buse ([^;]*);", code)
    # A path such as `child::item` needs no `use`.
    trees += re.findall(r"(?<![:\w])[a-z_]+(?:::\w+)+", re.sub(r"\buse [^;]*;", "", code))
    paths = (absolute(path, module, modules) for tree in trees for path in expand(tree))
    return [path for path in paths if path]


def circles(source: Path) -> list[str]:
    """Of one crate's `src`."""
    files: dict[Module, Path] = {}
    for file in source.rglob("*.rs"):
        parts = file.relative_to(source).with_suffix("").parts
        if "tests" not in parts and parts != ("main",):
            files[parts[:-1] if parts[-1] in ROOTS else parts] = file
    modules = set(files)
    imports = {module: imports_of(code_of(file), module, modules) for module, file in files.items()}

    def home(path: Module, seen: tuple[Module, ...] = ()) -> Module:
        """The module that defines an item, past any that only pass it on."""
        module = next(path[:end] for end in range(len(path), -1, -1) if path[:end] in modules)
        name = path[len(module) :][:1]
        for used in imports[module]:
            if name and used[-1:] == name and used not in (path, *seen):
                return home(used, (path, *seen))
        return module

    between_files: dict[Module, set[Module]] = defaultdict(set)
    # From each file or subfolder of a folder to the others in that folder.
    between_parts: dict[Module, set[Module]] = defaultdict(set)
    for module, paths in imports.items():
        for target in map(home, paths):
            if target != module:
                between_files[module].add(target)
            for depth, (ours, theirs) in enumerate(zip(module, target, strict=False), 1):
                if ours != theirs:
                    between_parts[module[:depth]].add(target[:depth])
                    break

    found: dict[frozenset[Module], str] = {}
    for edges in (between_parts, between_files):
        for start in sorted(edges):
            if way := way_back(start, edges):
                names = " -> ".join("/".join(part) or "lib" for part in way)
                found.setdefault(frozenset(way), f"{source}: {names}")
    return list(found.values())


def way_back(start: Module, edges: dict[Module, set[Module]]) -> list[Module] | None:
    """The shortest circle through `start`."""
    ways = [[start]]
    seen: set[Module] = set()
    for way in ways:
        for part in sorted(edges.get(way[-1], set()) - seen):
            if part == start:
                return [*way, part]
            seen.add(part)
            ways.append([*way, part])
    return None


def main() -> int:
    listing = subprocess.check_output(
        ["git", "ls-files", "*/src/lib.rs", "*/src/main.rs"], text=True
    )
    sources = sorted({Path(file).parent for file in listing.split()})
    found = [circle for source in sources for circle in circles(source)]
    for circle in found:
        print(f"error: an import circle in {circle}", file=sys.stderr)
    return 1 if found or not listing else 0


if __name__ == "__main__":
    sys.exit(main())
