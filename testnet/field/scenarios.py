"""Slow links, NAT and crowds. `scripts/field-scenarios` runs this in namespaces of its own."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from nodes import Chain, Node, wait
from world import Home, Names, PublicHost, shell

FULL = 8192
MAX_FETCHED_TWICE = 0.05


def through(*nodes: Node) -> str:
    return "--bootnodes=" + ",".join(f"{node.host.ip}:9440" for node in nodes)


def slow_link(folder: Path, peers: int, blocks: int = 12, transactions: int = FULL) -> str:
    chain = Chain(folder, blocks, transactions)
    servers = [chain.start(PublicHost(), "--no-discovery", whole=True) for _ in range(peers)]
    node = chain.start(PublicHost("1mbit", round_trip_s=0.3), through(*servers))
    began = time.monotonic()
    node.wait_tip(chain.tip)
    share = chain.size * 8 / (time.monotonic() - began) / 1e6
    twice = node.received_bytes() / chain.size - 1
    chain.stop()
    assert twice < MAX_FETCHED_TWICE, f"{twice:.1%} was fetched twice"
    return f"{share:.1%} of 1 Mbit/s at 300 ms, with {max(twice, 0):.1%} fetched twice"


def shared_link(folder: Path) -> str:
    chain = Chain(folder, 12, FULL)
    server = chain.start(PublicHost("20mbit"), "--no-discovery", whole=True)
    hosts = [PublicHost() for _ in range(12)]
    began = time.monotonic()
    nodes = [chain.start(host, through(server), "--no-discovery") for host in hosts]
    for node in nodes:
        node.wait_tip(chain.tip)
    share = len(nodes) * chain.size * 8 / (time.monotonic() - began) / 20e6
    chain.stop()
    return f"12 newcomers got {share:.1%} of 20 Mbit/s"


def exchange_blocks(one: Node, other: Node) -> None:
    other.wait_tip(one.mine())
    one.wait_tip(other.mine())


def two_homes(folder: Path, symmetric: bool) -> str:
    chain = Chain(folder)
    public = chain.start(PublicHost(), whole=True)
    one, other = (chain.start(Home(symmetric=symmetric), through(public)) for _ in range(2))
    wait("the public node to know that it is", lambda: public.status("reach") == "direct")
    wait("a relay", lambda: one.status("reach") == other.status("reach") == "relayed")
    assert "forward port 9440" in one.status("reach_advice")
    wait("the two to meet", lambda: other.id in one.peers() and one.id in other.peers())
    if symmetric:
        exchange_blocks(one, other)
    else:
        wait("a hole", lambda: "circuit" not in one.peers().get(other.id, "circuit"))
        public.stop()
        wait("the public node's end", lambda: len(one.peers()) == len(other.peers()) == 1)
        exchange_blocks(one, other)
    address = one.peers()[other.id]
    chain.stop()
    assert ("circuit" in address) == symmetric, address
    return f"they met at {address}"


def stranger_finds(chain: Chain, public: Node, sought: Node, ip: str, port: int) -> None:
    """The stranger does not listen where others can dial it."""
    stranger = chain.start(Home(symmetric=True), through(public), "--listen=127.0.0.1:9440")
    places = [f"/ip4/{ip}/{transport}/{port}" for transport in ("tcp", "udp")]
    wait(f"{ip} to be found", lambda: stranger.peers().get(sought.id, "").startswith(tuple(places)))
    stranger.stop()


def forwarded_port(folder: Path) -> str:
    chain, home = Chain(folder), Home(forwarded_port=9440)
    public = chain.start(PublicHost(), whole=True)
    node = chain.start(home, through(public))
    wait("the address to be confirmed", lambda: node.status("reach") == "direct")
    stranger_finds(chain, public, node, home.router.ip, 9440)
    chain.stop()
    return "a stranger found it"


def relayed_first(folder: Path) -> str:
    """A home with a forwarded port dials through a relay, before its address is confirmed."""
    chain, home = Chain(folder), Home(symmetric=True, forwarded_port=19440)
    public = chain.start(PublicHost(), whole=True)
    hidden = chain.start(Home(symmetric=True), through(public))
    wait("a relay", lambda: hidden.status("reach") == "relayed")
    node = chain.start(home, through(public), f"--external-address={home.router.ip}:19440")
    wait("a direct link", lambda: "/19440" in hidden.peers().get(node.id, ""))
    wait("the address to be confirmed", lambda: node.status("reach") == "direct")
    exchange_blocks(hidden, node)
    assert "peer disconnected" not in hidden.log.read_text()
    chain.stop()
    return "they left the relay for the forwarded port"


def changing_name(folder: Path, names: Names) -> str:
    chain, home = Chain(folder), Home(forwarded_port=19440)
    public = chain.start(PublicHost(), whole=True)
    names.records["home.test", Names.A] = [home.router.ip]
    node = chain.start(home, through(public), "--external-address=home.test:19440")
    wait("the address to be confirmed", lambda: node.status("reach") == "direct")
    stranger_finds(chain, public, node, home.router.ip, 19440)

    home.router.move_to(3)
    names.records["home.test", Names.A] = [home.router.ip]
    began = time.monotonic()
    wait("its return", lambda: home.router.ip in public.peers().get(node.id, ""))
    stranger_finds(chain, public, node, home.router.ip, 19440)
    chain.stop()
    return f"a stranger found it again, {time.monotonic() - began:.0f} s after the change"


def seeds(folder: Path, names: Names) -> str:
    chain, hosts = Chain(folder), [PublicHost() for _ in range(5)]
    ipv6, _ = hosts[0].add_ipv6(), hosts[2].add_ipv6()
    first, second = (chain.start(host, "--no-discovery", whole=True) for host in hosts[:2])
    names.records["many.test", Names.A] = [first.host.ip, second.host.ip]
    names.records["_dnsaddr.seed.test", Names.TXT] = [
        f"dnsaddr=/ip6/{ipv6}/tcp/9440/p2p/{first.id}",
        "dnsaddr=/dnsaddr/more.test",
        "dnsaddr=nonsense",
    ]
    names.records["_dnsaddr.more.test", Names.TXT] = [f"dnsaddr=/ip4/{second.host.ip}/tcp/9440"]
    by_records, by_name, with_typo = (
        chain.start(host, "--no-discovery", f"--bootnodes={seed}")
        for host, seed in zip(
            hosts[2:],
            ["/dnsaddr/seed.test", "many.test:9440", "typo.test:9440,many.test:9440"],
            strict=True,
        )
    )
    joiners = (by_records, by_name, with_typo)
    wait("both seeds", lambda: all(set(it.peers()) == {first.id, second.id} for it in joiners))
    assert by_records.peers()[first.id].startswith("/ip6/")
    wait("the reason", lambda: "does not resolve" in str(with_typo.api("peers")["failed_dials"]))
    chain.stop()
    return "a name with two addresses and /dnsaddr each gave both peers, one over IPv6"


def crowd(folder: Path, count: int = 100) -> str:
    chain = Chain(folder)
    bootnode = chain.start(PublicHost(), whole=True)
    began = time.monotonic()
    nodes = [chain.start(PublicHost(), through(bootnode)) for _ in range(count)]
    for node in nodes:
        node.wait_tip(chain.tip)
    joined_s = time.monotonic() - began
    wait("four peers each", lambda: all(len(set(it.peers()) - {bootnode.id}) >= 4 for it in nodes))
    wait("the bootnode to be left", lambda: len(bootnode.peers()) < count // 2)
    bootnode.stop()
    for miner in (nodes[0], nodes[-1]):
        tip = miner.mine()
        for node in nodes:
            node.wait_tip(tip)
    degrees = sorted(len(node.peers()) for node in nodes)
    chain.stop()
    return f"{count} joined in {joined_s:.0f} s, and have {degrees[0]} to {degrees[-1]} peers"


def cluster(folder: Path, count: int = 10) -> str:
    """Every node has the same address, and so the same subnet. None has room for all the others."""
    chain, host = Chain(folder), PublicHost()
    bootnode = chain.start(PublicHost(), whole=True)
    nodes = [
        chain.start(host, through(bootnode), f"--listen={host.ip}:{port}", "--api=127.0.0.1:0")
        for port in range(9500, 9500 + count)
    ]
    for node in nodes:
        node.wait_tip(chain.tip)
    wait("three each", lambda: all(len(set(it.peers()) - {bootnode.id}) >= 3 for it in nodes))
    wait("no warning", lambda: all("bootnode" not in str(it.status("warnings")) for it in nodes))
    bootnode.stop()
    for miner in (nodes[0], nodes[-1]):
        tip = miner.mine()
        for node in nodes:
            node.wait_tip(tip)
    degrees = sorted(len(node.peers()) for node in nodes)
    chain.stop()
    return f"{count} nodes behind one address have {degrees[0]} to {degrees[-1]} peers"


def census(folder: Path) -> str:
    chain, both_versions, taker = Chain(folder), PublicHost(), PublicHost()
    ipv6 = both_versions.add_ipv6()
    taker.add_ipv6()
    public = chain.start(both_versions, whole=True)
    hidden = chain.start(Home(symmetric=True), through(public))
    wait("a relay", lambda: hidden.status("reach") == "relayed")
    time.sleep(1)  # The relay learns of the new address.
    found = chain.census(taker, through(public), "--zone=seed.test")
    chain.stop()
    reach = {node["peer_id"]: (node["reach"], node["height"]) for node in found["nodes"]}
    assert reach == {public.id: ("direct", 1), hidden.id: ("relayed", 1)}, found
    zone = found["zone"]
    assert f"IN A {public.host.ip}" in zone and f"IN AAAA {ipv6}" in zone, zone
    assert hidden.id not in zone, zone
    return "it reached one node over IPv4 and IPv6, and one through a relay"


def main(chosen: list[str]) -> None:
    top = Path(tempfile.mkdtemp(prefix="zpu-field-"))
    shell("""
        mount -t tmpfs none /run
        echo 1 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/ipv6/conf/all/forwarding""")
    names = Names(str(top))
    short: dict[str, Callable[[Path], str]] = {
        "short-slow-link": partial(slow_link, peers=3, blocks=4, transactions=2000),
        "hole-punching": partial(two_homes, symmetric=False),
        "forwarded-port": forwarded_port,
        "relayed-first": relayed_first,
        "seeds": partial(seeds, names=names),
    }
    scenarios: dict[str, Callable[[Path], str]] = {
        **short,
        "relay": partial(two_homes, symmetric=True),
        "changing-name": partial(changing_name, names=names),
        "slow-link-1": partial(slow_link, peers=1),
        "slow-link-8": partial(slow_link, peers=8),
        "shared-link": shared_link,
        "crowd": crowd,
        "cluster": cluster,
        "census": census,
    }
    chosen = list(short) if chosen == ["--short"] else chosen or list(scenarios)
    if unknown := set(chosen) - set(scenarios):
        sys.exit(f"there is no scenario {min(unknown)}; there are: {', '.join(scenarios)}")
    for name in chosen:
        try:
            print(f"{name}: {scenarios[name](top / name)}", flush=True)
        except BaseException:
            print(f"{name} failed; the logs are in {top / name}", file=sys.stderr)
            raise
    shutil.rmtree(top)


if __name__ == "__main__":
    main(sys.argv[1:])
