"""Claims jobs for one lane, and keeps the lane's claims in step with the database."""

import asyncio
import logging
import math
from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from time import monotonic
from typing import Any

from lanes.model.errors import DatabaseUnavailable
from lanes.model.routes import ORDINARY
from lanes.policy.holding import Passing, passing
from lanes.policy.order import MOST_AHEAD, Head, Stream, choose, order_key
from lanes.policy.ranks import is_urgent
from lanes.runtime.backfill.turns import wait_for_backfill
from lanes.runtime.execution.lane import Lane
from lanes.runtime.execution.locking import Locking
from lanes.runtime.execution.routing import Routing
from lanes.runtime.execution.run_making import RunMaker, with_parts
from lanes.store import claims, nodes, settle
from lanes.store.link import RECONNECT_SECONDS
from lanes.store.types import DirectConnection

log = logging.getLogger("lanes.lane")

_ROUTES_SECONDS = 0.25
# The window goes by the database's clock, which is read at least this often.
_CLOCK_SECONDS = 60.0
# How many jobs are read at a time to find their locks or their nodes.
_LEAST_READ, _MOST_READ = 16, 1000


class Feeder:
    def __init__(self, lane: Lane) -> None:
        self.lane = lane
        self._node = lane.node
        self._link = self._node.database.link(f"lane {lane.name}")
        # The streams that may have jobs, each with the place to read it from.
        self._cursors: dict[Stream, claims.Cursor] = {}
        self._announced = set(lane.tasks)
        mode = self._node.mode
        self._routing, self._locking = Routing(lane), Locking(lane)
        self._routes_in_doubt = self._routing.takes_any_route
        self._urgent_announced = False
        self._heard_of: str | None = None
        # For streams whose jobs are read before the claim: the front that last gave this node too little.
        self._passed_over: dict[Stream, list[int]] = {}
        # Tasks that sit out one round, so that others need not wait while a long run of theirs is set aside.
        self._sitting_out: set[str] = set()
        self._passing: Passing | None = None
        self._window_changes_at = -math.inf if self._node.config.window.hold and not mode.drain else math.inf
        self._routes_read_at = -math.inf
        self._last_taken: Counter[Stream] = Counter()
        self._front_needs_a_place = False
        self._in_doubt = False
        self._maker = RunMaker(lane)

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
        self._in_doubt = True
        self.wake()

    def wake(self) -> None:
        self.lane.room_changed.set()

    async def serve(self) -> None:
        await wait_for_backfill(self._node, self._link, self.lane.name)
        while True:
            try:
                if self._in_doubt:
                    await self._link.call(self._reconcile)
                elif self.lane.spent_locks:
                    await self._link.call(self._locking.release_spent)
                elif monotonic() >= self._window_changes_at:
                    await self._link.call(self._look_at_window)
                elif streams := self._streams_worth_reading():
                    if not await self._link.call(self._feed, streams):
                        await self._rest()
                else:
                    await self._rest()
            except Exception as error:
                if not isinstance(error, DatabaseUnavailable):
                    log.error("Lane %s cannot claim: %s", self.lane.name, error)
                    await asyncio.sleep(1)
                self._in_doubt = True  # a claim may have committed unheard
                await asyncio.sleep(RECONNECT_SECONDS)

    async def _look_at_window(self, connection: DirectConnection) -> None:
        window, now = self._node.config.window, await nodes.clock(connection)
        self._passing = passing(window, now)
        self._window_changes_at = monotonic() + min(
            (window.next_change(now) - now).total_seconds(), _CLOCK_SECONDS
        )
        self._announced.update(self.lane.tasks)  # the cursors may have passed jobs that were held

    async def _rest(self) -> None:
        """Looks for new routes only now, so that it never delays a job of a known one."""
        if not self._routes_in_doubt:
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
        if self._expects_lone_job(streams) and (
            lone := await claims.claim_lone(connection, self._node.id, lane.name, self._cursors)
        ):
            self._cursors.clear()
            return await self._hand_over(connection, lone)
        free = lane.load.free(lane.places)
        depths = {s: min(max(free, 4 * self._last_taken[s]) + 8, MOST_AHEAD // 2) for s in streams}
        heads = self._read_heads(
            streams, await claims.peek(connection, lane.name, depths, self._cursors, self._passing)
        )
        cut_short = [s for s in heads if sum(head.jobs for head in heads[s]) == depths[s]]
        chosen, sat_out = self._choose(list(heads.values()), cut_short), self._sitting_out
        self._sitting_out = set()
        self._front_needs_a_place = not chosen and not sat_out
        if not chosen or self._node.stopping:
            # With a stream run dry, what other nodes have left waiting may be next.
            return bool(sat_out) or len(heads) < len(streams)
        rows = []
        for stream in [s for s in chosen if lane.tasks[s.task].lock or self._routing.decides(s)]:
            self._last_taken[stream] = chosen[stream]
            rows += await self._claim_by_arguments(connection, stream, chosen.pop(stream))
        if chosen:
            rows += (
                plain := await claims.claim(connection, self._node.id, chosen, self._cursors, self._passing)
            )
            for stream, jobs in chosen.items():
                self._last_taken[stream] = jobs
                if not plain:
                    del self._cursors[stream]  # others have them, and the next poll looks again
        return await self._hand_over(connection, rows)

    def _expects_lone_job(self, streams: list[Stream]) -> bool:
        """An idle lane that has just heard of one plain task saves a round trip if it does not look first."""
        heard, self._heard_of = self._heard_of, None
        if heard is None or self.lane.busy or self._passing or len(streams) < len(self._cursors):
            return False
        task = self.lane.tasks[heard]
        plain = not task.lock and task.rules.placement == "pull"
        return plain and all((stream.task, stream.route) == (heard, ORDINARY) for stream in streams)

    async def _hand_over(self, connection: DirectConnection, rows: list[Any]) -> bool:
        runs = self._maker.runs_of(rows)
        if claimed_joins := {row[0] for row in rows if row[-1]}:
            runs = await with_parts(connection, runs, claimed_joins)
            self._in_doubt |= len(runs) < len(rows)  # a join that went back may have left its lock
        if self._locking.tasks:
            runs = self._locking.accept(runs)
        if runs and self._passed_over:
            self._forget_fronts({run.task.name for run in runs})
        self.lane.accept(sorted(runs, key=attrgetter("order")))
        return True

    def _choose(self, heads: list[list[Head]], cut_short: list[Stream]) -> Counter[Stream]:
        lane, caps = self.lane, self._caps() | dict.fromkeys(self._sitting_out, 0)
        if lane.load.tiny and any(is_urgent(stream[0].key[0]) for stream in heads):
            urgent = [[head for head in stream if is_urgent(head.key[0])] for stream in heads]
            if chosen := choose(urgent, lane.load_before_urgent(), lane.places, caps, cut_short):
                return chosen
        return choose(heads, lane.load, lane.places, caps, cut_short)

    async def _claim_by_arguments(
        self, connection: DirectConnection, stream: Stream, wanted: int
    ) -> list[Any]:
        """Reads further each time that the front turns out to be blocked, or to belong to other nodes."""
        task, last = self.lane.tasks[stream.task], self._passed_over.pop(stream, [])
        depth = min(max(2 * wanted + _LEAST_READ, 4 * len(last)), _MOST_READ)
        ours = front = await claims.read_front(
            connection, stream, depth, self._cursors[stream], self._passing
        )
        if front and self._routing.decides(stream):
            ours = await self._routing.sift(connection, stream, front, wanted)
        if not ours:
            rows = []
            self._cursors[stream._replace(route=self._routing.own_route)] = claims.FRONT
        elif task.lock:
            rows = await self._locking.claim(connection, task, ours, wanted)
        else:
            most = {stream: min(wanted, len(ours))}
            rows = await claims.claim(connection, self._node.id, most, self._cursors, self._passing)
        ids = [job.id for job in front]
        if not rows and ids == last:
            del self._cursors[stream]  # nothing moves them, and the next poll looks again
        elif len(rows) < wanted:
            self._passed_over[stream] = ids
            if len(ids) == _MOST_READ:
                self._sitting_out.add(task.name)
        return rows

    def _forget_fronts(self, served: set[str]) -> None:
        """A deal that has brought this node work was deep enough."""
        for stream in [s for s in self._passed_over if s.task in served and self._routing.decides(s)]:
            del self._passed_over[stream]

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
        self._in_doubt = False
        held = {(run.id, run.claim): run for run in self.lane.held}
        recorded = await claims.claims_of(connection, self._node.id, list(self.lane.tasks))
        if gone := [run for claim, run in held.items() if claim not in recorded and not run.ended]:
            self.lane.interrupt(gone, "The job was cancelled, or taken from this node.")
        if unknown := recorded - held.keys():
            await settle.give_back(connection, unknown)
        await self._locking.reconcile(connection)
