"""Graphs on real nodes."""

import importlib
import random
import sys
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

import lanes
from tests.support.project import ASYNC

TASKS = """
from lanes.execution import kept_places
kept_places.KEPT_PLACE_SECONDS = 60  # so that a slow commit on a busy machine does not change the order

@app.task(lane="external", key="{name}")
async def step(name: str, gate: str = ""):
    note(name)
    if gate:
        await hold_async(gate)

@app.task(lane="external", key="{name}", after=lambda name: [step.job(f"before {name}")])
async def declared(name: str):
    note(name)

@app.task(lane="external", key="{n}")
async def filler(n: int):
    note("filler")
    await asyncio.sleep(0.02)

@app.task(lane="external", key="{n}")
async def total(ctx: lanes.Context, n: int):
    return 1 + sum(ctx.results) % 1009
"""
# Nothing here may depend on a poll.
NO_POLLS = {"poll": "1h"}


@pytest.fixture
def jobs(project, monkeypatch):
    project.write(TASKS, {"external": ASYNC | {"slots": 1}}, node=NO_POLLS)
    monkeypatch.syspath_prepend(project.folder)
    for name in ("jobs", "probes"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    yield importlib.import_module("jobs")
    for name in ("jobs", "probes"):
        sys.modules.pop(name, None)


@pytest.fixture
def queue(project, jobs):
    with lanes.connect_sync(project.folder / "lanes.toml") as made:
        yield made


def test_the_longest_path_goes_first_and_needs_flow_upstream(project, jobs, queue):
    def step(name, seconds, **options):
        return jobs.step.job(name).options(estimate=seconds, **options)

    early = datetime.now(UTC) - timedelta(days=2)
    queue.enqueue_many([
        step("long", 500),
        step("tail", 400).after(step("middle", 200).after(step("head", 1))),
        step("due", 1, deadline=early).after(step("for due", 1)),
        step("favoured", 1, priority=1).after(step("for favoured", 1)),
        step("urgent", 1, urgent=True).after(step("for urgent", 1)),
    ])  # fmt: skip
    project.drain()
    assert project.notes() == [
        *("for urgent", "urgent", "for favoured", "favoured", "for due", "due"),
        *("head", "middle", "long", "tail"),
    ]


def test_a_tiny_job_keeps_its_place_for_a_dependent_with_less_time_to_spare(project, jobs, queue):
    head, tail = jobs.step.job("head").options(estimate=0.001), jobs.step.job("tail").options(estimate=500)
    queue.enqueue_many([jobs.step.job("long").options(estimate=400), tail.after(head)])
    project.drain()
    assert project.notes() == ["head", "tail", "long"]


def test_a_dependent_passes_the_tiny_jobs_that_were_claimed_ahead(project, jobs, queue):
    head, tail = jobs.step.job("head").options(estimate=0.001), jobs.step.job("tail").options(estimate=500)
    queue.enqueue_many([*(jobs.filler.job(n).options(estimate=0.001) for n in range(70)), tail.after(head)])
    project.start()
    project.wait_for_note("tail")
    assert project.notes().index("tail") < 70


def test_a_job_from_sql_waits_for_what_its_task_declares(project, jobs):
    project.enqueue("declared", "a", {"name": "a"})
    project.start()
    project.wait_for_note("a")
    project.enqueue("declared", "b", {"name": "b"})
    project.wait_for_note("b")
    project.query("update lanes.tasks set declares = false")  # as a node with older code would
    project.enqueue("declared", "c", {"name": "c"})
    project.wait_for_note("c")
    assert project.notes() == ["before a", "a", "before b", "b", "before c", "c"]


def test_at_latest_comes_on_time_and_the_late_result_makes_the_job_stale(project, jobs, queue):
    project.write(TASKS, node=NO_POLLS)
    project.start()
    soon = datetime.now(UTC) + timedelta(seconds=0.5)
    summary = queue.enqueue(jobs.step.job("summary").after(jobs.step.job("slow", gate="g"), at_latest=soon))
    project.wait_for_state(summary.id, "done")
    assert project.attempts(summary.id)[0].started_at >= soon - timedelta(seconds=0.05)
    project.open("g")
    project.wait_for(lambda: project.query("select lanes.stale_jobs()") == [(summary.id,)])


def test_edges_that_race_with_their_upstream_jobs_ends_leave_no_job_waiting(project, jobs, queue):
    project.write(TASKS, node=NO_POLLS)
    project.start("--node", "one"), project.start("--node", "two")
    chance, expected = random.Random(1), []
    for n in range(400):
        upstream = chance.sample(range(max(0, n - 4), n), min(n, chance.randint(0, 3)))
        queue.enqueue(jobs.total.job(n).after(*(jobs.total.ref(n=other) for other in upstream)))
        expected.append(1 + sum(expected[other] for other in upstream) % 1009)
    project.wait_for(lambda: project.states() == {"done": 400})
    assert project.value("select array(select result::int from lanes.jobs order by key::int)") == expected
    assert project.query("select lanes.stale_jobs()") == []


def test_a_producers_open_transaction_holds_up_only_the_job_that_it_has_locked(project, jobs, queue):
    first = jobs.step.job("first", gate="g")
    queue.enqueue_many([jobs.step.job(name).after(first) for name in ("locked", "free")])
    project.start()
    project.wait_for_note("first")
    with psycopg.connect(project.url) as connection:
        queue.enqueue(jobs.step.job("locked"), conn=connection, replace=True)
        project.open("g")
        project.wait_for_note("free")
        connection.rollback()
    project.wait_for_note("locked")
