"""Tells the database what only this node can see, for the dashboard and the metrics."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from time import monotonic

import anyio

from lanes.db.link import Link
from lanes.execution.executor import Executor
from lanes.host.family import all_processes, family_of, memory_of
from lanes.host.threads import in_thread
from lanes.model.errors import DatabaseUnavailable
from lanes.model.gauges import Gauges, LaneGauge, PartnerGauge, Underway, Use
from lanes.node.totals import AttemptTotals
from lanes.operations import gauges
from lanes.operations.gauges import Publication
from lanes.queue.claimed_job import ClaimedJob

_PAUSE_SECONDS = 2.0
_IDLE_MEASURE_SECONDS = 30.0
_LAST_WORD_SECONDS = 0.5
_MOST_UNDERWAY = 200


class Publisher:
    def __init__(self, link: Link, executor: Executor, totals: AttemptTotals) -> None:
        self._link, self._executor, self._totals = link, executor, totals
        self._node, self._partners = executor.node, executor.partners
        self._last: Publication | None = None
        self._sent = True
        self._cores, self._memory = 0.0, 0
        self._cpu_seconds: float | None = None
        self._measured_at = monotonic()

    async def serve(self) -> None:
        while True:
            await self._publish(measure=True)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def close(self) -> None:
        """Hands in the last sums, if the database answers at once."""
        with anyio.move_on_after(_LAST_WORD_SECONDS), suppress(DatabaseUnavailable):
            await self._publish(measure=False)

    async def _publish(self, measure: bool) -> None:
        await self._send()
        node, last = self._node, self._last
        at_work = self._executor.held or self._cores or last is None or last.added
        if measure and (at_work or monotonic() - self._measured_at > _IDLE_MEASURE_SECONDS):
            with suppress(OSError):  # jobs hold every descriptor just now
                await self._measure()
        night, current = node.config.window.night_of(datetime.now(UTC)), self._gauges()
        added = self._totals.take()
        for gate in self._partners.gates.values():
            added |= gate.traffic.take()
        if last is None or added or last.added or (night, current) != (last.night, last.gauges):
            serial = last.serial + 1 if last else 0
            self._last, self._sent = Publication(node.name, night, node.id, serial, current, added), False
            await self._send()

    async def _send(self) -> None:
        """What may or may not have arrived goes again unchanged."""
        if self._last and not self._sent:
            await self._link.call(gauges.publish, self._last)
            self._sent = True

    async def _measure(self) -> None:
        pools = (lane.pool for lane in self._executor.process_lanes.values())
        workers = [worker.process.pid for pool in pools for worker in pool.workers]
        cpu_seconds, memory = await in_thread(_use_of, workers)
        now = monotonic()
        if self._cpu_seconds is not None:
            # Rounded, so that an idle node has nothing new to say.
            self._cores = round(max(0.0, cpu_seconds - self._cpu_seconds) / (now - self._measured_at), 1)
        self._cpu_seconds, self._measured_at, self._memory = cpu_seconds, now, round(memory, -6)

    def _gauges(self) -> Gauges:
        executor, budget = self._executor, self._executor.allocator.budget
        lanes = {
            lane.name: LaneGauge(
                lane.plan.workers,
                lane.size,
                lane.demand().running,
                lane.name in executor.async_lanes,
                executor.faults.get(lane.name),
            )
            for lane in executor.lanes
        }
        partners = {
            name: PartnerGauge(
                gate.traffic.permits_in_use,
                self._node.config.partners[name].concurrency,
                gate.breaker_state(),
                gate.traffic.latency(0.5),
                gate.traffic.latency(0.95),
            )
            for name, gate in self._partners.gates.items()
        }
        underway = list(islice(self._underway(), _MOST_UNDERWAY))
        return Gauges(
            Use(self._cores, budget.cores), Use(self._memory, budget.room), lanes, partners, underway
        )

    def _underway(self) -> Iterator[Underway]:
        now = monotonic()
        for pooled in self._executor.process_lanes.values():
            for worker in pooled.pool.workers:
                if worker.orders and isinstance(job := worker.orders[0], ClaimedJob):
                    yield Underway(job.id, job.claim, worker.number, now - worker.front_since)
        for slotted in self._executor.async_lanes.values():
            for job, slot in slotted.running.items():
                yield Underway(job.id, job.claim, slot.number, now - slot.started_at)


def _use_of(workers: list[int]) -> tuple[float, int]:
    """CPU seconds with this process's own, which hold the async jobs and past workers, and the workers' bytes."""
    processes = all_processes()
    families = [family for worker in workers if (family := family_of(processes, [worker]))]
    own = os.times()
    cpu_seconds = sum(own[:4]) + sum(member.cpu_seconds for family in families for member in family)
    return cpu_seconds, sum(memory_of(family)[1] for family in families)
