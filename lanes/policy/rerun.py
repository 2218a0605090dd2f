"""How the jobs of a rerun are kept in order, so that each runs once.

A finished child is left to its parent, whose commit replaces it only if it is returned again. Until then it still
looks done, so whatever waits for it is also made to wait for its ancestors. All other jobs are reopened at once.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple


class Member(NamedTuple):
    is_finished: bool
    is_running: bool
    dependents: Sequence[int]
    children: Sequence[int]


class Arrangement(NamedTuple):
    reopened: list[int]
    # Those of them that are returned in a circle, and by no other parent. A follow-up must not run them again.
    settled: list[int]
    # Each a job, and one that it must now wait for.
    edges: list[tuple[int, int]]


def arrange(
    jobs: Mapping[int, Member], named: Collection[int], ancestors: Mapping[int, Member]
) -> Arrangement:
    """`ancestors` are not part of this rerun, but an earlier one has yet to bring them to return some of its jobs."""
    members = {**ancestors, **jobs}
    order, circle = _circles(members)
    parents, upstream = _reversed(members, circle)
    circling = {
        child
        for job, member in members.items()
        for child in member.children
        if circle.get(child) == circle[job]
    }
    left = {job for job, member in ancestors.items() if member.is_finished} | {
        job
        for job, member in jobs.items()
        if member.is_finished
        and job not in named
        and job not in circling
        and len(parents[job]) == 1
        and parents[job][0] in jobs
    }
    lines = _lines_of_descent(order, parents)

    def awaited_by(job: int) -> set[int]:
        # A parent that is running returns its children once more before its run in this rerun.
        comes_with_parent = job in left and not members[parents[job][0]].is_running
        found = set() if comes_with_parent else set(parents[job])
        pending = [*found, *upstream[job]]
        while pending:
            if (other := pending.pop()) in left:
                for parent in parents[other]:
                    if parent not in found and not (comes_with_parent and lines[job].start in lines[parent]):
                        found.add(parent)
                        pending.append(parent)
        return found - {job}

    return Arrangement(
        [job for job in jobs if job not in left],
        [job for job in jobs if job in circling and not parents[job]],
        [(job, other) for job in jobs for other in awaited_by(job)],
    )


def _reversed(
    members: Mapping[int, Member], circle: Mapping[int, int]
) -> tuple[Mapping[int, list[int]], Mapping[int, list[int]]]:
    """Each job's parents, but for those in its own circle, and its upstream jobs."""
    parents, upstream = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
    for job, member in members.items():
        for child in member.children:
            if circle.get(child) != circle[job]:
                parents[child].append(job)
        for dependent in member.dependents:
            upstream[dependent].append(job)
    return parents, upstream


def _lines_of_descent(order: Sequence[int], parents: Mapping[int, list[int]]) -> dict[int, range]:
    """Numbers the jobs so that each has a range, which starts with its own number and holds its descendants'."""
    sizes = dict.fromkeys(order, 1)
    for job in reversed(order):
        if parents[job]:
            sizes[parents[job][0]] += sizes[job]
    lines: dict[int, range] = {}
    free: dict[int | None, int] = {None: 0}
    for job in order:
        parent = parents[job][0] if parents[job] else None
        lines[job] = range(free[parent], free[parent] + sizes[job])
        free[parent], free[job] = lines[job].stop, lines[job].start + 1
    return lines


def _circles(members: Mapping[int, Member]) -> tuple[list[int], dict[int, int]]:
    """The jobs from upstream to downstream, and the strongly connected component of each, by Kosaraju's algorithm."""
    below = {
        job: [other for other in (*m.dependents, *m.children) if other in members]
        for job, m in members.items()
    }
    above: dict[int, list[int]] = {job: [] for job in members}
    for job, others in below.items():
        for other in others:
            above[other].append(job)
    seen: set[int] = set()
    finished = [job for start in members for job in _postorder(start, below, seen)]
    seen = set()
    circle = {job: start for start in reversed(finished) for job in _postorder(start, above, seen)}
    return list(circle), circle


def _postorder(start: int, neighbours: Mapping[int, Iterable[int]], seen: set[int]) -> Iterator[int]:
    if start in seen:
        return
    seen.add(start)
    path = [(start, iter(neighbours[start]))]
    while path:
        for other in path[-1][1]:
            if other not in seen:
                seen.add(other)
                path.append((other, iter(neighbours[other])))
                break
        else:
            yield path.pop()[0]
