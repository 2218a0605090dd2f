"""Each trace on its second night, with each job's size set to its true time. One run serves both parts."""

import statistics
import time
from contextlib import ExitStack
from functools import cache

import lanes
from tests.benchmarks.graphs.replay import Replay

PLACES, SECONDS = 8, 10
# First nights are only learned from, so this many sleep side by side.
_TOGETHER = 7
# A node saves what it has learned once a second.
_SAVE_SECONDS = 1.5


def _enqueue(replay):
    with lanes.connect_sync(replay.config) as queue:
        replay.enqueue_night(queue)


def _first_nights(replays):
    for replay in replays:
        _enqueue(replay)
    with ExitStack() as stack:
        nodes = [stack.enter_context(replay.workers()) for replay in replays]
        time.sleep(SECONDS)
        for replay in replays:
            replay.last_commit()
        time.sleep(_SAVE_SECONDS)
        for node in nodes:
            node.terminate()
        for node in nodes:
            node.wait()


def _second_night(replay):
    _enqueue(replay)
    forecast = replay.forecast()
    replay.rig.forget_starts()
    with replay.workers():
        began, ended = replay.watch()
    return ended - began, forecast


@cache
def _run(rig, *traces):
    """For each, the seconds from its first start to its last commit, and the forecast of them."""
    print(f"\nSecond nights on {PLACES} workers, once each. Longest path first would take {SECONDS} s.")
    print(f"  {'':<32}{'jobs':>6}{'took':>9}{'forecast':>10}{'error':>8}")
    nights = []
    for first in range(0, len(traces), _TOGETHER):
        with ExitStack() as stack:
            replays = [
                stack.enter_context(
                    Replay(rig, trace.scaled(SECONDS / trace.longest_path_first(PLACES)), PLACES)
                )
                for trace in traces[first : first + _TOGETHER]
            ]
            _first_nights(replays)
            rig.checkpoint()
            for replay in replays:
                took, forecast = _second_night(replay)
                nights.append((took, forecast))
                print(
                    f"  {replay.trace.name:<32}{len(replay.trace):>6,}{took:>7.2f} s{forecast:>8.2f} s"
                    f"{forecast / took - 1:>+8.1%}",
                    flush=True,
                )
    return nights


def second_nights(traces, rig, figures):
    ratios = [took / SECONDS for took, _ in _run(rig, *traces)]
    figures.judge("traces: mean / longest path first", [statistics.mean(ratios)], "at most", 1.03, 3)
    figures.judge("traces: worst / longest path first", [max(ratios)], "at most", 1.08, 3)


def forecasts(traces, rig, figures):
    errors = [100 * abs(forecast / took - 1) for took, forecast in _run(rig, *traces)]
    figures.judge("forecast: median error, %", errors, "at most", 3)
    figures.judge("forecast: worst error, %", [max(errors)], "at most", 10)
