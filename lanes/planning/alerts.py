"""When a forecast calls for an alert, and the words for it."""

from collections.abc import Sequence
from datetime import tzinfo

from lanes.planning.forecast_text import clock, finish_time, roughly
from lanes.planning.plan import Plan

# A night that keeps crossing the line is not reported each time.
MOST_EPISODES = 3
# The danger is over when even the pessimistic finish lies within this much of the time left.
_SAFE = 0.9


def next_alert(plan: Plan, raised: Sequence[str], zone: tzinfo, blocked: bool) -> tuple[str, int, str] | None:
    """Its kind, episode and text. `raised` are the kinds so far, and `blocked` says that some jobs cannot start."""
    dangers, recoveries = raised.count("danger"), raised.count("recovered")
    deadline = clock(plan.deadline, plan.starts_at, zone)
    ends = f"the queue ends at {finish_time(plan, zone)}"
    if dangers > recoveries:
        if not blocked and not plan.unknown and plan.finish_p95_seconds <= _SAFE * plan.seconds_left:
            rest = ends if plan.lanes else "the queue is empty"
            return "recovered", dangers, f"The {deadline} deadline is safe again: {rest}."
    elif dangers < MOST_EPISODES:
        danger = f"The {deadline} deadline is in danger"
        if plan.finish_p95_seconds > plan.seconds_left and not plan.stuck:
            late = plan.finish_seconds - plan.seconds_left
            by = f", likely {roughly(late)} late" if late > 0 else ""
            return "danger", dangers + 1, f"{danger}{by}: {ends}. Cause: {plan.cause}."
        if blocked:
            return "danger", dangers + 1, f"{danger}: {' '.join(plan.warnings[:3])}"
    return None
