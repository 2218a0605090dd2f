"""A worker that hangs before its first job."""

import re
from urllib.error import HTTPError
from urllib.request import urlopen

from tests.support.project import ASYNC, PROCESS

TASKS = """
    @app.on_worker_start
    def connect():
        if os.path.exists("outage"):
            hold("never")

    @app.task(lane="heavy", key="{n}", estimate="1s")
    def work(n: int): ...

    @app.task(lane="external", key="{n}")
    async def call(n: int): ...
"""
LANES = {"heavy": PROCESS | {"start_timeout": "2s"}, "external": ASYNC}


def health(node):
    try:
        with urlopen(re.search(r"dashboard is at (\S+)", node.log)[1] + "healthz") as reply:
            return reply.status, reply.read()
    except HTTPError as error:
        return error.code, error.read()


def test_a_hung_start_shows_everywhere_holds_no_other_lane_and_is_replaced(project):
    project.write(TASKS, LANES, web={"listen": "127.0.0.1:0"})
    (project.folder / "outage").touch()
    work, call = project.enqueue("work", 1, {"n": 1}), project.enqueue("call", 1, {"n": 1})
    node = project.start()
    project.wait_for_state(call, "done")
    assert "A worker of the lane heavy could not start: it was not ready after 2" in node.log
    project.wait_for(lambda: health(node) == (503, b"A lane of this node has no workers.\n"))
    assert re.search("The lane heavy on node .* has no workers", project.command("status").stdout)
    plan = project.command("plan")
    assert plan.returncode and "the lane heavy has no workers" in plan.stdout
    node.wait_for_log("in connect")

    (project.folder / "outage").unlink()
    project.wait_for_state(work, "done")
    project.wait_for(lambda: health(node) == (200, b"ok\n"))


def test_a_drain_gives_up_on_a_lane_that_stays_without_workers(project):
    project.write("\n    import lanes.node.drain\n    lanes.node.drain.PATIENCE_SECONDS = 0" + TASKS, LANES)
    (project.folder / "outage").touch()
    project.enqueue("work", 1, {"n": 1})
    assert "work: 1 job whose lane cannot start a worker" in project.drain(status=1).log
