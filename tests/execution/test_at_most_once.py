from lanes.testing import Answer, FakePartner
from tests.support.project import ASYNC, PROCESS

TASKS = """
    @app.task(lane="heavy", key="{how}", at_most_once=True, estimate="1ms", timeout="30s")
    def in_worker(how: str):
        note(how)
        if how == "crash":
            os._exit(1)
        if how == "raise":
            raise ValueError
        if how.startswith("hang"):
            hold("go")

    @app.task(lane="external", key="{how}", at_most_once=True, estimate="1ms")
    async def in_loop(ctx: lanes.Context, how: str):
        note(how)
        if how == "post":
            await ctx.partner("bank").post("/pay")
        await hold_async("go")

    @app.task(lane="heavy", key="k", at_most_once=True, timeout="300ms")
    def overruns():
        hold("never")
"""
LANES = {"heavy": PROCESS, "external": ASYNC}


def enqueue(project, task, how):
    return project.enqueue(task, how, {"how": how})


def test_a_crash_a_timeout_and_a_lost_reply_leave_it_uncertain(project):
    with FakePartner(Answer(drop=True)) as bank:
        project.write(TASKS, LANES, partners={"bank": {"url": bank.url}})
        jobs = [enqueue(project, "in_worker", how) for how in ("fine", "raise", "crash")]
        jobs += [project.enqueue("overruns"), enqueue(project, "in_loop", "post")]
        project.drain(status=1)
    assert [project.job(job).state for job in jobs] == [
        "done",
        "failed",
        "uncertain",
        "uncertain",
        "uncertain",
    ]
    assert sorted(project.notes()) == ["crash", "fine", "post", "raise"]
    assert len(bank.requests) == 1


def test_it_is_never_claimed_ahead_and_only_a_person_runs_it_again(project):
    project.write(TASKS, LANES, node={"grace": "0s"})
    cut_off = []
    for end in ("kill", "stop"):
        cut_off += [project.enqueue("in_worker", end, {"how": f"hang {end}"}, priority=1)]
        cut_off += [enqueue(project, "in_loop", f"wait {end}")]
        behind = enqueue(project, "in_worker", "behind")
        node = project.start()
        project.wait_for_note(f"hang {end}")
        project.wait_for_note(f"wait {end}")
        assert project.job(behind).attempt == 0
        getattr(node, end)()
    assert [project.job(job).state for job in cut_off] == ["uncertain"] * 4
    project.open("go")
    project.command("retry", "--all")
    project.command("retry", cut_off[0])
    project.drain()
    assert [project.job(job).state for job in cut_off] == ["done", "uncertain", "uncertain", "uncertain"]
