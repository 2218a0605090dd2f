"""Partner calls from the debugger: each is asked for, carries the job's own key, and goes on the job's record.

With a key of its own, the real job would apply the call again. With the job's key and no record, the partner would
drop the real job's call in silence if that had changed. On record, it counts as the call of an earlier attempt.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Literal, TypeAlias

from lanes.db.link import Link
from lanes.db.types import Connection
from lanes.debugging.stored_job import StoredJob
from lanes.model.context import Context
from lanes.model.meter import Meter
from lanes.model.partner import PartnerError
from lanes.partners import call_table
from lanes.partners.attempt_calls import AttemptCalls
from lanes.partners.call_record import CallRecord
from lanes.partners.request import Request
from lanes.policy.idempotency_keys import Call

# Given the partner's name and the request, it raises NotSent or lets the call go.
Consent: TypeAlias = Callable[[str, Request], Awaitable[None]]


class NotSent(PartnerError):
    """The debugger held the call back, which is no fault of the task's."""

    def __init__(self, message: str) -> None:
        super().__init__(message, retryable=False)


class _Record(CallRecord):
    def __init__(self, link: Link, job: StoredJob) -> None:
        super().__init__(link)
        self.allowed: set[Call] = set()
        self._job, self._attempts = job, job.attempts

    async def write(self, context: Context, changed: Iterable[Call]) -> bool:
        calls = [(context, call) for call in changed if call in self.allowed]
        return not calls or await self._link.call(self._write, calls)

    async def _write(self, connection: Connection, calls: list[tuple[Context, Call]]) -> bool:
        job = self._job
        async with connection.transaction():
            # No node claims it meanwhile.
            await connection.execute("select from lanes.unfinished where id = $1 for no key update", job.id)
            if not await connection.fetchval(
                "select (generation, attempt, state::text) = ($2, $3, $4) from lanes.jobs where id = $1",
                *(job.id, job.generation, self._attempts, job.state),
            ):
                return False
            # A first attempt does not read the record, so the next must be the second.
            await connection.execute(
                "update lanes.unfinished set attempt = 1 where id = $1 and attempt = 0", job.id
            )
            written = await call_table.write(connection, calls)
        self._attempts = max(self._attempts, 1)
        return len(written) == len(calls)


class DebugCalls(AttemptCalls):
    def __init__(self, context: Context, job: StoredJob, link: Link, consent: Consent) -> None:
        super().__init__(context, Meter(), record := _Record(link, job))
        self._unread = True
        self._allowed, self._consent = record.allowed, consent
        self._obstacle = _obstacle_to_writes(job, context)
        self._requests: dict[Call, tuple[str, Request]] = {}
        self._asking = asyncio.Lock()

    async def begin(self, partner: str, request: Request, name: str | Literal[False] | None) -> Call:
        call = await super().begin(partner, request, name)
        self._requests[call] = partner, request
        return call

    async def commit(self, call: Call) -> None:
        partner, request = self._requests.pop(call)
        if call.effect == "write" and self._obstacle:
            raise NotSent(f"{call.label} was not sent: {self._obstacle}")
        async with self._asking:
            await self._consent(partner, request)
        if call.effect == "write":
            self._allowed.add(call)
        try:
            await super().commit(call)
        except PartnerError:
            raise NotSent(f"{call.label} was not sent: the job has changed since this run began.") from None

    async def close(self) -> None:
        """The job is not done, even if the task returned, so it needs to know how its calls ended."""
        await self._save()


def _obstacle_to_writes(job: StoredJob, context: Context) -> str | None:
    if job.state == "running":
        return "a node is running the job, and may be making the same call. Cancel it, or let it end."
    if job.state != "waiting" and not job.attempts:
        return (
            "the job never began, so a retry would not know of the call. Pause its task and retry it first."
        )
    if job.resume and context.checkpoint is None:
        return "the calls before the job's checkpoint have been made, and would be applied twice."
    return None
