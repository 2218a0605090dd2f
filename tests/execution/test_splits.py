"""Splits on real nodes."""

from tests.support.commands import lanes_command

TASKS = """
    @app.task(lane="external", key="{n}")
    async def whole(n: int, parts: int):
        return lanes.Split([part.job(n, i) for i in range(parts)], then=total.job(n))

    @app.task(lane="external", key="{n}:{i}")
    async def part(ctx: lanes.Context, n: int, i: int):
        if n < 0 and i == 1 and ctx.attempt == ctx.generation == 1:
            raise lanes.Fail("page 1 is torn")
        return i * ctx.generation

    @app.task(lane="light", key="{n}")
    def total(ctx: lanes.Context, n: int):
        note(f"{n}={sum(ctx.results)}")
"""


def test_two_nodes_run_each_join_once(project):
    project.write(TASKS)
    sizes = [3000, *[4] * 100]
    project.query("insert into lanes.pauses values ('task', 'whole')")
    for n, parts in enumerate(sizes):
        project.enqueue("whole", n, {"n": n, "parts": parts})
    for node in [project.spawn("run", "--node", name) for name in "ab"]:
        node.wait_for_log("is running")
    lanes_command("resume", "--task", "whole", "--config", project.folder / "lanes.toml")
    project.wait_for(lambda: project.states() == {"done": sum(sizes) + 2 * len(sizes)})
    assert sorted(project.notes()) == sorted(f"{n}={sum(range(parts))}" for n, parts in enumerate(sizes))


def test_a_failed_part_blocks_visibly_until_it_is_retried(project):
    def command(*arguments):
        return lanes_command(*arguments, "--config", project.folder / "lanes.toml")

    project.write(TASKS)
    project.enqueue("whole", -1, {"n": -1, "parts": 3})
    log = project.drain(status=1).log
    torn, join = (
        project.value("select id from lanes.jobs where key = %s and task <> 'whole'", [key])
        for key in ("-1:1", "-1")
    )
    for text in (log, command("status").out, command("show", join).out):
        assert f"is blocked by job {torn} (part '-1:1'), which is failed" in text
        assert "page 1 is torn" in text and f"`lanes retry {torn}`" in text
    assert command("status", "--json").json["jobs"]["waiting"] == 1
    assert "were kept" in command("forget", "--task", "part").err
    command("cancel", join)
    command("retry", join)
    assert project.job(join).waits_for == "upstream"

    command("pause", "--task", "total")
    command("retry", torn)
    project.start()
    project.wait_for(lambda: project.job(join).waits_for == "place")
    command("pause", "--task", "part")
    project.enqueue("part", "-1:2", {"n": -1, "i": 2}, replace=True)
    command("resume", "--task", "total")
    project.wait_for(lambda: project.job(join).waits_for == "upstream")
    command("resume", "--task", "part")
    project.wait_for_state(join, "done")
    assert project.notes() == ["-1=5"]
