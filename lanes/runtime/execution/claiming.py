"""Takes the jobs that a feeder has chosen, each stream in the way that its task needs, and hands them to the lane."""

from collections.abc import Collection
from operator import attrgetter
from typing import Any

from lanes.policy.holding import Passing
from lanes.policy.order import Stream
from lanes.runtime.execution.lane import Lane
from lanes.runtime.execution.locking import Locking
from lanes.runtime.execution.routing import Routing
from lanes.runtime.execution.run_making import RunMaker, with_parts
from lanes.runtime.run import Run
from lanes.store import claims
from lanes.store.types import DirectConnection

# Fewer tiny jobs than this are claimed like any others.
LEAST_RESERVED = 256
# How many jobs are read at a time to find their locks or their nodes.
_LEAST_READ, _MOST_READ = 16, 1000


class Claimer:
    def __init__(self, lane: Lane, maker: RunMaker, routing: Routing, locking: Locking) -> None:
        # The streams that may have jobs, each with the place to read it from.
        self.cursors: dict[Stream, claims.Cursor] = {}
        self.passing: Passing | None = None
        # Tasks that sit out one round, so that others need not wait while a long run of theirs is set aside.
        self.sitting_out: set[str] = set()
        # The database may disagree about what this lane holds.
        self.in_doubt = False
        self._lane = lane
        self._node = lane.node
        self._maker, self._routing, self._locking = maker, routing, locking
        # For streams whose jobs are read before the claim: the front that last gave this node too little.
        self._passed_over: dict[Stream, list[int]] = {}

    def is_plain(self, task: str) -> bool:
        """Whether any node may take any of its jobs."""
        known = self._lane.tasks[task]
        return not known.lock and known.rules.placement == "pull"

    async def take_lone(self, connection: DirectConnection, task: str) -> bool:
        """False unless the task has exactly one job to take."""
        if rows := await claims.claim_lone(connection, self._node.id, self._lane.name, task):
            self.cursors.clear()
            await self._hand_over(connection, rows, [])
        return bool(rows)

    async def take(
        self, connection: DirectConnection, chosen: dict[Stream, int], tiny: Collection[Stream]
    ) -> None:
        """`tiny` are the streams that have tiny jobs at their front."""
        rows: list[Any] = []
        reserved: list[Run] = []
        wanted: dict[Stream, int] = {}
        for stream, jobs in chosen.items():
            if self._lane.tasks[stream.task].lock or self._routing.decides(stream):
                rows += await self._claim_by_arguments(connection, stream, jobs)
                continue
            bulk = jobs >= LEAST_RESERVED and stream in tiny and self.is_plain(stream.task)
            runs = await self._reserve(connection, stream, jobs) if bulk else []
            reserved += runs
            if len(runs) < jobs:
                wanted[stream] = jobs - len(runs)
        if wanted:
            plain = await claims.claim(connection, self._node.id, wanted, self.cursors, self.passing)
            rows += plain
            if not plain and not reserved:
                for stream in wanted:
                    del self.cursors[stream]  # others have them, and the next poll looks again
        await self._hand_over(connection, rows, reserved)

    async def _reserve(self, connection: DirectConnection, stream: Stream, most: int) -> list[Run]:
        rows = await claims.reserve(
            connection, self._node.id, stream, most, self.cursors[stream], self.passing
        )
        self._node.has_reserved.set()
        if len(rows) == most:
            self.cursors[stream] = claims.place_after(rows[-1])
        return self._maker.reserved_runs_of(stream, rows)

    async def _claim_by_arguments(
        self, connection: DirectConnection, stream: Stream, wanted: int
    ) -> list[Any]:
        """Reads further each time that the front turns out to be blocked, or to belong to other nodes."""
        task, last = self._lane.tasks[stream.task], self._passed_over.pop(stream, [])
        depth = min(max(2 * wanted + _LEAST_READ, 4 * len(last)), _MOST_READ)
        ours = front = await claims.read_front(connection, stream, depth, self.cursors[stream], self.passing)
        if front and self._routing.decides(stream):
            ours = await self._routing.sift(connection, stream, front, wanted)
        if not ours:
            rows = []
            self.cursors[stream._replace(route=self._routing.own_route)] = claims.FRONT
        elif task.lock:
            rows = await self._locking.claim(connection, task, ours, wanted)
        else:
            most = {stream: min(wanted, len(ours))}
            rows = await claims.claim(connection, self._node.id, most, self.cursors, self.passing)
        ids = [job.id for job in front]
        if not rows and ids == last:
            del self.cursors[stream]  # nothing moves them, and the next poll looks again
        elif len(rows) < wanted:
            self._passed_over[stream] = ids
            if len(ids) == _MOST_READ:
                self.sitting_out.add(task.name)
        return rows

    async def _hand_over(self, connection: DirectConnection, rows: list[Any], reserved: list[Run]) -> None:
        runs = self._maker.runs_of(rows)
        if claimed_joins := {row[0] for row in rows if row[-1]}:
            runs = await with_parts(connection, runs, claimed_joins)
            self.in_doubt |= len(runs) < len(rows)  # a join that went back may have left its lock
        if self._locking.tasks:
            runs = self._locking.accept(runs)
        if runs and self._passed_over:
            self._forget_fronts({run.task.name for run in runs})
        has_suspects, quarantine = any(run.suspect for run in runs), self._lane.quarantine
        runs = sorted(runs + reserved, key=attrgetter("order"))
        if has_suspects or quarantine.isolated:
            runs = await quarantine.screen(connection, self._lane, runs)
        self._lane.accept(runs)

    def _forget_fronts(self, served: set[str]) -> None:
        """A deal that has brought this node work was deep enough."""
        for stream in [s for s in self._passed_over if s.task in served and self._routing.decides(s)]:
            del self._passed_over[stream]
