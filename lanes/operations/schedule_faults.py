"""Finds the schedules whose next job would fail, or wait for ever, because of an `after=`."""

from collections.abc import Mapping
from datetime import datetime

from lanes.config.file import Config
from lanes.config.schedules import TickJobs, tick_jobs
from lanes.db.types import Connection
from lanes.model.errors import InvalidJob
from lanes.model.graph import FlatGraph, Graph, describe_cycle, find_cycle
from lanes.model.task import AnyTask
from lanes.policy.ticks import ticks_after
from lanes.queue import nodes
from lanes.queue.declared import expand
from lanes.queue.enqueue_graph import dating


async def find_schedule_faults(
    connection: Connection, config: Config, tasks: Mapping[str, AnyTask]
) -> dict[str, str]:
    """The cause for each such schedule."""
    now, faults = await nodes.clock(connection), {}
    makers = tick_jobs(config.schedules, tasks, config.window)
    by_tick = {maker.schedule.task: maker.schedule.name for maker in makers if not maker.has_own_key}
    for maker in makers:
        tick = next(ticks_after(maker.schedule, now), None)
        if tick and tasks[maker.schedule.task].after:
            try:
                _check(await _graph_of(connection, config, maker, tick), tasks, by_tick)
            except InvalidJob as error:
                faults[maker.schedule.name] = str(error)
    return faults


async def _graph_of(connection: Connection, config: Config, maker: TickJobs, tick: datetime) -> FlatGraph:
    graph = Graph(dating(config.window, tick))
    graph.add([maker.job(tick)])
    await expand(connection.fetch, graph, existing=[0])
    return graph.flat()


def _check(graph: FlatGraph, tasks: Mapping[str, AnyTask], by_tick: Mapping[str, str]) -> None:
    if cycle := find_cycle(graph.named_edges()):
        raise InvalidJob(describe_cycle(cycle))
    for job in graph.jobs:
        if job.task not in tasks:
            raise InvalidJob(f"after= gives a job of {job.task}, which is not a task of this app.")
    for ref in graph.refs:
        if ref.task in by_tick:
            raise InvalidJob(
                f"after= waits for {ref.task} {ref.key!r}, but the schedule {by_tick[ref.task]} gives its jobs keys "
                f"of its own. Give {ref.task} one schedule, and a key that tells its ticks apart."
            )
