"""Chooses which jobs one lane claims, and when."""

import asyncio
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import takewhile
from time import monotonic

from lanes.db import notices
from lanes.db.link import RECONNECT_SECONDS, Link
from lanes.db.types import DirectConnection
from lanes.execution.claiming.claimer import Claimer
from lanes.execution.claiming.front import Front
from lanes.execution.claiming.placement import Placement
from lanes.execution.claiming.preemptor import Preemptor
from lanes.execution.kept_places import DEPENDENTS
from lanes.execution.lane import Lane
from lanes.model.errors import DatabaseUnavailable
from lanes.model.streams import Stream
from lanes.policy.holding import Passing, may_pass, passing
from lanes.policy.order import Head, Load, OrderKey, choose
from lanes.queue import claims, nodes

log = logging.getLogger("lanes.lane")

# The window goes by the database's clock, which is read at least this often.
_CLOCK_SECONDS = 60.0
# A slower one met a fault, and says nothing of the next.
_SLOWEST_CLAIM_SECONDS = 0.5


class Feeder:
    def __init__(self, lane: Lane, link: Link, reconcile: Callable[[], None]) -> None:
        self.lane = lane
        self._node, self._link, self._reconcile = lane.node, link, reconcile
        self._front, self._placement = Front(lane), Placement(lane)
        self._claimer = Claimer(lane, self._front, self._placement)
        self.preemptor = Preemptor(lane, self._placement, self._open_among, self.look_again)
        # The streams that are known to have new jobs, where no other stream of their task has.
        self._news: set[Stream] = set()
        # There are new jobs that cannot wait for the tiny ones to run out: urgent ones, or those of a graph.
        self._pressing_news = False
        self._passing: Passing | None = None
        self._window_changes_at = (
            -math.inf if lane.node.config.window.hold and not lane.node.mode.drain else math.inf
        )
        self._front_needs_a_place = False

    def hear_of(self, task: str, kind: str) -> None:
        """`kind` is that of the notice."""
        self._pressing_news |= kind in (notices.URGENT, notices.ORDERED)
        if kind in (notices.PLAIN, notices.ORDERED):
            self._news.add(Stream(task) if kind == notices.PLAIN else Stream(task, "p", in_graph=True))
        else:
            self._front.stale.add(task)
        self.lane.room_changed.set()

    def look_again(self, tasks: Iterable[str]) -> None:
        self._front.stale.update(tasks)
        self.lane.room_changed.set()

    async def serve(self) -> None:
        while True:
            try:
                if self.lane.locks.spent:
                    await self._link.call(self.lane.locks.release_spent)
                    if self.lane.snoozes.any_stretched:  # who waited for the lock goes before any waiver
                        self._front.stale.update(self.lane.locks.tasks)
                elif monotonic() >= self._window_changes_at:
                    await self._link.call(self._look_at_window)
                elif not (self._wants_jobs() and await self._link.call(self._feed)):
                    await self._rest()
            except Exception as error:
                self._reconcile()  # a claim may have committed unheard
                self._front.stale.update(self.lane.tasks)
                if not isinstance(error, DatabaseUnavailable):
                    log.error("Lane %s cannot claim: %s", self.lane.name, error)
                    await asyncio.sleep(1)
                await asyncio.sleep(RECONNECT_SECONDS)

    async def _look_at_window(self, connection: DirectConnection) -> None:
        window, now = self._node.config.window, await nodes.clock(connection)
        self._passing = passing(window, now)
        self._window_changes_at = monotonic() + min(
            (window.next_change(now) - now).total_seconds(), _CLOCK_SECONDS
        )

    async def _rest(self) -> None:
        lane = self.lane
        has_room = not lane.unfinished or (lane.load.free(lane.places) and not lane.back_pressure.on)
        if has_room and lane.snoozes.can_waive:
            await self._link.call(lane.snoozes.waive)
        else:
            await lane.room_changed.wait(lane.kept_places.seconds_left())

    def _wants_jobs(self) -> bool:
        lane = self.lane
        pressing, self._pressing_news = self._pressing_news, False
        if (
            self._node.stopping
            or lane.back_pressure.on
            or not (self._front.streams or self._front.stale or self._news)
        ):
            return False
        top_up = lane.load.runs_low(lane.places) and not self._front_needs_a_place
        return bool(top_up or lane.load.free(lane.places) or (pressing and lane.load.tiny))

    async def _feed(self, connection: DirectConnection) -> bool:
        """False if nothing can be claimed until something changes."""
        front, free = self._front, self.lane.load.free(self.lane.places)
        if (bound := self.lane.kept_places.take_news()) and self._has_jobs_after(bound):
            front.stale.update(self.lane.tasks)
        news, self._news = self._news, set()
        sole = min(news) if len(news) == 1 and free and not front.stale else None
        if sole and self._is_plain(sole) and not self._open_streams():
            # With one stream there is nothing to choose, and an idle lane saves a round trip.
            if await self._take(connection, {sole: claims.Want(claims.FRONT, claims.ANY_RANK, free)}) == free:
                front.stale.add(sole.task)
            else:
                front.forget(sole)
            await asyncio.sleep(0)  # so that they start before this loop goes on
            return True
        if stale := front.stale | {stream.task for stream in news}:
            front.stale = set()
            found = await claims.find_streams(connection, self.lane.name, stale)
            front.update(stale, await self._placement.ours(connection, stale, found))
        await front.read_on(connection, before := self._open_streams(), free)
        chosen, sat_out = (
            self._choose(streams := [s for s in before if s in front.streams]),
            self._claimer.sitting_out,
        )
        self._claimer.sitting_out = set()
        self._front_needs_a_place = not chosen and not sat_out
        if not chosen or self._node.stopping:
            # With a stream run dry, what other nodes have left waiting may be next.
            return bool(sat_out) or len(streams) < len(before)
        await self._take(connection, {stream: front.take(stream, jobs) for stream, jobs in chosen.items()})
        return True

    async def _take(self, connection: DirectConnection, wanted: dict[Stream, claims.Want]) -> int:
        began = monotonic()
        taken = await self._claimer.take(connection, wanted)
        self.lane.snoozes.claim_seconds = min(monotonic() - began, _SLOWEST_CLAIM_SECONDS)
        return taken

    def _has_jobs_after(self, key: OrderKey) -> bool:
        return any(not heads or key < heads[-1].key for heads in map(self._front.heads, self._front.streams))

    def _is_plain(self, stream: Stream) -> bool:
        is_open = self._placement.may_take(stream) and may_pass(stream, self._passing)
        return is_open and not self._claimer.reads_first(stream) and stream.task not in self.lane.caps()

    def _open_streams(self) -> list[Stream]:
        return self._open_among(self._front.streams)

    def _open_among(self, known: Iterable[Stream]) -> list[Stream]:
        caps, rule = self.lane.caps(), self._passing
        streams = [s for s in known if caps.get(s.task, 1) and (rule is None or may_pass(s, rule))]
        return self._placement.without_other_nodes(streams)

    def _choose(self, streams: list[Stream]) -> Counter[Stream]:
        lane, caps = self.lane, self.lane.caps() | dict.fromkeys(self._claimer.sitting_out, 0)
        heads = [self._front.heads(stream) for stream in streams]
        cut_short = {stream for stream in streams if self._front.goes_on(stream)}
        kept = lane.kept_places.heads(lane.places)

        def among(heads: list[list[Head]], load: Load) -> Counter[Stream]:
            chosen = choose([*heads, kept], load, lane.places, caps, cut_short)
            del chosen[DEPENDENTS]
            return chosen

        passing = [list(takewhile(lambda head: lane.is_passed_by(head.key), stream)) for stream in heads]
        first = [stream[0] for stream in passing if stream]
        if any(head.stream.urgent or head.stream.in_graph for head in first) and (
            chosen := among(passing, lane.load_before(min(first).key))
        ):
            self._pressing_news = True  # there may be more
            return chosen
        return among(heads, lane.load)
