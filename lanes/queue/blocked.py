"""Traces blocked jobs to their root causes, and says what mends each."""

import asyncio
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lanes.db.types import Connection
from lanes.model.units import counted
from lanes.queue.waits import Waits

_NAMED = 10
_ROOTS = """
    select root, coalesce(o.task, ''), coalesce(o.key, ''), coalesce(j.state::text, 'missing'), left(j.error, 1000),
           o.pruned is distinct from null
    from unnest($1::bigint[]) root
    left join lateral (select task, key, pruned from lanes.operations where id = root offset 0) o on true
    left join lateral (select state, error from lanes.jobs where id = root offset 0) j on true
    order by root
"""


class _Root(NamedTuple):
    id: int
    task: str
    key: str
    state: str
    error: str | None
    pruned: bool


@dataclass(frozen=True)
class RootJob:
    id: int
    key: str
    error: str | None


@dataclass(frozen=True)
class Cause:
    """The jobs of one task that are failed, cancelled, uncertain or missing, and hold up others."""

    task: str
    state: str
    pruned: bool
    jobs: int
    first: list[RootJob]
    # How many jobs of each task they block, at any depth. A job may be blocked by several causes.
    blocks: dict[str, int]
    # How many jobs wait for them directly.
    dependents: int
    command: str

    @property
    def what(self) -> str:
        job = self.first[0]
        name = f"{self.task} {job.key!r}"
        error = f": {job.error.splitlines()[0][:100].rstrip('.')}" if job.error else ""
        if self.state == "missing":
            return (
                f"{name}, which is missing" if self.jobs == 1
                else f"{self.jobs:,} missing jobs, such as {name}"
            )  # fmt: skip
        if self.jobs == 1:
            return f"job {job.id} ({name}), which is {self.state}{error}"
        return f"{self.jobs:,} {self.state} jobs, such as job {job.id} ({name}){error}"

    @property
    def advice(self) -> str:
        """Leads up to the command."""
        them = "it" if self.jobs == 1 else "them"
        if self.state == "missing" or self.pruned:
            how = " with --replace, since pruning has taken the arguments" * self.pruned
            who = f"let the first {_NAMED} of {self.dependents:,} dependents " * (self.dependents > _NAMED)
            return f"Enqueue {them}{how}, or {who}go on without {them}"
        if self.state == "uncertain":
            return f"If {'it' if self.jobs == 1 else 'they'} had no effect, run {them} again"
        return f"Run {them} again"

    @property
    def effect(self) -> str:
        jobs = sum(self.blocks.values())
        return f"{counted(jobs, 'job')} {'is' if jobs == 1 else 'are'} blocked by {self.what}."

    @property
    def mend(self) -> str:
        return f"{self.advice}: `{self.command}`."


@dataclass(frozen=True)
class Blocked:
    """A blocked job, the first of its root causes, and the number of stuck jobs directly upstream."""

    id: int
    task: str
    key: str
    part: int
    part_state: str
    part_error: str | None
    parts: int


async def causes(connection: Connection, waits: Waits) -> list[Cause]:
    """Of all blocked jobs. The one that blocks most comes first."""
    roots = await _roots(connection, waits, waits.blocked_jobs)
    return await asyncio.to_thread(_group, roots, waits) if roots else []


async def causes_of(connection: Connection, waits: Waits, jobs: Iterable[int]) -> list[Cause]:
    """Their `blocks` count only the jobs on the way to these."""
    above = reach(jobs, waits.blockers)
    part = Waits(
        blocked_jobs={job: waits.blocked_jobs[job] for job in above if job in waits.blocked_jobs},
        blockers={job: waits.blockers[job] for job in above if job in waits.blockers},
    )
    return await asyncio.to_thread(_group, await _roots(connection, part, part.blockers), part)


async def list_blocked(connection: Connection, waits: Waits, jobs: Iterable[int]) -> list[Blocked]:
    """Those of these jobs that are blocked."""
    if not (wanted := sorted(job for job in jobs if job in waits.blocked_jobs)):
        return []
    below, root_of = _dependents(waits, waits.blocked_jobs), dict[int, _Root]()
    for root in await _roots(connection, waits, waits.blocked_jobs):
        front = [root.id]
        while front:
            found = [job for job in below.get(front.pop(), ()) if job not in root_of]
            root_of.update(dict.fromkeys(found, root))
            front += found
    keys = await connection.fetchval(
        "select array(select (select key from lanes.operations where id = job) from unnest($1::bigint[]) job)",
        wanted,
    )
    return [
        Blocked(job, waits.blocked_jobs[job], key, by.id, by.state, by.error, len(set(waits.blockers[job])))
        for job, key in zip(wanted, keys, strict=True)
        if (by := root_of.get(job))
    ]


def reach(jobs: Iterable[int], next_to: Mapping[int, Sequence[int]]) -> set[int]:
    """These jobs, and all that they lead to."""
    found = set(jobs)
    front = list(found)
    while front:
        for job in next_to.get(front.pop(), ()):
            if job not in found:
                found.add(job)
                front.append(job)
    return found


async def _roots(connection: Connection, waits: Waits, jobs: Iterable[int]) -> list[_Root]:
    ids = {above for job in jobs for above in waits.blockers[job] if above not in waits.blocked_jobs}
    return [_Root(*row) for row in await connection.fetch(_ROOTS, list(ids))] if ids else []


def _dependents(waits: Waits, jobs: Iterable[int]) -> dict[int, list[int]]:
    below = defaultdict(list)
    for job in jobs:
        for above in waits.blockers[job]:
            below[above].append(job)
    return below


def _group(roots: list[_Root], waits: Waits) -> list[Cause]:
    groups = defaultdict(list)
    for root in roots:
        groups[root.task, root.state, root.pruned].append(root)
    below, found = _dependents(waits, waits.blocked_jobs), []
    held_up = _dependents(waits, waits.blockers.keys() - waits.blocked_jobs.keys())
    for (task, state, pruned), alike in groups.items():
        ids = {root.id for root in alike}
        blocks = Counter(waits.blocked_jobs[job] for job in reach(ids, below) - ids)
        first = [RootJob(root.id, root.key, root.error) for root in alike[:_NAMED]]
        direct = sorted({job for root in ids for job in (*below.get(root, ()), *held_up.get(root, ()))})
        command = _command(alike, direct)
        found.append(Cause(task, state, pruned, len(ids), first, dict(blocks), len(direct), command))
    return sorted(found, key=lambda cause: -sum(cause.blocks.values()))


def _command(alike: list[_Root], dependents: list[int]) -> str:
    """No part of a key reaches a shell. A filter on `waive` would also let go jobs that have other causes."""
    first = alike[0]
    if first.state == "missing" or first.pruned:
        return f"lanes waive {' '.join(map(str, dependents[:_NAMED]))}"
    if len(alike) <= _NAMED:
        return f"lanes retry {' '.join(str(root.id) for root in alike)}"
    return f"lanes retry --task {shlex.quote(first.task)} --state {first.state}"
