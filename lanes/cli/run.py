"""`lanes run`"""

from typing import TYPE_CHECKING, Annotated

import typer

from lanes.cli.options import AsJson, ConfigPath
from lanes.cli.terminal import counted, plain, print_json
from lanes.model.app_loading import load_app
from lanes.model.config import load_config

if TYPE_CHECKING:
    from lanes.runtime.drain import Summary
    from lanes.store.leftovers import Leftover

_REASONS = {
    "paused": "paused. `lanes resume` releases them",
    "unknown": "waiting for a node that knows this task",
    "elsewhere": "left to other nodes",
    "untaken": "that no live node can take. `lanes status` says why",
    "partner": "held for a partner that is down",
    "later": "not due yet",
    "parts": "waiting for parts",
    "blocked": "blocked by a part that ended badly",
}


def run(
    drain: Annotated[
        bool, typer.Option("--drain", help="End when nothing that this node can run is left.")
    ] = False,
    node: Annotated[
        str | None, typer.Option(help="This node's name. Else [node] name, else the host's.")
    ] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Run jobs until stopped."""
    from lanes.runtime.launch import exit_soon, run_node
    from lanes.runtime.mode import Mode

    loaded = load_config(config)
    dashboard = None
    if loaded.web.listen:
        from lanes.web.server import serving_beside_node

        dashboard = serving_beside_node
    summary = run_node(loaded, load_app(loaded), Mode(drain), node, dashboard)
    if as_json:
        print_json({**vars(summary), "left": [leftover._asdict() for leftover in summary.left]})
    elif drain:
        print_summary(summary)
    exit_soon(int(drain and summary.fell_short))


def print_summary(summary: "Summary") -> None:
    ending = "Drained" if summary.drained else "Stopped before the queue was drained"
    print(f"{ending}: {summary.done:,} done, {summary.failed:,} failed, {summary.uncertain:,} uncertain.")
    for state, jobs in (("failed", summary.failed), ("uncertain", summary.uncertain)):
        if jobs:
            print(f"  `lanes jobs --state {state}` lists the {state} ones.")
    print_leftovers(summary.left)


def print_leftovers(left: list["Leftover"]) -> None:
    for leftover in left:
        print(f"  {plain(leftover.task)}: {counted(leftover.jobs, 'job')} {_REASONS[leftover.reason]}.")
        if leftover.cause:
            print(f"    {plain(leftover.cause)}")
