"""A Stratum miner for the dev profile, from docs/stratum.md and docs/proof-of-work.md alone.

    stratum_client.py HOST PORT ADDRESS.rig BLOCKS

It prints a line for each of its blocks: the hash and the epoch's seed.
"""

import functools
import hashlib
import json
import operator
import select
import socket
import struct
import sys
import time
from typing import Any

PATIENCE_S = 600
BECH32 = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"


def s_box(byte: int) -> int:
    """AES's: the inverse in its field, then an affine map."""

    def times(a: int, b: int) -> int:
        product = 0
        for bit in range(8):
            product ^= a * (b >> bit & 1)
            a = a << 1 ^ 0x11B * (a >> 7)
        return product

    inverse = next((other for other in range(256) if times(byte, other) == 1), 0)
    rotations = ((inverse << by | inverse >> 8 - by) & 255 for by in range(5))
    return functools.reduce(operator.xor, rotations, 0x63)


def operand(byte: int) -> int:
    return ((byte & 15) + 1) * (-1 if byte & 16 else 1)


REQUANTIZED = [operand(s_box(byte) >> 3) for byte in range(256)]


def expand(message: bytes, count: int) -> list[int]:
    return [operand(byte) for byte in hashlib.shake_256(message).digest(count)]


@functools.lru_cache(maxsize=8)
def weights(seed: bytes, layer: int, inputs: int, outputs: int) -> list[list[int]]:
    tag = b"ZFX-FP8C-W-v0.1" + seed
    return [expand(tag + struct.pack("<II", layer, row), inputs) for row in range(outputs)]


def digest(profile: dict[str, int], seed: bytes, challenge: bytes, nonce: int) -> bytes:
    attempt = challenge + struct.pack("<Q", nonce)
    name = hashlib.sha256(b"ZFX-attempt-v0.1" + attempt).digest()
    values = expand(b"ZFX-FP8C-X0-v0.1" + name, profile["d_in"])
    widths = [profile["hidden"]] * (profile["n_hidden"] + 1) + [profile["d_out"]]
    for layer, width in enumerate(widths):
        rows = weights(seed, layer, len(values), width)
        sums = [sum(map(operator.mul, values, row)) for row in rows]
        shift = profile["shift_hidden" if layer else "shift_in"]
        values = [REQUANTIZED[total >> shift & 255] for total in sums]
    result = struct.pack(f"<{len(sums)}i", *sums)
    return hashlib.sha256(b"ZFX-result-v0.1" + attempt + result).digest()


def check_payout(job: list[Any], user: str) -> None:
    """Exits unless the job's challenge is that of a block that pays the user's address."""
    header = bytes.fromhex(job[4]["header_without_nonce"])
    if hashlib.sha256(b"ZFX-FP8C-v0.1" + header).hexdigest() != job[2]:
        sys.exit("the job's challenge is not that of its header")
    # Between `tzpu1` and the checksum stand a type byte, the key and one bit, five bits a letter.
    letters = user.split(".")[0].lower()[5:-6]
    bits = "".join(f"{BECH32.index(letter):05b}" for letter in letters)
    if int(bits[8:-1], 2).to_bytes(32, "big") != header[108:140]:
        sys.exit("the job pays somebody else")


def mine(server: socket.socket, user: str, blocks: int) -> None:
    def call(method: str, *params: str) -> None:
        request = {"id": method, "method": f"mining.{method}", "params": params}
        server.sendall(json.dumps(request).encode() + b"\n")

    call("subscribe", "stratum_client.py", "ZpuStratum/1.0.0")
    call("authorize", user, "x")
    unread, nonce, next_target, target = b"", 0, b"", b""
    job: list[Any] = []
    seeds = {}
    deadline = time.monotonic() + PATIENCE_S
    while blocks > 0 and time.monotonic() < deadline:
        if not job or select.select([server], [], [], 0)[0]:
            *lines, unread = (unread + (server.recv(65536) or sys.exit("closed"))).split(b"\n")
            for message in map(json.loads, lines):
                method, params = message.get("method"), message.get("params")
                if message.get("error") and message["error"][0] != 21:
                    sys.exit(f"refused: {message['error']}")
                elif message["id"] == "subscribe":
                    nonce = int(message["result"][1], 16) << 48
                elif method == "mining.set_target":
                    next_target = bytes.fromhex(params[0])
                elif method == "mining.notify":
                    check_payout(params, user)
                    job, target, seeds[params[0]] = params, next_target, params[1]
                elif method == "mining.block":
                    print(params[1], seeds[params[0]])
                    blocks -= 1
            continue
        nonce += 1
        if digest(job[4]["profile"], bytes.fromhex(job[1]), bytes.fromhex(job[2]), nonce) < target:
            call("submit", user, job[0], f"{nonce:016x}")
    sys.exit(blocks > 0)


if __name__ == "__main__":
    host, port, name, count = sys.argv[1:]
    mine(socket.create_connection((host, int(port)), PATIENCE_S), name, int(count))
