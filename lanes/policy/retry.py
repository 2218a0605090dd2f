"""What becomes of a job after an attempt."""

import math
from typing import NamedTuple

from lanes.model.job import State
from lanes.model.outcome import Outcome
from lanes.model.task import Backoff, Rules
from lanes.model.units import to_seconds

JITTER = 0.25


class NextState(NamedTuple):
    state: State
    charged: bool = False
    delay: float | None = None


DONE = NextState("done")
BACK_IN_LINE = NextState("waiting")


def after_advance(state: NextState, outcome: Outcome) -> NextState:
    """For an attempt that moved the job's checkpoint on. The task's timeout bounds the sum of those."""
    halted = outcome.calls is not None and outcome.calls.finding == "halted"
    if not state.charged or halted or (outcome.permanent and outcome.kind != "memory"):
        return state
    if outcome.kind == "timeout":
        return state._replace(delay=None)
    return NextState("waiting", delay=outcome.delay or None)


def backoff_seconds(backoff: Backoff, failures: int, chance: float) -> float:
    """The wait after the `failures`-th charged attempt. `chance` is a random number from 0 to 1."""
    first, most = to_seconds(backoff.first), to_seconds(backoff.most)
    growth = math.exp(min((failures - 1) * math.log(backoff.factor), 100))
    return min(first * growth, most) * (1 - JITTER * chance)


def next_state(outcome: Outcome, rules: Rules, failures: int, began: bool, chance: float) -> NextState:
    """`failures` were charged before this attempt. `began` is false if the function was never called."""
    kind = outcome.kind
    if kind == "done":
        return DONE
    finding = outcome.calls.finding if outcome.calls else None
    if finding == "halted" or (finding == "in doubt" and rules.at_most_once):
        return NextState("uncertain", charged=True)
    if rules.at_most_once and began and kind not in ("snooze", "unstarted"):
        cut_off = outcome.reply_lost or kind in ("timeout", "crash", "memory", "interrupted", "write-error")
        return NextState("uncertain" if cut_off and finding != "unsent" else "failed", charged=True)
    if kind in ("unstarted", "interrupted"):
        return BACK_IN_LINE
    if kind == "memory" and not outcome.permanent:
        return BACK_IN_LINE  # it comes back with twice as much, so this has an end
    if kind in ("snooze", "held"):
        return NextState("waiting", delay=outcome.delay)
    if outcome.permanent or failures + 1 >= rules.attempts:
        return NextState("uncertain" if finding == "in doubt" else "failed", charged=True)
    return NextState(
        "waiting", True, max(outcome.delay, backoff_seconds(rules.backoff, failures + 1, chance))
    )
