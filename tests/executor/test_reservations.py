"""Claims on many tiny jobs, which leave the jobs' rows as they are until something goes out of the ordinary."""

import asyncio
import json
from datetime import UTC, date, datetime
from time import monotonic

import asyncpg
import pytest

import lanes
from lanes.model.config import NodeConfig
from lanes.model.errors import InvalidResult
from lanes.model.outcome import Outcome
from lanes.model.packing import pack
from lanes.model.window import Window
from lanes.policy.order import Stream
from lanes.runtime.run import Run
from lanes.runtime.verdicts import conclude
from lanes.store import actions, claims, deferring, nodes, settle
from lanes.store.commit import Committer
from lanes.store.selection import Selection
from lanes.store.status import read_status

STREAM = Stream("add", False)
app = lanes.App()


@app.task(lane="external", key="{n}")
async def add(n: int): ...


@pytest.fixture
async def queue(db):
    """Jobs 1 to 6, and the nodes 1 and 2."""
    await db.execute("create table effects (job bigint)")
    for name in "ab":
        await nodes.join(db, name, "host", NodeConfig(), app, "v1")
    jobs = [{"task": "add", "key": str(n), "args": {"n": n}} for n in range(1, 7)]
    await db.execute("select from lanes.enqueue_batch($1::text::jsonb)", json.dumps(jobs))
    return db


async def reserve(db, node, most):
    rows = await claims.reserve(db, node, STREAM, most, claims.FRONT, None)
    now, night = monotonic(), date(2031, 1, 1)
    return [
        Run(
            *(row["id"], row["claim"], add, row["key"], row["args"], 1, 1, 0, None, False, 0, night),
            *((0, 0, 0, 0), 0.001, now, now, print),
            reserved=True,
            started_at=now,
        )
        for row in rows
    ]


async def claim(db, node, most=9):
    return [row["id"] for row in await claims.claim(db, node, {STREAM: most}, {STREAM: claims.FRONT})]


async def commit(db, runs, **outcomes):
    """Each is done and writes its id, unless an outcome is given for it. Returns the ids that were refused."""
    for run in runs:
        done = Outcome("done", *pack(lanes.Sql("insert into effects values ($1)", run.id)), elapsed=0.5)
        conclude(run, outcomes.get(f"job{run.id}", done))
    return sorted(run.id for run in await Committer("a", Window()).commit(db, runs))


async def column(db, query):
    return [row[0] if len(row) == 1 else tuple(row) for row in await db.fetch(query)]


async def test_reserved_jobs_are_passed_over_and_commit_once(queue):
    runs = await reserve(queue, 1, 3)
    assert [run.id for run in runs + await reserve(queue, 2, 1)] == [1, 2, 3, 4]
    assert [head[3:] for head in await claims.peek(queue, "", {STREAM: 9}, {STREAM: claims.FRONT})] == [
        (5, 2)
    ]
    assert await claim(queue, 2) == [5, 6]
    assert await commit(queue, runs[:1]) == []
    assert await commit(queue, runs) == [1]
    assert await column(queue, "select job from effects order by 1") == [1, 2, 3]
    assert await column(queue, "select jobs from lanes.reservations") == [[4]]
    assert await column(
        queue,
        """select distinct state::text, attempt, node_id, outcome, number, a.task, node, wait
           from lanes.jobs join lanes.attempts a on job_id = id""",
    ) == [("done", 1, 1, "done", 1, "add", "a", 0.5)]


async def test_the_last_job_is_not_taken_as_a_lone_one_while_it_is_reserved(queue):
    await claim(queue, 1, 5)
    (run,) = await reserve(queue, 1, 1)
    assert not await claims.claim_lone(queue, 2, "external", "add")
    await settle.give_back(queue, [(run.id, run.claim)])
    assert [row["id"] for row in await claims.claim_lone(queue, 2, "external", "add")] == [6]


@pytest.mark.parametrize("take", [reserve, claim])
async def test_a_claim_that_began_before_a_reservation_committed_does_not_take_its_jobs(
    queue, database_url, take
):
    late = await asyncpg.connect(database_url)
    # It holds the late claim up after that has got its snapshot.
    await queue.execute("""
        alter function lanes.reserved rename to reserved_at_once;
        create function lanes.reserved(tasks text[]) returns setof bigint language sql stable as $$
            select pg_advisory_xact_lock_shared(1); select lanes.reserved_at_once(tasks) $$;
        select pg_advisory_lock(1)
    """)
    await reserve(queue, 1, 1)
    taking = asyncio.create_task(take(late, 2, 4))
    while not await queue.fetchval("select cardinality(pg_blocking_pids($1))", late.get_server_pid()):
        assert not taking.done()
    assert [run.id for run in await reserve(queue, 1, 2)] == [2, 3]
    await queue.execute("select pg_advisory_unlock(1)")
    assert [getattr(job, "id", job) for job in await taking] == [4, 5]
    await late.close()


async def test_other_ends_are_those_of_any_claim(queue):
    runs = await reserve(queue, 1, 4)
    ends = {"job1": Outcome("error", error="no"), "job2": Outcome("unstarted"), "job3": Outcome("done", "7")}
    assert await commit(queue, runs, **ends) == []
    assert await column(
        queue,
        "select state::text, attempt, failures, ready, error, result from lanes.jobs order by id limit 4",
    ) == [
        ("waiting", 1, 1, False, "no", None),
        ("waiting", 0, 0, True, None, None),
        ("done", 1, 0, True, None, "7"),
        ("done", 1, 0, True, None, None),
    ]
    assert await column(queue, "select count(*) from lanes.reservations") == [0]
    await queue.execute("update lanes.jobs set ready = true where id = 1")
    assert [run.id for run in await reserve(queue, 1, 9)] == [2, 5, 6]
    assert await claim(queue, 1) == [1]


async def test_a_dead_nodes_reservation_is_taken_back_and_its_commit_refused(queue, database_url):
    runs = await reserve(queue, 1, 3)
    producer = await asyncpg.connect(database_url)
    await producer.execute("begin; select from lanes.jobs where id = 3 for update")
    assert await nodes.retire(queue, 1, "Gone.") == 2
    await producer.close()
    while not (buried := await nodes.bury_dead(queue, 2, 60)) or buried == [(1, "a", 0)]:
        assert await queue.fetchval("select count(*) from lanes.reservations")
    assert buried == [(1, "a", 1)]
    assert await commit(queue, runs) == [1, 2, 3]
    assert await column(queue, "select job from effects") == []
    assert await column(queue, "select outcome, charged from lanes.attempts") == [("lost", False)] * 3
    assert await column(queue, "select id from lanes.jobs where suspect order by 1") == [1, 2, 3]
    assert await claim(queue, 2, 3) == [1, 2, 3]


async def test_a_replaced_job_ends_its_attempt_and_then_runs_anew(queue):
    runs = await reserve(queue, 1, 2)
    await queue.execute("""select lanes.enqueue('add', '1', '{"n": 9}', replace => true)""")
    assert await claim(queue, 2) == [3, 4, 5, 6]
    assert await commit(queue, runs) == []
    assert await column(queue, "select job from effects order by 1") == [1, 2]
    assert await column(queue, "select generation, outcome from lanes.attempts where job_id = 1") == [
        (1, "done")
    ]
    assert await column(
        queue, "select state::text, generation, attempt, args from lanes.jobs where id = 1"
    ) == [("waiting", 2, 0, '{"n": 9}')]


@pytest.mark.parametrize("revive", ["retry", "replace"])
async def test_a_cancelled_attempt_never_writes_though_its_job_runs_again(queue, revive):
    runs, heard = await reserve(queue, 1, 2), asyncio.Queue()
    await queue.add_listener("lanes", lambda *notice: heard.put_nowait(notice[-1]))
    assert await actions.apply(queue, actions.CANCEL, Selection(ids=[1])) == {"cancelled": 1}
    assert await heard.get() == "revoked"
    assert await claims.claims_of(queue, 1, ["add"]) == {(2, runs[1].claim)}
    assert await column(queue, "select job_id, outcome from lanes.attempts") == [(1, "cancelled")]
    if revive == "retry":
        await actions.apply(queue, actions.RETRY, Selection(ids=[1]))
    else:
        await queue.execute("select lanes.enqueue('add', '1', replace => true)")
    assert await reserve(queue, 1, 1) == []
    assert await commit(queue, runs) == [1]
    assert await column(queue, "select job from effects") == [2]
    assert await claim(queue, 1, 1) == [1]


async def test_of_two_runs_of_a_job_in_one_commit_only_the_holders_counts(queue):
    (stale,) = await reserve(queue, 1, 1)
    await settle.give_back(queue, [(stale.id, stale.claim)])
    assert await commit(queue, [stale, *await reserve(queue, 1, 1)]) == [1]
    assert await column(queue, "select job from effects") == [1]


async def test_they_count_as_running_and_are_neither_deferred_nor_cancelled_as_waiting(queue):
    await claim(queue, 2, 3)
    runs = await reserve(queue, 1, 2)
    status = await read_status(queue)
    assert (status.jobs["waiting"], status.jobs["running"], status.nodes[0].running) == (1, 5, 2)
    assert await deferring.defer(queue, "add", 3, date(2031, 1, 1), datetime(2031, 1, 2, tzinfo=UTC)) == 1
    assert await actions.apply(queue, actions.CANCEL, Selection(states=["waiting"])) == {"cancelled": 1}
    assert await commit(queue, runs) == []


async def test_the_split_of_a_replaced_job_does_not_stand_for_its_new_arguments(queue):
    runs = await reserve(queue, 1, 1)
    await queue.execute("select lanes.enqueue('add', '1', replace => true)")
    split = Outcome("done", *pack(lanes.Split([add.job(100)], then=add.job(101))))
    assert await commit(queue, runs, job1=split) == []
    assert await column(queue, "select lanes.final_job(1)") == [1]


async def test_a_job_that_a_split_names_as_its_join_has_begun(queue):
    named, parent = await reserve(queue, 1, 2)
    with pytest.raises(InvalidResult, match="has already run"):
        await commit(queue, [parent], job2=Outcome("done", *pack(lanes.Split([add.job(9)], then=add.job(1)))))
    await queue.execute("rollback")
    assert await commit(queue, [named]) == []


async def test_a_join_is_not_reserved(queue):
    await queue.execute("update lanes.jobs set is_join = true where id = 1")
    assert [run.id for run in await reserve(queue, 1, 2)] == [2]


async def test_a_commit_that_fails_half_way_ends_no_job(queue):
    runs = await reserve(queue, 1, 2)
    await queue.execute("alter table lanes.attempts add check (outcome <> 'error')")
    with pytest.raises(asyncpg.CheckViolationError):
        await commit(queue, runs, job1=Outcome("done"), job2=Outcome("error"))
    await queue.execute("rollback")
    assert await column(queue, "select id from lanes.jobs where state <> 'waiting'") == []


async def test_jobs_that_take_long_are_marked_as_running_and_still_commit(queue):
    runs = await reserve(queue, 1, 2)
    assert await claims.firm_up_old(queue, 1, 60)
    assert await column(queue, "select id from lanes.jobs where state = 'running'") == []
    assert not await claims.firm_up_old(queue, 1, 0)
    assert await column(queue, "select id from lanes.jobs where state = 'running' order by 1") == [1, 2]
    assert await commit(queue, runs) == []
    assert await column(queue, "select job_id, number from lanes.attempts order by 1") == [(1, 1), (2, 1)]


def test_a_flood_on_two_nodes_commits_once_through_errors_a_hang_and_a_death(project):
    project.query("create table effects (n int)")
    project.write(
        """
        @app.task(lane="external", key="{n}", backoff=lanes.Backoff("10ms"))
        async def add(ctx: lanes.Context, n: int):
            if n == 1500 and ctx.attempt == 1:
                note_pid("hung")
                await hold_async("never")
            assert n % 100 != 1 or ctx.attempt > 1
            return lanes.Sql("insert into effects values ($1)", n)
        """,
        node={"lease": "2s"},
    )
    project.enqueue_range("add", 6000, estimate=0.0001)
    nodes = [project.spawn("run", "--node", name) for name in "ab"]
    hung, pid = project.value("select id from lanes.jobs where key = '1500'"), project.noted_pid("hung")
    project.wait_for(lambda: project.states() == {"done": 5999, "running": 1})
    next(node for node in nodes if node.pid == pid).kill()
    project.wait_for_state(hung, "done")
    assert project.query("select count(*), count(distinct n) as jobs from effects") == [(6000, 6000)]
    assert project.value("select count(*) from lanes.jobs where claimed_at is null"), "None was reserved."
    assert [attempt.outcome for attempt in project.attempts(hung)] == ["lost", "done"]
    assert project.value("select count(*) from lanes.jobs where failures > 0 and key::int % 100 <> 1") == 0
