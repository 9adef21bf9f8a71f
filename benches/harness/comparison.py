"""One server's CPU time for a request, as a ratio to nginx's under the same traffic."""

from collections.abc import Sequence

from harness.load.pages import Traffic, load
from harness.results import Round, Row, Target
from harness.rig import Rig, require
from harness.servers.nginx import Origin
from harness.servers.process import Server

WARM_UP_SECONDS = 1

Pair = tuple[Server, Server]


def proxying(rig: Rig, pair: Pair, traffic: Traffic, origin: Origin) -> list[Sequence[Round]]:
    """The ratio is near 1, so both are loaded at once, on their one core, and meet the same noise."""
    load(pair, traffic, 2 * WARM_UP_SECONDS)
    rounds: list[Sequence[Round]] = []
    for _ in range(rig.scale.rounds):
        before = origin.hits()
        # Sharing the core, each needs twice the time.
        rounds.append(load(pair, traffic, 2 * rig.scale.seconds))
        hits, replies = origin.hits() - before, sum(one.operations for one in rounds[-1])
        # Each connection may have had a request under way when this round, or the one before it, ended.
        under_way = 2 * len(pair) * traffic.connections
        require(replies <= hits <= replies + under_way, f"{replies} replies came from {hits} hits on the origin")
    return rounds


def caching(rig: Rig, pair: Pair, traffic: Traffic, origin: Origin) -> list[Sequence[Round]]:
    """Both are loaded at once here too. Their caches must be full already."""
    before = origin.hits()
    load(pair, traffic, WARM_UP_SECONDS)
    rounds: list[Sequence[Round]] = [load(pair, traffic, 2 * rig.scale.seconds) for _ in range(rig.scale.rounds)]
    misses = origin.hits() - before
    require(misses == 0, f"{misses} requests for a cached page reached the origin")
    return rounds


def ratio_row(name: str, title: str, target: Target | None, rounds: Sequence[Sequence[Round]]) -> Row:
    ratios = [ours.cpu_each / peer.cpu_each for ours, peer in rounds]
    ours, peer = zip(*rounds, strict=True)
    return Row(name, title, "of nginx's CPU", ratios, target, ours, peer)
