import asyncio

import asyncpg

from lanes.queue.enqueue import enqueue_batch
from lanes.queue.pruning import prune
from tests.support.jobs import act, add_jobs, finish
from tests.support.producers import add_node, render

OLD = "now() - interval '2h'"


async def test_only_old_done_and_cancelled_jobs_are_emptied(db, database_url):
    for state in ("done", "cancelled", "failed", "uncertain"):
        add_jobs(database_url, state, 3, finished_at=OLD, result="'1'", error="'e'")
    add_jobs(database_url, "done")
    add_jobs(database_url, "cancelled", enqueued_at=OLD, finished_at=OLD)
    act(database_url, "retry", "id = 14")
    assert [await prune(db, 3600, batch=4) for _ in range(3)] == [4, 2, 0]
    emptied = "select array_agg(id order by id) from lanes.jobs where num_nonnulls(args, result, error) = 0"
    assert await db.fetchval(emptied) == [1, 2, 3, 4, 5, 6]
    assert await db.fetchval("select array_agg(job_id order by job_id) from lanes.attempts") == [
        *range(7, 15)
    ]


async def test_a_pruned_key_still_tells_a_duplicate_from_a_conflict(db, database_url):
    await enqueue_batch(db, [render.job(1)])
    finish(database_url, finished_at=OLD)
    assert await prune(db, 3600) == 1
    answers = await enqueue_batch(db, [render.job(1), render.job(1, 2), render.job(1).options(replace=True)])
    assert [answer.outcome for answer in answers] == ["duplicate", "conflict", "replaced"]


async def test_nodes_prune_at_once(database_url):
    add_jobs(database_url, "done", 2000, finished_at=OLD)

    async def node():
        connection, total = await asyncpg.connect(database_url), 0
        while pruned := await prune(connection, 3600, batch=50):
            total += pruned
        await connection.close()
        return total

    assert sum(await asyncio.gather(node(), node(), node())) == 2000


async def test_long_stopped_nodes_go_unless_they_hold_a_job(db, database_url):
    add_node(database_url, "live")
    add_node(database_url, "recent", stopped="1h")
    add_node(database_url, "gone", stopped="3 days")
    add_jobs(database_url, "running", node_id=add_node(database_url, "holding", stopped="3 days"))
    await prune(db, 0)
    assert await db.fetchval("select array_agg(name order by id) from lanes.nodes") == [
        "live",
        "recent",
        "holding",
    ]
