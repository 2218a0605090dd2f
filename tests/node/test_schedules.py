"""Schedules on real nodes."""

from datetime import datetime, timedelta
from itertools import pairwise

import pytest

from tests.support.jobs import act

TASKS = """
    from datetime import date, datetime

    @app.task(lane="external", key=None)
    async def beat(tick: datetime):
        note(tick.isoformat())

    @app.task(lane="external", key="{tick}")
    async def find_work(tick: date):
        return [work.job(n) for n in range(2000)]

    @app.task(lane="external", key="{n}")
    async def work(n: int):
        if n == 0:
            await hold_async("night")

    @app.task(lane="external", key="{tick}")
    async def report(ctx: lanes.Context, tick: date):
        note(await ctx.db.fetchval("select count(*) from lanes.jobs where task = 'work' and state = 'done'"))
"""


def test_two_nodes_fire_each_tick_once_even_if_its_job_is_forgotten(project):
    project.write(TASKS, schedules={"pulse": {"task": "beat", "cron": "* * * * * *", "catch_up": "all"}})
    began = project.value("select now()")
    nodes = [project.spawn("run", "--node", name) for name in "ab"]
    for node in nodes:
        node.wait_for_log("is running")
    wanted = len(project.notes()) + 3
    project.wait_for(lambda: act(project.url, "forget", "state = 'done'") or len(project.notes()) >= wanted)
    assert [node.stop() for node in nodes] == [0, 0]
    handled = project.value("select handled_until from lanes.schedules")
    project.drain()
    assert project.value("select handled_until from lanes.schedules") == handled
    ticks = sorted(map(datetime.fromisoformat, project.notes()))
    assert ticks[0] > began
    assert {later - earlier for earlier, later in pairwise(ticks)} == {timedelta(seconds=1)}


def test_a_missed_night_is_caught_up_and_the_report_waits_for_it(project):
    cron = f"0 {(project.value('select extract(hour from now() at time zone %s)::int', ['UTC']) + 12) % 24} * * *"
    schedules = {
        "morning": {"task": "report", "cron": cron, "after_drain": True},
        "tonight": {"task": "find_work", "cron": cron},
    }
    project.write(TASKS, schedules=schedules)
    for name in schedules:
        project.query(
            "insert into lanes.schedules values (%s, %s, now() - interval '3 days')", [name, f"{cron} UTC"]
        )
    project.start()
    project.wait_for(lambda: project.states()["done"] == 2000)
    assert "Schedule morning holds its tick" in project.command("status").stdout
    project.open("night")
    project.wait_for(lambda: project.states() == {"done": 2002})
    assert project.notes() == ["2000"]


@pytest.mark.parametrize(("deadline", "opens", "fires"), [(-2, 12, True), (-12, 2, False)])
def test_a_report_after_the_deadline_is_not_held_but_one_before_the_opening_waits(
    project, deadline, opens, fires
):
    hour = project.value("select extract(hour from now() at time zone 'UTC')::int")
    window = {"deadline": f"{(hour + deadline) % 24}:00", "opens": f"{(hour + opens) % 24}:00", "hold": True}
    schedule = {"task": "report", "cron": "* * * * * *", "after_drain": True}
    project.write(TASKS, window=window, schedules={"morning": schedule})
    project.enqueue("work", args={"n": 1})
    node = project.start()
    if fires:
        project.wait_for_note("0")
    else:
        node.wait_for_log("waits for the queue to drain")
        assert project.states() == {"waiting": 1}


def test_a_tick_fires_when_its_key_has_come_round_again_but_not_over_its_own_day(project):
    tasks = "from datetime import date\n" + "".join(
        f'@app.task(lane="external", key="{{tick:%d}}")\nasync def {name}(tick: date, by: str = ""): ...\n'
        for name in ("monthly", "by_hand")
    )
    names = {"monthly": "2001-01-{:%d}", "by_hand": "{}"}
    project.write(tasks, schedules={name: {"task": name, "cron": "0 0 * * *"} for name in names})
    today = project.value("select (now() at time zone 'UTC')::date")
    for name, day in names.items():
        project.enqueue(name, f"{today:%d}", {"tick": day.format(today), "by": "hand"})
        project.query(
            "insert into lanes.schedules values (%s, '0 0 * * * UTC', now() - interval '3 days')", [name]
        )
    project.start().wait_for_log("makes no job")
    project.wait_for(lambda: project.states() == {"done": 3})
    assert (
        project.value("select key from lanes.jobs where args ->> 'by' = ''") == f"monthly@{today}T00:00:00Z"
    )
