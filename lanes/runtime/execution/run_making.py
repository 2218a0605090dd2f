"""Turns the rows of a claim into runs."""

import functools
from datetime import UTC, date, datetime
from time import monotonic
from typing import Any

from lanes.model.routes import handed_down
from lanes.model.split import attach_parts
from lanes.model.task import AnyTask
from lanes.policy.order import Stream, cost_ahead, order_key
from lanes.runtime.execution.lane import Lane
from lanes.runtime.run import Run
from lanes.store import joins, settle
from lanes.store.types import DirectConnection


class RunMaker:
    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._node = lane.node
        self._night_of = functools.lru_cache(maxsize=256)(self._find_night)

    def weigh(self, task: AnyTask, size: float | None, given: float | None) -> tuple[float, float | None]:
        """A job's estimate, and its cost if it may be claimed ahead."""
        estimate = self._node.learner.fit(task).estimate(size) if given is None else given
        return estimate, cost_ahead(
            estimate, bool(task.rules.at_most_once or task.rules.partner or task.lock)
        )

    def runs_of(self, rows: list[Any]) -> list[Run]:
        now, tasks, settled = monotonic(), self._lane.tasks, self._lane.settled
        runs = []
        for (
            job_id, token, name, key, args, generation, attempt, failures, rank, size, given, suspect, wave,
            night, run_at, queued, killed_at, route, _,
        ) in rows:  # fmt: skip
            task = tasks[name]
            estimate, cost = self.weigh(task, size, given)
            run = Run(
                job_id, token, task, key, args, generation, attempt, failures, size, suspect, wave,
                night or self._night_of(run_at), order_key(rank, estimate, size, job_id),
                None if killed_at else cost, now - queued, now, settled, killed_at, route and handed_down(route),
            )  # fmt: skip
            runs.append(run)
        return runs

    def reserved_runs_of(self, stream: Stream, rows: list[Any]) -> list[Run]:
        now, task, settled = monotonic(), self._lane.tasks[stream.task], self._lane.settled
        route, alike, runs = handed_down(stream.route), None, []
        for row in rows:
            # Neighbours mostly differ in nothing else, and then share their place in the order.
            if (traits := row[3:]) != alike:
                token, rank, _, size, given, wave, night, run_at, queued = alike = traits
                estimate, cost = self.weigh(task, size, given)
                order, due_at = order_key(rank, estimate, size, row[0]), now - queued
                night = night or self._night_of(run_at)
            run = Run(
                row[0], token, task, row[1], row[2], 1, 1, 0, size, False, wave, night, order, cost, due_at, now,
                settled, None, route, True,
            )  # fmt: skip
            runs.append(run)
        return runs

    def _find_night(self, timestamp: float) -> date:
        return self._node.config.window.night_of(datetime.fromtimestamp(timestamp, UTC))


async def with_parts(connection: DirectConnection, runs: list[Run], claimed_joins: set[int]) -> list[Run]:
    parts = await joins.read_parts(connection, list(claimed_joins))
    if early := claimed_joins - parts.keys():
        await settle.give_back(connection, [(run.id, run.claim) for run in runs if run.id in early])
    for run in runs:
        if run.id in parts:
            run.args = attach_parts(run.args, parts[run.id])
    return [run for run in runs if run.id not in early]
