"""`lanes nodes`"""

from typing import TYPE_CHECKING, Annotated

import typer

from lanes.cli.database import with_database
from lanes.cli.filters import require_utf8
from lanes.cli.options import AsJson, ConfigPath
from lanes.cli.terminal import counted, plain, print_json, print_table
from lanes.model.config import load_config
from lanes.model.errors import LanesError, suggest
from lanes.model.units import format_bytes, format_seconds

if TYPE_CHECKING:
    from lanes.store.members import Member
    from lanes.store.status import Status, Untaken
    from lanes.store.types import Connection

_LOOK_SECONDS = 0.25


def nodes(
    drain: Annotated[
        str | None, typer.Option(metavar="NAME", help="Let this node finish its jobs and take no more.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="With --drain, return when it holds no job.")] = False,
    resume: Annotated[str | None, typer.Option(metavar="NAME", help="Let it take jobs again.")] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """List the nodes with their capacity and load, or drain one for maintenance."""
    import asyncio

    from lanes.store.members import members, set_draining

    if drain is not None and resume is not None:
        raise LanesError("Give --drain or --resume, not both.")
    if wait and drain is None:
        raise LanesError("--wait waits for a node to drain. Add --drain NAME.")
    name = resume if drain is None else drain
    require_utf8([name or ""])

    async def act(connection: "Connection") -> list["Member"]:
        if name is not None and not await set_draining(connection, name, drain is not None):
            known = [node.name for node in await members(connection)]
            raise LanesError(f"There is no node named {name!r}. {suggest(name, known)}")
        while True:
            if wait:
                await asyncio.sleep(_LOOK_SECONDS)  # first, since a claim may have been in flight
            found = await members(connection)
            if not wait or not any(node.name == name and node.running for node in found):
                return found

    found = with_database(load_config(config), act)
    if as_json:
        print_json({"nodes": found})
    elif not found:
        print("No node is live. Start one with `lanes run`.")
    else:
        heading = [
            "node",
            "state",
            "running",
            "free cores",
            "free memory",
            "places",
            "tags",
            "version",
            "host",
        ]
        print_table([heading, *map(_row, found)], right=(2, 3, 4))
        for node in found:
            if node.draining:
                left = f"has {counted(node.running, 'job')} left and " if node.running else ""
                print(plain(f"{node.name} {left}takes no jobs until `lanes nodes --resume {node.name}`."))


def _row(node: "Member") -> list[str]:
    sizes = ["", "", ""]
    if (load := node.load) and node.state != "stopped":
        sizes = [
            f"{load.free_cpus:.1f} of {load.cpus:.1f}",
            f"{format_bytes(load.free_memory)} of {format_bytes(load.memory)}",
            ", ".join(f"{lane} {places}" for lane, places in load.places.items()),
        ]
    return [node.name, node.state, f"{node.running:,}", *sizes, ", ".join(node.tags), node.version, node.host]


def describe_backlog(found: "Status") -> str:
    locks = f" Waiting for a lock: {found.behind_locks:,}." if found.behind_locks else ""
    return f"Backlog: {counted(found.backlog, 'job')} due, the oldest for {format_seconds(found.backlog_age)}.{locks}"


def describe_untaken(untaken: "Untaken") -> str:
    task, node, tags = untaken.task, untaken.node, ", ".join(untaken.tags)
    waiting = f"{counted(untaken.jobs, 'job')} waiting"
    if node is None:
        return {
            "unknown": f"No live node knows the task {task}: {waiting}.",
            "tags": f"No live node has the tags that {task} needs ({tags}): {waiting}. Add them to [node] tags on one.",
            "drained": f"Every node that can run {task} is drained: {waiting}. See `lanes nodes`.",
        }[untaken.cause]
    why = {
        "absent": "is not live",
        "unknown": "does not know the task",
        "tags": f"lacks one of the tags {tags}",
        "drained": "is drained",
    }[untaken.cause]
    return (
        f"{task} has {waiting} for node {node}, which {why}. To send one elsewhere, enqueue it with replace."
    )
