"""Splitting a job into parts, and what a job can read of those that it waited for."""

import reprlib
from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from lanes.model.errors import Fail, InvalidResult
from lanes.model.job import Job, State
from lanes.model.json_text import from_jsonb

JOINED_RESULT_BYTES = 64 * 2**20
_WITHHELD = {
    "pruned": "was pruned before this job could read it. Enqueue that job with replace, then retry this one.",
    "too-large": f"is withheld, because the upstream jobs' results are over {JOINED_RESULT_BYTES // 2**20} MiB "
    "together. Let them write to a table, and read that.",
}


class Split:
    """Returned by a task. The parts run in parallel, and `then` runs once, when all are done."""

    __slots__ = ("allow_failed", "parts", "then")

    def __init__(self, parts: Iterable[Job], then: Job, *, allow_failed: bool = False) -> None:
        if not isinstance(parts, Iterable):
            raise InvalidResult(f"Split takes a list of jobs as its parts, not {reprlib.repr(parts)}.")
        self.parts = list(parts)
        self.then = then
        self.allow_failed = bool(allow_failed)
        for job in (*self.parts, then):
            if not isinstance(job, Job):
                raise InvalidResult(
                    f"Split takes jobs, not {reprlib.repr(job)}. Make each with task.job(...)."
                )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Split):
            return NotImplemented
        return all(getattr(self, name) == getattr(other, name) for name in self.__slots__)

    def __repr__(self) -> str:
        return f"Split({reprlib.repr(self.parts)}, then={self.then!r}, allow_failed={self.allow_failed})"


class Part(msgspec.Struct, frozen=True, array_like=True):
    """How one upstream job ended, or stands. One that split ends as its own join did."""

    task: str
    key: str
    state: Literal[State, "missing"] = "done"
    error: str | None = None
    value: Any = None
    # Why the result cannot be had, if it cannot.
    withheld: str | None = None

    @property
    def result(self) -> Any:
        """What the part returned, or None if it returned writes or is not done."""
        if self.withheld:
            raise Fail(f"The result of {self.task} {self.key!r} {_WITHHELD[self.withheld]}")
        return self.value


def attach_parts(args: str, parts: str) -> str:
    """A job's parts travel to its worker behind its arguments. Stored JSON holds no line break."""
    return f"{args}\n{parts}"


def detach_parts(text: str) -> tuple[str, list[Part]]:
    args, _, parts = text.partition("\n")
    return args, msgspec.json.decode(from_jsonb(parts), type=list[Part])
