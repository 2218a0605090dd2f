import asyncio

import asyncpg
import msgspec
import pytest

from lanes.queue.enqueue import enqueue_batch
from tests.support.jobs import add_jobs
from tests.support.producers import render


async def outcomes(db, jobs):
    return [answer.outcome for answer in await enqueue_batch(db, jobs, report_new=True)]


async def test_sql_and_python_agree_on_duplicates(db):
    call = "select outcome from lanes.enqueue('render', '1', $1)"
    assert await db.fetchval(call, '{"pages": 1,   "doc": 1}') == "new"
    assert await outcomes(db, [render.job(1)]) == ["duplicate"]
    assert await db.fetchval(call, '{"doc": 2}') == "conflict"
    assert [await db.fetchval("select outcome from lanes.enqueue('t', null)") for _ in range(2)] == [
        "new"
    ] * 2


async def test_sql_refuses_bad_input(db):
    for arguments, named in {
        "'', 'k'": "task",
        "'t', repeat('k', 1025)": "key",
        "'t', 'k', '[]'": "args",
        "'t', 'k', jsonb_build_object('a', repeat('x', 1048576))": "1 MiB",
        "'t', 'k', (repeat('{\"a\":', 65) || '1' || repeat('}', 65))::jsonb": "nested",
        "'t', 'k', size => 'NaN'": "size",
        "'t', 'k', estimate => -1": "estimate",
        "'t', 'k', priority => 1000001": "priority",
        "'t', 'k', run_at => 'infinity'": "run_at",
    }.items():
        with pytest.raises(asyncpg.InvalidParameterValueError, match=named):
            await db.execute(f"select lanes.enqueue({arguments})")


async def test_a_batch_acts_as_its_jobs_would_one_by_one(db):
    old, new = render.job(1), render.job(1, pages=2)
    answers = await outcomes(db, [old, old, new, new.options(replace=True), new, old])
    assert answers == ["new", "duplicate", "conflict", "replaced", "duplicate", "conflict"]
    assert await outcomes(db, []) == []


async def test_a_large_batch_may_hold_taken_keys(db):
    assert await enqueue_batch(db, [render.job(doc) for doc in range(1000)]) == []
    async with db.transaction():
        known = await enqueue_batch(db, [render.job(doc) for doc in (*range(999, 2500), 2000)])
    assert [(answer.key, answer.outcome) for answer in known] == [("999", "duplicate"), ("2000", "duplicate")]
    assert await db.fetchval("select count(*) from lanes.jobs") == 2500


async def test_a_rerun_replaces_a_job_once(db):
    await enqueue_batch(db, [render.job(1)])
    follow_up = msgspec.structs.replace(render.job(1, pages=2), rerun_id=5)
    assert await outcomes(db, [follow_up, follow_up]) == ["replaced", "duplicate"]
    assert await outcomes(db, [follow_up]) == ["duplicate"]


async def test_ids_follow_the_order_given(db):
    await db.execute("select setval('lanes.job_ids', 2147483646)")
    await enqueue_batch(db, [render.job(doc) for doc in (3, 1, 2)])
    assert await db.fetchval("select array_agg(key order by id) from lanes.jobs") == ["3", "1", "2"]


async def test_a_running_job_keeps_its_claim_when_replaced(db, database_url):
    add_jobs(database_url, "running", key="'1'")
    await enqueue_batch(db, [render.job(1, pages=2).options(replace=True)])
    row = await db.fetchrow(
        "select state, replaced, generation, claimed_at is not null, size from lanes.jobs"
    )
    assert tuple(row) == ("running", True, 1, True, 2)


async def test_nodes_hear_once_of_a_batch(db):
    heard = asyncio.Queue()
    await db.add_listener("lanes", lambda *notice: heard.put_nowait(notice[-1]))
    await enqueue_batch(db, [render.job(doc) for doc in range(10)])
    await db.execute("notify lanes, 'end'")
    assert [await heard.get(), await heard.get()] == ["plain:render", "end"]


async def test_a_plan_made_on_an_empty_table_holds_when_it_has_grown(db, database_url):
    await db.execute(
        "analyze lanes.operations, lanes.unfinished, lanes.history; set plan_cache_mode = force_generic_plan"
    )
    await enqueue_batch(db, [render.job(0)] * 2)
    add_jobs(database_url, "done", 5000)
    reads = """select sum(pg_stat_get_xact_tuples_returned(oid)) from pg_class
               where relnamespace = 'lanes'::regnamespace and relname ~ '^(operations|unfinished|history)'"""
    async with db.transaction():
        before = await db.fetchval(reads)
        await enqueue_batch(db, [render.job(doc).options(replace=True) for doc in range(10)] * 2)
        assert 0 < await db.fetchval(reads) - before < 200
