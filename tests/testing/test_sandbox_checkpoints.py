"""Yielding tasks in a sandbox. Each step inserts its number, so one that commits twice or never shows."""

import asyncio

import pytest

import lanes
from lanes.testing import AsyncSandbox, Sandbox

app = lanes.App()
TABLE = "create table steps (n int check (n < 10))"
STEPS = "select array(select n from steps order by n) as done"


def steps(ctx, count, raise_at):
    for n in range(ctx.checkpoint["next"] if ctx.checkpoint else 0, count):
        yield lanes.Sql("insert into steps values ($1)", n)
        if n == raise_at and ctx.attempt == 1:
            raise ValueError("no luck")
        if n == 0:
            yield child.job()
        yield lanes.Checkpoint({"next": n + 1, "of": count})
    yield lanes.Sql("insert into steps values (-1)")


@app.task(lane="heavy", key="k", attempts=1)
def plain(ctx: lanes.Context, count: int, raise_at: int = -1):
    yield from steps(ctx, count, raise_at)


@app.task(lane="external", key="k", attempts=1)
async def awaiting(ctx: lanes.Context, count: int, raise_at: int = -1):
    for item in steps(ctx, count, raise_at):
        yield item


@app.task(lane="light", key="k")
def child():
    pass


BOTH = pytest.mark.parametrize("task", [plain, awaiting], ids=["plain", "awaiting"])


@BOTH
def test_a_job_is_cut_off_after_any_retries_and_resumes(task):
    with Sandbox(app) as box:
        box.execute(TABLE)
        job = box.run(task.job(4, raise_at=1), cut_off_at={"of": 4, "next": 2})
        assert (job.state, job.attempts, job.checkpoint) == ("waiting", 2, {"next": 2, "of": 4})
        assert box.rows(STEPS) == [{"done": [0, 1]}] and len(box.jobs()) == 1

        assert [job.state for job in box.drain()] == ["done", "done"]
        assert box.rows(STEPS) == [{"done": [-1, 0, 1, 2, 3]}]


@BOTH
def test_a_refused_step_keeps_those_before_it_and_a_missed_checkpoint_is_an_error(task):
    async def test():
        async with AsyncSandbox(app) as box:
            await box.execute(TABLE)
            with pytest.raises(lanes.LanesError, match=r"did not reach .* failed.*'next': 10.*refused"):
                await box.run(task.job(12), cut_off_at={"next": 11, "of": 12})
            assert await box.rows(STEPS) == [{"done": list(range(10))}]
            with pytest.raises(lanes.LanesError, match="child does not yield"):
                await box.run(child.job(), cut_off_at=1)

    asyncio.run(test())


@app.task(lane="light", key="{name}")
def piece(name: str):
    pass


@app.task(lane="heavy", key="k")
def splits_twice(ctx: lanes.Context):
    for n in range(ctx.checkpoint or 0, 2):
        yield lanes.Split([piece.job(f"part {n}")], then=piece.job(f"join {n}"))
        yield lanes.Checkpoint(n + 1)


def test_a_second_split_fails_the_job_even_in_a_later_attempt():
    with Sandbox(app) as box:
        box.run(splits_twice.job(), cut_off_at=1)
        (job,) = box.drain()
        assert job.state == "failed" and "two Splits" in job.error


@app.task(lane="heavy", key="k")
def long_step():
    yield lanes.Sql("set local search_path = archive")
    for n in range(6):
        yield lanes.Upsert("pages", {"n": n, "text": "x" * 2**20}, key="n")
    yield lanes.Checkpoint(1)


def test_a_setting_lasts_through_a_step_that_is_too_large_for_memory():
    with Sandbox(app) as box:
        box.execute("create schema archive; create table archive.pages (n int primary key, text text)")
        job = box.run(long_step.job())
        assert job.state == "done", job.error
        assert box.rows("select count(*) from archive.pages") == [{"count": 6}]
