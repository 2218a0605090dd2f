"""Two or three sessions meet at one job, in an order that the test sets by holding a transaction open."""

import asyncio
import itertools

import asyncpg
import pytest

from lanes.queue import fence, pruning
from tests.queue.sessions import Session


@pytest.fixture
async def sessions(database_url):
    opened = [await Session.open(database_url) for _ in range(4)]
    yield opened
    faults = await opened[-1].faults()
    for session in opened:
        session.sql.terminate()
    assert faults == []


# What can happen to a job. `held` is its claim, if it has had one.
STEPS = {
    "claim": lambda s, job, held: s.claim(job["task"]),
    "done": lambda s, job, held: s.end(held),
    "fail": lambda s, job, held: s.end(held, "failed"),
    "error": lambda s, job, held: s.end(held, "waiting"),
    "take back": lambda s, job, held: s.take_back(job["holder"]),
    "replace": lambda s, job, held: s.enqueue(version=2, task=job["task"], replace=True),
    "cancel": lambda s, job, held: s.act("cancel", job["id"]),
    "retry": lambda s, job, held: s.act("retry", job["id"]),
    "forget": lambda s, job, held: s.act("forget", job["id"]),
    "prune": lambda s, job, held: pruning.prune(s.sql, 0),
}
MEETINGS = {
    "waiting": ("claim", "replace", "cancel"),
    "running": ("done", "fail", "error", "take back", "replace", "cancel"),
    "cancelled": ("replace", "retry", "forget", "prune"),
}
# These pass over a job that is locked, and come back later.
SKIPPING = ("claim", "take back", "prune")


@pytest.mark.parametrize("state", MEETINGS)
async def test_overlapping_steps_end_as_if_one_came_after_the_other(sessions, state):
    one, two, holder, _ = sessions
    tasks = map(str, itertools.count())

    async def prepared():
        await holder.sql.execute(
            "truncate lanes.operations, lanes.unfinished, lanes.history, lanes.finished_counts"
        )
        task = next(tasks)
        job = {"id": (await holder.enqueue(task=task))["id"], "task": task, "holder": holder}
        if state == "cancelled":
            await holder.act("cancel", job["id"])
        return job, (await holder.claim(task))[0] if state == "running" else None

    async def seen():
        assert await holder.faults() == []
        return await holder.sql.fetch(
            """select state, generation, attempt, failures, replaced, args, result,
                      array(select (generation, outcome) from lanes.attempts order by claim) from lanes.jobs"""
        )

    async def with_retry(name, *arguments):
        try:
            await STEPS[name](two, *arguments)
        except asyncpg.SerializationError:
            assert name == "replace"
            await STEPS[name](two, *arguments)

    for first, second in itertools.product(MEETINGS[state], repeat=2):
        job = await prepared()
        await STEPS[first](one, *job)
        expected = [await seen()] if second in SKIPPING else []
        await STEPS[second](two, *job)
        expected.append(await seen())

        job = await prepared()
        async with one.sql.transaction(isolation="read_committed"):
            await STEPS[first](one, *job)
            waiting = await one.started(with_retry(second, *job), two)
        await waiting
        assert await seen() in expected, (first, second)


async def test_a_claim_that_read_the_old_arguments_does_not_get_the_new_generation(sessions):
    node, producer, gate, _ = sessions
    await producer.enqueue()
    # The view makes the claim wait between its snapshot and its row locks.
    await gate.sql.execute(
        """alter table lanes.pauses rename to no_pauses;
           create function wait() returns text language plpgsql as
               $$ begin perform pg_advisory_xact_lock(1); return 'other'; end $$;
           create view lanes.pauses as select 'task' as kind, wait() as name offset 0"""
    )
    async with gate.sql.transaction():
        await gate.sql.execute("select pg_advisory_xact_lock(1)")
        claiming = await gate.started(node.claim(), node)
        assert not claiming.done()
        await producer.enqueue(version=2, replace=True)
    claimed = await claiming + await node.claim()
    assert [(job["generation"], job["args"]) for job in claimed] == [(2, '{"version": 2}')]


async def test_a_cancel_holds_a_job_that_came_back_while_it_waited(sessions):
    node, person, producer, gate = sessions
    job = (await producer.enqueue())["id"]
    (held,) = await node.claim()
    async with gate.sql.transaction():
        async with producer.sql.transaction():
            await producer.sql.execute("select from lanes.operations for update")
            cancelling = await producer.started(person.act("cancel", job), person)
            await node.end(held)
            await producer.enqueue(version=2, replace=True)
            # It stops the cancel once that has taken its locks.
            stopping = await producer.started(gate.sql.execute("lock lanes.history in share mode"), gate)
        await stopping
        await gate.started(cancelling, person)
        while not await gate.sql.fetch(
            "select from pg_locks where relation = 'lanes.history'::regclass and not granted"
        ):
            await asyncio.sleep(0.002)
        assert await node.claim() == []
    assert await cancelling == {"cancelled": 1}


async def test_the_later_of_two_replacements_names_the_node(sessions):
    one, two, *_ = sessions
    await one.enqueue()
    async with one.sql.transaction():
        # The other has read the job, and waits for this lock.
        await one.sql.execute("select from lanes.operations for update")
        later = await one.started(two.enqueue(version=2, replace=True), two)
        await one.enqueue(replace=True, node="there")
    await later
    assert tuple(await one.sql.fetchrow("select generation, for_node from lanes.jobs")) == (3, None)


async def test_a_users_foreign_key_makes_no_deadlock_of_a_commit_and_a_cancel(sessions):
    node, person, *_ = sessions
    job = (await node.enqueue())["id"]
    await node.sql.execute("create table notes (job bigint references lanes.operations)")
    (held,) = await node.claim()
    async with node.sql.transaction():
        await node.end(held)
        cancelling = await node.started(person.act("cancel", job), person)
        await node.sql.execute(f"set local lock_timeout = '100ms'; insert into notes values ({job})")
    assert await cancelling == {}


@pytest.mark.parametrize("offer", [{"replace": True}, {}], ids=["replace", "wanted tonight"])
async def test_a_producer_with_an_old_snapshot_fails_or_is_right(sessions, offer):
    producer, node, *_ = sessions
    changes = [("waiting", "claim"), ("waiting", "cancel"), ("running", "done"), ("running", "error")]
    for state, change in [*changes, ("failed", "retry"), ("failed", "forget"), ("done", "prune")]:
        task = f"{state} {change}"
        job = {"id": (await node.enqueue(task=task, backfill=1, yields=True))["id"], "task": task}
        (held,) = [None] if state == "waiting" else await node.claim(task)
        if state in ("failed", "done"):
            await node.end(held, state)
        try:
            async with producer.sql.transaction(isolation="repeatable_read"):
                await producer.job(job["id"])
                await STEPS[change](node, job, held)
                answer = await producer.enqueue(task=task, **offer)
        except asyncpg.SerializationError:
            pass
        else:
            assert (change, answer["outcome"]) in [("forget", "new"), ("prune", "duplicate")]
        assert await node.faults() == []


async def test_an_open_transaction_that_met_a_duplicate_holds_no_job_up(sessions):
    producer, node, *_ = sessions
    await node.enqueue()
    async with producer.sql.transaction():
        assert (await producer.enqueue())["outcome"] == "duplicate"
        (held,) = await node.claim()
        assert await node.end(held)


@pytest.mark.parametrize("linked_between", [True, False])
async def test_a_dependent_does_not_run_on_a_job_that_was_replaced(sessions, linked_between):
    node, producer, *_ = sessions
    dependent = await node.wait_for("d", (await node.enqueue())["id"])
    await node.link()
    await node.end((await node.claim())[0])
    await producer.enqueue(version=2, replace=True)
    if not linked_between:
        (early,) = await node.claim("dependent")
        assert not await node.may_start(early)
        await fence.give_back(node.sql, [(dependent, early["claim"])])
    await node.link()
    assert await node.claim("dependent") == []
    await node.end((await node.claim())[0])
    (job,) = await node.claim("dependent")
    assert job["attempt"] == 1 and await node.may_start(job)


async def test_an_edge_that_is_made_while_its_upstream_job_commits_is_not_missed(sessions):
    node, other, producer, *_ = sessions
    await node.enqueue()
    (upstream,) = await node.claim()
    async with node.sql.transaction():
        await node.end(upstream)
        await producer.wait_for("d", upstream["id"])
        assert await other.link()
        assert await other.claim("dependent") == []
    assert not await other.link()
    assert len(await other.claim("dependent")) == 1


async def test_upstream_jobs_that_commit_at_once_let_their_dependent_go(sessions):
    node, other, *_ = sessions
    await node.wait_for("d", *[(await node.enqueue(key))["id"] for key in "ab"])
    await node.link()
    first, second = await node.claim(most=2)
    async with node.sql.transaction():
        await node.end(first)
        await other.end(second)
    await other.link()
    assert len(await other.claim("dependent")) == 1


async def test_a_node_that_may_not_claim_leaves_no_job_behind_a_free_lock(sessions):
    node, *_ = sessions
    ids = [(await node.enqueue(key))["id"] for key in "ab"]
    await node.sql.execute("update lanes.nodes set draining = true")
    statement = "select from lanes.claim_with_locks($1, 'lane', 2, $2, '{1,1}', '{lock,lock}')"
    assert await node.sql.fetch(statement, node.node, ids) == []
    assert (
        await node.sql.fetch("select from lanes.locks union all select from lanes.jobs where lock <> ''")
        == []
    )
