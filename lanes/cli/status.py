"""`lanes status`"""

from datetime import tzinfo
from typing import TYPE_CHECKING

from lanes.cli.database import with_database
from lanes.cli.options import AsJson, ConfigPath
from lanes.cli.terminal import counted, local_time, plain, print_json, print_table
from lanes.model.config import load_config
from lanes.model.job import STATES

if TYPE_CHECKING:
    from lanes.store.status import Counts, Status

_BLOCKED_SHOWN = 5


def status(as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Count jobs by lane and task, and list live nodes and pauses."""
    from lanes.store.status import read_status

    settings = load_config(config)
    found = with_database(settings, lambda connection: read_status(connection, settings.lanes))
    if as_json:
        print_json(found)
        return
    print_table([["", *STATES, ""], *_rows(found)], right=range(1, len(STATES) + 1))
    print()
    for line in _remarks(found, settings.window.timezone):
        print(plain(line))


def _rows(found: "Status") -> list[list[str]]:
    def row(name: str, counts: "Counts", paused: bool = False) -> list[str]:
        return [name, *(f"{counts.jobs[state]:,}" for state in STATES), "paused" if paused else ""]

    def task_rows(lane: str | None) -> list[list[str]]:
        return [
            row(f"  {name}", task, task.paused) for name, task in found.tasks.items() if task.lane == lane
        ]

    rows = []
    for name, lane in found.lanes.items():
        rows += [row(name, lane, lane.paused), *task_rows(name)]
    if unplaced := task_rows(None):
        rows += [["(no lane yet)", *[""] * (len(STATES) + 1)], *unplaced]
    return [*rows, row("total", found)]


def _remarks(found: "Status", zone: tzinfo) -> list[str]:
    lines = [
        f"Node {node.name} (pid {node.pid} on {node.host}): {node.running:,} running, "
        f"up since {local_time(node.started_at, zone)}."
        for node in found.nodes
    ] or ["No node is live. Start one with `lanes run`."]
    if found.next_due:
        lines.append(
            f"Delayed: {counted(found.delayed, 'waiting job')}, the next due at {local_time(found.next_due, zone)}."
        )
    if found.joins:
        lines.append(f"Waiting for parts: {counted(found.joins, 'join')}.")
    lines += [join.describe() for join in found.blocked[:_BLOCKED_SHOWN]]
    if (rest := len(found.blocked) - _BLOCKED_SHOWN) > 0:
        lines.append(f"{rest:,} more are blocked. `lanes status --json` lists them.")
    lines += [
        f"Schedule {name} holds its tick of {local_time(tick, zone)} until the queue has drained."
        for name, tick in found.held_ticks.items()
    ]
    lines += [f"Paused: {pause['kind']} {pause['name']}." for pause in found.pauses]
    lines += [
        f"No live node knows the task {task}: {counted(count, 'job')} waiting."
        for task, count in found.unknown_tasks.items()
    ]
    lines += [
        f"To list the {state} jobs: `lanes jobs --state {state}`."
        for state in STATES
        if state in ("failed", "uncertain") and found.jobs[state]
    ]
    return lines
