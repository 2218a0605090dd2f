"""Finds the job that keeps killing its node, by running the suspects in ever smaller groups.

Other jobs run beside them as usual. Only the last suspect runs alone, so that a death then proves its guilt.
"""

import asyncio
import math
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from lanes.db.types import Connection
from lanes.execution.run import Run
from lanes.host.flag import Flag
from lanes.node.node import Node
from lanes.policy.retry import backoff_seconds
from lanes.queue import claims, suspects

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
    def __init__(self, node: Node) -> None:
        self.lanes: list[Lane] = []
        # The suspects that have been let in, and have neither ended nor outlived their probation.
        self.on_trial: dict[Run, _Trial] = {}
        # No other job starts while there is one.
        self.isolated: Run | None = None
        self._node = node
        self._begun = Flag()

    async def screen(self, connection: Connection, lane: "Lane", runs: list[Run]) -> list[Run]:
        """Returns the claimed runs that may start, and gives the others back."""
        ids = [run.id for run in runs if run.suspect]
        known = await suspects.of_jobs(connection, ids) if ids else {}
        let_in, put_off = [], set()
        narrowest = min((trial.width for trial in self.on_trial.values()), default=math.inf)
        for run in runs:
            if suspicion := known.get(run.id):
                if self._has_room(min(narrowest, suspicion.width)):
                    narrowest = min(narrowest, suspicion.width)
                    self.on_trial[run] = _Trial(lane, *suspicion, monotonic())
                    let_in.append(run)
                    if not suspicion.width:
                        self._isolate(run)
                else:
                    put_off.add(run)
        if let_in:
            await self._record(connection, let_in)
        startable = []
        for run in runs:
            if run in put_off:
                lane.put_off(run, _PUT_OFF_SECONDS)
            elif self.isolated not in (None, run):
                lane.put_off(run, None)
            else:
                startable.append(run)
        return startable

    async def wait_until_alone(self, run: Run) -> bool:
        """False if other jobs take too long to end."""
        while any(lane.held - {run} for lane in self.lanes):
            if not self._can_be_emptied():
                return False
            await asyncio.sleep(_TICK_SECONDS)
        self.on_trial[run] = self.on_trial[run]._replace(since=monotonic())
        return True

    async def serve(self) -> None:
        while True:
            while self.on_trial:
                await asyncio.sleep(_TICK_SECONDS)
                for run, trial in list(self.on_trial.items()):
                    if run.ended and run not in trial.lane.held:
                        self._release(run)
                    elif monotonic() - trial.since > trial.probation and (trial.width or run.proves_guilt):
                        if run.proves_guilt and not run.task.rules.at_most_once:
                            await self._node.marks.retry(claims.mark_start, run.id, run.claim, None)
                        self._release(run)
            await self._begun.wait()

    def _has_room(self, width: float) -> bool:
        return len(self.on_trial) < width or (not self.on_trial and self._can_be_emptied())

    def _can_be_emptied(self) -> bool:
        return all(lane.longest_running(but=self.isolated) < _EMPTYING_SECONDS for lane in self.lanes)

    def _isolate(self, run: Run) -> None:
        self.isolated, run.cost = run, None
        for lane in self.lanes:
            lane.give_back_unstarted()

    async def _record(self, connection: Connection, runs: list[Run]) -> None:
        self._begun.set()
        try:
            await suspects.let_in(
                connection,
                [(r.id, r.claim, backoff_seconds(r.task.rules.backoff, r.failures + 1, 0)) for r in runs],
            )
        except BaseException:
            for run in runs:
                self._release(run)
            raise

    def _release(self, run: Run) -> None:
        self.on_trial.pop(run, None)
        if run is self.isolated:
            self.isolated = None
        if not self.on_trial:
            for lane in self.lanes:
                lane.room_changed.set()
