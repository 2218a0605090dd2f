"""One partner's limits over all nodes.

A node leases permits by demand and hands them to its requests itself, so a request costs no round trip.
It reports a few times a second while it uses the partner, and not at all otherwise.
"""

import asyncio
import logging
import math
from time import monotonic

from lanes.config.partners import PartnerConfig
from lanes.db.link import RECONNECT_SECONDS, Link
from lanes.db.types import DirectConnection
from lanes.host.flag import Flag
from lanes.model.errors import DatabaseUnavailable
from lanes.partners import permit_table
from lanes.partners.health import SharedHealth
from lanes.partners.limits import Limits
from lanes.policy.permits import fair_shares

log = logging.getLogger("lanes.partner")

_LONGEST_UNREPORTED = 2.0
_REPORT_SECONDS = 0.25
_LEAST_PAUSE = 0.005
# Demand counts for this long after it was seen, so that a gap between two requests costs no permit.
_LINGER_SECONDS = 0.5
# A fast rate is booked for this long at a time.
_BOOKED_SECONDS = 0.05


class SharedLimits(Limits):
    def __init__(self, config: PartnerConfig, link: Link, lease: float, covers_jobs: bool) -> None:
        """With `covers_jobs`, some jobs hold a permit throughout, and may send unseen until they are stopped."""
        super().__init__(config)
        self._unseen_for = lease if covers_jobs else 0.0
        self._link = link
        self._health = SharedHealth()
        self._due = Flag()
        self._good_for = min(lease / 2, _LONGEST_UNREPORTED)
        self._good_until = -math.inf
        self._serial = 0
        self._lease = permit_table.Lease(0, config.concurrency, {}, 0.0)
        # It is below what the node holds while requests that are under way keep permits from going back.
        self._usable = 0
        self._peaks, self._peaks_since, self._wanted = [0, 0], monotonic(), 0
        self._turns_left, self._turns_end = 0, 0.0

    @property
    def in_force(self) -> bool:
        return monotonic() < self._good_until and self._in_use <= self._lease.held

    @property
    def contested(self) -> bool:
        return bool(self._lease.demands) or self._lease.held < min(self._wanted, self._lease.limit)

    @property
    def share(self) -> int:
        return self._usable if self.contested else self._config.concurrency

    def reconfigure(self, config: PartnerConfig) -> None:
        self._usable = min(self._usable, config.concurrency)
        self._due.set()
        super().reconfigure(config)

    async def acquire(self) -> None:
        self._peaks[0] = max(self._peaks[0], demand := self._in_use + len(self._waiters) + 1)
        if (self._waiters or not self._has_free()) and min(demand, self._config.concurrency) > self._wanted:
            self._due.set()
        await super().acquire()

    def release(self) -> None:
        if self._in_use > self._usable:
            self._due.set()
        super().release()

    def share_news(self) -> None:
        if self._health.has_news(self.breaker):
            self._due.set()

    def hear(self) -> None:
        """Another node has given permits back, wants some, or has news."""
        self._due.set()

    async def _book_turn(self, gap: float) -> None:
        if not self._turns_left or monotonic() > self._turns_end:
            turns = max(1, int(_BOOKED_SECONDS / gap))
            wait = await self._link.retry_shielded(permit_table.book_turns, self._config.name, turns, gap)
            start = max(0.0, wait) + monotonic()
            self._turns_left, self._turns_end = turns, start + turns * gap
            self._next_turn = max(self._next_turn, start)
        self._turns_left -= 1

    async def serve(self, node_id: int) -> None:
        while True:
            active = self._wanted or self._lease.held or self._waiters or self._is_troubled()
            await self._due.wait(min(_REPORT_SECONDS, self._good_for / 4) if active else None)
            try:
                await self._link.call(self._report, node_id)
            except Exception as error:
                if not isinstance(error, DatabaseUnavailable):
                    log.error("The permits of partner %s cannot be leased: %s", self._config.name, error)
                await asyncio.sleep(RECONNECT_SECONDS)
                self._due.set()
            await asyncio.sleep(_LEAST_PAUSE)

    async def _report(self, connection: DirectConnection, node_id: int) -> None:
        config, sent = self._config, monotonic()
        self._wanted = self._demand(sent)
        target = self._fair_share(node_id)
        self._usable = min(self._usable, target)
        self._serial += 1
        keep = max(self._in_use, self._usable)
        timeout, slowest = config.timeout + self._unseen_for, self.slowest_request()
        ask = permit_table.Ask(
            self._serial, keep, target, self._wanted, config.concurrency, self._good_for, timeout, slowest
        )
        news = self._health.news(self.breaker, has_requests=bool(self._in_use or self._waiters))
        self._lease, health = await permit_table.exchange(connection, config.name, node_id, ask, news)
        self._good_until = sent + self._good_for
        self._health.hear(self.breaker, health)
        share = self._fair_share(node_id)
        self._usable = min(self._lease.held, share)
        if health.down_for is not None and not health.probed_elsewhere and news.probe_for is None:
            self._usable = self._wanted = 0  # the next request must first make this node the prober
        elif share != target:
            self._due.set()
        self.share_news()
        self.on_news()
        self._hand_out()

    def _fair_share(self, node_id: int) -> int:
        lease = self._lease
        limit = min(lease.limit, self._config.concurrency)
        return fair_shares(limit, lease.demands | {node_id: self._wanted}, lease.clock)[node_id]

    def _demand(self, now: float) -> int:
        current = self._in_use + len(self._waiters)
        if now - self._peaks_since > _LINGER_SECONDS / 2:
            self._peaks, self._peaks_since = [current, self._peaks[0]], now
        return min(max(current, *self._peaks), self._config.concurrency)

    def _is_troubled(self) -> bool:
        return self._health.known_down and monotonic() < self.breaker.gives_up_at()

    def _has_free(self) -> bool:
        return self._in_use < self._usable and monotonic() < self._good_until
