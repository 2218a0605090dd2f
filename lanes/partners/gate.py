"""Lets requests through to one partner, within its limits and while it is up."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from time import monotonic
from weakref import WeakSet

from lanes.config.partners import PartnerConfig
from lanes.model.context import Context
from lanes.model.gauges import BreakerState
from lanes.model.meter import Meter
from lanes.model.outcome import STOPPED
from lanes.model.partner import PartnerError
from lanes.model.units import format_seconds
from lanes.partners.limits import Limits
from lanes.partners.request import Request
from lanes.partners.traffic import Traffic
from lanes.policy.breaker import HEAD_START
from lanes.policy.replies import Sign
from lanes.policy.trial import Trial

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
    request: str
    # An at-most-once job is risked, to see whether the partner is back.
    trial: bool


class Gate:
    def __init__(
        self,
        name: str,
        limits: Limits,
        on_change: Callable[[], None],
        check: Callable[[Request | None], Awaitable[tuple[Sign, float]]],
    ) -> None:
        """`check` asks about a request's path, to no effect."""
        self.name = name
        # The tasks that have come here, and whether each runs at most once.
        self.tasks: dict[str, bool] = {}
        # At-most-once jobs that have begun, and so wait in place for the partner. One entry for each call.
        self.parked: list[Context] = []
        # Those whose wait was ended by lanes, and not by the task.
        self.gave_up_waiting: WeakSet[Context] = WeakSet()
        self._check = check
        self._trial = Trial()
        self._failed_all = False
        self.traffic = Traffic(name)
        self._limits = limits
        self._on_change = on_change
        self._own_permits: dict[Context, asyncio.Lock] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._long_pause_ends = 0.0
        self._was_holding = False, False
        self._down_since: float | None = None
        self._stands_back_until = 0.0
        self._share = limits.share
        limits.on_news, limits.slowest_request = self._hear, self.traffic.slowest

    def reconfigure(self, config: PartnerConfig) -> None:
        self._limits.reconfigure(config)
        self._announce()

    def holding(self, at_most_once: bool) -> bool:
        """Whether such jobs should stay in the queue."""
        now, breaker, trial = monotonic(), self._limits.breaker, self._trial
        if at_most_once and breaker.fails_all and now < breaker.gives_up_at():
            # One that is parked does the checking, so no more need to begin.
            return (
                bool(self.parked)
                or breaker.holds_all(now)
                or not (trial.may_check(now) or trial.may_send(now))
            )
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
        async with self._turn(context, meter, None):
            self._own_permits[context] = asyncio.Lock()
            try:
                yield
            finally:
                del self._own_permits[context]

    @asynccontextmanager
    async def one_request(self, context: Context, meter: Meter, request: Request) -> AsyncIterator[Passage]:
        async with self._turn(context, meter, request):
            job, now, breaker, trial = context.idempotency_key, monotonic(), self._limits.breaker, self._trial
            risked = context.at_most_once and breaker.fails_all
            passage = Passage(job, now, breaker.begin(job, now), str(request), risked)
            trial.under_way |= risked
            try:
                self._announce()
                with meter.served():
                    yield passage
            finally:
                self.traffic.count(context.task, monotonic() - now)
                if passage.probe:
                    breaker.end_probe()
                if risked:
                    trial.under_way = False
                self._announce()

    def record(
        self, passage: Passage, sign: Sign, cause: str, pause: float, rate_limited: bool
    ) -> float | None:
        """Returns the seconds after which the job goes again uncharged, or None if it bears the outcome."""
        breaker, now = self._limits.breaker, monotonic()
        self.traffic.record(sign, now - passage.started)
        if sign is not Sign.ALIVE:
            breaker.cause = cause
        failed_all = breaker.fails_all
        if sign is Sign.BUSY:
            free_after = breaker.record_pause(passage.job, pause, now, rate_limited, passage.request)
            if breaker.paused_until > max(now + SHORT_PAUSE, self._long_pause_ends):
                if self._long_pause_ends < now:
                    length = format_seconds(breaker.paused_until - now)
                    log.info("Partner %s is paused for %s: %s with Retry-After.", self.name, length, cause)
                self._long_pause_ends = breaker.paused_until
        else:
            free_after = breaker.record(
                passage.job, sign, passage.started, now, passage.probe, passage.request
            )
        if sign is not Sign.ALIVE and breaker.fails_all and (passage.trial or not failed_all):
            self._trial.request_failed(sign, now)
        return free_after

    def blames(self, passage: Passage) -> bool:
        return self._limits.breaker.blames(passage.job)

    @asynccontextmanager
    async def _turn(self, context: Context, meter: Meter, request: Request | None) -> AsyncIterator[None]:
        """Without a request, the turn is for a whole attempt, which has not begun."""
        if context.task not in self.tasks:
            self.tasks[context.task] = context.at_most_once
            if self.holding(context.at_most_once):
                self._on_change()
        permits = self._own_permits.get(context) or self._limits
        parked = False
        try:
            while True:
                with meter.queuing():
                    if not parked and context.at_most_once and request and self._is_away(context):
                        parked = True
                        self._park(context)
                    if seconds := self._wait_for(context, request):
                        await asyncio.sleep(seconds)
                        continue
                    await permits.acquire()
                self.traffic.permits_in_use += permits is self._limits
                try:
                    with meter.queuing():
                        # The partner may stop during any of these waits, so the last step is always a check.
                        if self._wait_for(context, request):
                            continue
                        await self._limits.pace()
                        if self._wait_for(context, request):
                            continue
                        if self._limits.in_force and self._must_check(context):
                            await self._send_check(request)
                            continue
                    if self._limits.in_force:
                        if parked:
                            parked = False
                            self._unpark(context)
                        yield
                        return
                finally:
                    self.traffic.permits_in_use -= permits is self._limits
                    permits.release()
                with meter.queuing():
                    await asyncio.sleep(_RECHECK)
        except BaseException as error:
            if parked and error.args == (STOPPED,):
                self.gave_up_waiting.add(context)
            raise
        finally:
            if parked:
                self._unpark(context)

    def _wait_for(self, context: Context, request: Request | None) -> float:
        """Seconds to sleep before asking again; 0 if the job may go. Raises rather than keep its slot for long."""
        breaker, now, job = self._limits.breaker, monotonic(), context.idempotency_key
        pause, hold = breaker.pause(job, now), breaker.hold(job, now)
        if self._must_check(context) and not self._trial.may_check(now):
            hold = max(hold, HEAD_START)
        if not hold and pause <= SHORT_PAUSE:
            return pause
        gave_up = now >= breaker.gives_up_at()
        if context.at_most_once and request and not gave_up:
            return _RECHECK
        state = "is down" if hold else f"asked for a pause, with {format_seconds(pause)} to go"
        raise PartnerError(
            f"Partner {self.name} {state}, so the request was not sent. Last failure: {breaker.cause}.",
            charged=gave_up,
            retry_after=max(pause, hold),
        )

    def _is_away(self, context: Context) -> bool:
        breaker, now, job = self._limits.breaker, monotonic(), context.idempotency_key
        return breaker.fails_all or breaker.hold(job, now) > 0 or breaker.pause(job, now) > SHORT_PAUSE

    def _must_check(self, context: Context) -> bool:
        return (
            context.at_most_once and self._limits.breaker.fails_all and not self._trial.may_send(monotonic())
        )

    async def _send_check(self, request: Request | None) -> None:
        trial = self._trial
        trial.under_way = True
        try:
            self._announce()
            sign, pause = await self._check(request)
            trial.checked(sign, pause, self._limits.breaker.only_errors, monotonic())
        finally:
            trial.under_way = False
            self._announce()

    def _park(self, context: Context) -> None:
        self.parked.append(context)
        self._announce()
        self._on_change()  # its slot is free for other tasks

    def _unpark(self, context: Context) -> None:
        self.parked.remove(context)
        self._announce()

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
        if self._failed_all and not breaker.fails_all:
            self._trial = Trial()
        self._failed_all, trial = breaker.fails_all, self._trial
        holding = self.holding(at_most_once=False), self.holding(at_most_once=True)
        if any(holding):
            moments = (
                breaker.probe_at,
                self._long_pause_ends,
                breaker.gives_up_at(),
                trial.check_at,
                trial.job_at,
            )
            delay = min((moment - now for moment in moments if moment > now), default=math.inf)
            if delay < math.inf:
                self._timer = asyncio.get_running_loop().call_later(delay + _TIMER_SLACK, self._announce)
        if holding != self._was_holding:
            self._was_holding = holding
            self._on_change()
