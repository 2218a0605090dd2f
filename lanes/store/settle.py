"""Ending attempts, through the fence in `lanes.settle` or `lanes.finish`."""

from collections.abc import Collection, Sequence
from datetime import date
from time import monotonic
from typing import Any, Protocol, TypeVar

import msgspec

from lanes.model.outcome import Outcome
from lanes.model.task import AnyTask
from lanes.store.types import Connection

# The element type of each array that the function takes. None marks free text.
_SETTLE_ARRAYS = (
    *("int8", "int8", "int4", "int4", "text", "text", "bool", "float8", None, None, None, "float8"),
    *("real", "real", "real", "real", "real", "real", "int8", "int2", "date"),
)
_FINISH_ARRAYS = (
    "int8",
    "int8",
    "text",
    None,
    "float8",
    "real",
    "real",
    "real",
    "real",
    "real",
    "int8",
    "int2",
)


def _parameters(kinds: Sequence[str | None], first: int) -> str:
    return ", ".join(f"${n}::text::{kind}[]" if kind else f"${n}" for n, kind in enumerate(kinds, first))


_SETTLE = f"""select lanes.settle($1, {_parameters(_SETTLE_ARRAYS, 2)})
              from lanes.firm_up({_parameters(_SETTLE_ARRAYS[:2], 2)})"""
_FINISH = f"select lanes.finish($1, $2, {_parameters(_FINISH_ARRAYS, 3)})"

_encode = msgspec.json.Encoder().encode


class Attempt(Protocol):
    """One that has ended. Moments are on the monotonic clock."""

    id: int
    claim: int
    reserved: bool
    generation: int
    attempt: int
    night: date
    due_at: float
    started_at: float
    worker: int | None
    outcome: Outcome
    write_seconds: float

    @property
    def task(self) -> AnyTask: ...

    @property
    def verdict(self) -> tuple[str, bool, float | None]:
        """The job's next state, whether the attempt is charged, and the delay."""


A = TypeVar("A", bound=Attempt)


async def end_attempts(connection: Connection, node: str, attempts: Sequence[A], overhead: float) -> list[A]:
    """Returns those whose claims were gone. `overhead` is added to the write time of each.

    Reserved ones take several statements, and so need a transaction.
    """
    done: list[A] = []
    others: list[A] = []
    for attempt in attempts:
        (done if attempt.reserved and attempt.outcome.kind == "done" else others).append(attempt)
    if done:
        tokens = {attempt.claim for attempt in attempts}
        others += [done[place - 1] for place in await _finish(connection, node, tokens, done, overhead)]
    if not others:
        return []
    now = monotonic()
    refused = await _settle(connection, node, [_settlement(attempt, now, overhead) for attempt in others])
    return [others[place - 1] for place in refused]


async def give_back(connection: Connection, claims: Collection[tuple[int, int]]) -> None:
    """Returns claimed jobs that were never started."""
    await _settle(connection, "", [(*claim, 0, 0, "waiting", None, False, *[None] * 14) for claim in claims])


async def was_recorded(connection: Connection, claims: Collection[tuple[int, int]]) -> set[tuple[int, int]]:
    """Those that their own node has settled, as it finds after a commit whose answer was lost."""
    rows = await connection.fetch(
        """
        select job_id, claim from unnest($1::bigint[], $2::bigint[]) given (job_id, claim)
        join lanes.attempts using (job_id, claim) where outcome not in ('lost', 'cancelled')
        """,
        *zip(*claims, strict=True),
    )
    return {(job_id, token) for job_id, token in rows}


async def _finish(
    connection: Connection, node: str, tokens: set[int], done: Sequence[Attempt], overhead: float
) -> list[int]:
    """Returns the places, from 1, of those that must go through `_settle`."""
    now, outcomes = monotonic(), [attempt.outcome for attempt in done]
    columns: list[Sequence[Any]] = [
        [attempt.id for attempt in done],
        [attempt.claim for attempt in done],
        [attempt.task.name for attempt in done],
        [outcome.result for outcome in outcomes],
        [now - attempt.started_at for attempt in done],
        [attempt.started_at - attempt.due_at for attempt in done],
        [outcome.elapsed for outcome in outcomes],
        [outcome.compute for outcome in outcomes],
        [outcome.stalled for outcome in outcomes],
        [overhead + attempt.write_seconds for attempt in done],
        [outcome.peak_memory for outcome in outcomes],
        [attempt.worker for attempt in done],
    ]
    places: list[int] = await connection.fetchval(
        _FINISH, node, tokens, *map(_array, _FINISH_ARRAYS, columns)
    )
    return places


async def _settle(connection: Connection, node: str, rows: Sequence[tuple[Any, ...]]) -> list[int]:
    """Returns the places, from 1, of the rows that were refused."""
    columns = zip(*rows, strict=True)
    places: list[int] = await connection.fetchval(_SETTLE, node, *map(_array, _SETTLE_ARRAYS, columns))
    return places


def _settlement(attempt: Attempt, now: float, overhead: float) -> tuple[Any, ...]:
    """One value for each array of `lanes.settle`."""
    outcome = attempt.outcome
    state, charged, delay = attempt.verdict
    kind = None if outcome.kind == "unstarted" else outcome.kind
    started = attempt.started_at or now
    return (
        attempt.id, attempt.claim, attempt.generation, attempt.attempt, state, kind, charged, delay,
        outcome.result, outcome.error, outcome.traceback, now - started, started - attempt.due_at,
        outcome.elapsed, outcome.compute, outcome.wait, outcome.stalled, overhead + attempt.write_seconds,
        outcome.peak_memory, attempt.worker, None if state == "done" else attempt.night,
    )  # fmt: skip


def _array(kind: str | None, values: Sequence[Any]) -> object:
    """asyncpg asks each element whether it is a container, which takes ten times as long as a literal."""
    if values[0] is None and values.count(None) == len(values):
        return None
    return f"{{{_encode(values)[1:-1].decode()}}}" if kind else values
