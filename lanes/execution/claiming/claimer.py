"""Claims the jobs that a feeder has chosen, and hands them to the lane."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

from lanes.db.types import DirectConnection
from lanes.execution.claiming.front import Front
from lanes.execution.claiming.job_reader import JobReader
from lanes.execution.claiming.placement import Placement
from lanes.execution.lane import Lane
from lanes.model.outcome import UNSTARTED
from lanes.model.streams import Stream
from lanes.queue import checkpoints, claims, upstream
from lanes.queue.claims import Want

# How many jobs are read at a time to find their locks or their nodes.
_LEAST_READ, _MOST_READ = 16, 1000


class Claimer:
    def __init__(self, lane: Lane, front: Front, placement: Placement) -> None:
        # Tasks that sit out one round, so that others need not wait while a long run of theirs is set aside.
        self.sitting_out: set[str] = set()
        self._lane = lane
        self._front, self._placement = front, placement
        self._reader = JobReader(lane)
        # For streams whose jobs are read before the claim: the front that last gave this node too little.
        self._passed_over: dict[Stream, list[int]] = {}

    def reads_first(self, stream: Stream) -> bool:
        """Whether its jobs' arguments say where or when they may run."""
        return bool(self._lane.tasks[stream.task].lock) or self._placement.decides(stream)

    async def take(self, connection: DirectConnection, wanted: Mapping[Stream, Want]) -> int:
        """Returns how many jobs it claimed."""
        rows: list[Any] = []
        plain = {stream: want for stream, want in wanted.items() if not self.reads_first(stream)}
        for stream, want in wanted.items():
            if stream not in plain:
                rows += await self._claim_by_arguments(connection, stream, want)
        if plain:
            rows += (claimed := await self._claim(connection, plain))
            for stream, want in plain.items() if len(claimed) < sum(w.jobs for w in plain.values()) else ():
                if claimed:
                    self._front.read_again(stream, want.cursor)
                else:
                    self._front.forget(stream)  # others have them
        await self._hand_over(connection, rows)
        return len(rows)

    async def _claim(self, connection: DirectConnection, wanted: Mapping[Stream, Want]) -> list[Any]:
        return await claims.claim(connection, self._lane.node.id, self._lane.name, wanted)

    async def _claim_by_arguments(
        self, connection: DirectConnection, stream: Stream, want: Want
    ) -> list[Any]:
        """Reads further each time that the front turns out to be blocked, or to belong to other nodes."""
        task, last = self._lane.tasks[stream.task], self._passed_over.pop(stream, [])
        depth = min(max(2 * want.jobs + _LEAST_READ, 4 * len(last)), _MOST_READ)
        ours = front = await claims.read_front(connection, stream, want.cursor, depth)
        if front and self._placement.decides(stream):
            ours = await self._placement.sift(connection, stream, front, want.jobs)
        if not ours:
            rows = []
            self._front.stale.add(task.name)
        elif task.lock:
            rows = await self._lane.locks.claim(connection, task, ours, want.jobs)
        else:
            rows = await self._claim(connection, {stream: want._replace(jobs=min(want.jobs, len(ours)))})
        ids = [job.id for job in front]
        self._front.read_again(stream, want.cursor)
        if not rows and ids == last:
            self._front.forget(stream)  # nothing moves them
            self._front.stale.discard(task.name)
        elif len(rows) < want.jobs:
            self._passed_over[stream] = ids
            if len(ids) == _MOST_READ:
                self.sitting_out.add(task.name)
        return rows

    async def _hand_over(self, connection: DirectConnection, rows: list[Any]) -> None:
        jobs, quarantine = self._reader.jobs_of(rows), self._lane.quarantine
        unusual = [
            job
            for job in jobs
            if job.has_upstream or job.suspect or job.task.declares or job.task.is_generator
        ]
        early = await upstream.check(connection, unusual, self._lane.node.app.hooks) if unusual else []
        await checkpoints.attach(connection, unusual)
        refused = self._lane.locks.assign(jobs) if self._lane.locks.tasks else {}
        if refused := refused | dict.fromkeys(early, UNSTARTED):
            for job, outcome in refused.items():
                self._lane.refuse(job, outcome)
            jobs = [job for job in jobs if job not in refused]
        if jobs and self._passed_over:
            self._forget_fronts({job.task.name for job in jobs})
        jobs.sort(key=attrgetter("order"))
        if quarantine.isolated or any(job.suspect for job in unusual):
            jobs = await quarantine.screen(connection, self._lane, jobs)
        self._lane.accept(jobs)

    def _forget_fronts(self, served: set[str]) -> None:
        """An assignment that has brought this node work was deep enough."""
        for stream in [s for s in self._passed_over if s.task in served and self._placement.decides(s)]:
            del self._passed_over[stream]
