"""`lanes enqueue` and `lanes check` for tasks with `after=` and `deadline=`."""

import json
from datetime import UTC, datetime, time

TASKS = """
from datetime import date, timedelta

@app.task(lane="light", key="{n}", deadline="03:00", after=lambda n: step.job(n - 1) if n else None)
def step(n: int): ...

@app.task(lane="light", key="{n}", after=lambda n: ring.job(2 // n))
def ring(n: int): ...

@app.task(lane="light", key="{tick}", after=lambda tick: endless.job(tick - timedelta(1)))
def endless(tick: date): ...

@app.task(lane="light", key="all")
def feed(): ...

@app.task(lane="light", key="{tick}", after=lambda: feed.ref())
def report(tick: date): ...
"""


def test_enqueue_brings_in_upstream_jobs_and_refuses_a_cycle(project):
    project.write(TASKS, window={"timezone": "Asia/Tokyo"})
    for n, deadline in ((1, "01:30"), (2, "2030-01-01T09:00")):
        assert (
            project.command("enqueue", "step", "--args", f'{{"n": {n}}}', "--deadline", deadline).returncode
            == 0
        )
    first, second, third = (
        row[0].astimezone(UTC) for row in project.query("select deadline from lanes.jobs order by key")
    )
    assert (first.time(), second.time(), third) == (time(18), time(16, 30), datetime(2030, 1, 1, tzinfo=UTC))
    assert "neither a time of day" in project.command("enqueue", "feed", "--deadline", "3am").stderr
    refused = project.command("enqueue", "ring", "--args", '{"n": 1}')
    assert refused.returncode == 2
    assert "ring '1' -> ring '2' -> ring '1'" in refused.stderr
    assert project.states() == {"waiting": 3}
    project.drain()
    replaced = project.command("enqueue", "step", "--args", '{"n": 0}', "--replace", "--json")
    assert json.loads(replaced.stdout)["stale"] == 2
    assert replaced.stderr.startswith("2 jobs are stale.")


def test_check_follows_after_from_schedules_and_unlinked_jobs(project):
    schedules = {
        name: {"task": name, "cron": "@daily"} for name in ("step", "ring", "endless", "feed", "report")
    }
    schedules["step"]["args"] = schedules["ring"]["args"] = {"n": 2}
    project.write(TASKS, schedules=schedules)
    project.enqueue("ring", 0, {"n": 0})
    checked = project.command("check", "--json")
    found = json.loads(checked.stdout)
    assert checked.returncode == 1
    assert [(each["fault"], "ZeroDivisionError" in each["cause"]) for each in found["misfits"]] == [
        ("after", True)
    ]
    causes = {"ring": "form a cycle", "endless": "Give the recursion an end", "report": "keys of its own"}
    assert {
        name: causes.get(name, "?") in cause for name, cause in found["schedule_faults"].items()
    } == dict.fromkeys(causes, True)
