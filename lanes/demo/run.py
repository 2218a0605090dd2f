"""Runs the demo from start to end."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from lanes.db import schema
from lanes.db.connect import connected
from lanes.db.types import Connection
from lanes.demo import environment, queries
from lanes.demo.dashboard import showing
from lanes.demo.documents import pages_a_second
from lanes.demo.interrupts import deferred_interrupts
from lanes.demo.night import Night, scaled_night
from lanes.demo.progress import lane_progress
from lanes.demo.results import Findings, read_findings
from lanes.demo.tasks import app
from lanes.queue.enqueue import enqueue_batch
from lanes.testing.partner import FakePartner

_REFRESH_SECONDS = 0.2


def run_demo(seconds: float, stream: TextIO, dashboard: bool) -> Findings:
    """Tells of its progress on `stream`."""
    print("Measuring this machine, and starting a throw-away PostgreSQL.", file=stream, flush=True)
    night = scaled_night(seconds, pages_a_second(min(seconds / 30, 1)), len(os.sched_getaffinity(0)))
    with (
        deferred_interrupts() as check_interrupt,
        environment.throwaway_database() as (folder, url),
        environment.unreliable_partner(night.partner_seconds) as partner,
    ):
        check_interrupt()

        async def play() -> Findings:
            await _set_up(night, url, stream)
            config = environment.write_config(folder, url, partner.url, seconds)
            async with showing(config, stream, check_interrupt, dashboard) as leave_report:
                findings = await _play(night, url, config, partner, stream, check_interrupt)
                return replace(findings, report=await leave_report())

        return asyncio.run(play())


async def _set_up(night: Night, url: str, stream: TextIO) -> None:
    async with connected(url, "demo") as connection:
        await schema.migrate(connection)
        await queries.create_tables(connection)
        await enqueue_batch(connection, night.jobs)
    pages = night.giant.arguments["pages"]
    print(f"Enqueued {len(night.jobs):,} jobs. The last is a giant of {pages:,} pages.", file=stream)


async def _play(
    night: Night,
    url: str,
    config: Path,
    partner: FakePartner,
    stream: TextIO,
    check_interrupt: Callable[[], None],
) -> Findings:
    async with connected(url, "demo") as connection:
        print(file=stream)
        with environment.draining_node(config) as node, lane_progress(stream) as show:
            while node.poll() is None:
                check_interrupt()
                show(await _by_lane(connection))
                await asyncio.sleep(_REFRESH_SECONDS)
            show(await _by_lane(connection))
        log = (config.parent / environment.NODE_LOG).read_text(encoding="utf-8", errors="replace")
        return await read_findings(connection, night, partner, node.returncode, log)


async def _by_lane(connection: Connection) -> dict[str, queries.Counts]:
    counts = await queries.counts(connection)
    return {task.lane: counts[name] for name, task in app.tasks.items()}
