"""Enqueues the parts and the join of a `Split`."""

from datetime import date

import msgspec

from lanes.model.errors import InvalidResult
from lanes.model.job import Enqueued, Job
from lanes.model.packed import PackedSplit
from lanes.model.window import Window
from lanes.store.enqueue import enqueue_batch
from lanes.store.types import Connection
from lanes.store.writes.pinned import keep_in_backfill

_decode = msgspec.json.Decoder(list[Job]).decode
_FAULTS = {
    "circle": "would wait for itself: it, or the job that split, is among its parts. Give each its own key.",
    "begun": "has already run, and would never see these parts. Put what differs into its key.",
}


async def enqueue_split(
    connection: Connection,
    window: Window,
    split: PackedSplit,
    parent: int,
    night: date,
    wave: int,
    route: str,
) -> None:
    """The jobs carry on their parent's work, so they take its priority and urgency unless they have their own."""
    ((priority, urgent, now),) = await connection.fetch(
        """select coalesce(max(priority), 0), coalesce(bool_or(urgent), false), statement_timestamp()
           from lanes.jobs where id = $1""",
        parent,
    )

    async def enqueue(chunk: bytes) -> list[Enqueued]:
        jobs = [
            msgspec.structs.replace(
                job.in_night(window, now, night),
                wave=wave,
                route=job.route or route,
                priority=priority if job.priority is None else job.priority,
                urgent=urgent if job.urgent is None else job.urgent,
            )
            for job in _decode(chunk)
        ]
        answers = await enqueue_batch(connection, jobs, report_new=True)
        for answer in answers:
            if answer.outcome == "conflict":
                raise InvalidResult(f"In its split, {answer.describe_conflict()}")
        await keep_in_backfill(connection, [(job, route) for job in jobs if route and job.route != route])
        return answers

    parts = [answer.id for chunk in split.parts for answer in await enqueue(chunk)]
    (join,) = await enqueue(split.then)
    await connection.execute("select lanes.firm_up_jobs($1)", [parent, join.id])
    fault = await connection.fetchval(
        "select lanes.record_split($1, $2, $3, $4, $5)",
        *(parent, join.id, parts, split.allow_failed, join.outcome != "duplicate"),
    )
    if fault:
        raise InvalidResult(f"The split's join, {join.task} {join.key!r}, {_FAULTS[fault]}")
