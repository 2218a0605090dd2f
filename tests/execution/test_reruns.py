"""`lanes rerun` on real nodes."""

import json
import os
import pty
import random
import signal
import subprocess
from collections import Counter

import psycopg
import pytest

from lanes.db.connect import connected
from lanes.queue import reruns
from tests.support.project import LANES

CHAIN = """
@app.task(lane="external", key="{n}", after=lambda n: [link.job(n - 1)] if n else [], estimate="10m")
async def link(ctx: lanes.Context, n: int):
    note(f"{n}:{ctx.generation}")
    await hold_async(f"{n}:{ctx.generation}")

@app.task(lane="external", key="{n}", after=lambda n: [link.ref(n=n)], partner="crm", estimate="5m")
async def export(n: int): ...

@app.task(lane="external", key="{n}", after=lambda n: [link.ref(n=n)], at_most_once=True)
async def send(n: int):
    note("sent")
"""
# Each node of a tree splits, and each leaf waits for the same leaf, and for a whole branch, of the tree before.
TREES = """
import random

async def read_input(ctx, name):
    await asyncio.sleep(random.random() * 0.01)
    return await ctx.db.fetchval("select count(*) from changes where name = $1", name)

def before(name, given):
    tree = int(name[0])
    earlier = [f"{tree - 1}{name[1:]}", f"{tree - 1}{name[2]}"] if tree and len(name) == 3 else []
    return [branch.ref(name=other) for other in earlier]

@app.task(lane="external", key="{name}", after=before)
async def branch(ctx: lanes.Context, name: str, given: int):
    value = given + await read_input(ctx, name)
    if len(name) == 3:
        return value + sum(ctx.results)
    return lanes.Split([branch.job(f"{name}{n}", value) for n in range(2)], then=total.job(name))

@app.task(lane="external", key="{name}")
async def total(ctx: lanes.Context, name: str):
    return await read_input(ctx, f"total {name}") + sum(ctx.results)
"""
NO_POLLS = {"poll": "1h"}


@pytest.fixture
def chain(project):
    project.write(CHAIN, node=NO_POLLS, partners={"crm": {}})
    for gate in ("0:1", "1:1", "0:2", "1:2", "2:2"):
        project.open(gate)
    project.enqueue("link", 2, {"n": 2})
    project.enqueue("export", 1, {"n": 1})
    project.enqueue("send", 1, {"n": 1})
    project.start()
    project.wait_for(lambda: project.states() == {"done": 4, "running": 1})


def generations(project):
    return project.value("select sum(generation) from lanes.operations")


def test_the_command_shows_asks_and_lets_a_running_dependent_finish_first(project, chain):
    before, command = generations(project), [*LANES, "rerun", "--task", "link", "--arg", "n=1"]
    shown = json.loads(project.command(*command[3:], "--dry-run", "--json").stdout)
    assert [tuple(task.values()) for task in shown["tasks"]] == [("export", 1, 1), ("link", 2, 0)]
    assert [(job["task"], job["reason"]) for job in shown["spared"]] == [("send", "at-most-once")]
    assert shown["forecast"]["seconds"] > 0

    def run(stdin):
        return subprocess.run(command, cwd=project.folder, stdin=stdin, capture_output=True, text=True)

    unasked = run(subprocess.DEVNULL)
    assert unasked.returncode == 2 and "--yes" in unasked.stderr and "send '1'" in unasked.stdout
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\ny\n")
    assert run(terminal).returncode == 1 and generations(project) == before
    agreed = run(terminal)
    os.close(keyboard), os.close(terminal)
    assert "3 jobs will run again." in agreed.stdout and "1 job is stale." in agreed.stderr

    project.wait_for_note("1:2")
    project.open("2:1")
    project.wait_for(lambda: project.states() == {"done": 5})
    assert Counter(project.notes()) == Counter(["0:1", "1:1", "2:1", "sent", "1:2", "2:2"])
    assert [job["task"] for job in json.loads(project.command("jobs", "--stale", "--json").stdout)] == [
        "send"
    ]


def test_ctrl_c_leaves_nothing_half_done(project, chain):
    before = generations(project)
    waiting = (
        "select count(*) from pg_locks where not granted and relation = 'lanes.finished_counts'::regclass"
    )
    with psycopg.connect(project.url) as holder:
        # The rerun writes to it after it has reopened the jobs.
        holder.execute("lock table lanes.finished_counts in share mode")
        command = project.spawn("rerun", "--task", "link", "--yes")
        project.wait_for(
            lambda: project.value(
                f"{waiting} and pid in (select pid from pg_locks where objid = 0 and classid = 1818324599)"
            )
        )
        command.signal(signal.SIGINT)
        assert command.wait() == 130, command.log
    project.query("select pg_advisory_xact_lock(1818324599, 0)")
    assert generations(project) == before and project.states() == {"done": 4, "running": 1}


def expected_results(trees, changes):
    results = {}

    def work_out(name, given):
        value = given + changes[name]
        if len(name) < 3:
            value = changes[f"total {name}"] + sum(work_out(f"{name}{n}", value) for n in range(2))
        elif tree := int(name[0]):
            value += results[f"{tree - 1}{name[1:]}"] + results[f"{tree - 1}{name[2]}"]
        results[name] = value
        return value

    for tree in range(trees):
        work_out(str(tree), 0)
    return results


async def test_overlapping_reruns_end_with_the_values_of_a_fresh_run(project):
    chance, changes, trees = random.Random(4), Counter(), 4
    project.write(TREES, node=NO_POLLS)
    project.query("create table changes (name text)")
    for tree in range(trees):
        project.enqueue("branch", tree, {"name": str(tree), "given": 0})
    project.start("--node", "one"), project.start("--node", "two")
    project.wait_for(lambda: project.states() == {"done": 10 * trees})
    jobs = project.query(
        "select id, case when task = 'total' then 'total ' else '' end || key from lanes.jobs order by 2"
    )
    attempts = "select job_id, count(*) from lanes.attempts group by 1"

    async with connected(project.url, "test") as connection:
        for _ in range(6):
            allowed = Counter(dict(project.query(attempts)))
            for _ in range(chance.randint(1, 4)):
                named = dict(chance.sample(jobs, chance.randint(1, 3)))
                changes.update(named.values())
                project.query("insert into changes select unnest(%s::text[])", [list(named.values())])
                allowed.update((await reruns.start(connection, named, only=False, expected=named)).keys())
                await connection.execute("select pg_sleep($1)", chance.choice([0, 0.02, 0.1]))
            project.wait_for(lambda: project.states() == {"done": 10 * trees})
            results = project.query(
                "select key, result from lanes.jobs where task = 'total' or length(key) = 3"
            )
            assert dict(results) == expected_results(trees, changes)
            assert project.query("select lanes.stale_jobs()") == []
            assert not Counter(dict(project.query(attempts))) - allowed, "more than once for each rerun"
