"""What a node's deaths do to the jobs that it was running."""

import signal

import pytest

from lanes.testing import Answer, FakePartner
from tests.support.project import ASYNC, PROCESS

WAITERS = """
    @app.task(lane="external", key="{n}")
    async def waiter(ctx: lanes.Context, n: int):
        note(f"{n} began {ctx.attempt}")
        await hold_async("go")

    @app.task(lane="heavy", key="{n}")
    def other(n: int): ...
"""
KILLERS = {
    "async": """
    @app.task(lane="external", key="k", attempts=2, backoff="100ms")
    async def killer():
        os.kill(os.getpid(), signal.SIGKILL)
    """,
    "process": """
    @app.task(lane="heavy", key="k", attempts=2, backoff="100ms")
    def killer():
        os.kill(os.getppid(), signal.SIGKILL)
        hold("never")
    """,
}
LANES = {"heavy": PROCESS, "external": ASYNC | {"slots": 16}}


def began(project, attempt):
    return sum(note.endswith(f"began {attempt}") for note in project.notes())


def kill_with_all_running(project, attempt, jobs=16):
    node = project.start()
    project.wait_for(lambda: began(project, attempt) == jobs)
    node.kill()
    return node


def test_one_death_narrows_nothing_and_each_further_one_halves_the_suspects(project):
    project.write(WAITERS, LANES)
    project.enqueue_range("waiter", 16)
    kill_with_all_running(project, 1)
    assert "more than once" not in kill_with_all_running(project, 2).log

    node = project.start()
    project.wait_for(lambda: began(project, 3) == 8 and project.states()["running"] == 8)
    said = (
        "the same 16 jobs, such as job 1 (waiter '0'). To find the cause, they now run as few as 8 at a time"
    )
    assert said in node.log and said in project.command("status").stdout
    project.enqueue_range("waiter", 8, start=100)
    project.wait_for_state(project.enqueue("other", 1, {"n": 1}), "done")
    project.wait_for(lambda: began(project, 1) == 24)
    assert began(project, 3) == 8
    node.kill()

    project.open("go")
    assert "as few as 4 at a time" in project.drain().log
    assert project.states() == {"done": 25}
    assert not project.value("select bool_or(charged) from lanes.attempts")
    assert "more than once" not in project.command("status").stdout


def test_a_suspect_that_outlives_its_lost_attempts_holds_no_other_back(project):
    project.write(WAITERS, LANES, node={"lease": "1s"})
    project.enqueue_range("waiter", 4)
    for attempt in (1, 2):
        kill_with_all_running(project, attempt, jobs=4)
    project.start()
    project.wait_for(lambda: began(project, 3) == 4)


@pytest.mark.parametrize("kind", KILLERS)
def test_the_job_that_kills_its_node_is_found_charged_and_named(project, kind):
    nappers = """
    @app.task(lane="external", key="{n}")
    async def napper(n: int):
        await asyncio.sleep(0.3)
    """
    project.write(nappers + KILLERS[kind] + WAITERS, LANES)
    guilty = project.enqueue("killer")
    project.enqueue_range("napper", 7)
    project.enqueue_range("other", 3)
    while (status := (node := project.spawn("run", "--drain")).wait()) == -signal.SIGKILL:
        assert len(project.nodes) <= 8
    assert status == 1
    assert project.states() == {"done": 10, "failed": 1}
    assert project.query("select job_id, count(*) from lanes.attempts where charged group by 1") == [
        (guilty, 2)
    ]
    assert f"Failed (lanes show {guilty})" in node.log and "No other job was running" in node.log
    assert any(f"Job {guilty} (killer 'k') is suspected" in each.log for each in project.nodes)


def test_a_job_that_kills_its_node_is_uncertain_if_a_reply_was_lost(project):
    payer = """
    @app.task(lane="external", key="k", attempts=1)
    async def payer(ctx: lanes.Context):
        try:
            await ctx.partner("bank").post("/payments")
        finally:
            os.kill(os.getpid(), signal.SIGKILL)
    """
    with FakePartner(Answer(drop=True)) as bank:
        project.write(payer, partners={"bank": {"url": bank.url}})
        job = project.enqueue("payer")
        while (node := project.spawn("run", "--drain")).wait() == -signal.SIGKILL:
            assert len(project.nodes) <= 8
    assert project.job(job).state == "uncertain"
    assert f"Uncertain (lanes show {job})" in node.log and "bank may have been applied" in node.log


def test_the_last_suspect_never_keeps_a_busy_node_idle(project):
    impatient = """
    from lanes.execution import quarantine
    quarantine._EMPTYING_SECONDS = 0.2
    """
    project.write(impatient + KILLERS["process"] + WAITERS, LANES)
    project.enqueue_range("waiter", 1)
    node = project.start()
    project.wait_for_note("0 began 1")
    guilty = project.value("""
        with job as (select id from lanes.enqueue('killer', 'k', run_at => now() + '1h'))
        insert into lanes.suspects select id, 0, 0, 60 from job returning job_id""")
    project.query("update lanes.unfinished set suspect = true, run_at = now() where id = %s", [guilty])
    project.wait_for(lambda: project.line(guilty).claimed_at and project.job(guilty).state == "waiting")
    project.wait_for_state(project.enqueue("other", 1, {"n": 1}), "done")
    assert not project.attempts(guilty)

    project.open("go")
    assert node.wait() == -signal.SIGKILL
    assert project.states() == {"done": 2, "running": 1}
