"""The state that all users of a partner share: permits, rate, pause and breaker."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import Protocol

from lanes.config.partners import PartnerConfig
from lanes.policy.breaker import Breaker


class Limits(Protocol):
    breaker: Breaker
    # Called when the breaker may have changed through what another node saw.
    on_news: Callable[[], None]
    # Gives the seconds of the longest recent request.
    slowest_request: Callable[[], float]

    @property
    def in_force(self) -> bool:
        """False while the permits that were handed out may be another node's."""

    @property
    def contested(self) -> bool:
        """Whether other nodes want permits, or hold some that this one wants."""

    @property
    def share(self) -> int:
        """The permits that this node can count on."""

    def share_news(self) -> None:
        """The breaker may have changed through what this node saw."""

    def reconfigure(self, config: PartnerConfig) -> None:
        """Requests that are under way go on."""

    async def acquire(self) -> None:
        """Waits for a permit. Holds none if it is cancelled."""

    def release(self) -> None: ...

    async def pace(self) -> None:
        """Waits until the rate allows one more request."""


class LocalLimits:
    """Limits that hold within this process, as a sandbox needs them."""

    in_force, contested = True, False

    def __init__(self, config: PartnerConfig) -> None:
        self.breaker = Breaker(config.give_up_after)
        self.on_news: Callable[[], None] = lambda: None
        self.slowest_request: Callable[[], float] = lambda: 0.0
        self._permits = asyncio.Semaphore(0)
        # The semaphore has more permits than the limit for a while after the limit is lowered.
        self._issued = 0
        self._line = asyncio.Lock()
        self._next_turn = 0.0
        self.reconfigure(config)

    def reconfigure(self, config: PartnerConfig) -> None:
        self.share = config.concurrency
        self._gap = 1 / config.rate if config.rate else 0.0
        while self._issued < self.share:
            self._issued += 1
            self._permits.release()

    async def acquire(self) -> None:
        await self._permits.acquire()
        while self._issued > self.share:
            self._issued -= 1
            await self._permits.acquire()

    def release(self) -> None:
        self._permits.release()

    def share_news(self) -> None:
        """There is nobody to tell."""

    async def pace(self) -> None:
        if not self._gap:
            return
        # Turns are taken when they come, not booked ahead, so a stalled loop releases no burst.
        async with self._line:
            while (early := self._next_turn - monotonic()) > 0:
                await asyncio.sleep(early)
            self._next_turn = monotonic() + self._gap
