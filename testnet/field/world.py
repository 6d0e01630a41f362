"""A small internet of network namespaces, whose router is the namespace that this runs in."""

import contextlib
import ctypes
import fcntl
import os
import queue
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Iterator

CLONE_NEWNET = 0x40000000
TUNSETIFF = 0x400454CA
IFF_TUN_WITHOUT_HEADER = 0x1001
LIBC = ctypes.CDLL(None, use_errno=True)
ROUTER_NAMESPACE = os.open("/proc/self/ns/net", os.O_RDONLY)


def shell(script: str, namespace: str | None = None) -> None:
    enter = ["nsenter", f"--net={namespace}"] if namespace else []
    subprocess.run([*enter, "sh", "-ec", script], check=True)


def enter(descriptor: int) -> None:
    if LIBC.setns(descriptor, CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


def tunnel(name: str) -> int:
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH", name.encode(), IFF_TUN_WITHOUT_HEADER))
    return descriptor


def delay(source: int, sink: int, seconds: float) -> None:
    """Passes every packet from one tunnel to another, late. Not every kernel has netem."""
    line: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def take() -> None:
        while packet := os.read(source, 2048):
            line.put((time.monotonic() + seconds, packet))

    def give() -> None:
        for due, packet in iter(line.get, None):
            time.sleep(max(0, due - time.monotonic()))
            with contextlib.suppress(OSError):
                os.write(sink, packet)

    for job in (take, give):
        threading.Thread(target=job, daemon=True).start()


class Host:
    """A machine with no link yet."""

    numbers = iter(range(1, 250))

    def __init__(self) -> None:
        self.number = next(Host.numbers)
        self.name = f"host{self.number}"
        self.namespace = f"/run/netns/{self.name}"
        self.ip = ""
        shell(f"ip netns add {self.name}")
        self.shell("ip link set lo up")

    def shell(self, script: str) -> None:
        shell(script, self.namespace)

    @contextlib.contextmanager
    def inside(self) -> Iterator[None]:
        """The sockets that this thread makes meanwhile are the host's."""
        with open(self.namespace) as namespace:
            enter(namespace.fileno())
        try:
            yield
        finally:
            enter(ROUTER_NAMESPACE)


class PublicHost(Host):
    """A machine on the internet, in a subnet of its own."""

    def __init__(self, rate: str | None = None, round_trip_s: float = 0) -> None:
        super().__init__()
        if round_trip_s:
            near, far = tunnel(self.name), tunnel("eth0")
            shell(f"ip link set eth0 netns {self.name}")
            delay(near, far, round_trip_s / 2)
            delay(far, near, round_trip_s / 2)
        else:
            shell(f"ip link add {self.name} type veth peer name eth0 netns {self.name}")
        shell(f"ip link set {self.name} up; ip address add 11.{self.number}.0.1/24 dev {self.name}")
        self.shell("ip link set eth0 up")
        self.move_to(2)
        if rate:
            limit = f"root tbf rate {rate} burst 16kb latency 400ms"
            shell(f"tc qdisc add dev {self.name} {limit}")
            self.shell(f"tc qdisc add dev eth0 {limit}")

    def move_to(self, last_byte: int) -> None:
        self.ip = f"11.{self.number}.0.{last_byte}"
        self.shell(
            f"ip -4 address flush dev eth0; ip address add {self.ip}/24 dev eth0;"
            f"ip route add default via 11.{self.number}.0.1"
        )
        # Or packets for the old address would still be delivered, and a router would forward them.
        shell(f"ip neighbour flush dev {self.name}")

    def add_ipv6(self) -> str:
        prefix = f"2001:{self.number}::"
        shell(f"ip address add {prefix}1/64 dev {self.name} nodad")
        self.shell(f"ip address add {prefix}2/64 dev eth0 nodad; ip route add ::/0 via {prefix}1")
        return f"{prefix}2"


class Home(Host):
    """A machine behind a router of its own. A symmetric one gives each connection a random port."""

    def __init__(self, *, symmetric: bool = False, forwarded_port: int | None = None) -> None:
        super().__init__()
        self.router = PublicHost()
        self.ip, gateway = f"192.168.{self.number}.2", f"192.168.{self.number}.1"
        forward = f"iifname eth0 meta l4proto {{ tcp, udp }} th dport {forwarded_port}"
        self.router.shell(f"""
            ip link add lan type veth peer name eth0 netns {self.name}
            ip link set lan up; ip address add {gateway}/24 dev lan
            echo 1 >/proc/sys/net/ipv4/ip_forward
            nft -f - <<RULES
            table ip router {{
                chain inward {{
                    type nat hook prerouting priority -100
                    {f"{forward} dnat to {self.ip}:9440" if forwarded_port else ""}
                }}
                chain outward {{
                    type nat hook postrouting priority 100
                    oifname eth0 masquerade {"fully-random" if symmetric else ""}
                }}
                chain own {{ type filter hook input priority 0; iifname eth0 drop; }}
            }}\nRULES""")
        self.shell(
            f"ip link set eth0 up; ip address add {self.ip}/24 dev eth0;"
            f"ip route add default via {gateway}"
        )


class Names:
    """The only name server that the hosts know."""

    ADDRESS = "11.0.0.53"
    A, TXT = 1, 16

    def __init__(self, folder: str) -> None:
        self.records: dict[tuple[str, int], list[str]] = {}
        shell(f"""
            ip link set lo up; ip address add {self.ADDRESS}/32 dev lo
            echo nameserver {self.ADDRESS} >{folder}/resolv.conf
            mount --bind {folder}/resolv.conf /etc/resolv.conf""")
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind((self.ADDRESS, 53))
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self) -> None:
        for query, asker in iter(lambda: self.socket.recvfrom(512), None):
            self.socket.sendto(self.answer(query), asker)

    def answer(self, query: bytes) -> bytes:
        labels, at = [], 12
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode().lower())
            at += 1 + length
        name, kind = ".".join(labels), int.from_bytes(query[at + 1 : at + 3])
        values = self.records.get((name, kind), [])
        flags = 0x8580 if any(known == name for known, _ in self.records) else 0x8583
        reply = query[:2] + struct.pack("!5H", flags, 1, len(values), 0, 0) + query[12 : at + 5]
        for value in values:
            text = bytes([len(value)]) + value.encode()
            data = socket.inet_aton(value) if kind == self.A else text
            reply += struct.pack("!3HIH", 0xC00C, kind, 1, 1, len(data)) + data
        return reply
