"""Real nodes on those hosts."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from world import Host

PATIENCE_S = 400
BINARIES = Path(os.environ["ZPU_BINARIES"])
PAYEE = "tzpu1qp6ddyj6uw8n7kse75ec9up9w530j64e2qmgzcl2a50ss8f9dftdyalaa58"


def wait(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE_S} s for {what}")
        time.sleep(0.2)


def run(program: str, *words: object) -> Any:
    command = [str(BINARIES / program), "--json", *map(str, words)]
    ran = subprocess.run(command, check=True, capture_output=True)
    return json.loads(ran.stdout)


class Chain:
    """A generated chain at difficulty 1, and the nodes that run it."""

    def __init__(self, folder: Path, blocks: int = 1, transactions: int = 0) -> None:
        self.folder, self.spec = folder, folder / "spec.toml"
        sizes = ("--blocks", blocks, "--transactions", transactions)
        self.tip = run("zpu-devnet", "generate", *sizes, "--out", folder)["best_hash"]
        self.size = (folder / "chain.bin").stat().st_size
        where = ("--chain", self.spec, "--data-dir", folder / "whole")
        run("zpu-node", *where, "import", folder / "chain.bin")
        self.nodes: list[Node] = []

    def start(self, host: Host, *flags: str, whole: bool = False) -> "Node":
        folder = self.folder / f"{host.name}-{len(self.nodes)}"
        if whole:
            shutil.copytree(self.folder / "whole", folder)
        self.nodes.append(Node(host, folder, "--chain", str(self.spec), *flags))
        return self.nodes[-1]

    def census(self, host: Host, *flags: str) -> Any:
        program = ["nsenter", f"--net={host.namespace}", str(BINARIES / "zpu-node")]
        command = [*program, "--chain", str(self.spec), "census", "--json", *flags]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    def stop(self) -> None:
        for node in self.nodes:
            node.stop()


class Node:
    def __init__(self, host: Host, folder: Path, *flags: str) -> None:
        self.host, self.log = host, folder.with_suffix(".log")
        program = ["nsenter", f"--net={host.namespace}", str(BINARIES / "zpu-node")]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*program, "--json", "--data-dir", str(folder), *flags],
                stdout=subprocess.PIPE,
                stderr=log,
            )
        assert self.process.stdout
        started = json.loads(self.process.stdout.readline())
        self.id: str = started["peer_id"]
        self.api_port = int(started["api"].rpartition(":")[2])

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        assert "panicked" not in self.log.read_text(), f"a task panicked: see {self.log}"

    def fetch(self, path: str, body: object = None) -> bytes:
        connection = http.client.HTTPConnection("127.0.0.1", self.api_port)
        with self.host.inside():
            connection.sock = socket.create_connection(("127.0.0.1", self.api_port), PATIENCE_S)
        method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, text, {"content-type": "application/json"})
        return connection.getresponse().read()

    def api(self, route: str, body: object = None) -> Any:
        return json.loads(self.fetch(f"/v1/{route}", body))

    def status(self, field: str) -> Any:
        return self.api("status")[field]

    def peers(self) -> dict[str, str]:
        """The address of each connected peer, by its id."""
        return {peer["peer_id"]: peer["address"] for peer in self.api("peers")["peers"]}

    def received_bytes(self) -> int:
        lines = self.fetch("/metrics").decode().splitlines()
        return int(next(it for it in lines if it.startswith("zpu_network_received")).split()[1])

    def mine(self) -> str:
        wait("a node to catch up", lambda: self.status("sync") == "synced")
        work = self.api(f"work?address={PAYEE}")
        return str(self.api("submit", {"work_id": work["work_id"], "nonce": 0})["block_hash"])

    def wait_tip(self, tip: str) -> None:
        wait(f"the tip at {self.host.name}", lambda: self.status("best_hash") == tip)
