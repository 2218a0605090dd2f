"""Sends jobs to `lanes.enqueue_batch`."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from lanes.model.job import Enqueued, Job
from lanes.store.types import Connection

STATEMENT = (
    "select place, id, outcome, state::text, finished_at from lanes.enqueue_batch({}::text::jsonb, {})"
)

_encode = msgspec.json.Encoder().encode


def batch_text(jobs: Sequence[Job]) -> str:
    return _encode(jobs).decode()


def read_answers(jobs: Sequence[Job], rows: Iterable[Sequence[Any]]) -> list[Enqueued]:
    return [
        Enqueued(job_id, jobs[place - 1].task, jobs[place - 1].key, outcome, state, finished_at)
        for place, job_id, outcome, state, finished_at in sorted(map(tuple, rows))
    ]


async def enqueue_batch(
    connection: Connection, jobs: Sequence[Job], report_new: bool = False
) -> list[Enqueued]:
    """Answers for each job whose key was taken, and with `report_new` for all."""
    rows = await connection.fetch(STATEMENT.format("$1", "$2"), batch_text(jobs), report_new)
    return read_answers(jobs, map(tuple, rows))
