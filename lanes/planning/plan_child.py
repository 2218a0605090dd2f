"""The process that makes one plan. It reads the question from its input, and writes the answer."""

import pickle
import sys
import time
from datetime import timedelta
from typing import NamedTuple

from lanes.planning.live_workload import NO_NODE, live_workload
from lanes.planning.overflow import to_defer
from lanes.planning.plan import Frame, Plan, make_plan


class Answer(NamedTuple):
    plan: Plan
    # What `overflow = "defer"` would put off.
    beyond_capacity: dict[str, int]
    # Some jobs will not start unless somebody acts.
    blocked: bool
    cpu_seconds: float


def main() -> None:
    config, snapshot, setups = pickle.load(sys.stdin.buffer)
    frame = Frame.at(config.window, snapshot.now)
    workload = live_workload(config, snapshot, setups, frame)
    plan = make_plan(workload, frame)
    beyond = {}
    if plan.finish_seconds > plan.planned_seconds:
        opening = config.window.opening_of(frame.night + timedelta(days=1))
        beyond = to_defer(workload, plan.planned_seconds, (opening - frame.start).total_seconds())
    blocked = bool(plan.stuck) or any(obstacle.reason == NO_NODE for obstacle in workload.unknown)
    pickle.dump(Answer(plan, beyond, blocked, time.process_time()), sys.stdout.buffer)
