"""Enqueues the jobs that tasks return."""

from collections.abc import Iterable
from datetime import UTC, date, datetime

import msgspec

from lanes.model.errors import InvalidResult
from lanes.model.job import Job
from lanes.model.packed import PackedJobs
from lanes.model.packing import CHUNK_JOBS
from lanes.model.row_packing import CHUNK_BYTES
from lanes.model.window import Window
from lanes.store.enqueue import enqueue_batch
from lanes.store.types import Connection
from lanes.store.writes.pinned import keep_in_backfill

_decode = msgspec.json.Decoder(list[Job]).decode
_UNREAD = datetime.min.replace(tzinfo=UTC)


async def enqueue_follow_ups(
    connection: Connection, window: Window, chunks: Iterable[tuple[PackedJobs, date, int, str]]
) -> None:
    """Each chunk comes with its parent's night, wave and route."""
    now = _UNREAD
    jobs: list[Job] = []
    pinned: list[tuple[Job, str]] = []
    size = 0
    for chunk, night, wave, route in chunks:
        for job in _decode(chunk.jobs):
            if now is _UNREAD and (job.delay or not night):
                now = await connection.fetchval("select statement_timestamp()")
            dated = job.in_night(window, now, night)
            jobs.append(msgspec.structs.replace(dated, wave=wave, route=job.route or route))
            if job.route and route:
                pinned.append((dated, route))
        size += chunk.weight
        if len(jobs) >= CHUNK_JOBS or size >= CHUNK_BYTES:
            await _enqueue(connection, jobs)
            jobs, size = [], 0
    if jobs:
        await _enqueue(connection, jobs)
    await keep_in_backfill(connection, pinned)


async def _enqueue(connection: Connection, jobs: list[Job]) -> None:
    for known in await enqueue_batch(connection, jobs):
        if known.outcome == "conflict":
            raise InvalidResult(f"Follow-up job {known.describe_conflict()}")
