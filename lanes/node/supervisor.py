"""One node's life: join the queue, run the lanes, stop in good order."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from time import monotonic

import anyio

from lanes.config.file import Config
from lanes.db import notices, schema
from lanes.db.connect import close_connection
from lanes.db.link import Database
from lanes.db.types import DirectConnection
from lanes.execution.budget.allocator import Allocator
from lanes.execution.code_version import watch_code
from lanes.execution.crew import Crew
from lanes.execution.learning import Learner
from lanes.host import sources
from lanes.host.cgroups import Cgroups
from lanes.host.flag import Flag
from lanes.host.guardian import Guardian
from lanes.host.process_state import allow_more_descriptors
from lanes.host.systemd import Notifier
from lanes.model.app import App
from lanes.model.errors import DatabaseUnavailable, LanesError
from lanes.model.units import format_seconds
from lanes.node import joining
from lanes.node.chores import keep_up
from lanes.node.drain import Summary, wait_until_drained
from lanes.node.heartbeat import Heartbeat
from lanes.node.listener import keep_listening
from lanes.node.load import LoadMeter
from lanes.node.loop_watch import LoopWatch
from lanes.node.maintenance.forecaster import Forecaster
from lanes.node.maintenance.timekeeper import Timekeeper
from lanes.node.mode import Mode
from lanes.node.node import Node
from lanes.node.publishing import Publisher
from lanes.node.reloading import keep_reloading
from lanes.node.service_status import keep_systemd_informed, wait_for_database
from lanes.node.upkeep import Upkeep
from lanes.node.writer import Writer
from lanes.partners import permit_table
from lanes.partners.headers import read_headers
from lanes.partners.registry import Partners
from lanes.partners.sharing import Sharing
from lanes.planning.host_resources import read_host_resources
from lanes.queue import nodes
from lanes.queue.work_left import ended_badly_since

log = logging.getLogger("lanes.node")

# After the grace period, how long stopped jobs and the last commits may take. A second signal cuts it.
_LAST_COMMITS_SECONDS = 10.0
_HURRIED_SECONDS = 1.0
# What systemd is asked to allow beyond the grace period.
_LEAVING_SECONDS = 30.0


class Supervisor:
    """Make it inside the event loop that runs it."""

    def __init__(self, config: Config, app: App, mode: Mode, name: str | None = None) -> None:
        self.config = config
        self.app = app.for_tags(config.node.tags)
        self.name = name or config.node.name
        self.started = asyncio.Event()
        self._mode = mode
        self.reload_asked = Flag()
        self._notifier = Notifier()
        self._summary = Summary()
        self._stop_asked = asyncio.Event()
        self._hurried_at: float | None = None
        self._replaced = False
        # It has stopped in order to be started again.
        self.restarting = False
        self._starting = anyio.CancelScope()

    def stop(self) -> None:
        """The first call gives running jobs the grace period. The second ends them now."""
        if self._stop_asked.is_set() and not self.restarting:
            self._hurried_at = self._hurried_at or monotonic()
        self.restarting = False
        self._stop_asked.set()
        self._starting.cancel()
        if self.started.is_set():
            self.crew.stop_starting()

    async def run(self) -> Summary:
        async with AsyncExitStack() as resources:
            with self._starting:
                await self._start(resources)
            if self.started.is_set():
                await self._serve()
        if self._replaced:
            raise LanesError(f"Another node took the name {self.name} while this one was out of contact.")
        return self._summary

    async def _start(self, resources: AsyncExitStack) -> None:
        config = self.config
        # A missing secret is refused before the embedded database is started, or the node has joined.
        config.alerts.webhook_url(config.folder)
        for partner in config.partners.values():
            read_headers(partner)
        database = Database(config)
        resources.push_async_callback(database.close)
        self._sharing = Sharing(database, self.app)
        partners = Partners(config.partners, lambda: self.crew.wake(), self._sharing.limits_for)
        resources.push_async_callback(partners.close)
        allow_more_descriptors()
        cgroups = Cgroups.take_over()
        connection = await wait_for_database(self._notifier, database)
        try:
            await schema.require_current(connection)
            await notices.require_own_session(connection, database.url)
            lock = resources.enter_context(await joining.lock_name(connection, self.name))
            guardian = resources.enter_context(closing(Guardian(lock.fileno())))
            learner = Learner()
            await learner.exchange(connection)
            host_resources = await read_host_resources(connection, config)
            host_resources.budget(config, self.app, learner.footprints)  # refuses before the node has joined
            self._since = await nodes.clock(connection)
            node_id = await joining.join(connection, self.name, config.node, self.app)
        finally:
            await close_connection(connection)
        writer = Writer(config, database, self.name)
        self.node = Node(
            node_id,
            self.name,
            self._mode,
            config,
            self.app,
            database,
            database.link("marks"),
            writer,
            learner,
            partners,
        )
        resources.push_async_callback(self._leave)
        self.crew = Crew(self.node, guardian, Allocator(self.node, host_resources, cgroups))
        self._publisher = Publisher(self.node, self.crew)
        resources.push_async_callback(self._publisher.close)
        self._timekeeper = Timekeeper(self.node, self.crew)
        resources.push_async_callback(self._save_timings)
        self._heartbeat = Heartbeat(self.node, LoadMeter(self.crew).read, self.crew.recover, self._give_way)
        self._heartbeat.start()
        resources.callback(self._heartbeat.stop)
        resources.push_async_callback(self.crew.close)
        os.environ["LANES_CONFIG"] = str(config.path)  # so that tasks reach this queue with lanes.connect()
        await self._timekeeper.save()
        await self.crew.start()
        log.info(
            "Node %s is running: %s. The app's version is %s.",
            self.name,
            self.crew.describe(),
            sources.version(),
        )
        if cgroups:
            log.info("Limits are enforced by the cgroups in %s.", cgroups.path)
        self.started.set()

    async def _serve(self) -> None:
        self._upkeep = Upkeep(self.node, self._heartbeat)
        node, crew = self.node, self.crew
        duties: dict[str, Callable[[], Awaitable[object]]] = {
            "Watching the event loop": LoopWatch(self.config.node.lease).serve,
            "Informing systemd": partial(keep_systemd_informed, self._notifier, node, crew, self._heartbeat),
            "Reloading": partial(keep_reloading, self.reload_asked, node, crew),
            "Watching the code": partial(watch_code, self.config, self._may_restart, self._restart),
            "Watching the connections": node.database.watch,
            "Listening": partial(keep_listening, node.database, self._hear),
            "Committing": node.writer.serve,
            "Sharing partners' limits": partial(self._sharing.serve, node.id),
            "Running the lanes": crew.serve,
            "Upkeep": self._upkeep.serve,
            "Saving timings": self._timekeeper.serve,
            "Publishing for the dashboard": self._publisher.serve,
        }
        if self._mode.serves_the_night:
            duties["Forecasting"] = Forecaster(node, self._timekeeper).serve
        if self._mode.drain:
            duties["Waiting for the queue to drain"] = self._stop_when_drained
        async with anyio.create_task_group() as running:
            for name, duty in duties.items():
                running.start_soon(keep_up, name, duty)
            await self._stop_asked.wait()
            await self._wind_down()
            running.cancel_scope.cancel()

    def _hear(self, notice: str) -> None:
        kind, _, name = notice.partition(":")
        if kind in (notices.PLAIN, notices.READY, notices.URGENT):
            self.crew.hear_of(name, kind)
        elif kind == notices.PARTNER:
            self._sharing.hear(name)
        elif notice == notices.DELAYED:
            self._upkeep.delayed.set()
        elif notice == notices.REVOKED:
            self.crew.doubt()
        elif notice == notices.RESCAN:
            self.crew.rescan()

    async def _stop_when_drained(self) -> None:
        self._summary.left = await wait_until_drained(self.node, self.crew)
        self._summary.drained = True
        self._stop_asked.set()

    def _may_restart(self) -> bool:
        """Not while that would cut off a long job, or one that must not run again."""
        lanes, node = self.crew.lanes, self.node
        if node.stopping or node.mode != Mode():
            return False
        at_most_once = any(run.task.rules.at_most_once for lane in lanes for run in lane.held)
        return not at_most_once and all(lane.longest_running() <= node.config.node.grace for lane in lanes)

    def _restart(self) -> None:
        self.stop()
        self.restarting = True

    def _give_way(self) -> None:
        self._replaced = True
        self.stop()
        self.stop()

    async def _wind_down(self) -> None:
        crew, grace = self.crew, self.node.config.node.grace
        if not self.restarting:
            self._notifier.send(STOPPING=1, EXTEND_TIMEOUT_USEC=round((grace + _LEAVING_SECONDS) * 1e6))
        crew.stop_starting()
        if crew.unfinished:
            log.info(
                "Stopping. %d running jobs have %s to finish; a second signal ends them now.",
                crew.unfinished,
                format_seconds(grace),
            )
        await self._wait(lambda: not crew.held, grace, when_hurried=0)
        crew.interrupt_all("Its node was stopped.")
        last_commits = min(_LAST_COMMITS_SECONDS, self.config.node.lease)
        await self._wait(lambda: not crew.held, last_commits, when_hurried=_HURRIED_SECONDS)

    async def _wait(self, condition: Callable[[], bool], seconds: float, when_hurried: float) -> None:
        deadline = monotonic() + seconds
        while not condition() and monotonic() < min(deadline, (self._hurried_at or deadline) + when_hurried):
            await asyncio.sleep(0.005)

    async def _save_timings(self) -> None:
        with anyio.move_on_after(_HURRIED_SECONDS):
            await self._timekeeper.save()

    async def _leave(self) -> None:
        states = self.node.writer.states
        self._summary.done, self._summary.failed = states["done"], states["failed"]
        self._summary.uncertain = states["uncertain"]
        with anyio.move_on_after(_HURRIED_SECONDS if self._hurried_at else 3), suppress(DatabaseUnavailable):
            await self.node.database.link("stop").call(self._sign_off)
            log.info("Node %s has stopped.", self.name)
            return
        log.warning("Stopped without reaching the database. What this node held goes back after the lease.")

    async def _sign_off(self, connection: DirectConnection) -> None:
        await self.node.learner.exchange(connection)
        await permit_table.give_up(connection, self.node.id)
        await nodes.retire(
            connection, self.node.id, f"Node {self.name} stopped before it could record this job."
        )
        if self._mode.drain:
            # Also those that a dead node left failed or uncertain.
            ended = await ended_badly_since(connection, self._since)
            self._summary.failed, self._summary.uncertain = ended.get("failed", 0), ended.get("uncertain", 0)
