"""A node's part in planning: it records what its jobs take, and in its turn forecasts the night."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace
from datetime import UTC, date, datetime, timedelta
from time import monotonic

import anyio

from lanes.model.errors import DatabaseUnavailable
from lanes.planning.plan import Plan
from lanes.planning.setups import Setup
from lanes.runtime.execution.crew import Crew
from lanes.runtime.forecasting.alerting import Alerter
from lanes.runtime.forecasting.current import describe_node, plan_apart
from lanes.runtime.forecasting.recorder import Recorder
from lanes.runtime.node import Node
from lanes.store import deferring, forecasts, nodes, timings
from lanes.store.forecasts import StoredForecast
from lanes.store.link import Link
from lanes.store.snapshot import read_snapshot
from lanes.store.types import Connection

log = logging.getLogger("lanes.forecast")

_FORECASTS_A_NIGHT = 240
_LOOK_SECONDS = 5.0
# The pause after a forecast is this many times what it took, or more, but five intervals at most.
_REST = 50
# Before the window opens, forecasts are this many times rarer.
_CLOSED_REST = 5
# A forecast comes early if the queue has grown by this share, or a task is getting its first timings.
_NOTABLE_GROWTH = 0.1
_TURN_SECONDS = 150
_SETUP_SECONDS = 30
# A shorter outage is not worth a forecast of its own.
_NOTABLE_OUTAGE_SECONDS = 1.0


class Forecaster:
    def __init__(self, node: Node, crew: Crew) -> None:
        self._node, self._crew = node, crew
        self._recorder = Recorder()
        node.writer.on_commit = self._recorder.observe
        # A node that runs a backfill or a sample alone does not serve the night.
        self._serves = node.mode.backfill is None and not node.mode.measure
        self._heeds_window = node.config.window.declared and self._serves and not node.mode.drain
        self._alerter = Alerter(node) if self._heeds_window else None
        self._setup = self._describe()
        self._described = node.config, monotonic()
        self._published: Setup | None = None
        self._skew = timedelta()
        self._pruned_on = date.min

    async def serve(self) -> None:
        database = self._node.database
        async with anyio.create_task_group() as duties:
            duties.start_soon(self._keep_recording)
            if self._serves:
                duties.start_soon(self._keep_forecasting, link := database.link("forecast"))
                if self._alerter:
                    duties.start_soon(self._alerter.keep_sending, link)

    async def publish(self) -> None:
        """Saves the node's setup and its timings, if either has changed."""
        if self._recorder.has_news or self._setup != self._published:
            await _survive(self._node.marks.call, self._record)

    async def _record(self, connection: Connection) -> None:
        if self._published is None:
            self._skew = await nodes.clock(connection) - datetime.now(UTC)
        if self._setup != self._published:
            if self._serves:
                await timings.save_setup(connection, self._node.name, self._setup.as_json())
            self._published = self._setup
        if not self._recorder.has_news:
            return
        for (task, partner, bucket), (requests, seconds) in self._node.partners.take_traffic().items():
            self._recorder.note(task, "requests", partner, bucket, requests, seconds)
        while offloading := self._crew.facilities.offloading:
            self._recorder.note(offloading.pop(), "offload", "", 0, 1, 0)
        night = self._node.config.window.night_of(datetime.now(UTC) + self._skew)
        labels = {name: self._setup.label(task.lane) for name, task in self._setup.tasks.items()}
        await self._recorder.save(connection, night, labels)

    def _describe(self) -> Setup:
        node = self._node
        return describe_node(
            node.name, node.config, node.app, self._crew.steward.survey, node.learner.footprints
        )

    async def _keep_recording(self) -> None:
        node = self._node
        while True:
            config, since = self._described
            if config is not node.config or (
                self._recorder.has_news and monotonic() - since > _SETUP_SECONDS
            ):
                self._setup, self._described = self._describe(), (node.config, monotonic())
            down = {name: node.partners.down_for(name) for name in node.config.partners}
            notable = {name: seconds for name, seconds in down.items() if seconds > _NOTABLE_OUTAGE_SECONDS}
            self._setup = replace(self._setup, down=notable)
            await self.publish()
            await asyncio.sleep(1)

    async def _keep_forecasting(self, link: Link) -> None:
        interval = max(1.0, self._node.config.window.seconds / _FORECASTS_A_NIGHT)
        while True:
            await asyncio.sleep(min(interval, _LOOK_SECONDS))
            await _survive(self._look, link, interval)

    async def _look(self, link: Link, interval: float) -> None:
        config, began = self._node.config, monotonic()
        if self._node.stopping or not await link.call(self._is_our_turn, interval):
            return
        last_id = await link.call(forecasts.last_job_id)
        snapshot = await link.call(read_snapshot, config.window)
        setups = [Setup.from_json(text) for text in snapshot.setups] or [self._setup]
        answer = await plan_apart(config, snapshot, setups)
        plan, now, took = answer.plan, snapshot.now, monotonic() - began
        await link.call(forecasts.save, _stored(plan, now))
        is_open = config.window.is_open(now)
        pause = max(interval * (1 if is_open else _CLOSED_REST), min(_REST * took, 5 * interval))
        if self._alerter and is_open:
            beyond = answer.beyond_capacity if config.window.overflow == "defer" else {}
            if await link.call(self._defer, plan, beyond):
                pause = 0  # what is left decides whether there is danger
            else:
                await link.call(self._alerter.judge, answer)
        learning = plan.unknown and any(row.node and row.task in plan.unknown for row in snapshot.queued)
        await link.call(
            forecasts.set_next_turn,
            min(now + timedelta(seconds=pause if snapshot.queued else 0), config.window.next_change(now)),
            now + timedelta(seconds=_REST * took),
            0 if learning else last_id + 1 + int(_NOTABLE_GROWTH * sum(plan.jobs.values())),
        )

    async def _is_our_turn(self, connection: Connection, interval: float) -> bool:
        window, now = self._node.config.window, await nodes.clock(connection)
        night, self._skew = window.night_of(now), now - datetime.now(UTC)
        if self._alerter:
            await self._alerter.close_last_night(connection, now)
        if self._pruned_on != night:
            await forecasts.prune(connection)
            await timings.prune(connection)
            self._pruned_on = night
        if not await forecasts.has_unfinished(connection, window.deadline_of(night)):
            # One last forecast records that the queue has run empty.
            last = await forecasts.latest(connection, night)
            if last is None or last.is_empty:
                return False
        return await forecasts.take_turn(connection, self._node.id, min(_TURN_SECONDS, 10 * interval))

    async def _defer(self, connection: Connection, plan: Plan, jobs: dict[str, int]) -> bool:
        opening = self._node.config.window.opening_of(plan.night + timedelta(days=1))
        moved = {
            task: await deferring.defer(connection, task, n, plan.night, opening) for task, n in jobs.items()
        }
        if listed := ", ".join(f"{count:,} of {task}" for task, count in moved.items() if count):
            log.warning("Tonight has too many jobs. These wait for the next night: %s.", listed)
        return bool(listed)


def _stored(plan: Plan, made_at: datetime) -> StoredForecast:
    lanes = {name: asdict(lane) for name, lane in plan.lanes.items()}
    return StoredForecast(
        *(plan.night, made_at, plan.starts_at, plan.finish_at, plan.finish_p95_at, plan.deadline),
        *(plan.verdict, plan.bottleneck, plan.cause, lanes, plan.warnings),
    )


async def _survive(work: Callable[..., Awaitable[object]], *arguments: object) -> None:
    """No fault in planning may stop the jobs."""
    try:
        await work(*arguments)
    except DatabaseUnavailable:
        pass
    except Exception as error:
        log.error("Planning failed, and will be tried again: %s", error or repr(error))
