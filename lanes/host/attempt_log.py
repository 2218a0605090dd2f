"""What is kept of an attempt's log, from the moment that it is written until the database has it."""

import threading
from collections import deque
from typing import NamedTuple, TypeAlias

from lanes.model.context import Context

# A job's id, its generation and the attempt's number.
AttemptKey: TypeAlias = tuple[int, int, int]

# What a row takes in the database beside its text.
_ROW_BYTES = 100
# Longer text takes several rows, so that the limit can fall anywhere in it.
_ROW_CHARACTERS = 2000
# While this much of a node's logs waits for the database, attempts keep only a short end.
_MOST_UNSAVED_BYTES = 64 * 10**6
_SHORT_END_BYTES = 10_000


class Row(NamedTuple):
    """`start` counts the bytes that the attempt wrote before it. Printed text has no level and no logger."""

    start: int
    logged_at: float
    level: str | None
    logger: str | None
    text: str
    weight: int


class Changes(NamedTuple):
    key: AttemptKey
    rows: list[Row]
    # The rows that start in this range have been pushed out by later ones.
    dropped: range


class Backlog:
    """The logs of a node that the database has yet to get. Jobs' threads write to them too."""

    def __init__(self, keep: int) -> None:
        self.keep = keep
        self.logs: dict[AttemptKey, AttemptLog] = {}
        self.weight = 0
        self.lock = threading.RLock()

    def add(self, job: Context, logged_at: float, level: str | None, logger: str | None, text: str) -> None:
        """`text` is whole lines. The log lives as long as `job` does, so late lines still count toward its limit."""
        if self.keep:
            with self.lock:
                if not isinstance(log := job._log, AttemptLog):
                    log = job._log = AttemptLog((job.job_id, job.generation, job.attempt), self)
                log.add(logged_at, level, logger, text)


class AttemptLog:
    """The beginning has half of the limit, and the end has the other half."""

    def __init__(self, key: AttemptKey, backlog: Backlog) -> None:
        self._key = key
        self._backlog = backlog
        self._written = 0
        self._head_room, self._head_end = backlog.keep // 2, 0
        # The start and weight of each row of the end, saved or not.
        self._tail: deque[tuple[int, int]] = deque()
        self._tail_weight = 0
        self._unsaved_head: deque[Row] = deque()
        self._unsaved_tail: deque[Row] = deque()

    def add(self, logged_at: float, level: str | None, logger: str | None, text: str) -> None:
        backlog, text = self._backlog, _storable(text)
        logger = logger and _storable(logger[:200])
        is_behind = backlog.weight > _MOST_UNSAVED_BYTES
        for place in range(0, len(text), _ROW_CHARACTERS):
            size = len((piece := text[place : place + _ROW_CHARACTERS]).encode())
            row = Row(self._written, logged_at, level, logger, piece, size + _ROW_BYTES + len(logger or ""))
            self._written += size
            backlog.weight += row.weight
            if row.weight <= self._head_room and not (self._tail or is_behind):
                self._head_room, self._head_end = self._head_room - row.weight, self._written
                self._unsaved_head.append(row)
            else:
                self._tail.append((row.start, row.weight))
                self._tail_weight += row.weight
                self._unsaved_tail.append(row)
        self._trim(_SHORT_END_BYTES if is_behind else backlog.keep // 2 + self._head_room)
        backlog.logs[self._key] = self

    def changes(self) -> Changes:
        with self._backlog.lock:
            dropped = range(self._head_end, self._tail[0][0] if self._tail else 0)
            return Changes(self._key, [*self._unsaved_head, *self._unsaved_tail], dropped)

    def mark_saved(self, changes: Changes) -> None:
        with self._backlog.lock:
            for unsaved in (self._unsaved_head, self._unsaved_tail):
                while unsaved and unsaved[0].start <= changes.rows[-1].start:
                    self._backlog.weight -= unsaved.popleft().weight
            if not (self._unsaved_head or self._unsaved_tail):
                self._backlog.logs.pop(self._key, None)

    def _trim(self, room: int) -> None:
        while self._tail_weight > room and len(self._tail) > 1:
            start, weight = self._tail.popleft()
            self._tail_weight -= weight
            if self._unsaved_tail[0].start == start:
                self._backlog.weight -= self._unsaved_tail.popleft().weight


def _storable(text: str) -> str:
    """PostgreSQL takes neither NUL nor lone surrogates."""
    return text.replace("\0", r"\x00").encode(errors="backslashreplace").decode()
