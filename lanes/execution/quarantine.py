"""Finds the job that keeps killing its node, by running the suspects in ever smaller groups.

Other jobs run beside them as usual. Only the last suspect runs alone, so that a death then proves its guilt.
"""

import asyncio
import math
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from lanes.db.link import Link
from lanes.db.types import Connection
from lanes.host.flag import Flag
from lanes.model.outcome import UNSTARTED
from lanes.policy.retry import backoff_seconds
from lanes.queue import claims, suspects
from lanes.queue.claimed_job import ClaimedJob

if TYPE_CHECKING:
    from lanes.execution.lane import Lane

_TICK_SECONDS = 0.05
# A suspect that cannot start goes back to the queue for this long, so that it keeps no place from other jobs.
_PUT_OFF_SECONDS = 1.0
# The node is emptied for a suspect only if no job has run longer than this, or its lanes would stand idle.
_EMPTYING_SECONDS = 10.0


class _Trial(NamedTuple):
    lane: "Lane"
    width: int
    probation: float
    since: float


class Quarantine:
    def __init__(self, marks: Link) -> None:
        self.lanes: list[Lane] = []
        # The suspects that have been let in, and have neither ended nor outlived their probation.
        self.on_trial: dict[ClaimedJob, _Trial] = {}
        # No other job starts while there is one.
        self.isolated: ClaimedJob | None = None
        # The last one that has committed, with the node to itself, that a death now is its doing.
        self.marked: ClaimedJob | None = None
        self._marks = marks
        self._begun = Flag()
        # Let in, and not yet handed to their lane.
        self._screening: list[ClaimedJob] = []

    async def screen(self, connection: Connection, lane: "Lane", jobs: list[ClaimedJob]) -> list[ClaimedJob]:
        """Returns the claimed jobs that may start, and gives the others back."""
        ids = [job.id for job in jobs if job.suspect]
        known = await suspects.of_jobs(connection, ids) if ids else {}
        let_in, put_off = [], set()
        narrowest = min((trial.width for trial in self.on_trial.values()), default=math.inf)
        for place, job in enumerate(jobs):
            if suspicion := known.get(job.id):
                if job.cost and not suspicion.width:  # it needs a place of its own
                    job = jobs[place] = msgspec.structs.replace(job, cost=None)
                if self._has_room(min(narrowest, suspicion.width)):
                    narrowest = min(narrowest, suspicion.width)
                    self.on_trial[job] = _Trial(lane, *suspicion, monotonic())
                    let_in.append(job)
                    if not suspicion.width:
                        self._isolate(job)
                else:
                    put_off.add(job)
        if let_in:
            await self._record(connection, let_in)
        startable = []
        for job in jobs:
            if job in put_off:
                lane.refuse(job, UNSTARTED, _PUT_OFF_SECONDS)
            elif self.isolated not in (None, job):
                lane.refuse(job, UNSTARTED)
            else:
                startable.append(job)
        return startable

    async def wait_until_alone(self, job: ClaimedJob) -> bool:
        """False if other jobs take too long to end."""
        while any(lane.held - {job} for lane in self.lanes):
            if not self._can_be_emptied():
                return False
            await asyncio.sleep(_TICK_SECONDS)
        self.on_trial[job] = self.on_trial[job]._replace(since=monotonic())
        return True

    async def serve(self) -> None:
        while True:
            while self.on_trial:
                await asyncio.sleep(_TICK_SECONDS)
                for job, trial in list(self.on_trial.items()):
                    if job not in trial.lane.held and job not in self._screening:
                        self._release(job)
                    elif monotonic() - trial.since > trial.probation and (trial.width or job is self.marked):
                        if job is self.marked and not job.task.rules.at_most_once:
                            await self._marks.retry(claims.mark_start, job.id, job.claim, None)
                        self._release(job)
            await self._begun.wait()

    def _has_room(self, width: float) -> bool:
        return len(self.on_trial) < width or (not self.on_trial and self._can_be_emptied())

    def _can_be_emptied(self) -> bool:
        return all(lane.longest_running(but=self.isolated) < _EMPTYING_SECONDS for lane in self.lanes)

    def _isolate(self, job: ClaimedJob) -> None:
        self.isolated = job
        for lane in self.lanes:
            lane.give_back_unstarted()

    async def _record(self, connection: Connection, jobs: list[ClaimedJob]) -> None:
        self._begun.set()
        self._screening = jobs
        try:
            await suspects.let_in(
                connection,
                [(j.id, j.claim, backoff_seconds(j.task.rules.backoff, j.failures + 1, 0)) for j in jobs],
            )
        except BaseException:
            for job in jobs:
                self._release(job)
            raise
        finally:
            self._screening = []

    def _release(self, job: ClaimedJob) -> None:
        self.on_trial.pop(job, None)
        if job is self.isolated:
            self.isolated = None
        if not self.on_trial:
            for lane in self.lanes:
                lane.room_changed.set()
