"""Keeps a node's partner calls in the database. Those that arrive during one commit share the next."""

import asyncio
from collections.abc import Iterable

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
        return await self._link.retry_shielded(call_table.read, context)

    async def write(self, context: Context, changed: Iterable[Call]) -> bool:
        """False if a later attempt has the job."""
        written: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.append((context, list(changed), written))
        self._asked.set()
        return await written

    async def serve(self) -> None:
        while True:
            await self._asked.wait()
            group, self._waiting = self._waiting, []
            calls = [(job, call) for job, changed, _ in group for call in changed]
            try:
                taken = await self._link.retry(call_table.write, calls)
            except Exception as error:
                for _, _, written in group:
                    if not written.done():
                        written.set_exception(error)
                continue
            for job, changed, written in group:
                if not written.done():
                    written.set_result(all((job.job_id, job.attempt, call.key) in taken for call in changed))
