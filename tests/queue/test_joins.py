"""Splits meeting keys that exist, replace, pruning and forget."""

import pytest

import lanes
from lanes.db.connect import connected
from lanes.operations import actions
from lanes.operations.selection import Selection
from lanes.queue import pruning
from lanes.testing import AsyncSandbox

app = lanes.App()


@app.task(lane="any", key="{name}")
async def whole(name: str, numbers: list[int], join: str = "", lenient: bool = False):
    return lanes.Split((part.job(n) for n in numbers), then=gather.job(join or name), allow_failed=lenient)


@app.task(lane="any", key="{n}", attempts=1)
async def part(n: int):
    if n == 13:
        raise lanes.Fail("unlucky")
    if n == 99:
        return lanes.Split([part.job(n)], then=gather.job("itself"))
    if n == 98:
        return lanes.Split([gather.job("a")], then=gather.job("inner"))
    return n if n < 10 else lanes.Split([part.job(n // 10), part.job(n % 10)], then=gather.job(str(n)))


@app.task(lane="any", key="{name}")
async def gather(ctx: lanes.Context, name: str):
    return ctx.results


@pytest.fixture
async def sandbox():
    async with AsyncSandbox(app) as made:
        yield made


async def job(sandbox, key, task="gather"):
    return next(each for each in await sandbox.jobs() if (each.task, each.key) == (task, key))


async def test_nested_repeated_finished_and_missing_parts(sandbox):
    await sandbox.run(part.job(5))
    await sandbox.run(whole.job("a", [5, 21, 3, 3]))
    assert (await job(sandbox, "a")).result == [5, [2, 1], 3, 3]
    await sandbox.run(whole.job("b", [21]))
    assert (await job(sandbox, "b")).result == [[2, 1]]
    await sandbox.run(whole.job("empty", []))
    assert (await job(sandbox, "empty")).result == []
    await sandbox.run(whole.job("lenient", [1, 13], lenient=True))
    assert (await job(sandbox, "lenient")).result == [1]

    await sandbox.run(whole.job("a", [4, 21]).options(replace=True))
    assert (await job(sandbox, "a")).result == [4, [2, 1]]
    late = await sandbox.run(whole.job("late", [7], join="a"))
    assert late.state == "failed" and "has already run" in late.error


async def test_a_join_that_would_wait_for_itself_fails_the_split(sandbox):
    await sandbox.run(whole.job("a", [98, 99]))
    for key in ("98", "99"):
        assert "form a cycle" in (await job(sandbox, key, "part")).error


async def test_parts_outlive_pruning_and_forget_until_their_join_is_done(sandbox):
    await sandbox.run(whole.job("a", [21, 13]))
    async with connected(sandbox.url, "test") as connection:
        assert await pruning.prune(connection, 0) == 3  # the job that split, and the inner join's parts
        assert await pruning.prune(connection, 0) == 0
        await actions.apply(connection, actions.FORGET, Selection(tasks=["gather"]))
        await connection.execute(
            "update lanes.unfinished set allow_failed = true returning lanes.relink(array[id])"
        )
        await sandbox.drain()
        assert (await job(sandbox, "a")).result == [[2, 1]]
        while await pruning.prune(connection, 0):
            pass
        assert await connection.fetchval(
            "select array(select key from lanes.jobs where args is not null)"
        ) == ["13"]
    await sandbox.run(whole.job("b", [2]))
    assert "was pruned" in (await job(sandbox, "b")).error


async def test_a_jobs_own_options_hold_against_its_parents():
    own = lanes.App()

    @own.task(lane="any", key="{name}")
    async def child(name: str): ...

    @own.task(lane="any", key="once")
    async def parent():
        parts = [child.job("plain"), child.job("own").options(priority=0, urgent=False, replace=False)]
        return lanes.Split(parts, then=child.job("join"))

    async with AsyncSandbox(own) as box:
        await box.run(parent.job().options(priority=5, urgent=True))
        await box.run(parent.job().options(priority=5, urgent=True, replace=True))
        rows = await box.rows(
            "select key, priority, urgent, generation from lanes.jobs where task = 'child' order by 1"
        )
    assert [tuple(row.values()) for row in rows] == [
        ("join", 5, True, 2),
        ("own", 0, False, 1),
        ("plain", 5, True, 2),
    ]
