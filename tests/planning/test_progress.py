"""What jobs say of their progress reaches the commands, the order and the forecast."""

import json

import pytest

from lanes.testing.partner import FakePartner
from tests.planning.support import window
from tests.support.commands import lanes_command

TASKS = """
@app.task(lane="external", key="{n}", size="n")
async def crawl(ctx: lanes.Context, n: int):
    for step in range(n if n > 1 else 0):
        ctx.progress(step, n)
        await asyncio.sleep(0.1)

@app.task(lane="external", key="{n}")
async def silent(n: int):
    await hold_async("never")

@app.task(lane="external", key="{n}", size="n")
async def steps(ctx: lanes.Context, n: int):
    if not ctx.checkpoint:
        await asyncio.sleep(1)
        ctx.progress(4, 5)
        yield lanes.Checkpoint({"page": "<b>"})
        raise lanes.Snooze(600)
"""


@pytest.fixture
def run(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    return lambda *words: lanes_command(*map(str, words)).out


def test_a_slow_giant_is_shown_and_raises_danger(project, run):
    with FakePartner() as hook:
        # By what is learned from the first job, the giant would end within seconds.
        project.write(TASKS)
        project.enqueue("crawl", "past", {"n": 1}, size=1)
        project.drain()
        project.write(TASKS, window=window(-5, 60), alerts={"webhook": hook.url})
        giant, silent = (
            project.enqueue("crawl", "giant", {"n": 1000}, size=1),
            project.enqueue("silent", 1, {"n": 1}),
        )
        project.start()
        project.wait_for(lambda: hook.requests)
        assert hook.requests[0].json()["kind"] == "danger"
        assert "one job of crawl" in hook.requests[0].json()["text"]
    assert project.value("select array_agg(job_id) from lanes.progress") == [giant]
    shown = json.loads(run("show", giant, "--json"))["progress"]
    assert 0 < shown["share"] < 1 and shown["seconds_left"] > 50 and shown["stopped_for"] is None
    assert json.loads(run("show", silent, "--json"))["progress"] is None
    assert f"Job {giant} (crawl giant): " in run("status")
    assert all(" left" in run(*words) for words in (["status"], ["jobs"], ["show", giant]))

    project.nodes[-1].kill()
    project.query("update lanes.progress set moved_at = now() - interval '1h', stops_at = now()")
    assert f"! Job {giant} (crawl giant): " in run("status")
    assert "%, no progress for 1 h" in run("jobs")
    assert json.loads(run("status", "--json"))["in_progress"][0]["progress"]["seconds_left"] is None
    run("cancel", giant)
    assert json.loads(run("status", "--json"))["in_progress"] == []


def test_a_job_that_resumes_counts_for_what_remains_and_is_learned_whole(project, run):
    project.write(TASKS, window=window(-5, 3600))
    job = project.enqueue("steps", 1, {"n": 1}, size=1, estimate=500)
    project.query("update lanes.unfinished set path = 700")
    node = project.start()
    project.wait_for(lambda: project.attempts(job))
    remaining = project.value("select worked / 4 from lanes.checkpoints")
    assert remaining >= 0.25
    assert project.line(job).estimate == pytest.approx(remaining)
    assert project.line(job).path == pytest.approx(remaining, abs=0.05)
    shown = json.loads(run("show", job, "--json"))
    assert (shown["checkpoint"], shown["progress"]["share"], shown["estimate"]) == ({"page": "<b>"}, 0.8, 500)
    assert '{"page":"<b>"}' in run("show", job)
    node.stop()

    run("cancel", job)
    run("retry", job)
    assert project.line(job).estimate == pytest.approx(remaining)
    project.drain()
    learned = dict(project.query("select ended, sum(compute + wait) from lanes.timings group by 1"))
    assert learned["snoozed"] == 0 and learned["done"] >= 1

    # Now that its size has a learned time, the forecast still goes by the checkpoint.
    other = project.enqueue("steps", 2, {"n": 1}, size=1000)
    node = project.start()
    project.wait_for(lambda: project.attempts(other))
    node.stop()
    project.query("select lanes.retry(array[%s::bigint])", [other])
    project.query("delete from lanes.timings where ended = 'snoozed'")
    assert json.loads(project.command("plan", "--json").stdout)["finish_seconds"] < 100  # of over 1,000
    run("rerun", other, "--yes")
    assert project.line(other).estimate is None
    assert json.loads(run("show", other, "--json"))["checkpoint"] is None


def test_a_graph_is_forecast_by_the_progress_of_the_job_that_it_waits_for(project):
    project.write(
        TASKS
        + """
@app.task(lane="external", key="{n}", estimate="1s", after=lambda n: crawl.ref(n=n))
async def report(n: int): ...
""",
        window=window(-5, 3600),
    )
    project.enqueue("crawl", 1000, {"n": 1000}, estimate=1)
    project.enqueue("report", 1000, {"n": 1000})
    project.start()
    project.wait_for(lambda: project.query("select from lanes.progress where seconds_left is not null"))
    plan = json.loads(project.command("plan", "--json").stdout)
    first, _ = plan["critical_path"]["steps"]
    assert first["task"] == "crawl" and first["seconds"] > 50
    assert "crawl" not in plan["unknown"]
