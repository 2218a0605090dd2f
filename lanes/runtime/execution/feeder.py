"""Chooses which jobs one lane claims, and when, and keeps the lane's claims in step with the database."""

import asyncio
import logging
import math
from collections import Counter
from collections.abc import Iterable
from time import monotonic
from typing import Any

from lanes.model.errors import DatabaseUnavailable
from lanes.model.routes import ORDINARY
from lanes.policy.holding import passing
from lanes.policy.order import MOST_AHEAD, Head, Stream, choose, order_key
from lanes.policy.ranks import is_urgent
from lanes.runtime.backfill.turns import wait_for_backfill
from lanes.runtime.execution.claiming import Claimer
from lanes.runtime.execution.lane import Lane
from lanes.runtime.execution.locking import Locking
from lanes.runtime.execution.routing import Routing
from lanes.runtime.execution.run_making import RunMaker
from lanes.store import claims, nodes, settle
from lanes.store.link import RECONNECT_SECONDS
from lanes.store.types import DirectConnection

log = logging.getLogger("lanes.lane")

_ROUTES_SECONDS = 0.25
# The window goes by the database's clock, which is read at least this often.
_CLOCK_SECONDS = 60.0
# A slower one met a fault, and says nothing of the next.
_SLOWEST_CLAIM_SECONDS = 0.5


class Feeder:
    def __init__(self, lane: Lane) -> None:
        self.lane = lane
        self._node = lane.node
        self._link = self._node.database.link(f"lane {lane.name}")
        self._announced = set(lane.tasks)
        mode = self._node.mode
        self._routing, self._locking = Routing(lane), Locking(lane)
        self._routes_in_doubt = self._routing.takes_any_route
        self._urgent_announced = False
        self._heard_of: str | None = None
        self._window_changes_at = -math.inf if self._node.config.window.hold and not mode.drain else math.inf
        self._routes_read_at = -math.inf
        self._last_taken: dict[Stream, int] = {}
        self._front_needs_a_place = False
        self._maker = RunMaker(lane)
        self._claimer = Claimer(lane, self._maker, self._routing, self._locking)
        self._cursors = self._claimer.cursors

    def hear_of(self, task: str, urgent: bool) -> None:
        """A job of this task has just become ready."""
        self._heard_of = task
        self._urgent_announced |= urgent
        self.announce([task])

    def announce(self, tasks: Iterable[str]) -> None:
        """These tasks may have new jobs, anywhere in their order."""
        self._announced.update(task for task in tasks if task in self.lane.tasks)
        self._routes_in_doubt = self._routing.takes_any_route
        self.wake()

    def doubt(self) -> None:
        """The database may disagree about what this lane holds."""
        self._claimer.in_doubt = True
        self.wake()

    def wake(self) -> None:
        self.lane.room_changed.set()

    async def serve(self) -> None:
        await wait_for_backfill(self._node, self._link, self.lane.name)
        while True:
            try:
                if self._claimer.in_doubt:
                    await self._link.call(self._reconcile)
                elif self.lane.spent_locks:
                    await self._link.call(self._locking.release_spent)
                    if self.lane.snoozes.any_stretched:  # who waited for the lock goes before any waiver
                        self._announced.update(self._locking.tasks)
                elif monotonic() >= self._window_changes_at:
                    await self._link.call(self._look_at_window)
                elif streams := self._streams_worth_reading():
                    began = monotonic()
                    if await self._link.call(self._feed, streams):
                        self.lane.snoozes.claim_seconds = min(monotonic() - began, _SLOWEST_CLAIM_SECONDS)
                    else:
                        await self._rest()
                else:
                    await self._rest()
            except Exception as error:
                if not isinstance(error, DatabaseUnavailable):
                    log.error("Lane %s cannot claim: %s", self.lane.name, error)
                    await asyncio.sleep(1)
                self._claimer.in_doubt = True  # a claim may have committed unheard
                await asyncio.sleep(RECONNECT_SECONDS)

    async def _look_at_window(self, connection: DirectConnection) -> None:
        window, now = self._node.config.window, await nodes.clock(connection)
        self._claimer.passing = passing(window, now)
        self._window_changes_at = monotonic() + min(
            (window.next_change(now) - now).total_seconds(), _CLOCK_SECONDS
        )
        self._announced.update(self.lane.tasks)  # the cursors may have passed jobs that were held

    async def _rest(self) -> None:
        """Looks for new routes only now, so that it never delays a job of a known one."""
        lane = self.lane
        has_room = not lane.busy or (lane.load.free(lane.places) and not lane.backed_up)
        if has_room and lane.snoozes.can_waive(lane.could_take_again):
            await self._link.call(lane.snoozes.waive, lane.could_take_again)
        elif not self._routes_in_doubt:
            await self.lane.room_changed.wait()
        elif (pause := self._routes_read_at + _ROUTES_SECONDS - monotonic()) > 0:
            await self.lane.room_changed.wait(pause)
        else:
            self._routes_in_doubt, self._routes_read_at = False, monotonic()
            try:
                self._announced |= await self._link.call(self._routing.look)
            except Exception:
                self._routes_in_doubt = True
                raise

    def _streams_worth_reading(self) -> list[Stream]:
        lane = self.lane
        urgent, self._urgent_announced = self._urgent_announced, False
        if self._node.stopping or lane.backed_up:
            return []
        top_up = lane.load.runs_low(lane.places) and not self._front_needs_a_place
        if not top_up and not lane.load.free(lane.places) and not (urgent and lane.load.tiny):
            return []
        while self._announced:
            task = self._announced.pop()
            for route in self._routing.routes[task]:
                self._cursors |= {Stream(task, given, route): claims.FRONT for given in (False, True)}
        caps = self._caps()
        return self._routing.open_to_us([stream for stream in self._cursors if caps.get(stream.task, 1)])

    def _caps(self) -> dict[str, int]:
        caps = self.lane.caps()
        if self._locking.tasks and not self._locking.in_force:
            caps |= dict.fromkeys(self._locking.tasks, 0)
        return caps

    async def _feed(self, connection: DirectConnection, streams: list[Stream]) -> bool:
        """False if nothing can be claimed until something changes."""
        lane = self.lane
        if self._expects_lone_job(streams) and await self._claimer.take_lone(connection, streams[0].task):
            await asyncio.sleep(0)  # so that it starts before this loop goes on
            return True
        free = lane.load.free(lane.places)
        depths = {s: min(max(free, 4 * self._last_taken.get(s, 0)) + 8, MOST_AHEAD // 2) for s in streams}
        heads = self._read_heads(
            streams, await claims.peek(connection, lane.name, depths, self._cursors, self._claimer.passing)
        )
        cut_short = [s for s in heads if sum(head.jobs for head in heads[s]) == depths[s]]
        chosen, sat_out = self._choose(list(heads.values()), cut_short), self._claimer.sitting_out
        self._claimer.sitting_out = set()
        self._front_needs_a_place = not chosen and not sat_out
        if not chosen or self._node.stopping:
            # With a stream run dry, what other nodes have left waiting may be next.
            return bool(sat_out) or len(heads) < len(streams)
        self._last_taken |= chosen
        await self._claimer.take(connection, chosen, {s for s in chosen if heads[s][0].cost})
        return True

    def _expects_lone_job(self, streams: list[Stream]) -> bool:
        """An idle lane that has just heard of one plain task saves a round trip if it does not look first."""
        heard, self._heard_of = self._heard_of, None
        if heard is None or self.lane.busy or self._claimer.passing or len(streams) < len(self._cursors):
            return False
        ordinary = all((stream.task, stream.route) == (heard, ORDINARY) for stream in streams)
        return ordinary and self._claimer.is_plain(heard)

    def _choose(self, heads: list[list[Head]], cut_short: list[Stream]) -> Counter[Stream]:
        lane, caps = self.lane, self._caps() | dict.fromkeys(self._claimer.sitting_out, 0)
        if lane.load.tiny and any(is_urgent(stream[0].key[0]) for stream in heads):
            urgent = [[head for head in stream if is_urgent(head.key[0])] for stream in heads]
            if chosen := choose(urgent, lane.load_before_urgent(), lane.places, caps, cut_short):
                return chosen
        return choose(heads, lane.load, lane.places, caps, cut_short)

    def _read_heads(self, streams: list[Stream], rows: list[Any]) -> dict[Stream, list[Head]]:
        heads: dict[Stream, list[Head]] = {}
        for stream, rank, shortness, first_id, jobs in rows:
            if stream not in heads:
                heads[stream] = []
                self._cursors[stream] = rank, shortness, first_id
            measure = None if shortness == -math.inf else -shortness
            size, given = (None, measure) if stream.estimated else (measure, None)
            estimate, cost = self._maker.weigh(self.lane.tasks[stream.task], size, given)
            heads[stream].append(Head(order_key(rank, estimate, size, first_id), stream, jobs, cost))
        for stream in streams:
            if stream not in heads:
                del self._cursors[stream]
        return heads

    async def _reconcile(self, connection: DirectConnection) -> None:
        """Runs between claims, so none is in flight to confuse the comparison."""
        self._claimer.in_doubt = False
        held = {(run.id, run.claim): run for run in self.lane.held}
        recorded = await claims.claims_of(connection, self._node.id, list(self.lane.tasks))
        if gone := [run for claim, run in held.items() if claim not in recorded and not run.ended]:
            self.lane.interrupt(gone, "The job was cancelled, or taken from this node.")
        if unknown := recorded - held.keys():
            await settle.give_back(connection, unknown)
        await self._locking.reconcile(connection)
