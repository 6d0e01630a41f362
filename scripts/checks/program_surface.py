"""What the programs offer to scripts: flags, config keys, routes and JSON, a line for each."""

import json
import os
import re
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PROGRAMS = ("zpu-node", "zpu-cli", "zpu-miner", "zpu-devnet")
TIMEOUT_S = 120

# Commands whose `--json` results scripts read. They run in this order, beside a dev node.
JSON_COMMANDS = (
    "zpu-cli key new --unencrypted key",
    "zpu-cli send --node {api} --dev-account 0 --to {address} --amount 1 --yes --wait",
    "zpu-cli send --node {api} --dev-account 1 --batch sheet.csv --yes --wait",
    "zpu-cli wallet new my.wallet",
    "zpu-cli wallet show my.wallet",
    "zpu-cli key show key",
    "zpu-cli mine --node {api} --address {address} --backend cpu --threads 1 --seconds 1",
    "zpu-cli status --node {api}",
    "zpu-cli peers --node {api}",
    "zpu-cli block --node {api} 1",
    "zpu-cli balance --node {api} {address}",
    "zpu-cli history --node {api} {address}",
    "zpu-cli tx --node {api} {id}",
    "zpu-node genesis new --name surface --out spec.toml",
    "zpu-node --chain dev --data-dir data export chain.bin",
    "zpu-node --chain dev --data-dir other import chain.bin",
    "zpu-node --chain dev --data-dir other db check",
    "zpu-node --chain dev --data-dir other db backup backup",
    "zpu-node resync --from {api}",
    "zpu-miner selftest --backend cpu",
    "zpu-miner bench --backend cpu --profile dev --seconds 0.05",
)

ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("ZPU_")}
ENVIRONMENT["COLUMNS"] = "10000"
ENVIRONMENT["ZPU_PASSPHRASE"] = "surface"


def run(programs: Path, words: list[str], folder: str = ".") -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [programs / words[0], *words[1:]],
        capture_output=True,
        text=True,
        cwd=folder,
        # The wallet remembers its batches in the user's data folder.
        env=ENVIRONMENT | {"XDG_DATA_HOME": str(Path(folder).resolve())},
        timeout=TIMEOUT_S,
    )


def flags_in(help_text: str, command: str) -> Iterator[str]:
    """Each flag and argument, with its variable, its default and the values that it takes."""
    for name, text in re.findall(
        r"^ {2,6}((?:-\w, )?[-<\[]\S+(?: <\S+)?)(.*(?:\n {8,}[^- ].*)*)", help_text, re.MULTILINE
    ):
        text = " ".join(text.split())
        *short, long = name.split(", ")
        flag = f"flag {command} {long.split(' ')[0]}"
        yield flag + " takes a value" * (" <" in long)
        yield from (f"{flag} is also {form}" for form in short)
        for kind, value in re.findall(r"\[(env|default): ([^]]*?)=?\]", text):
            yield f"{flag} {kind} {value}"
        for values in re.findall(r"\[possible values: ([^]]*)\]", text):
            yield from (f"{flag} may be {value}" for value in values.split(", "))


def commands(programs: Path, words: list[str]) -> Iterator[str]:
    help_text = run(programs, [*words, "-h"]).stdout
    yield f"command {' '.join(words)}"
    yield from flags_in(help_text, " ".join(words))
    listed = re.search(r"^Commands:\n((?: .*\n)+)", help_text, re.MULTILINE)
    for name in re.findall(r"^  (\S+)", listed[1] if listed else "", re.MULTILINE):
        if name != "help":
            yield from commands(programs, [*words, name])


def config_keys(programs: Path, folder: str) -> Iterator[str]:
    """The node lists them when it meets one that it does not know."""
    for table, prefix in (("", ""), ("[mining]\n", "mining.")):
        Path(folder, "config.toml").write_text(f"{table}no-such-key = 1\n")
        refusal = run(programs, ["zpu-node", "--config", "config.toml", "--print-config"], folder)
        known = refusal.stderr.split("expected one of", 1)[1]
        yield from (f"config {prefix}{key}" for key in re.findall(r"`([\w-]+)`", known))


def shape(
    schema: Any, path: str, schemas: dict[str, Any], within: tuple[str, ...]
) -> Iterator[str]:
    """Every fact of a schema but its prose. The names of schemas are no promise."""
    if (reference := schema.get("$ref")) and reference not in within:
        named = schemas[reference.removeprefix("#/components/schemas/")]
        yield from shape(named, path, schemas, (*within, reference))
    for part in schema.get("allOf", []) + schema.get("oneOf", []):
        yield from shape(part, path, schemas, within)
    for name, field in schema.get("properties", {}).items():
        yield from shape(field, f"{path}.{name}", schemas, within)
    if "items" in schema:
        yield from shape(schema["items"], f"{path}[]", schemas, within)

    kinds = schema.get("type", [])
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        yield f"{path} may be {kind}"
    for value in schema.get("enum", []):
        yield f"{path} may be '{value}'"
    for name in schema.get("required", []):
        yield f"{path}.{name} is always there"


def api(document: dict[str, Any]) -> Iterator[str]:
    """Each route, with its parameters and the fields of its request and of its replies."""
    schemas = document["components"]["schemas"]
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"route {method.upper()} {path}"
            yield route
            for parameter in operation.get("parameters", []):
                name = f"{route} parameter {parameter['name']}"
                yield from shape(parameter["schema"], name, schemas, ())
            bodies = {"request": operation.get("requestBody", {})} | operation["responses"]
            for status, body in bodies.items():
                for media_type, content in body.get("content", {}).items():
                    name = f"{route} {status} {media_type} "
                    yield from shape(content.get("schema", {}), name, schemas, ())


def fields(value: Any, path: str) -> Iterator[str]:
    """The names and kinds in a JSON value. What is null now may be anything later."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from fields(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from fields(inner, f"{path}[]")
    elif isinstance(value, str | bool):
        yield f"{path} is {type(value).__name__}"


def of_a_running_node(programs: Path, folder: str) -> Iterator[str]:
    flags = "--dev --data-dir data --listen 127.0.0.1:0 --api 127.0.0.1:0 --backend cpu --threads 1"
    with subprocess.Popen(
        [programs / "zpu-node", *flags.split(), "--json", "--exit-with-stdin"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd=folder,
        env=ENVIRONMENT,
    ) as node:
        assert node.stdout
        known = json.loads(node.stdout.readline())
        yield from fields(known, "json zpu-node: ")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        yield from api(json.load(direct.open(f"{known['api']}/openapi.json", timeout=TIMEOUT_S)))
        metrics = direct.open(f"{known['api']}/metrics", timeout=TIMEOUT_S).read().decode()
        yield from (f"metric {name}" for name in re.findall(r"^# TYPE (.*)", metrics, re.MULTILINE))
        for command in JSON_COMMANDS:
            if "sheet.csv" in command:
                Path(folder, "sheet.csv").write_text(f"address,amount\n{known['address']},2\n")
            ran = run(programs, [*command.format(**known).split(), "--json"], folder)
            if ran.returncode != 0:
                raise SystemExit(f"error: `{command}` failed: {ran.stderr}")
            result = json.loads(ran.stdout)
            known = result | known
            yield from fields(result, f"json {command}: ")


def surface(programs: Path) -> set[str]:
    with tempfile.TemporaryDirectory() as folder:
        lines = {line for program in PROGRAMS for line in commands(programs, [program])}
        return lines | set(config_keys(programs, folder)) | set(of_a_running_node(programs, folder))
