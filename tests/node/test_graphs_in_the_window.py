"""Graphs under the window's hold, from schedules, and with the other options of tasks."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.planning.support import window
from tests.support.nodes import node_of, wait_until_all_done

NO_POLLS = {"poll": "1h"}
TASKS = """
@app.task(lane="external", key="{name}")
async def step(name: str, gate: str = ""):
    note(name)
    if gate:
        await hold_async(gate)

@app.task(lane="external", key="{name}")
async def divide(name: str):
    return lanes.Split([step.job("part"), declared.job("late part")], then=step.job("join"))

@app.task(lane="external", key="{name}", after=lambda name: step.job(f"before {name}"))
async def declared(name: str):
    note(name)

@app.task(lane="external", key="{name}")
async def flaky(ctx: lanes.Context, name: str):
    if ctx.attempt == 1:
        note(name)
        await hold_async(name)
        raise lanes.Snooze(0)
"""


def chain(project, *names, task="step", after=(), **options):
    """Returns the last job, which has the options."""
    for name in names:
        own = options if name == names[-1] else {}
        after = [add(project, task, name, after, **own)]
    return after[0]


def add(project, task, name, after, **options):
    upstream = {"after": "{" + ",".join(map(str, after)) + "}"} if after else {}
    return project.enqueue(task, name, {"name": name}, **upstream, **options)


def test_what_cannot_wait_for_the_opening_gets_through_the_hold(project):
    project.write(TASKS, window=window(3600, 7200, hold=True), node=NO_POLLS)
    project.start()
    now = datetime.now(UTC)
    chain(project, "held 1", "held 2", deadline=now + timedelta(seconds=5000))
    chain(project, "held 3", "latest", at_latest=now + timedelta(seconds=1))
    chain(project, "for early", "early", deadline=now + timedelta(seconds=1800))
    chain(project, "urgent", after=[add(project, "divide", "d", [])], task="declared", urgent=True)
    project.wait_for(lambda: project.states()["done"] == 10)
    left = project.value("select array(select key from lanes.jobs where state <> 'done' order by 1)")
    assert left == ["held 1", "held 2", "held 3"]


def test_a_job_that_was_running_when_an_urgent_one_came_to_need_it_comes_back_urgent(project):
    project.write(TASKS, window=window(3600, 7200, hold=True), node=NO_POLLS)
    project.start()
    flaky = add(project, "flaky", "f", [])
    first = chain(project, "first", after=[flaky], urgent=True)
    project.wait_for_note("f")
    project.query("update lanes.unfinished set urgent = false where id = %s", [flaky])
    project.command("cancel", first)
    second = chain(project, "second", after=[flaky], urgent=True)
    project.wait_for(lambda: project.line(second).path is not None)
    project.open("f")
    project.wait_for_state(second, "done")


@pytest.mark.parametrize("overflow", ["run", "defer"])
def test_past_the_deadline_a_graph_goes_on_or_stops_as_overflow_says(project, overflow):
    head = project.enqueue("step", "head", {"name": "head", "gate": "g"}, urgent=True)
    last = chain(project, "a", "b", after=[add(project, "divide", "d", [head])])
    project.query("update lanes.unfinished set run_at = now() - interval '1 minute'")
    project.write(TASKS, window=window(-3600, 3, hold=True, overflow=overflow), node=NO_POLLS)
    project.start()
    project.wait_for(lambda: project.line(last).overdue)
    summary = chain(project, "summary", after=[last], at_latest=datetime.now(UTC) + timedelta(seconds=2))
    project.open("g")
    project.wait_for_state(summary, "done")
    if overflow == "run":
        project.wait_for(lambda: project.states() == {"done": 9}, seconds=20)
    else:
        assert project.notes() == ["head", "summary"]


def test_schedules_wait_for_each_other_by_the_nights_key(project):
    tasks = """
        from datetime import date

        @app.task(lane="external", key="all", once_per="window")
        async def feed():
            note("feed")

        @app.task(lane="external", key="all", once_per="window")
        async def rates():
            note("rates")

        @app.task(lane="external", key="{tick}", after=lambda: [feed.ref(), rates.job()], deadline="DEADLINE")
        async def report(tick: date):
            note("report")
    """
    now = datetime.now(UTC).replace(microsecond=0)
    deadline = now + timedelta(minutes=30)

    def daily(task, seconds):
        return {"task": task, "cron": f"{now - timedelta(seconds=seconds):%S %M %H * * *}"}

    schedules = {"report": daily("report", 20), "feed": daily("feed", 10)}
    project.write(
        tasks.replace("DEADLINE", f"{deadline:%H:%M:%S}"), window=window(-3600, 3600), schedules=schedules
    )
    node = project.start()
    project.wait_for(lambda: project.query("select from lanes.schedules"))
    node.stop()
    project.query(
        "update lanes.schedules set handled_until = now() - interval '1 hour' where name = 'report'"
    )
    node = project.start()
    project.wait_for(
        lambda: project.query("select from lanes.jobs where waits_for = 'blocked'") and project.notes()
    )
    node.stop()
    project.query("update lanes.schedules set handled_until = now() - interval '1 hour' where name = 'feed'")
    project.start()
    project.wait_for_note("report")
    assert project.notes() == ["rates", "feed", "report"]
    assert project.value("select deadline from lanes.jobs where task = 'report'") == deadline


def test_locks_tags_placement_pauses_and_at_most_once_hold_inside_a_graph(project):
    tasks = """
        @app.task(lane="external", key="{n}", lock="books", placement="shard",
                  after=lambda n: [book.job(n - 2)] if n > 1 else [render.job(n)])
        async def book(n: int):
            note("in")
            await asyncio.sleep(0.02)
            note("out")

        @app.task(lane="external", key="{n}", tags="gpu")
        async def render(n: int): ...

        @app.task(lane="external", key="{n}", at_most_once=True, placement="least-loaded",
                  after=lambda n: [book.job(6), book.job(7)])
        async def pay(n: int):
            note("paid")
    """
    project.write(tasks, node=NO_POLLS)
    config = (project.folder / "lanes.toml").read_text()
    (project.folder / "gpu.toml").write_text(config.replace('"poll"', '"tags" = ["gpu"], "poll"'))
    project.start("--node", "plain"), project.start("--node", "gpu", "--config", "gpu.toml")
    assert project.command("pause", "--task", "pay").returncode == 0
    pay = project.enqueue("pay", 1, {"n": 1}, node="plain")
    project.wait_for(lambda: project.states()["done"] == 10 and project.job(pay).waits_for == "place")
    assert project.notes() == ["in", "out"] * 8
    project.command("resume", "--task", "pay")
    wait_until_all_done(project)
    assert (node_of(project, pay), project.notes().count("paid")) == ("plain", 1)
    assert project.query("select distinct node from lanes.jobs where task = 'render'") == [("gpu",)]
