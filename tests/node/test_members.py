import asyncio

import pytest

import lanes
from lanes.model.version import VERSION
from tests.support.jobs import start
from tests.support.nodes import QUICK, node_of, slots, start_nodes, wait_until_all_done
from tests.support.producers import add_node

TASKS = """
    @app.task(lane="external", key="{n}")
    async def plain(n: int, gate: str = ""):
        note(f"began {n}")
        gate and await hold_async(gate)
        if n < 0:
            raise lanes.Fail("below zero")
        return {"square": n * n}

    @app.task(lane="graphics", key="{n}", tags=["gpu", "eu"])
    async def render(n: int):
        pass
"""


def test_only_a_node_with_all_its_tags_takes_a_task_and_none_is_said_so(project, cli):
    project.write(TASKS, slots(1), node=QUICK | {"tags": ["eu"]})
    start_nodes(project, "a")
    job = project.enqueue("render", 1, {"n": 1})
    assert node_of(project, project.enqueue("plain", 1, {"n": 1})) == "a"
    assert "No live node has the tags that render needs (eu, gpu): 1 job waiting." in cli("status").out
    assert cli("status", "--json").json["untaken"] == [
        {"task": "render", "jobs": 1, "cause": "tags", "tags": ["eu", "gpu"], "node": None}
    ]

    project.write(TASKS, slots(1) | {"graphics": {"kind": "async", "slots": 3}}, node={"tags": ["gpu", "eu"]})
    start_nodes(project, "b")
    assert node_of(project, job) == "b"
    a, b = cli("nodes", "--json").json["nodes"]
    assert (a["tags"], b["tags"], b["state"], b["version"]) == (
        ["eu"],
        ["eu", "gpu"],
        "live",
        VERSION,
    )
    assert b["load"]["places"] == {"external": 1, "graphics": 3}
    assert 0 <= b["load"]["free_cpus"] <= b["load"]["cpus"]
    assert "external 1, graphics 3" in cli("nodes").out


def test_a_drained_node_finishes_its_jobs_and_takes_no_more_even_after_a_restart(project, cli):
    project.write(TASKS, slots(2), node=QUICK)
    (node,) = start_nodes(project, "a")
    running = project.enqueue("plain", 1, {"n": 1, "gate": "go"})
    project.wait_for_note("began 1")
    assert "a has 1 job left" in cli("nodes", "--drain", "a").out
    waiting = project.enqueue("plain", 2, {"n": 2})
    project.open("go")
    assert cli("nodes", "--drain", "a", "--wait", "--json").json["nodes"][0]["state"] == "drained"
    assert project.job(running).state == "done"
    assert "Every node that can run plain is drained" in cli("status").out
    node.stop()
    project.start("--node", "a").wait_for_log("This node is drained")
    assert project.job(waiting).attempt == 0
    cli("nodes", "--resume", "a")
    project.wait_for_state(waiting, "done")
    refused = cli("nodes", "--drain", "b")
    assert (refused.status, "There is no node named 'b'" in refused.err) == (2, True)


def test_a_node_is_not_drained_while_it_holds_jobs(project, cli):
    project.write(TASKS, slots(1))
    project.enqueue_range("plain", 3)
    start(project.url, node_id=add_node(project.url, "a", ["plain"]))
    (node,) = cli("nodes", "--drain", "a", "--json").json["nodes"]
    assert (node["state"], node["running"]) == ("draining", 3)


def test_a_node_takes_no_more_long_jobs_than_it_can_start(project):
    project.write(TASKS, slots(1))
    start_nodes(project, "small")
    for n in range(4):
        project.enqueue("plain", n, {"n": n, "gate": "go"})
    project.write(TASKS, slots(3))
    start_nodes(project, "large")
    project.wait_for(lambda: len(project.notes()) == 4)
    project.open("go")
    wait_until_all_done(project)
    assert dict(project.query("select node, count(*) from lanes.attempts group by 1")) == {
        "small": 1,
        "large": 3,
    }


@pytest.mark.anyio
async def test_the_producer_gets_the_result_or_the_error(project):
    project.write(TASKS, slots(2))
    good, bad = project.enqueue("plain", 3, {"n": 3}), project.enqueue("plain", -1, {"n": -1})
    async with lanes.connect(project.folder / "lanes.toml") as queue:
        with pytest.raises(TimeoutError, match="still waiting"):
            await queue.result(good, timeout="20ms")
        with pytest.raises(lanes.LanesError, match="There is no job 99"):
            await queue.result(99)
        project.spawn("run")
        result, error = await asyncio.gather(queue.result(good), queue.result(bad), return_exceptions=True)
    assert result == {"square": 9}
    assert isinstance(error, lanes.JobFailed)
    assert (error.state, error.job_id, "below zero" in str(error)) == ("failed", bad, True)
    with lanes.connect_sync(project.folder / "lanes.toml") as queue:
        assert await asyncio.to_thread(queue.result, good) == {"square": 9}
