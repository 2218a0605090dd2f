"""A yielding job's unnamed calls, on real nodes: each line is applied once, though all may look alike."""

import pytest

from lanes.testing import Answer, FakePartner

TASKS = """
@app.task(lane="external", key="k", backoff="1ms")
async def export(ctx: lanes.Context, lines: list[str], plan: dict):
    now = plan.get(str(ctx.attempt), {})
    for n in range(ctx.checkpoint or 0, len(lines)):
        try:
            await ctx.partner("ledger").post("/entries", json=lines[n])
        except lanes.PartnerError:
            note("skipped")
        if n == now.get("raise"):
            raise ValueError("no luck")
        if n == now.get("hold"):
            note("holding")
            await hold_async("g")
        if n < now.get("checkpoints", len(lines)):
            yield lanes.Checkpoint(n + 1)
"""
LINES = pytest.mark.parametrize("lines", ["aaaaaaaa", "abcdefgh"])


@pytest.fixture
def ledger(project):
    with FakePartner() as partner:
        project.write(TASKS, partners={"ledger": {"url": partner.url}})
        yield partner


def applied(ledger):
    return "".join(request.json() for request in ledger.applied)


@LINES
def test_each_line_is_applied_once_across_a_kill_and_errors(project, ledger, lines):
    # The second attempt cuts shorter steps than the first, and so passes calls that it has not yet repeated.
    plan = {1: {"checkpoints": 2, "hold": 5}, 2: {"raise": 3}, 3: {"raise": 6}}
    job = project.enqueue("export", args={"lines": list(lines), "plan": plan})
    node = project.start()
    project.wait_for_note("holding")
    project.wait_for(lambda: project.query("select value from lanes.checkpoints") == [("2",)])
    node.kill()
    project.drain()
    assert (applied(ledger), project.job(job).state) == (lines, "done")
    keys = [request.key for request in ledger.applied]
    assert [keys.index(request.key) for request in ledger.requests] == [*range(6), 2, 3, 3, 4, 5, 6, 6, 7]
    assert project.value("select count(*) from lanes.calls") == 2, "A resume reads only what it may repeat."


def test_a_checkpoint_accounts_for_a_call_whose_failure_the_task_has_dealt_with(project, ledger):
    ledger.script(Answer(drop=True))
    job = project.enqueue("export", args={"lines": ["a", "b"], "plan": {}})
    project.drain()
    assert (applied(ledger), project.notes(), project.job(job).state) == ("ab", ["skipped"], "done")
