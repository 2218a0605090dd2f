import psycopg
import pytest

from tests.support.nodes import QUICK, node_of, slots, start_nodes, wait_until_all_done
from tests.support.project import PROCESS, alive
from tests.support.proxy import Proxy

TASKS = """
    @app.task(lane="external", key="{n}", lock="customer:{id}")
    async def bill(n: int, id: int = 0, gate: str = ""):
        note(f"began {n}")
        gate and await hold_async(gate)
        return lanes.Sql("insert into bills values ($1)", n)

    @app.task(lane="external", key="{n}", lock=lambda id: f"customer:{100 // id * 0}")
    async def remind(n: int, id: int):
        note(f"reminded {n}")

    @app.task(lane="external", key="{n}")
    async def plain(n: int):
        return bill.job(n=n)
"""


def write(project, places=2, **node):
    project.query("create table bills (n int)")
    project.write(TASKS, slots(places), node=QUICK | node)


def blocked(project):
    return project.value("select count(*) from lanes.jobs where waits_for = 'lock'")


def test_no_update_is_lost_between_nodes_lanes_and_tasks_that_share_locks(project):
    project.query("create table balances as select id, 0 as total from generate_series(0, 2) id")
    project.write(
        """
        @app.task(lane="external", key="{n}", lock="customer:{id}")
        async def add(ctx: lanes.Context, n: int, id: int):
            total = await ctx.db.fetchval("select total from balances where id = $1", id)
            await asyncio.sleep(0.002)
            return lanes.Update("balances", {"id": id, "total": total + 1}, key="id")

        @app.task(lane="other", key="{n}", lock=lambda n: f"customer:{n % 3}", placement="shard")
        async def add_twice(ctx: lanes.Context, n: int):
            return [await add(ctx, n, n % 3), add.job(n=n, id=n % 3)]
        """,
        slots(4) | {"other": {"kind": "async", "slots": 4}},
    )
    start_nodes(project, "a", "b")
    project.enqueue_range("add_twice", 90)
    wait_until_all_done(project)
    assert [row.total for row in project.query("select total from balances")] == [60, 60, 60]
    assert project.value("select count(distinct node) from lanes.attempts") == 2
    assert project.value("select count(*) from lanes.attempts") == 180
    project.wait_for(lambda: not project.value("select count(*) from lanes.locks"))


def test_blocked_jobs_take_no_place_leave_the_claim_index_and_are_shown(project, cli):
    write(project)
    project.enqueue("bill", "holder", {"n": -1, "gate": "never"})
    project.enqueue_range("bill", 2500)
    other = project.enqueue("bill", "other", {"n": -2, "id": 1})
    start_nodes(project, "a")
    project.wait_for_state(other, "done")
    project.wait_for(lambda: blocked(project) == 2500)
    assert project.value("select max(attempt) from lanes.jobs where state = 'waiting'") == 0
    status = cli("status", "--json").json
    assert (status["backlog"], status["behind_locks"], status["delayed"]) == (2500, 2500, 0)
    assert status["backlog_age"] > 0
    assert "Waiting for a lock: 2,500." in cli("status").out
    assert "behind the lock customer:0" in cli("jobs", "--key", 7).out

    project.enqueue("bill", 7, {"n": 7, "id": 5}, replace=True)
    project.wait_for_note("began 7")


def test_a_lock_is_held_until_the_writes_commit(project):
    write(project)
    start_nodes(project, "a")
    with psycopg.connect(project.url) as holder:
        holder.execute("lock table bills")
        project.enqueue("bill", 1, {"n": 1})
        project.wait_for(
            lambda: project.value(
                "select count(*) from pg_locks where relation = 'bills'::regclass and not granted"
            )
        )
        project.enqueue("remind", 2, {"n": 2, "id": 1})
        project.wait_for(lambda: blocked(project))
        assert project.notes() == ["began 1"]
    project.wait_for_note("reminded 2")


def test_jobs_behind_a_paused_or_cancelled_one_still_get_the_lock(project, cli):
    write(project)
    start_nodes(project, "a")
    holder = project.enqueue("bill", 0, {"n": 0, "gate": "never"})
    project.wait_for_note("began 0")
    first, second = (project.enqueue("bill", n, {"n": n}) for n in (1, 2))
    reminder = project.enqueue("remind", 3, {"n": 3, "id": 1})
    project.wait_for(lambda: blocked(project) == 3)
    assert cli("pause", "--task", "bill").status == 0
    cli("cancel", holder)
    project.wait_for_state(reminder, "done")
    cli("cancel", first)
    cli("resume", "--task", "bill")
    project.wait_for_state(second, "done")
    cli("retry", first)
    project.wait_for_state(first, "done")


def test_a_job_whose_lock_cannot_be_worked_out_fails_and_never_runs(project):
    write(project)
    jobs = [project.enqueue("remind", n, {"n": n, "id": id}) for n, id in enumerate([0, "x", 1])]
    project.drain(status=1)
    assert [project.job(job).state for job in jobs] == ["failed", "failed", "done"]
    assert "its lock cannot be worked out: ZeroDivisionError" in project.job(jobs[0]).error
    assert project.notes() == ["reminded 2"]


def test_a_node_that_is_cut_off_stops_its_locked_job_before_another_takes_the_lock(project):
    project.write(
        """
        @app.task(lane="heavy", key="{n}", lock="ledger", attempts=1)
        def close(n: int):
            earlier = [line[7:] for line in open("notes") if line.startswith("holder=")]
            note("overlap" if any(os.path.exists(f"/proc/{pid.strip()}") for pid in earlier) else "alone")
            if os.environ["NODE"] == "a":
                note_pid("holder")
                hold("never")

        @app.task(lane="external", key="{n}")
        async def plain(n: int):
            note("plain began")
            await hold_async("go")
            note("plain went on")
        """,
        {"heavy": PROCESS} | slots(1),
        node={"lease": "3s"},
    )
    (project.folder / "notes").touch()
    with Proxy(project.url) as proxy:
        start_nodes(project, "a", LANES_DATABASE_URL=proxy.url)
        job = project.enqueue("close", 1, {"n": 1})
        project.enqueue("plain", 1, {"n": 1}, node="a")
        worker = project.noted_pid("holder")
        project.wait_for_note("plain began")
        start_nodes(project, "b")
        proxy.partition()
        assert node_of(project, job) == "b"
        assert not alive(worker)
        project.open("go")
        project.wait_for_note("plain went on")
    assert "overlap" not in project.notes()
    assert project.job(job).failures == 0


def test_the_lock_of_a_claim_whose_answer_was_lost_is_released(project):
    write(project)
    with Proxy(project.url) as proxy:
        start_nodes(project, "a", LANES_DATABASE_URL=proxy.url)
        proxy.lose_answer(b"bill\0\0\0\x04\0\0\0\x01")  # as a claim spells its task and generation
        project.enqueue("bill", "key", {"n": 1})
        wait_until_all_done(project)
        assert proxy.answers_lost == 1


@pytest.mark.parametrize("new_lock", ["None", '"invoice:{n}"'])
def test_a_deploy_that_drops_or_changes_a_lock_frees_all_the_jobs_behind_it(project, new_lock):
    project.write(
        f"""
        @app.task(lane="external", key="{{n}}", lock={new_lock})
        async def bill(n: int):
            pass
        """,
        node={"poll": "10m"},
    )
    project.enqueue_range("bill", 40)
    project.query("update lanes.unfinished set waits_for = 'lock', lock = 'customer:' || id % 2")
    project.start()
    wait_until_all_done(project)
