"""A queue's statistics are always stale. A step on a few jobs must read only a few rows all the same."""

import json

import psycopg
import pytest

from lanes.db.link import INDEX_PLANS
from lanes.queue import pruning
from tests.queue.sessions import Session
from tests.support.jobs import add_jobs
from tests.support.postgres import query

JOBS, BATCH = 8_000, 8
FINISHED = """
    with named as (
        insert into lanes.operations (id, enqueued_at, run_at, task, key, args)
        select id, now(), now(), 'work', id, '{}' from generate_series($1::int, $2) id returning id
    )
    insert into lanes.history (job_id, claim, ended_at, run_at, state, generation, number, failures, is_final, charged,
                               yields, task)
    select id, 0, now(), now(), case id % 2 when 0 then 'done'::lanes.job_state else 'failed' end,
           1, 1, 0, true, false, false, 'work'
    from named"""
WAITING = """
    with named as (
        insert into lanes.operations (id, enqueued_at, run_at, task, key, args)
        select id, now(), now(), 'work', id, '{}' from generate_series($1::int, $2) id returning id
    )
    insert into lanes.unfinished (id, run_at, waits_for, args_bytes, task)
    select id, now(), 'place', 1, 'work' from named"""
# Among jobs that no step touches.
EDGES = f"""insert into lanes.edges (downstream, kind, place, upstream)
            select n, 'job', 1, n + 1 from generate_series({4 * JOBS}, {5 * JOBS}) n"""
CLAIM = (
    """select * from lanes.claim($1, '', '{work}', '{""}', '{0}', '{-inf}', '{0}', '{0}', array[$2::int])"""
)
READ = """select relname, pg_stat_get_xact_tuples_returned(oid) from pg_class
          where relnamespace = 'lanes'::regnamespace and relkind in ('r', 'i')"""


def steps(store, is_node, done, failed, waiting):
    def enqueue(ids, **fields):
        jobs = [{"task": "work", "key": str(job), "args": {}, **fields} for job in ids]
        return store.sql.execute("select from lanes.enqueue_jobs($1::text::jsonb)", json.dumps(jobs))

    async def claim():
        return await store.sql.fetch(CLAIM, store.node, BATCH)

    async def run(state):
        for job in await claim():
            await store.end(job, state)

    async def cancel_running():
        await store.act("cancel", 0, *(job["id"] for job in await claim()))

    async def claim_with_locks():
        statement = "select from lanes.claim_with_locks($1, '', 1, $2, $3, $4)"
        await store.sql.execute(statement, store.node, waiting, [1] * len(waiting), ["lock"] * len(waiting))
        await store.sql.execute(
            "select lanes.release_locks(array_agg(name), array_agg(claim)) from lanes.locks"
        )

    async def graph():
        await store.wait_for("last", await store.wait_for("first", *done, *waiting))
        await store.link()
        claim_in_graph = CLAIM.replace('{""}', "{p}")
        for job in await store.sql.fetch(claim_in_graph, store.node, BATCH):
            await store.end(job)
        (first,) = await store.sql.fetch(claim_in_graph.replace("work", "dependent"), store.node, 1)
        assert await store.may_start(first)
        await enqueue(done, replace=True)
        await store.sql.execute("select lanes.stale_jobs()")

    of_nodes = {
        "done": lambda: run("done"),
        "error": lambda: run("waiting"),
        "locks": claim_with_locks,
        "timers": lambda: store.sql.execute("select lanes.release_due(100)"),
        "cancel running": cancel_running,
        "graph": graph,
    }
    return (of_nodes if is_node else {}) | {
        "duplicate": lambda: enqueue(done + waiting, backfill=1),
        "replace": lambda: enqueue(done + waiting, replace=True, node="there"),
        "retry": lambda: store.act("retry", *failed),
        "cancel": lambda: store.act("cancel", *waiting),
        "forget": lambda: store.act("forget", *done),
        "prune": lambda: pruning.prune(store.sql, 0, BATCH),
        "edges": lambda: store.wait_for("first", *done, *waiting),
    }


async def rows_read(store, is_node, jobs):
    """By each step, which is then undone. The first `jobs` are finished, and as many more wait."""
    middle, read = jobs // 4 * 2, {}
    done, failed = ([*range(first, first + 2 * BATCH, 2)] for first in (middle, middle + 1))
    for name, step in steps(store, is_node, done, failed, [jobs + job for job in done]).items():
        undone = store.sql.transaction(isolation="read_committed")
        await undone.start()
        before = dict(await store.sql.fetch(READ))
        await step()
        read |= {(name, table): rows - before[table] for table, rows in await store.sql.fetch(READ)}
        await undone.rollback()
    return read


@pytest.mark.parametrize("is_node", [False, True], ids=["producer", "node"])
@pytest.mark.parametrize("seen", ["nothing", "finished", "waiting"])
async def test_no_step_reads_a_whole_table(database_url, seen, is_node):
    store = await Session.open(database_url)
    await store.sql.execute(INDEX_PLANS if is_node else "reset all")
    await store.sql.execute(f"select setval('lanes.job_ids', {3 * JOBS})")
    for table in ("operations", "unfinished", "history", "edges"):
        await store.sql.execute(f"alter table lanes.{table} set (autovacuum_enabled = off)")
    loads = {"finished": (FINISHED, 1, JOBS), "waiting": (WAITING, JOBS + 1, 2 * JOBS)}
    if seen in loads:
        await store.sql.execute(*loads.pop(seen))
    await store.sql.execute("analyze")

    # A session keeps the plans that it made while the tables were small.
    await store.sql.execute(FINISHED, -BATCH, -1)
    await store.sql.execute(WAITING, -2 * BATCH, -BATCH - 1)
    for _ in range(6):
        for step in steps(store, is_node, [-2, -4], [-1, -3], [-BATCH - 1, -BATCH - 2]).values():
            undone = store.sql.transaction(isolation="read_committed")
            await undone.start()
            await step()
            await undone.rollback()

    if not is_node:
        # A command prepares its own statements anew.
        await store.sql.reload_schema_state()
    for load in loads.values():
        await store.sql.execute(*load)
    await store.sql.execute(EDGES)
    excess = {
        step: rows for step, rows in (await rows_read(store, is_node, JOBS)).items() if rows > 100 * BATCH
    }
    if not is_node:
        # Finding its jobs may cost a command one scan, however many batches follow.
        excess = {step: rows for step, rows in excess.items() if step[1] != "history" or rows > JOBS + BATCH}
    assert not excess, str(excess)
    await store.sql.close()


def test_a_commit_looks_up_each_job_although_the_line_was_analysed_while_empty(database_url):
    query(database_url, "alter table lanes.unfinished set (autovacuum_enabled = off)")
    add_jobs(database_url, "done", 1_500)
    add_jobs(database_url, "running")
    query(database_url, "analyze")
    add_jobs(database_url, "running", 1_500)
    with psycopg.connect(database_url) as connection:
        connection.execute(
            """select lanes.end_attempts('node', null, array_agg(id), array_agg(claim),
                                         array_agg('done'::lanes.job_state), array_agg('done'::text))
               from lanes.unfinished"""
        )
        lookups = connection.execute("select pg_stat_get_xact_numscans('lanes.unfinished_pkey'::regclass)")
        assert lookups.fetchone()[0] > 1_500
