from datetime import UTC, datetime, timedelta

import pytest

from tests.planning.support import window
from tests.support.project import ASYNC

POLLING = """
    @app.task(lane="{lane}", key="{{n}}")
    {kind} step(n: int):
        time.sleep(0.02)
        if n == 0:
            note("ready")
        elif "ready" not in open("notes").read():
            raise lanes.Snooze("10ms")
"""


@pytest.mark.parametrize(("lane", "kind"), [("heavy", "def"), ("external", "async def")])
def test_snoozing_jobs_let_through_the_job_that_they_wait_for_even_at_a_lower_priority(project, lane, kind):
    project.write(POLLING.format(lane=lane, kind=kind))
    (project.folder / "notes").touch()
    project.enqueue_range("step", 20, start=1, priority=5)
    project.enqueue_range("step", 1)
    project.drain()
    assert project.states() == {"done": 21}


@pytest.mark.parametrize("option", ['lock="books"', 'partner="bank"'])
def test_snoozing_jobs_let_go_of_the_lock_or_permit_that_the_other_job_needs(project, option):
    tasks = POLLING.format(lane="external", kind="async def").replace('{n}"', '{n}", ' + option)
    project.write(tasks, {"external": ASYNC | {"slots": 50}}, partners={"bank": {"concurrency": 1}})
    (project.folder / "notes").touch()
    project.enqueue_range("step", 20, start=1, priority=5)
    project.enqueue_range("step", 1)
    project.drain()
    assert project.states() == {"done": 21}
    assert project.value("select count(*) from lanes.attempts") < 100


def test_a_lane_with_nothing_else_to_do_keeps_to_the_snooze_that_was_asked_for(project):
    project.write("""
        from lanes.execution import snoozes
        snoozes._SHARE = 1e-6

        @app.task(lane="heavy", key="{n}")
        def twice(ctx: lanes.Context, n: int):
            if ctx.attempt == 1:
                time.sleep(0.05)
                raise lanes.Snooze("200ms")
    """)
    project.enqueue_range("twice", 3)
    project.drain()
    assert project.states() == {"done": 3}
    gaps = "select min(gap) from (select max(started_at) - min(started_at) gap from lanes.attempts group by job_id) g"
    assert project.value(gaps).total_seconds() > 0.2


def test_a_job_is_looked_at_once_more_at_give_up_at_and_then_fails(project):
    tasks = """
        from datetime import UTC, datetime, timedelta

        @app.task(lane="heavy", key="k")
        def by_moment(ctx: lanes.Context):
            last = datetime.now(UTC) + timedelta(seconds=1 if ctx.attempt == 1 else -1)
            raise lanes.Snooze("1d", give_up_at=last)

        @app.task(lane="external", key="k")
        async def by_clock(ctx: lanes.Context, clock: str, ready_at: int = 0):
            if ctx.attempt != ready_at:
                raise lanes.Snooze("1d", give_up_at=clock)

        @app.task(lane="heavy", key="k")
        def by_clock_in_a_worker(clock: str):
            raise lanes.Snooze("1d", give_up_at=clock)
    """
    project.write(tasks, window=window(-3600, 3600))
    project.start()
    last = (datetime.now(UTC) + timedelta(seconds=3)).replace(microsecond=0)
    clock = {"clock": f"{last:%H:%M:%S}"}
    in_time = project.enqueue("by_clock", "in time", clock | {"ready_at": 2})
    misspelt = project.enqueue("by_clock", "misspelt", {"clock": "5am"})
    late = [project.enqueue(task, "k", clock) for task in ("by_clock", "by_clock_in_a_worker")]
    moment = project.enqueue("by_moment")
    project.wait_for(lambda: project.states() == {"done": 1, "failed": 4})
    assert project.job(in_time).state == "done"
    assert "give_up_at: '5am' is not a time of day" in project.job(misspelt).error
    for job in late:
        assert project.job(job).error.endswith(f"after its give_up_at, {last:%Y-%m-%d %H:%M:%S} UTC.")
        assert project.attempts(job)[-1].started_at >= last - timedelta(seconds=0.05)
    for job in (*late, moment):
        assert [attempt.outcome for attempt in project.attempts(job)] == ["snooze", "fail"]
