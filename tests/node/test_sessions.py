"""How many of the database's sessions a node holds."""

from collections import Counter

import psycopg
import pytest

from lanes.testing import FakePartner
from tests.support.project import ASYNC, PROCESS

TASKS = """
    @app.task(lane="heavy", key="{n}", lock="account {n}", at_most_once=True)
    def heavy(n: int): ...

    @app.task(lane="light", key="{n}")
    def light(n: int): ...

    @app.task(lane="external", key="{n}")
    async def call(ctx: lanes.Context, n: int):
        await ctx.partner("bank").post("/payments", json=n)

    @app.task(lane="external", key="k")
    async def waits():
        await hold_async("go")

    @app.task(lane="external", key="{n}")
    async def copy(ctx: lanes.Context, n: int):
        return lanes.Upsert("t", {"n": await ctx.db.fetchval("select $1::int", n)}, key=["n"])
"""
LANES = {"heavy": PROCESS, "light": PROCESS, "external": ASYNC}
OWN = Counter(["heartbeat", "listener", "claims", "marks", "maintenance", "scans", "writer"])


def sessions(project):
    rows = project.query(
        """select substr(application_name, 7) from pg_stat_activity
           where datname = current_database() and application_name like 'lanes %'"""
    )
    return Counter(role for (role,) in rows)


@pytest.mark.parametrize("arguments", [(), ("--drain",)])
def test_a_busy_node_that_commits_no_writes_holds_seven(project, arguments):
    with FakePartner() as bank:
        partners = {"bank": {"url": bank.url, "rate": "1000/s"}}
        project.write(TASKS, LANES, partners=partners, database={"write_sessions": 4})
        project.enqueue("waits")
        project.start(*arguments)
        project.wait_for(lambda: "start" not in sessions(project))
        for task, count in {"heavy": 20, "call": 50, "light": 20_000}.items():
            project.enqueue_range(task, count)
        most = Counter()

        def all_done():
            most.update(sessions(project) - most)
            return project.value("select count(*) from lanes.unfinished") == 1

        project.wait_for(all_done)
    assert most == OWN
    assert project.states()["done"] == 20_070


def test_further_write_sessions_and_those_of_ctx_db_close_when_idle(project):
    project.write(TASKS, LANES, partners={"bank": {}}, database={"write_sessions": 2})
    project.query("create table t (n int primary key)")
    project.start()
    with psycopg.connect(project.url) as blocker:
        blocker.execute("lock table t")
        numbers = iter(range(10_000))

        def two_write():
            project.enqueue_range("copy", 1, start=next(numbers))
            return sessions(project)["writer"] == 2 and sessions(project)["reads"]

        project.wait_for(two_write)
    project.wait_for(lambda: project.states().keys() == {"done"})
    project.wait_for(lambda: sessions(project) <= OWN)
    assert sessions(project)["writer"] == 1
    project.wait_for_state(project.enqueue("copy", "last", {"n": -1}), "done")
