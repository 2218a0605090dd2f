"""How nodes share a partner's permits. Each works out the same answer from the demands of all."""

from collections.abc import Mapping

# What cannot be divided evenly goes round, so that no node starves where permits are fewer than nodes.
ROUND_SECONDS = 2.0


def fair_shares(limit: int, demands: Mapping[int, int], clock: float) -> dict[int, int]:
    """Modest demands are met, and the others share the rest equally. So is whatever nobody has asked for."""
    nodes = sorted(node for node, wanted in demands.items() if wanted)
    first = int(clock / ROUND_SECONDS) % max(1, len(nodes))
    nodes = nodes[first:] + nodes[:first]
    shares = dict.fromkeys(demands, 0)
    left = limit
    while left and nodes:
        hungry = [node for node in nodes if shares[node] < demands[node]]
        each = max(1, left // len(hungry or nodes))
        for node in hungry or nodes:
            given = min(each, left, demands[node] - shares[node] if hungry else each)
            shares[node] += given
            left -= given
    return shares
