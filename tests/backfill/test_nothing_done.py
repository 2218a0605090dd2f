"""A backfill runs what it was asked for, or says that it did not."""

import signal

TASKS = """
    @app.task(lane="external", key="{n}")
    async def work(n: int):
        if not os.path.exists("mended"):
            note(f"began {n}")
            raise lanes.Snooze("10m")

    @app.task(lane="external", key="{n}")
    async def hand_over(n: int):
        return pinned.job(n).options(node="other")

    @app.task(lane="external", key="{n}")
    async def pinned(n: int):
        return last.job(n)

    @app.task(lane="external", key="{n}")
    async def last(n: int):
        raise lanes.Fail("no good")

    @app.task(lane="external", key=None)
    async def loose(value): ...
"""
THREE = ("backfill", "work", "--query", "select generate_series(1, 3) as n")


def discard(project, where):
    """In one transaction, so that a backfill that is watching never sees them cancelled."""
    jobs = f"array(select id from lanes.jobs where {where})"
    project.query(f"select lanes.cancel({jobs}); select lanes.forget({jobs})")


def test_forgotten_jobs_are_reported_and_run_by_the_same_command(project):
    project.write(TASKS)
    first = project.spawn(*THREE)
    project.wait_for(lambda: len(project.notes()) == 3)
    first.signal(signal.SIGINT)
    assert first.wait() == 130
    discard(project, "key <> '1'")
    second = project.spawn(*THREE)
    second.wait_for_log("Enqueued 2 forgotten jobs again")
    project.wait_for(lambda: len(project.notes()) == 5 and project.states() == {"waiting": 3})
    discard(project, "true")
    assert second.wait() == 1 and "perhaps never run: 3 jobs" in second.log
    (project.folder / "mended").touch()
    assert project.spawn(*THREE).wait() == 0
    assert project.states() == {"done": 3}


def test_a_follow_up_that_names_a_node_stays_in_the_backfill(project):
    project.write(TASKS)
    command = ("backfill", "hand_over", "--query", "select 1 as n")
    alone = project.spawn(*command)
    assert alone.wait() == 1 and "pinned: 1 job" in alone.log
    project.start("--node", "other")
    followed = project.spawn(*command)
    assert followed.wait() == 1 and "2 done, 1 failed" in followed.log


def test_a_query_gives_a_loose_parameter_what_it_selected(project):
    project.write(TASKS)

    def backfill(value):
        query = f"select {value} as value"
        return project.spawn("backfill", "loose", "--enqueue-only", "--query", query)

    assert backfill("unnest('{1, 1e20}'::float8[])").wait() == 0
    assert (
        repr(project.value("select jsonb_agg(args -> 'value' order by id) from lanes.jobs")) == "[1.0, 1e+20]"
    )
    for value, said in (("array[current_date]", "Annotate value"), ("'NaN'::numeric", "NaN")):
        refused = backfill(value)
        assert refused.wait() == 2 and said in refused.log


def test_an_empty_or_stray_option_is_no_source(project):
    project.write(TASKS)
    for options, said in (
        (["--from", "", "--to", ""], "needs both"),
        (["rows.csv", "--every", "week"], "one source"),
    ):
        refused = project.spawn("backfill", "work", *options)
        assert refused.wait() == 2 and said in refused.log
