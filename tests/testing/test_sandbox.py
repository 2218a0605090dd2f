import asyncio
import os
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import pytest

import lanes
from lanes.testing import Answer, AsyncSandbox, Sandbox

app = lanes.App()
TABLE = "create table totals (doc int primary key, total int check (total >= 0))"


def price(doc):
    return doc * 10


@app.task(lane="heavy", key="{doc}")
def recalculate(doc: int):
    return [lanes.Upsert("totals", {"doc": doc, "total": price(doc)}, key="doc"), export.job(doc)]


@app.task(lane="external", key="{doc}")
async def export(ctx: lanes.Context, doc: int):
    total = await ctx.db.fetchval("select total from totals where doc = $1", doc)
    reply = await ctx.partner("ledger").post("/invoices", json=await ctx.compute(str, total))
    return reply.json()


@app.task(lane="light", key="all", once_per="window")
def later():
    return recalculate.job(1).options(run_at=timedelta(days=1))


@app.task(lane="light", key="{n}")
def square(n: int):
    return n * n


@app.task(lane="light", key="all")
def add_up(ctx: lanes.Context):
    return sum(ctx.results)


@app.task(lane="light", key="all")
def fan_out():
    return lanes.Split(map(square.job, (2, 3)), then=add_up.job().options(priority=1))


@pytest.fixture
def box():
    with Sandbox(app) as sandbox:
        sandbox.execute(TABLE)
        yield sandbox


def test_writes_follow_ups_and_retries(box):
    ledger = box.partner("ledger")
    ledger.script(500, Answer(429, headers={"Retry-After": "3600"}), Answer(201, {"id": 9}, drop=True))
    assert box.run(recalculate.job(7)).state == "done"
    assert box.rows("select * from totals") == [{"doc": 7, "total": 70}]
    follow_up = box.jobs()[1]
    assert (follow_up.state, follow_up.attempts, follow_up.result) == ("done", 4, {"id": 9})
    assert [request.json() for request in ledger.applied] == ["70"]
    assert box.run(recalculate.job(7)).attempts == 1


def test_refused_writes_take_the_follow_up_with_them(box):
    job = box.run(recalculate.job(-1))
    assert job.state == "failed"
    assert "totals_total_check" in job.error
    assert (box.rows("select * from totals"), len(box.jobs())) == ([], 1)


def test_the_task_runs_in_this_thread_one_step_at_a_time(box, monkeypatch):
    def broken(doc):
        asyncio.run(asyncio.sleep(0))  # refused if a loop were running
        raise KeyError(threading.get_ident())

    with monkeypatch.context() as patch:
        patch.setitem(globals(), "price", broken)
        job = box.run(recalculate.job(1), retries=False)
        assert (job.state, job.exception.args) == ("waiting", (threading.get_ident(),))
    job = box.run(recalculate.job(1), follow_ups=False)
    assert (job.state, job.attempts, job.error, job.exception) == ("done", 2, None, None)
    assert [job.state for job in box.jobs()] == ["done", "waiting"]
    assert [job.state for job in box.drain()] == ["done", "done"]

    monkeypatch.setitem(globals(), "price", lambda doc: pytest.fail("from inside"))
    with pytest.raises(pytest.fail.Exception, match="from inside"):
        box.run(recalculate.job(2))


def test_a_delayed_follow_up_waits_and_an_outage_ends(box):
    assert box.run(later.job()).key.startswith("all@")
    assert box.jobs()[1].state == "waiting"
    box.partner("ledger").go_down()
    assert box.run(recalculate.job(1)).state == "done"
    assert (box.jobs()[2].state, box.jobs()[2].attempts) == ("waiting", 50)


def test_a_join_waits_for_its_parts(box):
    assert box.run(fan_out.job()).join.result == 13
    assert [(job.result, job.attempts) for job in box.jobs() if job.task == "add_up"] == [(13, 1)]


def test_upstream_jobs_run_without_follow_ups_and_through_a_split(box):
    delayed = recalculate.job(1).options(run_at=timedelta(days=1))
    last = box.run(square.job(9).after(fan_out.job(), delayed), follow_ups=False)
    assert (last.result, last.blocked, last.join) == (81, None, None)
    assert [job.task for job in box.jobs() if job.state != "done"] == ["export"]


def test_times_come_last_whatever_the_clock_says():
    own, past = lanes.App(), datetime(2020, 1, 1, tzinfo=UTC)

    @own.task(lane="light", key="{name}")
    def feed(ctx: lanes.Context, name: str, ready_at: int = 0, until: str = "05:00"):
        if ctx.attempt != ready_at:
            raise lanes.Snooze("10m", give_up_at={"past": past, "ever": None}.get(until, until))

    @own.task(lane="light", key="{name}")
    def summary(ctx: lanes.Context, name: str):
        assert ctx.attempt > 1
        return [part.state for part in ctx.parts]

    with Sandbox(own) as box:
        feeds = feed.job("slow", ready_at=3), feed.job("never"), feed.job("over", until="past")
        early = box.run(summary.job("early").after(*feeds, at_latest=past))
        assert early.result == ["done", "failed", "failed"]
        assert [job.attempts for job in box.jobs()] == [2, 3, 50, 1]
        late = box.run(summary.job("late").after(feed.job("endless", until="ever"), at_latest="06:30"))
        assert late.result == ["waiting"]
        assert "Gave up waiting" in box.run(summary.job("all").after(*feeds)).blocked


def test_code_that_reads_the_config_finds_the_sandbox(monkeypatch):
    monkeypatch.setenv("LANES_DATABASE_URL", "the real one")
    own, urls = lanes.App(), []
    own.on_worker_start(lambda: urls.append(lanes.database_url()))

    @own.task(lane="light", key="{n}")
    def double(n: int):
        return 2 * n

    with Sandbox(own, window={"timezone": "Asia/Tokyo"}) as box:
        queue = lanes.connect_sync()
        queue.enqueue_many(map(double.job, (1, 2)))
        queue.close()
        assert [job.result for job in box.drain()] == [2, 4]
        assert urls == [box.url]
    assert (os.environ["LANES_DATABASE_URL"], os.environ.get("LANES_CONFIG")) == ("the real one", None)


async def test_from_an_async_test():
    with pytest.raises(lanes.LanesError, match="AsyncSandbox"), Sandbox(app):
        pass
    async with AsyncSandbox(app) as box:
        await box.execute(TABLE)
        box.partner("ledger").answer = 422
        await box.run(recalculate.job(7))
        assert await box.rows("select total from totals where doc = $1", 7) == [{"total": 70}]
        assert [(job.state, job.attempts) for job in await box.jobs()] == [("done", 1), ("failed", 1)]


def test_importing_it_loads_nothing_heavy():
    code = "import sys, lanes.testing; print(*{'pytest', 'asyncpg', 'aiohttp'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
