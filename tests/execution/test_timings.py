import os

from lanes.testing import Answer, FakePartner
from tests.support.project import ASYNC, PROCESS


def test_a_process_attempt_records_its_phases_and_its_own_peak(project):
    project.query("create table t (id int)")
    project.write("""
        @app.task(lane="heavy", key="k")
        def mixed():
            burn(0.15)
            subprocess.run([sys.executable, "-c", "from probes import burn; burn(0.15)"], check=True)
            time.sleep(0.3)
            len(b"x" * 150_000_000)
            return lanes.Sql("insert into t select 1 from pg_sleep(0.2)")

        @app.task(lane="heavy", key="k")
        def small(): ...
    """)
    mixed, small = project.enqueue("mixed", priority=1), project.enqueue("small")
    project.drain("--node", "first")
    [attempt], [after] = project.attempts(mixed), project.attempts(small)
    assert attempt.node == "first"
    assert attempt.compute >= 0.3
    assert attempt.wait >= 0.25
    assert attempt.write >= 0.2
    assert attempt.peak_memory > 150e6 > after.peak_memory > 0
    assert after.compute < 0.15
    assert after.queued >= attempt.elapsed


def test_queuing_for_a_core_is_not_wait(project):
    tasks = f"""
        app.on_worker_start(lambda: os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}]))

        @app.task(lane="heavy", key="{{n}}")
        def spin(n: int):
            burn(0.25)
    """
    project.write(tasks, {"heavy": PROCESS | {"workers": 3}})
    project.enqueue_range("spin", 3)
    project.drain()
    stalled, wait = project.query("select sum(stalled) as stalled, sum(wait) from lanes.attempts")[0]
    assert stalled > 0.5
    assert stalled > wait


def test_queuing_for_a_permit_is_not_wait_and_does_not_run_the_timeout(project):
    tasks = """
        @app.task(lane="external", key="{n}", timeout="1500ms", attempts=1)
        async def export(ctx: lanes.Context, n: int):
            await ctx.partner("ledger").post("/x", json=n)
    """
    with FakePartner(Answer(delay=0.25)) as partner:
        ledger = {"url": partner.url, "concurrency": 1}
        project.write(tasks, {"external": ASYNC | {"slots": 8}}, partners={"ledger": ledger})
        project.enqueue_range("export", 8)
        project.drain()
    last = project.query("select * from lanes.attempts order by stalled desc")[0]
    assert last.stalled > 1.5 > last.wait >= 0.2
    assert partner.peak_concurrency == 1


def test_an_async_job_is_charged_its_own_cpu_time_only(project):
    tasks = """
        async def part():
            burn(0.1)

        @app.task(lane="external", key="k")
        async def busy(ctx: lanes.Context):
            burn(0.1)
            await asyncio.gather(part(), ctx.compute(burn, 0.1))
            note("burnt")

        @app.task(lane="external", key="k")
        async def idle():
            await hold_async("go")
    """
    project.write(tasks, {"external": ASYNC, "light": PROCESS})
    idle, busy = project.enqueue("idle"), project.enqueue("busy")
    node = project.spawn("run", "--drain")
    project.wait_for_note("burnt")
    project.open("go")
    assert node.wait() == 0
    assert project.attempts(busy)[0].compute >= 0.3
    assert project.attempts(idle)[0].compute < 0.1
