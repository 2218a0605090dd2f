from datetime import timedelta

from tests.support.project import ASYNC

SIZED = """
    @app.task(lane="heavy", key="{n}", size="n")
    def slow(n: int):
        note(f"slow {n}")
        time.sleep(n * 0.03)

    @app.task(lane="heavy", key="{n}", size="n")
    def quick(n: int):
        note(f"quick {n}")
        time.sleep(n * 0.0003)
"""


def enqueue_sized(project, task, *sizes, **options):
    for size in sizes:
        project.enqueue(task, size, {"n": size}, size=size, **options)


def test_with_no_history_the_larger_size_goes_first(project):
    project.write(SIZED)
    enqueue_sized(project, "slow", 1, 3, 2, 5)
    project.drain()
    assert project.notes() == ["slow 5", "slow 3", "slow 2", "slow 1"]


def test_what_was_learned_reorders_queued_jobs_after_a_restart(project):
    project.write(SIZED)
    enqueue_sized(project, "slow", 2, 8)
    enqueue_sized(project, "quick", 20, 200)
    project.drain()
    enqueue_sized(project, "quick", 100, 1000)
    enqueue_sized(project, "slow", 4, 25)
    project.drain()
    assert project.notes()[4:] == ["slow 25", "quick 1000", "slow 4", "quick 100"]


def test_urgency_then_priority_then_estimate(project):
    project.write("""
        @app.task(lane="heavy", key="{name}", estimate="1m")
        def job(name: str):
            note(name)
            hold("go")
    """)
    options = {
        "short": {"estimate": 5},
        "low": {"priority": -1, "estimate": 9000},
        "long": {"estimate": 600},
        "own estimate": {},
        "high": {"priority": 3, "estimate": 1},
        "urgent": {"urgent": True, "priority": -5, "estimate": 1},
    }
    for name, option in options.items():
        project.enqueue("job", name, {"name": name}, **option)
    # A long history, which a few quick runs do not outweigh.
    project.query("insert into lanes.durations values ('job', -10000, 200, null, 60)")
    project.open("go")
    project.drain()
    assert project.notes() == ["urgent", "high", "long", "own estimate", "short", "low"]


def test_a_steady_flow_of_long_jobs_does_not_starve_a_short_one(project):
    project.write(
        """
        @app.task(lane="heavy", key="{n}")
        def long(n: int):
            time.sleep(0.06)
            return [long.job(2 * n + i).options(estimate="1h") for i in (0, 1)]

        @app.task(lane="heavy", key="k")
        def short():
            hold("go")
        """,
        window={"opens": "23:00:00", "deadline": "23:00:01"},
    )
    # Several, or the short job would slip in while the first one's follow-ups commit.
    project.enqueue_range("long", 8, start=8, estimate=3600)
    short = project.enqueue("short", estimate=1)
    project.start()
    project.wait_for_state(short, "running")
    assert project.line(short).overdue > 0
    project.open("go")
    project.wait_for_state(short, "done")
    assert project.states()["waiting"] > 0


def test_a_full_heavy_lane_does_not_delay_the_others(project):
    project.write("""
        @app.task(lane="heavy", key="{n}")
        def heavy(n: int):
            note("heavy")
            hold("never")

        @app.task(lane="light", key="k")
        def light(): ...

        @app.task(lane="external", key="k")
        async def external(): ...
    """)
    project.enqueue_range("heavy", 5, priority=10)
    project.start()
    project.wait_for_note("heavy")
    project.wait_for_state(project.enqueue("light"), "done")
    project.wait_for_state(project.enqueue("external"), "done")
    assert project.states() == {"done": 2, "running": 1, "waiting": 4}


TICK = """
    @app.task(lane="external", key="k")
    async def tick(): ...
"""


def test_an_idle_node_wakes_on_notify_and_at_a_delayed_job(project):
    project.write(TICK, {"external": ASYNC}, node={"poll": "1h", "lease": "1h"})
    project.start()
    for key in range(3):
        project.wait_for_state(project.enqueue("tick", key), "done")
    due = project.value("select now()") + timedelta(seconds=0.5)
    delayed = project.enqueue("tick", "later", run_at=due)
    project.wait_for_state(delayed, "done")
    assert project.attempts(delayed)[0].started_at >= due


def test_polling_finds_a_job_that_was_never_announced(project):
    project.write(TICK, node={"poll": "100ms"})
    job = project.enqueue("tick")
    project.start()
    project.wait_for_state(job, "done")
    project.query(f"""
        select lanes.reopen('{{{job}}}');
        insert into lanes.unfinished (id, task, attempt, run_at, args_bytes, waits_for)
        values ({job}, 'tick', 1, now(), 2, 'place')
    """)
    project.wait_for(lambda: len(project.attempts(job)) == 2)
