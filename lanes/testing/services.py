"""What `ctx.partner`, `ctx.db` and `ctx.compute` reach in a sandbox."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from lanes.config.partners import PartnerConfig
from lanes.db.types import Pool
from lanes.model.context import Context
from lanes.model.meter import Meter
from lanes.model.outcome import Outcome
from lanes.model.partner import Partner
from lanes.partners.attempt_calls import AttemptCalls
from lanes.partners.call_record import CallRecord
from lanes.partners.limits import Limits
from lanes.partners.registry import Partners
from lanes.policy.breaker import Breaker
from lanes.testing.partner import FakePartner

T = TypeVar("T")

_MOST_RESENDS = 50


class _NoWaiting(Breaker):
    """For an at-most-once job, which would wait in place. A pause takes no time, and an outage is not waited out."""

    _resends = 0

    def record(self, *_: object, **__: object) -> None:
        return None

    def record_pause(self, *_: object, **__: object) -> float | None:
        self._resends += 1
        return 0.0 if self._resends <= _MOST_RESENDS else None


def _limits_for(context: Context, config: PartnerConfig) -> Limits:
    limits = Limits(config)
    if context.at_most_once:
        limits.breaker = _NoWaiting(config.give_up_after)
    return limits


class SandboxServices:
    """One for each attempt. Its gates are new, so no pause or open breaker delays a retry."""

    def __init__(
        self,
        fake: Callable[[str], FakePartner],
        record: CallRecord,
        reads: Pool,
        start_worker: Callable[[], None],
    ) -> None:
        self._fake = fake
        self._record = record
        self.calls: AttemptCalls | None = None
        self._reads = reads
        self._start_worker = start_worker
        self._gates: list[Partners] = []
        self._clients: dict[str, Partner] = {}
        self._worker = asyncio.Lock()

    def partner(self, context: Context, name: str) -> Partner:
        if name not in self._clients:
            config = PartnerConfig(name, Path(), url=self._fake(name).url)
            self._gates.append(gates := Partners({name: config}, limits=partial(_limits_for, context)))
            self._clients[name] = gates.client(name, context, Meter(), self._calls(context))
        return self._clients[name]

    async def report_calls(self, context: Context, outcome: Outcome, deliberate: bool) -> Outcome:
        return await self._calls(context).report(outcome, deliberate)

    def _calls(self, context: Context) -> AttemptCalls:
        if self.calls is None:
            self.calls = AttemptCalls(context, Meter(), self._record)
        return self.calls

    def database(self) -> Pool:
        return self._reads

    async def compute(self, call: Callable[[], T], lane: str | None) -> T:
        def as_a_worker() -> T:
            self._start_worker()
            return call()

        async with self._worker:
            return await asyncio.to_thread(as_a_worker)

    async def close(self) -> None:
        for gate in self._gates:
            await gate.close()
