"""A job that made an attempt under lanes 0.2.0 keeps its keys."""

from contextlib import closing

import pytest

from lanes.db import schema
from lanes.testing import FakePartner
from tests.support.postgres import migrate
from tests.support.project import Project

TASKS = """
    @app.task(lane="external", key="k")
    async def export(ctx: lanes.Context):
        ledger = ctx.partner("ledger")
        await ledger.post("/invoices", json={"retry": ctx.attempt > 1})
        for line in "abb":
            await ledger.post("/lines", json=line)
        await ledger.post("/notes", params={"to": 1}, json="x")
        await ledger.post("/notes", params={"to": 2}, json="x")
        await ledger.post("/payments", params={"account": 1}, json=ctx.attempt, call="pay")
        await ledger.put("/status", json="sent")
        await ledger.get("/status")
"""
# What release 0.2.0 sent for that task, and the address, key and body that it recorded.
KEYS = [
    "c6b4b9e0c46f753192fe502bb4ebee52",
    "76b481ead1cd8e1789acb0383ef352e9",
    "22a7a4745e137e5d596cd1839034d1a7",
    "3e531482761990b3c88cade4ab62cf3e",
    "a5b8f1259df4f63c1c2bc9b7ccd512f3",
    "f908cc5999b4c12c12f220e581d5d916",
    "267934291a718b1c1ab2c221fd3804f2",
    "8f72a371a9987a8748ce96b3a65dbd25",
    "336c58ac59dae92b9e03b069d1480082",
]
RECORDED = [
    (KEYS[1], KEYS[1], "ac8d8342bbb2362d13f0a559a3621bb4"),
    (KEYS[1], KEYS[2], "c100f95c1913f9c72fc1f4ef0847e1e7"),
    (KEYS[1], KEYS[3], "c100f95c1913f9c72fc1f4ef0847e1e7"),
    (KEYS[4], KEYS[4], "ba2df4903a2c14e86dc3bcca58911b44"),
    (KEYS[5], KEYS[5], "ba2df4903a2c14e86dc3bcca58911b44"),
]
FIRST_ATTEMPT = """
    update lanes.jobs set attempt = 1, failures = 1;
    insert into lanes.attempts (job_id, claim, started_at, generation, number, charged, outcome, task, node, error)
    values (1, nextval('lanes.claim_tokens'), now() - interval '{}', 1, 1, true, 'error', 'export', 'old', 'OSError')
"""


@pytest.mark.parametrize("ago", ["1 hour", "25 hours"])
def test_a_retry_after_the_upgrade(tmp_path, empty_database_url, forker, monkeypatch, ago):
    with monkeypatch.context() as earlier:
        released = {version: schema.migrations()[version] for version in (1, 2)}
        earlier.setattr(schema, "migrations", lambda: released)
        migrate(empty_database_url)
    with FakePartner() as ledger, closing(Project(tmp_path, empty_database_url, forker.start)) as project:
        project.write(TASKS, partners={"ledger": {"url": ledger.url}})
        job = project.enqueue("export")
        project.query(FIRST_ATTEMPT.format(ago))
        for address, key, body in RECORDED:
            project.query(
                "insert into lanes.calls (job_id, address, key, body, unstamped) values (1, %s, %s, %s, %s)",
                [address, key, body, body],
            )
        migrate(empty_database_url)
        if ago == "25 hours":
            project.drain(status=1)
            assert (project.job(job).state, ledger.requests) == ("uncertain", [])
            project.command("retry", job)
        project.drain()
    assert [request.key for request in ledger.requests] == KEYS
