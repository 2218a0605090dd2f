"""The plan for the live queue."""

import os
import platform
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from lanes.config.app_loading import load_app
from lanes.config.file import Config
from lanes.db.types import Connection
from lanes.model.app import App
from lanes.planning.footprints import Footprints
from lanes.planning.host_resources import HostResources, read_host_resources
from lanes.planning.live_workload import live_workload
from lanes.planning.node_setup import Declared, Setup
from lanes.planning.past_nights import past_jobs
from lanes.planning.plan import Frame, Plan
from lanes.planning.plan_process import plan_in_subprocess
from lanes.planning.queries.read_graph import unresolved
from lanes.planning.queries.read_snapshot import read_snapshot
from lanes.planning.snapshot import Queued, QueuedGraph, Snapshot
from lanes.planning.workload import Site, Workload


def describe_node(
    name: str, config: Config, app: App, host_resources: HostResources, footprints: Footprints
) -> Setup:
    profiles = footprints.profiles(app, config.lanes)
    site = Site(
        name,
        host_resources.machine,
        host_resources.database,
        config.node,
        config.lanes,
        frozenset(app.tasks),
        profiles,
    )
    found = re.search(r"model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text(errors="replace"))
    hardware = f"{os.cpu_count()} × {found[1].strip() if found else platform.machine()}"
    return Setup(site, hardware, {name: Declared.of(task) for name, task in app.tasks.items()})


async def read_live(
    connection: Connection, config: Config, expected: Collection[str] = ()
) -> tuple[Workload, Frame, Snapshot]:
    """With no live node, it imports the app and plans as if one were started on this machine.

    A task in `expected` that has no job waiting is given the jobs of its past nights.
    """
    snapshot, setups = await _read(connection, config, trend=True)
    known = {task for setup in setups for task in setup.tasks}
    missing = known.intersection(expected) - {row.task for row in snapshot.rows if not row.backfill}
    past = [row for task in sorted(missing) for row in past_jobs(task, snapshot.timings)]
    snapshot = replace(snapshot, queued=snapshot.queued + past)
    frame = Frame.at(config.window, snapshot.now)
    return live_workload(config, snapshot, setups, frame), frame, snapshot


async def read_alone(
    connection: Connection, config: Config, jobs: list[Queued], graph: QueuedGraph | None = None
) -> Workload:
    """These jobs, started now on nodes that have nothing else to do. A `graph` holds its own follow-ups."""
    snapshot = await read_snapshot(connection, config.window, queue=False)
    habits = [habit for habit in snapshot.habits if not graph or habit.kind in ("requests", "offload")]
    snapshot = replace(snapshot, queued=jobs, graph=graph, paused=[], habits=habits)
    frame = Frame.at(config.window, snapshot.now)._replace(start=snapshot.now)
    return live_workload(config, snapshot, await _setups(connection, config, snapshot), frame)


async def current_plan(connection: Connection, config: Config) -> Plan:
    """The simulation runs in a process of its own, so this may be awaited on a busy event loop."""
    return (await plan_in_subprocess(config, *await _read(connection, config))).plan


async def _read(connection: Connection, config: Config, trend: bool = False) -> tuple[Snapshot, list[Setup]]:
    snapshot = await read_snapshot(connection, config.window, trend)
    setups = await _setups(connection, config, snapshot)
    if not snapshot.setups and (tasks := [name for name, task in setups[0].tasks.items() if task.has_after]):
        deadline = Frame.at(config.window, snapshot.now).deadline
        snapshot = replace(snapshot, unresolved=await unresolved(connection, deadline, tasks))
    return snapshot, setups


async def _setups(connection: Connection, config: Config, snapshot: Snapshot) -> list[Setup]:
    if snapshot.setups:
        return [Setup.from_json(text) for text in snapshot.setups]
    footprints = Footprints()
    await footprints.exchange(connection)
    host_resources = await read_host_resources(connection, config)
    app = load_app(config).for_tags(config.node.tags)
    return [describe_node(config.node.name, config, app, host_resources, footprints)]
