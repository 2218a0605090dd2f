"""When lanes stops a yielding job at its next checkpoint, and when it leaves it alone."""

import time

import pytest

from tests.support.project import execute

TASKS = """
@app.task(lane="heavy", key="{n}")
def plain(ctx: lanes.Context, n: int):
    note(f"began {n}")
    while not os.path.exists("gate-end"):
        time.sleep(0.05)
        while os.path.exists("gate-slow"):
            time.sleep(0.05)
        yield lanes.Checkpoint(time.time())

@app.task(lane="external", key="{n}")
async def awaiting(ctx: lanes.Context, n: int):
    note(f"began {n}")
    while not os.path.exists("gate-end"):
        await asyncio.sleep(0.05)
        yield lanes.Checkpoint(time.time())

@app.task(lane="external", key="{n}", lock="books")
async def locked(ctx: lanes.Context, n: int):
    note(f"began {n}")
    while not os.path.exists("gate-end"):
        await asyncio.sleep(0.05)
        yield lanes.Checkpoint(time.time())

@app.task(lane="heavy", key="k")
def tonight():
    pass

@app.task(lane="external", key="{n}", lock="{lock}")
async def report(n: int, lock: str):
    await hold_async("g")
"""
ROOM = "It made room for tonight's work."
SPONSORS = """
    select count(*) from pg_locks join pg_database d on d.oid = database
    where classid = 1818324600 and datname = current_database()
"""


def prepare(project, **node):
    lanes = {"heavy": {"kind": "process", "workers": 1}, "external": {"kind": "async", "slots": 2}}
    project.write(TASKS, lanes, node=node)


def backfill(project, task, n):
    job = project.enqueue(task, n, {"n": n}, run_at="2999-01-01")
    project.query("select lanes.move_job(%s, null, true, null)", [job])
    project.query("select lanes.retry(array[%s]::bigint[])", [job])
    project.wait_for_note(f"began {n}")
    return job


def stops(project):
    return project.query(
        "select job_id, error, charged from lanes.attempts where outcome <> 'done' order by 1"
    )


def test_one_job_in_the_cluster_makes_room_for_one_that_can_run(project):
    prepare(project)
    project.start("--node", "a"), project.start("--node", "b")
    holder, *others = backfill(project, "locked", 0), *(backfill(project, "awaiting", n) for n in (1, 2, 3))
    project.enqueue("report", 0, {"n": 0, "lock": "books"})
    project.enqueue("report", 1, {"n": 1, "lock": "far"}, node="elsewhere")
    job = project.enqueue("report", 2, {"n": 2, "lock": "free"})
    project.enqueue("report", 3, {"n": 3, "lock": "free"})
    project.wait_for_state(job, "running")
    time.sleep(2)  # several more looks
    ((stopped, *how),) = stops(project)
    assert stopped in others and how == [ROOM, False]
    project.open("g")
    project.wait_for(lambda: len(project.notes()) >= 5)
    project.open("end")
    for each in (holder, *others):
        project.wait_for_state(each, "done")


def test_a_stop_is_called_off_when_the_need_has_passed_and_a_drain_stops_all(project, cli):
    prepare(project)
    project.start("--node", "a")
    giant = backfill(project, "plain", 0)
    project.open("slow")
    job = project.enqueue("tonight")
    project.wait_for(lambda: project.value(SPONSORS))
    cli("cancel", job)
    project.wait_for(lambda: not project.value(SPONSORS))
    saved = project.query("select value from lanes.checkpoints")
    (project.folder / "gate-slow").unlink()
    project.wait_for(lambda: project.query("select value from lanes.checkpoints") != saved)
    assert not stops(project)

    cli("retry", job)
    project.wait_for_state(job, "done")
    holder = project.enqueue("locked", 1, {"n": 1})
    project.wait_for(lambda: len(project.notes()) == 3)
    cli("nodes", "--drain", "a")
    project.wait_for(lambda: len(stops(project)) == 3)
    drained = "Its node was drained."
    assert set(stops(project)) == {(giant, ROOM, False), (giant, drained, False), (holder, drained, False)}


def test_a_node_restarts_for_a_changed_library_under_a_long_job_that_checkpoints(project):
    project.launch = execute  # a forked node would not read PYTHONPATH
    prepare(project, grace="1s", lease="6s")
    (library := project.folder / "site" / "books-1.dist-info").mkdir(parents=True)
    node = project.start(PYTHONPATH=str(library.parent))
    job = project.enqueue("awaiting", 0, {"n": 0})
    project.wait_for(lambda: project.query("select from lanes.checkpoints where worked > 1"))
    library.rmdir()
    project.wait_for(lambda: project.notes() == ["began 0"] * 2)
    assert (stops(project), node.stop()) == ([(job, "Its node was stopped.", False)], 0)


@pytest.mark.parametrize(("advances", "charged"), [(True, False), (False, True)])
def test_only_a_suspect_that_stands_still_is_charged_for_its_nodes_death(project, advances, charged):
    project.write(f"""
        @app.task(lane="external", key="k")
        async def giant(ctx: lanes.Context):
            yield lanes.Checkpoint(ctx.attempt if {advances} else 1)
            await hold_async("g")
        """)
    job = project.enqueue("giant")
    project.query("update lanes.unfinished set suspect = true")
    project.query(
        "insert into lanes.suspects (job_id, lost_on, width, probation) values (%s, 0, 0, 1000)", [job]
    )
    project.query(
        "insert into lanes.checkpoints values (%s, 1, '1', null, 1, 1, 0, 0, now(), null, 1)", [job]
    )
    project.query("update lanes.unfinished set attempt = 1")
    node = project.start()
    project.wait_for(lambda: project.value("select commits from lanes.checkpoints") == 2)
    node.kill()
    project.query("select lanes.take_back(id, 'It died.') from lanes.nodes")
    assert [attempt.charged for attempt in project.attempts(job)] == [charged]
