import pytest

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
