"""An edge meets the end of its upstream job, in an order that the test sets by holding a transaction open."""

from datetime import UTC, datetime

import pytest

from lanes.model.window import Window
from lanes.queue import ordering
from tests.queue.sessions import Session

LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


@pytest.fixture
async def sessions(database_url):
    opened = [await Session.open(database_url) for _ in range(2)]
    yield opened
    for session in opened:
        session.sql.terminate()


async def enqueue(session, task, *upstream, allow_failed=False, at_latest=None):
    return await session.sql.fetchval(
        "select id from lanes.enqueue($1, 'k', after => $2, allow_failed => $3, at_latest => $4)",
        *(task, upstream, allow_failed, at_latest),
    )


async def link(session):
    """Three rounds of a node's work on graphs. A dependent is too short to change its upstream job's order."""
    for _ in range(3):
        await ordering.pass_on_changes(
            session.sql, session.node, Window(), lambda task, _: 1000 if task == "up" else 1
        )


async def stale(session):
    return await session.sql.fetchval("select array(select lanes.stale_jobs())")


@pytest.mark.parametrize("how", ["commit", "cancel"])
async def test_a_job_that_is_linked_while_its_upstream_job_ends_is_let_go(sessions, how):
    ender, node = sessions
    upstream = await enqueue(node, "up")
    await link(node)
    held = await ender.claim("up") if how == "commit" else []
    async with ender.sql.transaction():
        await (ender.end(*held) if held else ender.sql.execute("select lanes.cancel($1)", [upstream]))
        await enqueue(node, "down", upstream, allow_failed=True)
        await link(node)
    await link(node)
    assert await node.claim("down")


async def test_a_job_that_ran_at_its_latest_before_it_was_linked_becomes_stale(sessions):
    node, _ = sessions
    upstream = await node.enqueue(task="up")
    early = await enqueue(node, "down", upstream["id"], at_latest=LONG_AGO)
    await node.sql.execute("select lanes.release_due(10)")
    (held,) = await node.claim("down")
    assert await node.may_start(held) and await node.end(held)
    await link(node)
    assert await node.end(*await node.claim("up"))
    assert await stale(node) == [early]


async def test_a_node_that_has_lost_a_job_cannot_clear_its_stale_mark(sessions):
    frozen, node = sessions
    dependent = await enqueue(node, "down", await enqueue(node, "up"), at_latest=LONG_AGO)
    await link(node)
    (lost,) = await frozen.claim("down")
    await node.take_back(frozen)
    (held,) = await node.claim("down")
    assert await node.may_start(held)
    assert await node.end(*await node.claim("up"))
    assert not await frozen.may_start(lost)
    assert await node.end(held)
    assert await stale(node) == [dependent]


async def test_a_cycle_fails_whole_though_one_of_its_jobs_was_locked(sessions):
    holder, node = sessions
    first = await enqueue(node, "first", await node.sql.fetchval("select lanes.ref('second', 'k')"))
    await enqueue(node, "second", first)
    async with holder.sql.transaction():
        await holder.sql.execute("select from lanes.unfinished where id = $1 for update", first)
        await link(node)
    await link(node)
    assert await node.sql.fetchval("select array_agg(state::text) from lanes.jobs") == ["failed", "failed"]


@pytest.mark.parametrize("has_begun", [True, False])
async def test_a_child_that_is_replaced_ahead_of_its_parent_is_stale_if_it_has_begun(sessions, has_begun):
    node, _ = sessions
    parent = (await node.enqueue(task="parent"))["id"]
    child = (await node.enqueue(task="child"))["id"]
    await node.enqueue(task="parent", replace=True)
    (held,) = await node.claim("parent")
    await node.enqueue(task="child", replace=True)
    if has_begun:
        assert await node.end(*await node.claim("child"))
    returned = await node.enqueue(task="child", parent=parent, rerun_id=held["rerun_id"])
    assert returned["outcome"] == "duplicate" and await node.end(held)
    assert await stale(node) == [child] * has_begun
