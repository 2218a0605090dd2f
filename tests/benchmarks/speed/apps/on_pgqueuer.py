import asyncio
import os

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Queries, QueueManager
from witness import nap_seconds, note

BATCH = 500
UPSERT = "insert into results values ($1, $2) on conflict (id) do update set value = excluded.value"


async def keep_session(_connection):
    """The pool would spend a round trip on a reset at each release."""


async def main(url):
    manager = QueueManager(Queries(AsyncpgDriver(await asyncpg.connect(url))))
    pool = await asyncpg.create_pool(url, min_size=6, max_size=6, reset=keep_session)

    @manager.entrypoint("async_noop")
    async def async_noop(job):
        note(int(job.payload))

    @manager.entrypoint("async_upsert")
    async def async_upsert(job):
        note(n := int(job.payload))
        await pool.execute(UPSERT, n, 2 * n)

    @manager.entrypoint("nap")
    async def nap(job):
        note(n := int(job.payload))
        await asyncio.sleep(nap_seconds(n))

    if "BENCH_ONE_BY_ONE" in os.environ:
        await manager.run(batch_size=1, max_concurrent_tasks=8)
    else:
        await manager.run(batch_size=BATCH)


if __name__ == "__main__":
    uvloop.run(main(os.environ["BENCH_DATABASE"]))
