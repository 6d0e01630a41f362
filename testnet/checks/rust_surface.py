"""What a crate offers to other Rust programs, a line for each promise, from rustdoc's JSON.

A line that a release had must stay. So whatever may not grow is written whole on one line: the
fields of a struct that callers can build, the variants of an enum that they can match, and the
methods that a trait requires. Types go by their own names, so that moving one changes nothing.
"""

from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

# The compiler's own, which say nothing that a caller relies on.
UNPROMISED_TRAITS = {"Freeze", "RefUnwindSafe", "StructuralPartialEq", "Unpin", "UnsafeUnpin"}
UNPROMISED_TRAITS |= {"UnwindSafe", "TrivialClone"}


def spell(node: Any) -> str:
    """A type, a bound or a list of generics, without the ids and paths that differ by build."""
    match node:
        case {"resolved_path": path} | {"trait_bound": {"trait": path}}:
            return spell(path)
        case {"path": str(path), "args": arguments}:
            return path.rsplit("::", 1)[-1] + spell(arguments)
        case {"angle_bracketed": {"args": arguments, "constraints": constraints}}:
            return f"<{spell(arguments + constraints)}>" if arguments or constraints else ""
        case {"parenthesized": {"inputs": inputs, "output": output}}:
            return f"({spell(inputs)}) -> {spell(output) or '()'}"
        case {"borrowed_ref": {"is_mutable": mutable, "type": target}}:
            return ("&mut " if mutable else "&") + spell(target)
        case {"primitive": name} | {"generic": name} | {"lifetime": name}:
            return str(name)
        case {"tuple": parts}:
            return f"({spell(parts)})"
        case {"slice": element}:
            return f"[{spell(element)}]"
        case {"array": {"type": element, "len": length}}:
            return f"[{spell(element)}; {length}]"
        case {"impl_trait": bounds}:
            return "impl " + " + ".join(sorted(map(spell, bounds)))
        case dict():
            parts = (spell(value) for key, value in node.items() if key != "id")
            return " ".join(part for part in parts if part)
        case list():
            return ", ".join(map(spell, node))
        case _:
            return node if isinstance(node, str) else ""


def signature(function: Json) -> str:
    """Without the parameters' names, which callers do not see."""
    qualifiers = [word for word in ("async", "unsafe") if function["header"][f"is_{word}"]]
    generics = function["generics"]
    named = [each for each in generics["params"] if not each["name"].startswith("impl ")]
    bounds = spell(named + generics["where_predicates"])
    inputs = spell([kind for _, kind in function["sig"]["inputs"]])
    output = spell(function["sig"]["output"]) or "()"
    return " ".join(
        [f"({inputs}) -> {output}", *qualifiers, *(["where", bounds] if bounds else [])]
    )


class Crate:
    def __init__(self, document: Json) -> None:
        self.index: Json = document["index"]
        self.root = self.index[str(document["root"])]

    def items(self, ids: list[int | None]) -> list[Json]:
        """Those that are public. A private field's id is null, or is missing from the index."""
        return [self.index[str(number)] for number in ids if str(number) in self.index]

    def surface(self) -> set[str]:
        return set(self.describe(self.root, self.root["name"]))

    def describe(self, item: Json, path: str) -> Iterator[str]:
        ((kind, inner),) = item["inner"].items()
        if kind == "function":
            yield f"fn {path}{signature(inner)}"
        elif kind in ("constant", "assoc_const", "type_alias", "static"):
            yield f"{kind} {path}: {spell(inner['type'])}"
        else:
            yield f"{kind} {path}"
        if kind == "module":
            yield from self.members(inner["items"], path)
        elif kind == "struct":
            yield from self.fields(item, inner["kind"], path)
        elif kind == "enum":
            yield from self.variants(item, path)
        elif kind == "trait":
            yield from self.requirements(inner, path)
        if kind in ("struct", "enum"):
            yield from self.implementations(inner["impls"], path)

    def members(self, ids: list[int | None], path: str) -> Iterator[str]:
        for member in self.items(ids):
            used = member["inner"].get("use")
            name = f"{path}::{used['name'] if used else member['name']}"
            targets = self.items([used["id"]]) if used else [member]
            if not targets:
                yield f"use {name}"
            for target in targets:
                yield from self.describe(target, name)

    def fields(self, item: Json, layout: Any, path: str) -> Iterator[str]:
        match layout:
            case {"plain": named} | {"struct": named}:
                ids, has_private = named["fields"], named["has_stripped_fields"]
            case {"tuple": ids}:
                has_private = None in ids
            case _:
                ids, has_private = [], False
        fields = self.items(ids)
        for field in fields:
            yield f"field {path}.{field['name']}: {spell(field['inner']['struct_field'])}"
        if not has_private and "non_exhaustive" not in item["attrs"]:
            yield f"only fields {path}: {' '.join(field['name'] for field in fields)}".rstrip()

    def variants(self, item: Json, path: str) -> Iterator[str]:
        variants = self.items(item["inner"]["enum"]["variants"])
        for variant in variants:
            name = f"{path}::{variant['name']}"
            yield f"variant {name}"
            if variant["inner"]["variant"]["kind"] != "plain":
                yield from self.fields(variant, variant["inner"]["variant"]["kind"], name)
        if "non_exhaustive" not in item["attrs"]:
            yield f"only variants {path}: {' '.join(variant['name'] for variant in variants)}"

    def requirements(self, trait: Json, path: str) -> Iterator[str]:
        members = self.items(trait["items"])
        required = [
            member["name"]
            for member in members
            if not member["inner"].get("function", {}).get("has_body")
        ]
        yield f"only requires {path}: {' '.join(required)} {spell(trait['bounds'])}".rstrip()
        yield from self.members(trait["items"], path)

    def implementations(self, ids: list[int | None], path: str) -> Iterator[str]:
        for block in (item["inner"]["impl"] for item in self.items(ids)):
            if block["trait"] is None:
                yield from self.members(block["items"], path)
            elif not block["blanket_impl"] and not block["is_negative"]:
                trait = spell(block["trait"])
                if trait not in UNPROMISED_TRAITS:
                    yield f"impl {path}: {trait} for {spell(block['for'])}"
