"""What `ctx.partner`, `ctx.db` and `ctx.compute` reach in the debugger."""

import asyncio
import pickle
from collections.abc import Callable
from typing import TypeVar

from lanes.config.file import Config
from lanes.db.link import Database
from lanes.db.read_pool import Reads
from lanes.db.types import Pool
from lanes.debugging.calls import Consent, DebugCalls
from lanes.debugging.stored_job import StoredJob
from lanes.model.context import Context
from lanes.model.errors import LanesError, suggest
from lanes.model.meter import Meter
from lanes.model.outcome import Outcome
from lanes.model.partner import Partner
from lanes.partners.registry import Partners

T = TypeVar("T")


class DebugServices:
    def __init__(
        self, config: Config, job: StoredJob, consent: Consent, start_worker: Callable[[], None]
    ) -> None:
        self.calls: DebugCalls | None = None
        self._config, self._job, self._consent, self._start_worker = config, job, consent, start_worker
        self._database = Database(config)
        self._reads = Reads(self._database, on_lend=lambda: None).pool
        # One for each, so that only the secrets of those in use are needed.
        self._partners: dict[str, Partners] = {}
        self._worker = asyncio.Lock()

    async def open(self) -> None:
        await self._reads

    def partner(self, context: Context, name: str) -> Partner:
        if name not in (configs := self._config.partners):
            raise LanesError(f"The config has no [partners.{name}]. {suggest(name, configs)}")
        if name not in self._partners:
            self._partners[name] = Partners({name: configs[name]})
        if self.calls is None:
            self.calls = DebugCalls(context, self._job, self._database.link("calls"), self._consent)
        # Told of an at-most-once job, the client would wait in place for a partner that is down.
        return self._partners[name].client(name, Context(context.task, context.key), Meter(), self.calls)

    async def report_calls(self, context: Context, outcome: Outcome, deliberate: bool) -> Outcome:
        return await self.calls.report(outcome, deliberate) if self.calls else outcome

    def database(self) -> Pool:
        return self._reads

    async def compute(self, call: Callable[[], T], lane: str | None) -> T:
        def as_a_worker() -> T:
            self._start_worker()
            copy: Callable[[], T] = pickle.loads(pickle.dumps(call))
            return copy()

        async with self._worker:
            return await asyncio.to_thread(as_a_worker)

    async def close(self) -> None:
        if self.calls:
            await self.calls.close()
        for partners in self._partners.values():
            await partners.close()
        self._reads.terminate()
        await self._database.close()
