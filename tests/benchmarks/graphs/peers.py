"""The largest trace with empty bodies, from handing it over to its end, with the workers already up."""

import json
import time
from functools import partial

import psutil

import lanes
from tests.benchmarks.graphs.replay import Replay
from tests.benchmarks.graphs.trace import check_order
from tests.benchmarks.speed.contenders import PYTHON
from tests.benchmarks.speed.rig import wait_until
from tests.support.postgres import query


def _on_lanes(rig, trace):
    def night():
        rig.forget_starts()
        began = time.time()
        replay.enqueue_night(queue)
        return replay.watch()[1] - began

    with Replay(rig, trace, 2) as replay, replay.workers(), lanes.connect_sync(replay.config) as queue:
        wait_until(lambda: query(replay.url, "select from lanes.nodes"))
        time.sleep(2)
        first = night()
        time.sleep(1.5)
        return {"first night": first, "second night": night()}


def _timed(rig, trace, *command, **environment):
    """The program reads graph.json, and writes its own time."""
    rig.forget_starts()
    (rig.folder / "graph.json").write_text(json.dumps(trace.upstream))
    (seconds := rig.folder / "seconds").write_text("")
    with rig.running(PYTHON, "-m", *command, **environment) as program:
        wait_until(lambda: program.status() == psutil.STATUS_ZOMBIE or seconds.read_text())
        assert seconds.read_text(), f"{command[0]} has failed."
    check_order(trace.upstream, rig.wait_for_starts(len(trace)), rig.ends(len(trace)))
    return float(seconds.read_text())


def _on_dbos_queue(rig, trace):
    (ready := rig.folder / "ready").unlink(missing_ok=True)
    with rig.database() as url, rig.running(PYTHON, "-m", "on_dbos", "worker", BENCH_DATABASE=url):
        wait_until(ready.exists, seconds=30)
        return _timed(rig, trace, "on_dbos", "queue", BENCH_DATABASE=url)


def _on_dbos_steps(rig, trace):
    with rig.database() as url:
        return _timed(rig, trace, "on_dbos", "steps", BENCH_DATABASE=url)


def peers(traces, rig, figures):
    """The peers run once each, since they take so long."""
    trace = max(traces, key=len).scaled(0)
    taken = figures.interleave({"lanes": partial(_on_lanes, rig, trace)})
    ours = {", ".join(name): seconds for name, seconds in taken.items()}
    theirs = {
        "Luigi, two workers": [_timed(rig, trace, "on_luigi")],
        "DBOS, a queue on two processes": [_on_dbos_queue(rig, trace)],
        "DBOS, steps in one process": [_on_dbos_steps(rig, trace)],
    }
    figures.show(f"Seconds for the {len(trace):,} jobs of {trace.name}, with empty bodies", ours | theirs, 2)
    best = min(theirs.values()) * figures.rounds
    figures.compare(
        "the fastest peer / lanes' second night", best, ours["lanes, second night"], "at least", 10
    )
