"""What a node does with jobs whose partner is away, or whose call is cut off."""

from lanes.testing import Answer, FakePartner

TASKS = """
    import lanes.node.drain
    lanes.node.drain.PATIENCE_SECONDS = float(os.environ.get("DOWN_SECONDS", 120))

    @app.task(lane="external", key="{n}", at_most_once=True)
    async def pay(ctx: lanes.Context, n: int):
        note(n)
        await ctx.partner("bank").post("/payments", json=n)

    @app.task(lane="external", key="k", attempts=1, timeout="500ms")
    async def overruns(ctx: lanes.Context):
        await ctx.partner("bank").post("/payments")

    @app.task(lane="external", key="k", at_most_once=True)
    async def falls_back(ctx: lanes.Context):
        try:
            await asyncio.wait_for(ctx.partner("bank").post("/payments"), 0.3)
        except TimeoutError:
            note("pays another way")
            await hold_async("never")

    @app.task(lane="external", key="k")
    async def other(): ...
"""


def test_at_most_once_jobs_wait_out_an_outage_and_hold_up_no_other_task(project):
    with FakePartner() as bank:
        project.write(TASKS, partners={"bank": {"url": bank.url}}, node={"grace": "0s"})
        bank.go_down()
        project.enqueue_range("pay", 20)
        project.drain(status=1, DOWN_SECONDS="0.2")
        assert project.states() == {"waiting": 19, "failed": 1}
        assert "nothing was sent" in project.job(1).error

        node = project.start()
        node.wait_for_log("Partner bank is down")
        project.wait_for_state(project.enqueue("other"), "done")
        assert len(project.notes()) == 2
        bank.come_up()
        project.wait_for(lambda: project.states() == {"done": 20, "failed": 1})
    assert sorted(map(int, project.notes())) == list(range(20))
    assert sorted(request.json() for request in bank.requests) == list(range(1, 20))


def test_a_slow_first_job_does_not_keep_the_other_at_most_once_jobs_waiting(project):
    with FakePartner(Answer(delay=600)) as bank:
        project.write(TASKS, partners={"bank": {"url": bank.url}})
        project.enqueue_range("pay", 4)
        project.start()
        project.wait_for(lambda: len(bank.requests) == 4, seconds=20)


def test_an_at_most_once_job_that_had_stopped_waiting_is_uncertain(project):
    with FakePartner() as bank:
        project.write(TASKS, partners={"bank": {"url": bank.url}}, node={"grace": "0s"})
        bank.go_down()
        job, node = project.enqueue("falls_back"), project.start()
        project.wait_for_note("pays another way")
        node.stop()
    assert project.job(job).state == "uncertain"


def test_a_last_attempt_that_times_out_in_a_call_leaves_the_job_uncertain(project):
    with FakePartner(Answer(delay=600)) as bank:
        project.write(TASKS, partners={"bank": {"url": bank.url}})
        job = project.enqueue("overruns")
        project.drain(status=1)
    assert project.job(job).state == "uncertain"
    assert "timeout" in project.job(job).error and "may have been applied" in project.job(job).error
