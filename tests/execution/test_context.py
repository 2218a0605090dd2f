from lanes.testing import Answer, FakePartner
from tests.support.project import ASYNC, PROCESS, alive


def test_compute_runs_in_a_worker_ahead_of_its_queued_jobs(project):
    project.write("""
        @app.task(lane="light", key="{n}")
        def queued(n: int):
            note(f"queued {n}")
            hold("go")

        def square(n):
            note("square")
            return n * n, os.getpid()

        @app.task(lane="external", key="k")
        async def caller(ctx: lanes.Context):
            call = asyncio.ensure_future(ctx.compute(square, n=7))
            await asyncio.sleep(0)
            note("asked")
            value, pid = await call
            try:
                await ctx.compute(int, "seven", lane="light")
            except ValueError:
                pass
            try:
                await ctx.compute(os._exit, 3)
            except RuntimeError as error:
                return [value, pid != os.getpid(), str(error)]
    """)
    project.enqueue_range("queued", 3)
    node = project.spawn("run", "--drain")
    project.wait_for_note("queued 0")
    caller = project.enqueue("caller")
    project.wait_for_note("asked")
    project.open("go")
    assert node.wait() == 0
    assert project.notes()[:3] == ["queued 0", "asked", "square"]
    assert project.job(caller).result == [49, True, "ctx.compute: Its worker exited with status 3."]
    assert project.value("select sum(failures) from lanes.jobs") == 0


def test_a_timeout_ends_the_call_that_a_job_was_waiting_for(project):
    tasks = """
        def forever():
            note_pid("worker")
            hold("never")

        @app.task(lane="external", key="k", timeout="1s", attempts=1)
        async def caller(ctx: lanes.Context):
            await ctx.compute(forever)
    """
    project.write(tasks, {"external": ASYNC, "light": PROCESS})
    job = project.enqueue("caller")
    project.start()
    project.wait_for_state(job, "failed")
    project.wait_for(lambda: not alive(project.noted_pid("worker")))


def test_db_reads_and_refuses_to_write(project):
    project.query("""create table t as select '{"a": 1}'::jsonb as doc""")
    tasks = """
        @app.task(lane="external", key="k", attempts=1)
        async def reader(ctx: lanes.Context):
            return await ctx.db.fetchval("select doc from t")

        @app.task(lane="external", key="k", attempts=1)
        async def writer(ctx: lanes.Context):
            await ctx.db.fetch("select 1")
            await ctx.db.execute("delete from t")
    """
    project.write(tasks, database={"read_sessions": 1})
    reader, writer = project.enqueue("reader"), project.enqueue("writer")
    project.drain(status=1)
    assert project.job(reader).result == {"a": 1}
    assert "read-only" in project.job(writer).error


def test_a_partner_sees_one_key_on_every_attempt_and_a_new_one_after_replace(project):
    tasks = """
        @app.task(lane="external", key="k", backoff=0)
        async def export(ctx: lanes.Context):
            reply = await ctx.partner("ledger").post("/invoices", json={"attempt": ctx.attempt}, call="invoice")
            return reply.json()
    """
    with FakePartner(Answer(json={"ok": True})) as partner:
        project.write(tasks, partners={"ledger": {"url": partner.url}})
        partner.script(500, 409)
        job = project.enqueue("export")
        project.drain()
        assert project.job(job).result == {"ok": True}
        partner.script(422)
        project.enqueue("export", replace=True)
        project.drain(status=1)
    keys = [request.key for request in partner.requests]
    assert keys[0] == keys[1] == keys[2] != keys[3]
    assert len(keys) == 4


def test_jobs_wait_out_an_outage_with_their_attempts_unspent(project):
    tasks = """
        @app.task(lane="external", key="{n}", attempts=1)
        async def export(ctx: lanes.Context, n: int):
            await ctx.partner("ledger").post("/invoices", json=n)

        @app.task(lane="external", key="k")
        async def other(): ...
    """
    with FakePartner() as partner:
        project.write(tasks, partners={"ledger": {"url": partner.url}})
        partner.go_down()
        project.enqueue_range("export", 20)
        node = project.spawn("run", "--drain")
        project.wait_for(lambda: project.value("select count(*) from lanes.attempts where outcome = 'held'"))
        project.wait_for_state(project.enqueue("other"), "done")
        partner.come_up()
        assert node.wait() == 0
    assert sorted(request.json() for request in partner.applied) == list(range(20))


def test_the_partner_option_limits_whole_attempts_across_lanes(project):
    tasks = """
        @app.task(lane="heavy", key="{n}", partner="vendor")
        def blocking(ctx: lanes.Context, n: int):
            note("+1")
            time.sleep(0.08)
            note("-1")
            return ctx.idempotency_key

        @app.task(lane="external", key="{n}", partner="vendor")
        async def awaiting(ctx: lanes.Context, n: int):
            note("+1")
            await asyncio.sleep(0.08)
            note("-1")
            return ctx.idempotency_key
    """
    lanes = {"heavy": PROCESS | {"workers": 3}, "external": ASYNC}
    project.write(tasks, lanes, partners={"vendor": {"concurrency": 2}})
    project.enqueue_range("blocking", 6)
    project.enqueue_range("awaiting", 6)
    project.drain()
    steps = list(map(int, project.notes()))
    assert max(sum(steps[:end]) for end in range(len(steps))) == 2
    assert project.value("select count(distinct result) from lanes.jobs") == 12


def test_a_jobs_variables_and_stray_cancellations_never_reach_the_next(project):
    tasks = """
        import contextvars
        user = contextvars.ContextVar("user", default=None)

        @app.task(lane="external", key="{n}", attempts=1)
        async def step(n: int):
            inherited = user.get()
            user.set(n)
            if n % 5 == 0:
                asyncio.current_task().cancel()
            elif n % 5 == 2:
                asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
            elif n % 5 != 4:
                await asyncio.sleep(0.001)
            return [inherited, user.get()]
    """
    project.write(tasks, {"external": ASYNC | {"slots": 1}})
    project.enqueue_range("step", 50, estimate=0.0001)
    project.drain()
    assert project.value("select jsonb_agg(result order by id) from lanes.jobs") == [
        [None, n] for n in range(50)
    ]


def test_a_job_that_keeps_hold_of_its_task_cannot_cancel_the_next(project):
    tasks = """
        kept = []

        @app.task(lane="external", key="{n}", attempts=1)
        async def step(n: int):
            if n % 2 == 0:
                kept.append(asyncio.current_task())
            else:
                kept.pop().cancel()
                await asyncio.sleep(0.001)
    """
    project.write(tasks, {"external": ASYNC | {"slots": 1}})
    project.enqueue_range("step", 20, estimate=0.0001)
    project.drain()
    assert project.states() == {"done": 20}


def test_a_retry_that_skips_a_call_does_not_pass_its_key_on(project):
    tasks = """
        @app.task(lane="external", key="k", backoff=0)
        async def export(ctx: lanes.Context):
            for item in "abc" if ctx.attempt == 1 else "bc":
                await ctx.partner("ledger").post("/lines", json=item)
    """
    with FakePartner() as partner:
        project.write(tasks, partners={"ledger": {"url": partner.url}})
        partner.script(200, 500)
        job = project.enqueue("export")
        project.drain(status=1)
        assert project.job(job).state == "uncertain"
        project.command("retry", job)
        project.drain()
    assert [request.json() for request in partner.applied] == list("abc")
    assert project.command("forget", "--all").returncode == 0
    assert project.value("select count(*) from lanes.calls") == 0
