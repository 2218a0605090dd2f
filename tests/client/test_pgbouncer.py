import asyncio

import lanes
from tests.support.pgbouncer import pooler
from tests.support.postgres import query
from tests.support.producers import nightly, render, write_config


async def test_the_client_works_in_transaction_mode(database_url, tmp_path):
    with pooler(database_url, "transaction") as url:
        async with lanes.connect(write_config(tmp_path, url)) as queue:
            await asyncio.gather(*(queue.enqueue(render.job(doc)) for doc in range(200)))
            report = await queue.enqueue_many([nightly.job(), *map(render.job, range(300))])
    assert (report.new, report.duplicates) == (101, 200)
    assert query(database_url, "select count(*) from lanes.jobs") == [(301,)]
