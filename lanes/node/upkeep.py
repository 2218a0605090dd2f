"""The chores that any node may do for the whole queue. None needs a leader."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from time import monotonic

import anyio

from lanes.db.link import Link
from lanes.db.types import DirectConnection
from lanes.execution.claiming.locking import sweep_locks
from lanes.host.flag import Flag
from lanes.model.errors import DatabaseUnavailable
from lanes.node.chores import surviving
from lanes.node.heartbeat import Heartbeat
from lanes.node.maintenance.scheduler import Scheduler
from lanes.node.maintenance.takeover import log_suspects
from lanes.node.node import Node
from lanes.policy.holding import ageing, passing
from lanes.queue import joins, nodes, pruning, timers

log = logging.getLogger("lanes.node")

# Does a part of its work, and returns the seconds until it should be called again.
Chore = Callable[[DirectConnection], Awaitable[float]]

_PRUNE_BATCH = 1000
_SHARE_SECONDS = 30
_LATE_SECONDS = 120
_JOIN_SECONDS = 0.02
_OUTAGE_SECONDS, _FAILED_SECONDS = 0.5, 5.0


class Upkeep:
    def __init__(self, node: Node, heartbeat: Heartbeat) -> None:
        self.delayed = Flag()
        self._node = node
        self._heartbeat = heartbeat
        self._shared_at = monotonic()
        self._joins_may_wait = Flag()
        self._rounds = 0

    async def serve(self) -> None:
        # Scans of the whole queue get their own session, so that they never hold up a due job.
        quick, slow = self._node.database.link("upkeep"), self._node.database.link("sweeps")
        async with anyio.create_task_group() as chores:
            chores.start_soon(_repeat, quick, self._release_due, self.delayed)
            chores.start_soon(_repeat, quick, self._bury_dead, Flag())
            chores.start_soon(_repeat, quick, self._share_durations, Flag())
            chores.start_soon(_repeat, slow, self._mark_overdue, Flag())
            chores.start_soon(_repeat, slow, self._prune, Flag())
            chores.start_soon(_repeat, slow, self._sweep_locks, Flag())
            chores.start_soon(self._release_joins, slow)
            chores.start_soon(_repeat, slow, self._sum_counts, Flag())
            if self._node.config.schedules and not (self._node.mode.drain or self._node.mode.measure):
                chores.start_soon(
                    _repeat, quick, Scheduler(self._node, self._heartbeat).fire_schedules, Flag()
                )

    async def _release_joins(self, link: Link) -> None:
        """While joins wait, it looks again as soon as this node has ended a job, and else at each poll."""
        states = self._node.writer.states
        while True:
            ended, began, waiting = states.total(), monotonic(), 0
            with surviving(log, "Upkeep (joins)"):
                waiting = await link.retry(joins.release)
            await asyncio.sleep(min(max(_JOIN_SECONDS, 4 * (monotonic() - began)), 5))
            if not waiting:
                await self._joins_may_wait.wait()
            while waiting and states.total() == ended and monotonic() - began < self._node.config.node.poll:
                await asyncio.sleep(2 * _JOIN_SECONDS)

    async def _release_due(self, connection: DirectConnection) -> float:
        self._joins_may_wait.set()  # a new join is announced as a delayed job
        next_due = await timers.release_due(connection)
        poll = self._node.config.node.poll
        return poll if next_due is None else min(next_due, poll)

    async def _bury_dead(self, connection: DirectConnection) -> float:
        self._rounds += 1
        for dead, name, jobs in await nodes.bury_dead(
            connection, self._node.id, self._heartbeat.in_contact_for, thorough=self._rounds % 60 == 1
        ):
            log.warning("Node %s is gone. Took back its %d jobs.", name, jobs)
            await log_suspects(connection, dead)
        return min(self._node.config.node.lease / 6, 5)

    async def _sweep_locks(self, connection: DirectConnection) -> float:
        return await sweep_locks(self._node, connection)

    async def _share_durations(self, connection: DirectConnection) -> float:
        if self._node.learner.has_news or monotonic() - self._shared_at > _SHARE_SECONDS:
            self._shared_at = monotonic()
            await self._node.learner.exchange(connection)
        return 1

    async def _mark_overdue(self, connection: DirectConnection) -> float:
        window, now = self._node.config.window, await nodes.clock(connection)
        if await timers.mark_overdue(connection, *ageing(window, now)):
            return 0
        pause = min(max(window.seconds / 32, 0.25), (window.next_change(now) - now).total_seconds())
        # Follow-ups and retries of jobs that missed the deadline are held until they are marked.
        return min(pause, _LATE_SECONDS) if passing(window, now) else pause

    async def _sum_counts(self, connection: DirectConnection) -> float:
        await pruning.sum_counts(connection)
        return _SHARE_SECONDS

    async def _prune(self, connection: DirectConnection) -> float:
        keep = self._node.config.database.keep_finished
        pruned = await pruning.prune(connection, keep, _PRUNE_BATCH)
        return 0.1 if pruned == _PRUNE_BATCH else min(max(keep / 2, 1), 600)


async def _repeat(link: Link, chore: Chore, sooner: Flag) -> None:
    while True:
        pause = _FAILED_SECONDS
        with surviving(log, f"Upkeep ({chore.__name__.strip('_')})"):
            try:
                pause = await link.call(chore)
            except DatabaseUnavailable:
                pause = _OUTAGE_SECONDS
        await asyncio.sleep(0.005)  # a flood of notices must not make this a busy loop
        await sooner.wait(pause)
