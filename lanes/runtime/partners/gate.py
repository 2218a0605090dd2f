"""Lets requests through to one partner, within its limits and while it is up."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from time import monotonic

from lanes.model.context import Context
from lanes.model.gauges import BreakerState
from lanes.model.partner import PartnerError
from lanes.model.partner_config import PartnerConfig
from lanes.model.units import format_seconds
from lanes.policy.replies import Sign
from lanes.runtime.meter import Meter
from lanes.runtime.partners.limits import Limits
from lanes.runtime.partners.traffic import Traffic

log = logging.getLogger("lanes.partner")

SHORT_PAUSE = 3.0
_RECHECK = 0.25
_STAND_BACK_SECONDS = 10.0
_TIMER_SLACK = 0.005


@dataclass(frozen=True)
class Passage:
    """One request's leave to go."""

    job: str
    started: float
    probe: bool


class Gate:
    def __init__(self, name: str, limits: Limits, on_change: Callable[[], None]) -> None:
        self.name = name
        self.tasks: set[str] = set()
        self.traffic = Traffic(name)
        self._limits = limits
        self._on_change = on_change
        self._own_permits: dict[Context, asyncio.Lock] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._long_pause_ends = 0.0
        self._was_holding = False
        self._down_since: float | None = None
        self._stands_back_until = 0.0
        self._share = limits.share
        limits.on_news, limits.slowest_request = self._hear, self.traffic.slowest

    def reconfigure(self, config: PartnerConfig) -> None:
        self._limits.reconfigure(config)
        self._limits.breaker.give_up_after = config.give_up_after
        self._announce()

    def holding(self) -> bool:
        now, breaker = monotonic(), self._limits.breaker
        return breaker.holds_all(now) or now < min(self._long_pause_ends, breaker.gives_up_at())

    def worth_claiming(self) -> int:
        """How many jobs that each need a permit. One more than the node's share tells the others that it wants more."""
        asks = self._limits.contested and monotonic() >= self._stands_back_until
        return self._limits.share + asks

    def stand_back(self) -> bool:
        """After a long wait for a permit. If other nodes have them, this one asks for no more for a time."""
        if self._limits.contested:
            self._stands_back_until = monotonic() + _STAND_BACK_SECONDS
        return self._limits.contested

    def down_for(self) -> float:
        return self._limits.breaker.down_for(monotonic())

    def breaker_state(self) -> BreakerState:
        breaker = self._limits.breaker
        if breaker.opened_at is not None:
            return "open"
        return "paused" if monotonic() < breaker.paused_until else "closed"

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    @asynccontextmanager
    async def whole_attempt(self, context: Context, meter: Meter) -> AsyncIterator[None]:
        async with self._turn(context, meter):
            self._own_permits[context] = asyncio.Lock()
            try:
                yield
            finally:
                del self._own_permits[context]

    @asynccontextmanager
    async def one_request(self, context: Context, meter: Meter) -> AsyncIterator[Passage]:
        async with self._turn(context, meter):
            job, now = context.idempotency_key, monotonic()
            passage = Passage(job, now, self._limits.breaker.begin(job, now))
            try:
                self._announce()
                with meter.served():
                    yield passage
            finally:
                self.traffic.count(context.task, monotonic() - now)
                if passage.probe:
                    self._limits.breaker.end_probe()
                self._announce()

    def record(self, passage: Passage, sign: Sign, cause: str, pause: float = 0.0) -> float | None:
        """Returns the seconds after which the job goes again uncharged, or None if it bears the outcome."""
        breaker = self._limits.breaker
        self.traffic.record(sign, monotonic() - passage.started)
        if sign is not Sign.ALIVE:
            breaker.cause = cause
        free_after = breaker.record(passage.job, sign, passage.started, monotonic(), passage.probe, pause)
        if pause > SHORT_PAUSE:
            self._long_pause_ends = breaker.paused_until
        return free_after

    @asynccontextmanager
    async def _turn(self, context: Context, meter: Meter) -> AsyncIterator[None]:
        if context.task not in self.tasks:
            self.tasks.add(context.task)
            if self.holding():
                self._on_change()
        permits = self._own_permits.get(context) or self._limits
        while True:
            with meter.queuing():
                await self._wait_until_clear(context)
                await permits.acquire()
            self.traffic.permits_in_use += permits is self._limits
            try:
                with meter.queuing():
                    # The partner may stop during any of these waits, so the last step is always a check.
                    await self._wait_until_clear(context)
                    await self._limits.pace()
                    while await self._wait_until_clear(context):
                        await self._limits.pace()
                if self._limits.in_force:
                    yield
                    return
            finally:
                self.traffic.permits_in_use -= permits is self._limits
                permits.release()
            with meter.queuing():
                await asyncio.sleep(_RECHECK)

    async def _wait_until_clear(self, context: Context) -> bool:
        """Returns whether it had to wait. Raises rather than keep a job's slot for long."""
        breaker, waited = self._limits.breaker, False
        while True:
            now = monotonic()
            pause, hold = breaker.paused_until - now, breaker.hold(context.idempotency_key, now)
            if pause <= 0 and not hold:
                return waited
            if not context.at_most_once and (hold or pause > SHORT_PAUSE):
                state = "is down" if hold else f"asked for a pause, with {format_seconds(pause)} to go"
                raise PartnerError(
                    f"Partner {self.name} {state}, so the request was not sent. Last failure: {breaker.cause}.",
                    charged=now >= breaker.gives_up_at(),
                    retry_after=max(pause, hold),
                )
            await asyncio.sleep(max(pause, min(hold, _RECHECK)))
            waited = True

    def _hear(self) -> None:
        if (paused_until := self._limits.breaker.paused_until) - monotonic() > SHORT_PAUSE:
            self._long_pause_ends = paused_until
        self._announce()
        if self._limits.share != self._share:
            self._share = self._limits.share
            self._on_change()

    def _announce(self) -> None:
        breaker, now = self._limits.breaker, monotonic()
        self._limits.share_news()
        if breaker.opened_at is not None and self._down_since is None:
            self._down_since = now
            log.warning(
                "Partner %s is down (%s). Its jobs wait while it is probed.", self.name, breaker.cause
            )
        elif breaker.opened_at is None and self._down_since is not None:
            lasted, self._down_since = format_seconds(now - self._down_since), None
            log.info("Partner %s is back in use after %s.", self.name, lasted)
        self.close()
        holding = self.holding()
        if holding:
            moments = (breaker.probe_at, self._long_pause_ends, breaker.gives_up_at())
            delay = min((moment - now for moment in moments if moment > now), default=0.0)
            self._timer = asyncio.get_running_loop().call_later(delay + _TIMER_SLACK, self._announce)
        if holding != self._was_holding:
            self._was_holding = holding
            self._on_change()
