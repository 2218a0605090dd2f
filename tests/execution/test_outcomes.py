import json

import pytest

from tests.support.project import PROCESS, alive

both_kinds = pytest.mark.parametrize(("lane", "define"), [("light", "def"), ("external", "async def")])


@both_kinds
def test_results_retries_fail_and_snooze(project, lane, define):
    project.write(f"""
        @app.task(lane="{lane}", key="k", attempts=3, backoff="50ms")
        {define} flaky(ctx: lanes.Context, until: int):
            if ctx.attempt < until:
                raise ValueError(f"try {{ctx.attempt}}")
            return {{"attempt": ctx.attempt}}

        @app.task(lane="{lane}", key="k")
        {define} hopeless():
            raise lanes.Fail("no such account")

        @app.task(lane="{lane}", key="k", attempts=1)
        {define} sleepy(ctx: lanes.Context):
            if ctx.attempt < 3:
                raise lanes.Snooze("20ms")
    """)
    recovers, spent = project.enqueue("flaky", 1, {"until": 3}), project.enqueue("flaky", 2, {"until": 9})
    unfit = project.enqueue("flaky", 3, {"until": "soon"})
    hopeless, sleepy = project.enqueue("hopeless"), project.enqueue("sleepy")
    assert "2 done, 3 failed" in project.drain(status=1).log

    assert project.job(recovers).result == {"attempt": 3}
    first, second, third = project.attempts(recovers)
    assert first.error == "ValueError: try 1"
    assert 'jobs.py", line' in first.traceback
    assert (third.started_at - second.started_at).total_seconds() >= 0.15
    assert (project.job(spent).state, project.job(spent).error) == ("failed", "ValueError: try 3")
    assert [attempt.error for attempt in project.attempts(hopeless)] == ["Fail: no such account"]
    assert ["until" in attempt.error for attempt in project.attempts(unfit)] == [True]
    outcomes = [(attempt.outcome, attempt.charged) for attempt in project.attempts(sleepy)]
    assert outcomes == [("snooze", False), ("snooze", False), ("done", False)]


def test_a_timeout_kills_a_job_in_c_code_with_all_its_children(project):
    project.write("""
        @app.task(lane="heavy", key="k", timeout="1500ms", attempts=1)
        def hang():
            note_pid("worker")
            note_pid("child", subprocess.Popen(["sleep", "600"]).pid)
            note_pid("apart", subprocess.Popen(["/bin/sleep", "600"], start_new_session=True, env={}).pid)
            daemon = subprocess.check_output("setsid sleep 600 >/dev/null & echo $!", shell=True)
            note_pid("daemon", int(daemon))
            ctypes.PyDLL(None).sleep(600)

        @app.task(lane="heavy", key="k")
        def after(): ...
    """)
    hang, after = project.enqueue("hang", priority=1), project.enqueue("after")
    project.start()
    project.wait_for_state(after, "done")
    project.wait_for_state(hang, "failed")
    assert [attempt.outcome for attempt in project.attempts(hang)] == ["timeout"]
    pids = [project.noted_pid(label) for label in ("worker", "child", "apart", "daemon")]
    project.wait_for(lambda: not any(map(alive, pids)))


def test_a_timeout_ends_an_async_job_even_one_that_resists(project):
    project.write("""
        @app.task(lane="external", key="{resist}", timeout="100ms", attempts=1)
        async def hang(resist: bool):
            while True:
                try:
                    await asyncio.sleep(600)
                except asyncio.CancelledError:
                    if not resist:
                        raise
    """)
    jobs = [project.enqueue("hang", resist, {"resist": resist}) for resist in (False, True)]
    project.drain(status=1)
    assert [project.attempts(job)[0].outcome for job in jobs] == ["timeout", "timeout"]
    assert "asyncio.sleep(600)" in project.attempts(jobs[0])[0].traceback


def test_workers_are_recycled(project):
    tasks = """
        @app.task(lane="light", key="{n}", estimate="1ms")
        def pid(n: int):
            return os.getpid()
    """
    project.write(tasks, {"light": PROCESS | {"recycle_after": 3}})
    project.enqueue_range("pid", 8)
    project.drain()
    assert project.query("select count(*) from lanes.jobs group by result order by 1") == [(2,), (3,), (3,)]


@both_kinds
def test_hooks_run_around_each_job(project, lane, define):
    project.write(f"""
        app.on_job_start(lambda ctx: note(f"start {{ctx.attempt}}"))
        app.on_job_failure(lambda ctx, error: note(f"failure {{error}}"))

        @app.on_job_end
        async def end(ctx):
            note("end")
            raise RuntimeError("a broken hook")

        @app.task(lane="{lane}", key="k", backoff=0)
        {define} job(ctx: lanes.Context):
            if ctx.attempt == 1:
                raise ValueError("once")
    """)
    project.enqueue("job")
    assert "a broken hook" in project.drain().log
    assert project.notes() == ["start 1", "failure once", "end", "start 2", "end"]


def test_each_worker_runs_the_start_hook_once(project):
    tasks = """
        app.on_worker_start(lambda: note(os.getpid()))

        @app.task(lane="light", key="{n}")
        def pid(n: int):
            return os.getpid()
    """
    project.write(tasks, {"light": PROCESS | {"workers": 2}})
    project.enqueue_range("pid", 6)
    project.drain()
    assert len(project.notes()) == 2
    assert {str(row.result) for row in project.query("select result from lanes.jobs")} <= set(project.notes())


def test_a_start_hook_that_raises_is_reported_and_costs_no_job_an_attempt(project):
    project.write("""
        app.on_worker_start(lambda: 1 / 0)

        @app.task(lane="light", key="k")
        def job(): ...
    """)
    job = project.enqueue("job")
    log = project.drain(status=2).log
    assert "light could not start: ZeroDivisionError" in log
    assert "Traceback" not in log
    assert (project.job(job).state, project.job(job).attempt) == ("waiting", 0)


@both_kinds
def test_logs_carry_the_job_and_no_secret(project, lane, define):
    tasks = f"""
        import logging

        @app.task(lane="{lane}", key="k", attempts=1)
        {define} leak():
            logging.getLogger("theirs").warning("sending %s", os.environ["LEDGER_KEY"])
            raise ValueError("cannot reach postgresql://app:hunter22@db/x with " + os.environ["LEDGER_KEY"])
    """
    ledger = {"url": "http://127.0.0.1:1", "headers": {"X-Key": {"env": "LEDGER_KEY"}}}
    project.write(tasks, log={"format": "json"}, partners={"ledger": ledger})
    job = project.enqueue("leak", "the key")
    log = project.drain(status=1, LEDGER_KEY="opensesame").log
    lines = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    about_job = [
        (line["task"], line["key"], line["attempt"], line["level"]) for line in lines if "task" in line
    ]
    assert about_job == [("leak", "the key", 1, "warning"), ("leak", "the key", 1, "error")]
    seen = log + str(project.attempts(job))
    assert "opensesame" not in seen
    assert "hunter22" not in seen


def test_drain_lists_what_it_cannot_run(project):
    project.write("""
        @app.task(lane="external", key="k")
        async def known(): ...
    """)
    project.enqueue("known", "tomorrow", run_at=project.value("select now() + '1 day'"))
    assert "known: 1 job not due yet" in project.drain().log
    project.enqueue("known")
    project.enqueue("stranger")
    project.query("insert into lanes.pauses values ('lane', 'external')")
    left = json.loads(project.command("run", "--drain", "--json").stdout)["left"]
    assert {(entry["task"], entry["reason"]) for entry in left} == {
        ("known", "later"),
        ("known", "paused"),
        ("stranger", "unknown"),
    }
    project.drain(status=1)
