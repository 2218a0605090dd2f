"""Enqueues the parts and the join of a `Split`."""

import msgspec

from lanes.db.types import Connection
from lanes.model.errors import InvalidResult
from lanes.model.job import Enqueued, Job
from lanes.model.packed import PackedSplit
from lanes.model.window import Window
from lanes.queue.enqueue import enqueue_batch
from lanes.writes.follow_ups import Parent, descended

_decode = msgspec.json.Decoder(list[Job]).decode
_FAULTS = {
    "circle": "would wait for itself: it, or the job that split, is among its parts. Give each its own key.",
    "begun": "has already run, and would never see these parts. Put what differs into its key.",
}


async def enqueue_split(connection: Connection, window: Window, split: PackedSplit, parent: Parent) -> None:
    """The jobs carry on their parent's work, so they take its priority and urgency unless they have their own."""
    ((priority, urgent, now),) = await connection.fetch(
        """select coalesce(max(priority), 0), coalesce(bool_or(urgent), false), statement_timestamp()
           from lanes.operations where id = $1""",
        parent.id,
    )

    async def enqueue(chunk: bytes) -> list[Enqueued]:
        jobs = [
            msgspec.structs.replace(
                descended(job, parent, window, now),
                priority=priority if job.priority is None else job.priority,
                urgent=urgent if job.urgent is None else job.urgent,
            )
            for job in _decode(chunk)
        ]
        answers = await enqueue_batch(connection, jobs, report_new=True)
        for answer in answers:
            if answer.outcome == "conflict":
                raise InvalidResult(f"In its split, {answer.describe_conflict()}")
        return answers

    parts = [answer.id for chunk in split.parts for answer in await enqueue(chunk)]
    (join,) = await enqueue(split.then)
    fault = await connection.fetchval(
        "select lanes.record_split($1, $2, $3, $4, $5)",
        *(parent.id, join.id, parts, split.allow_failed, join.outcome != "duplicate"),
    )
    if fault:
        raise InvalidResult(f"The split's join, {join.task} {join.key!r}, {_FAULTS[fault]}")
