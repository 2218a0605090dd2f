"""What would end the night sooner and what would not, found by simulating each change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lanes.model.units import format_bytes, format_seconds
from lanes.planning import what_if
from lanes.planning.arithmetic import ByHand
from lanes.planning.forecast import CRITICAL_PATH, FEWEST_NIGHTS, Forecast, busiest_lane, forecast
from lanes.planning.longest_chain import longest_chain
from lanes.planning.workload import Workload

# A change helps if it saves this much of the night, or the lesser share and betters the verdict.
_WORTH_IT, MORE_THAN_NOISE = 0.1, 0.02
_PARTS = 16
# A timeout below this many times the p95 cuts off replies that would have come.
_TIMEOUT_MARGIN = 2


@dataclass(frozen=True)
class Change:
    change: str
    # None if it cannot be done, which `change` then explains.
    saves_seconds: float | None
    helps: bool


def weigh_changes(
    workload: Workload, found: Forecast, bottleneck: str | None, goals: Sequence[float] = ()
) -> list[Change]:
    """The most helpful first. `goals` are the finishes at which the verdict changes."""
    if (lane := found.last_lane) is None:
        return []
    if any(batch.after for batch in workload.tonight):
        lane = busiest_lane(workload)
    before = forecast(workload, FEWEST_NIGHTS).finish.likely
    changes = []
    for label, changed in _candidates(workload, lane, found.finish.likely, bottleneck):
        if changed is None or not what_if.is_possible(changed):
            changes.append(Change(f"{label} (no memory for it)", None, False))
        else:
            saved = before - forecast(changed, FEWEST_NIGHTS).finish.likely
            decisive = any(before - saved <= goal < before for goal in goals)
            changes.append(
                Change(label, saved, saved > (MORE_THAN_NOISE if decisive else _WORTH_IT) * before)
            )
    return sorted(changes, key=lambda change: -(change.saves_seconds or 0) * change.helps)


def _candidates(
    workload: Workload, name: str, finish: float, bottleneck: str | None
) -> Iterator[tuple[str, Workload | None]]:
    budget = next(budget for budget in workload.budgets if name in budget.lanes)
    lane, cpus, memory = budget.lanes[name], budget.cpu.available, int(budget.memory.available)
    jobs = [batch for batch in workload.tonight if workload.tasks[batch.task].lane == name]
    if lane.config.kind == "async":
        yield f"slots = {2 * lane.workers} in {name}", what_if.with_workers(workload, name, 2 * lane.workers)
    else:
        more = lane.workers + 1
        yield f"workers = {more} in {name}", what_if.with_workers(workload, name, more)
        if lane.max_workers == lane.config.workers:
            yield f"max_workers = {more} in {name}", what_if.with_lending(workload, name, more)
    for partner in sorted({partner for batch in jobs for partner in workload.permit_seconds(batch)}):
        requests = 2 * workload.config.partners[partner].concurrency
        wider = what_if.with_concurrency(workload, partner, requests)
        label = f"{requests} requests at a time to {partner}"
        if lane.config.kind == "async" and lane.workers < requests:
            wider, label = what_if.with_workers(wider, name, requests), f"{label}, with as many slots"
        yield label, wider
    chain = longest_chain(workload) if bottleneck == CRITICAL_PATH else [(batch, 1) for batch in jobs]
    longest, in_a_row = max(chain, key=lambda step: step[0].busy * step[1])
    if longest.busy * in_a_row > finish / 10 and not longest.node:
        label = f"splitting the {format_seconds(longest.busy)} job{'s' * (in_a_row > 1)} of {longest.task}"
        yield label, what_if.with_split(workload, longest, _PARTS)
    if bottleneck == "writes":
        sessions = 2 * workload.config.database.write_sessions
        label = f"write_sessions = {sessions}, if the database keeps up"
        yield label, what_if.with_write_sessions(workload, sessions)
    if bottleneck == "memory":
        yield f"{format_bytes(2 * memory)} of memory", what_if.with_machine(workload, memory=2 * memory)
    label = f"{2 * cpus:g} vCPU and {format_bytes(2 * memory)}, with workers to match"
    yield label, what_if.with_scaled_lanes(workload, 2 * cpus, 2 * memory)


def timeout_warnings(workload: Workload, sums: ByHand, planned_seconds: float) -> list[str]:
    warnings = []
    for name, hanging in sums.partners_hanging.items():
        timeout, p95 = workload.config.partners[name].timeout, workload.reply_p95.get(name, 0.0)
        subject = f"Partner {name}'s timeout of {format_seconds(timeout)}"
        if timeout < _TIMEOUT_MARGIN * p95:
            warnings.append(
                f"{subject} is too close to its p95 of {format_seconds(p95)}, so good replies will be cut off. "
                f"Set it to {format_seconds(3 * p95)} or more."
            )
        elif hanging > planned_seconds > sums.partners[name] and timeout > 2 * _TIMEOUT_MARGIN * p95:
            enough = max(3 * p95, timeout * planned_seconds / hanging)
            warnings.append(
                f"{subject} could use up the window: if replies crawl, one pass takes {format_seconds(hanging)}. "
                f"Set it to {format_seconds(enough)}."
            )
    return warnings
