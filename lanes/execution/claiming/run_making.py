"""Turns the rows of a claim into runs."""

import functools
from datetime import UTC, date, datetime
from time import monotonic
from typing import Any

from lanes.db.types import DirectConnection
from lanes.execution.lane import Lane
from lanes.execution.run import Run
from lanes.model.split import attach_parts
from lanes.model.task import AnyTask
from lanes.policy.estimates import Fit
from lanes.policy.order import cost_ahead, order_key
from lanes.queue import fence, joins


def weigh(task: AnyTask, fit: Fit, size: float | None, given: float | None) -> tuple[float, float | None]:
    """A job's estimate, and its cost if it may be claimed ahead."""
    estimate = fit.estimate(size) if given is None else given
    return estimate, cost_ahead(estimate, bool(task.rules.at_most_once or task.rules.partner or task.lock))


class RunMaker:
    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._node = lane.node
        self._night_of = functools.lru_cache(maxsize=256)(self._find_night)

    def runs_of(self, rows: list[Any]) -> list[Run]:
        now, settled, alike, runs = monotonic(), self._lane.settled, None, []
        for row in rows:
            if (traits := row[3:]) != alike:
                (
                    token, name, generation, attempt, failures, rank, size, given, rerun_id, backfill, yields, night,
                    run_at, queued, killed_at, suspect, is_join,
                ) = alike = traits  # fmt: skip
                task = self._lane.tasks[name]
                estimate, cost = weigh(task, self._node.learner.fit(task), size, given)
                _, soonest, largest, _ = order_key(rank, estimate, size, 0)
                night, cost, due_at = (
                    night or self._night_of(run_at),
                    None if killed_at else cost,
                    now - queued,
                )
            job_id = row[0]
            run = Run(
                job_id, token, task, row[1], row[2], generation, attempt, failures, size, suspect, rerun_id, night,
                (rank, soonest, largest, job_id), cost, due_at, now, settled, killed_at, backfill, yields, is_join,
            )  # fmt: skip
            runs.append(run)
        return runs

    def _find_night(self, timestamp: float) -> date:
        return self._node.config.window.night_of(datetime.fromtimestamp(timestamp, UTC))


async def with_parts(connection: DirectConnection, runs: list[Run], claimed_joins: set[int]) -> list[Run]:
    parts = await joins.read_parts(connection, list(claimed_joins))
    if early := claimed_joins - parts.keys():
        await fence.give_back(connection, [(run.id, run.claim) for run in runs if run.id in early])
    for run in runs:
        if run.id in parts:
            run.args = attach_parts(run.args, parts[run.id])
    return [run for run in runs if run.id not in early]
