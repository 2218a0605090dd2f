"""The state that all users of a partner share: permits, rate, pause and breaker."""

import asyncio
from collections import deque
from collections.abc import Callable
from time import monotonic

from lanes.config.partners import PartnerConfig
from lanes.policy.breaker import Breaker


class Limits:
    """They hold within this process, as a sandbox needs them. `SharedLimits` hold over all nodes."""

    def __init__(self, config: PartnerConfig) -> None:
        self.breaker = Breaker(config.give_up_after)
        # Called when the breaker may have changed through what another node saw.
        self.on_news: Callable[[], None] = lambda: None
        # Gives the seconds of the longest recent request.
        self.slowest_request: Callable[[], float] = lambda: 0.0
        self._config = config
        self._in_use = 0
        self._waiters: deque[asyncio.Future[None]] = deque()
        self._line = asyncio.Lock()
        self._next_turn = 0.0

    @property
    def in_force(self) -> bool:
        """False while the permits that were handed out may be another node's."""
        return True

    @property
    def contested(self) -> bool:
        """Whether other nodes want permits, or hold some that this one wants."""
        return False

    @property
    def share(self) -> int:
        """The permits that this node can count on."""
        return self._config.concurrency

    def share_news(self) -> None:
        """The breaker may have changed through what this node saw."""

    def reconfigure(self, config: PartnerConfig) -> None:
        """Requests that are under way go on."""
        self._config, self.breaker.give_up_after = config, config.give_up_after
        self._hand_out()

    async def acquire(self) -> None:
        """Waits for a permit. Holds none if it is cancelled."""
        if not self._waiters and self._has_free():
            self._in_use += 1
            return
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        try:
            await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():
                self.release()
            elif waiter in self._waiters:
                self._waiters.remove(waiter)
            raise

    def release(self) -> None:
        self._in_use -= 1
        self._hand_out()

    async def pace(self) -> None:
        """Waits until the rate allows one more request."""
        if not self._config.rate:
            return
        gap = 1 / self._config.rate
        # The gap counts from when a turn was taken, so a stalled loop releases no burst.
        async with self._line:
            await self._book_turn(gap)
            while (early := self._next_turn - monotonic()) > 0:
                await asyncio.sleep(early)
            self._next_turn = monotonic() + gap

    async def _book_turn(self, gap: float) -> None:
        """Puts `_next_turn` off for the turns that other nodes have."""

    def _has_free(self) -> bool:
        return self._in_use < self._config.concurrency

    def _hand_out(self) -> None:
        while self._waiters and self._has_free():
            if not (waiter := self._waiters.popleft()).done():
                self._in_use += 1
                waiter.set_result(None)
