"""Which node a job should go to, and when another may take it all the same."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

# Even a node with nothing to spare is worth this share of its size.
_LEAST_FREE = 0.05


def shard_owner(shard: str, nodes: Collection[str]) -> str:
    """Rendezvous hashing: a node that joins or leaves moves only the keys that it wins or had."""
    return max(nodes, key=lambda node: hashlib.blake2b(f"{node}\0{shard}".encode(), digest_size=8).digest())


@dataclass
class Candidate:
    """A node as it last described itself, with the `jobs` of the lane that it runs or has been sent."""

    name: str
    cpus: float
    free_cpus: float
    memory: int
    free_memory: int
    places: int
    jobs: int = 0


def least_loaded(nodes: Sequence[Candidate], jobs: Iterable[tuple[float, int]]) -> list[str]:
    """A node for each job, given as its seconds and its memory. Earlier ones get the better nodes."""
    wanted = list(jobs)
    usual = sum(seconds for seconds, _ in wanted) / max(1, len(wanted))
    largest = max(1, *(node.memory for node in nodes))
    count = {node.name: node.jobs for node in nodes}
    work = {node.name: node.jobs * usual for node in nodes}
    free = {node.name: node.free_memory for node in nodes}

    def cost(node: Candidate, seconds: float, memory: int) -> tuple[bool, bool, bool, float, str]:
        name, has_place = node.name, count[node.name] < node.places
        cores = max(node.free_cpus, _LEAST_FREE * node.cpus)
        speed = cores * max((free[name] - memory) / largest, _LEAST_FREE)
        # When every place is taken, the load is the queue's own, and a backlog is assigned by size.
        finish = (work[name] + seconds + 1e-6) / (speed if has_place else max(1, node.places))
        return memory > node.memory, not has_place, has_place and memory > free[name], finish, name

    chosen = []
    for seconds, memory in wanted:
        name = min(cost(node, seconds, memory) for node in nodes)[-1]
        count[name] += 1
        work[name] += seconds
        free[name] -= memory
        chosen.append(name)
    return chosen


def has_lapsed(waited: float, stood_still: float, has_own: bool, wait: float) -> bool:
    """Whether a node may take the jobs that were sent to another.

    The first of them has `waited` since it was assigned, and `stood_still` at the front. A node that has jobs of
    its own leaves a backlog to an owner that is working through it.
    """
    return waited >= wait and (not has_own or stood_still >= wait)
