"""Keeps a node's partner calls in the database. Those that arrive during one commit share the next."""

import asyncio
from collections.abc import Iterable
from time import monotonic

from lanes.db.link import Link
from lanes.host.flag import Flag
from lanes.model.context import Context
from lanes.partners import call_table
from lanes.policy.idempotency_keys import Call


class CallRecord:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._waiting: list[tuple[Context, list[Call], asyncio.Future[bool]]] = []
        self._asked = Flag()

    async def read(self, context: Context) -> list[Call]:
        # A job that is cancelled must not take the connection with it.
        rows = await asyncio.shield(self._link.retry(call_table.read, context.job_id, context.generation))
        now, recorded = monotonic(), []
        for *fields, age in rows:
            recorded.append(call := Call(*fields))
            call.sent_at = None if age is None else now - age
        return recorded

    async def write(self, context: Context, changed: Iterable[Call]) -> bool:
        """False if a later attempt has the job."""
        written: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.append((context, list(changed), written))
        self._asked.set()
        return await written

    async def serve(self) -> None:
        while True:
            await self._asked.wait()
            await self._write_all()

    async def _write_all(self) -> None:
        while group := self._waiting:
            self._waiting = []
            try:
                taken = await self._link.retry(
                    lambda connection: call_table.write(
                        connection, [_row(job, call) for job, changed, _ in group for call in changed]
                    )
                )
            except Exception as error:
                for _, _, written in group:
                    if not written.done():
                        written.set_exception(error)
                continue
            for job, changed, written in group:
                if not written.done():
                    written.set_result(all((job.job_id, job.attempt, call.key) in taken for call in changed))


def _row(job: Context, call: Call) -> call_table.Row:
    """A call that is under way is written as it must be read if the node dies."""
    state = "lost" if call.sending else call.state
    age = None if call.sent_at is None else monotonic() - call.sent_at
    return call_table.Row(
        job.job_id, job.generation, job.attempt,
        call.key, call.name, call.path, call.address, call.body, call.label, state, age,
    )  # fmt: skip
