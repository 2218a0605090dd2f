"""The supervisor's end of a worker's output. It hands each line to the job that wrote it."""

import asyncio
import os
import select
from collections.abc import Callable
from time import monotonic
from typing import Protocol

from lanes.execution.workers.output import END_OF_ORDER, HEADER, PART_OF_RECORD, has_unread, mark_of
from lanes.host.logs import node_log
from lanes.host.printed_text import PrintedText, rest_after
from lanes.model.context import Context
from lanes.model.redaction import redact

_LONGEST_REST_SECONDS = 1.0
# A job cannot make its pipe hold more, so one read takes all, and never half a frame.
_buffer = bytearray(2**20)


class Orders(Protocol):
    """A worker's orders, numbered from 0 as they begin."""

    @property
    def reported(self) -> int:
        """The number of the first that has not been reported."""

    def job_of(self, number: int) -> Context | None: ...


class OutputReader:
    """`read_reports` delivers every report that has arrived."""

    def __init__(self, pipe: int, orders: Orders, read_reports: Callable[[], object]) -> None:
        self._loop = asyncio.get_running_loop()
        self._pipe, self._mark = pipe, mark_of(pipe)
        self._orders, self._read_reports = orders, read_reports
        self._reads = self._ends_announced = self._ends_read = self._after_last_end = 0
        # The order whose text came last, with its job.
        self._number: int | None = None
        self._job: Context | None = None
        self._printed: PrintedText | None = None
        self._parts_by_pid: dict[int, bytes] = {}
        self._hang_up = select.poll()
        self._hang_up.register(pipe, select.POLLHUP)
        self._is_watched = False
        self._rest: asyncio.TimerHandle | None = None
        os.set_blocking(pipe, False)

    def watch(self, on: bool) -> None:
        """Turn it off while the worker's reports are to be left unread, since this reads them too."""
        self._is_watched = on
        if self._rest:
            self._rest.cancel()
            self._rest = None
        if on:
            self._loop.add_reader(self._pipe, self._on_readable)
        else:
            self._loop.remove_reader(self._pipe)

    def before_reports(self, ends: int) -> None:
        """`ends` of the reports say that their orders have left a frame."""
        self._ends_announced += ends
        if self._ends_announced > self._ends_read:
            self._read()

    def after_reports(self) -> None:
        if self._number is not None and self._number < self._orders.reported:
            self._end_order()

    def read_last(self) -> None:
        """The worker is dead, and its reports have been delivered."""
        self.watch(False)
        self._read()
        self._end_order()

    def _on_readable(self) -> None:
        # Text that is here before the reports are read is from none of the orders that they end in silence.
        if has_unread(self._pipe, bytearray(4)):
            reads = self._reads
            self._read_reports()
            if reads == self._reads:
                began = monotonic()
                self._read()
                if (seconds := rest_after(monotonic() - began)) and self._is_watched:
                    self._loop.remove_reader(self._pipe)
                    self._rest = self._loop.call_later(min(seconds, _LONGEST_REST_SECONDS), self.watch, True)
        elif self._hang_up.poll(0):  # no writer is left, and the loop would call this without end
            self.watch(has_unread(self._pipe, bytearray(4)))

    def _read(self) -> None:
        self._reads += 1
        try:
            size = os.readv(self._pipe, [_buffer])
        except BlockingIOError:
            return
        text, *frames = bytes(memoryview(_buffer)[:size]).split(self._mark)
        # What comes before the end of an order is that order's. The rest is from the first that has not ended.
        waiting: list[bytes | list[str]] = [text]
        for frame in frames:
            kind, number, length = HEADER.unpack_from(frame)
            body, text = frame[HEADER.size : HEADER.size + length], frame[HEADER.size + length :]
            if kind == END_OF_ORDER:
                self._ends_read, self._after_last_end = self._ends_read + 1, number + 1
                self._deliver(number, waiting)
                waiting = []
            elif kind == PART_OF_RECORD:
                self._parts_by_pid[number] = self._parts_by_pid.get(number, b"") + body
            else:
                waiting.append(
                    (self._parts_by_pid.pop(number, b"") + body).decode(errors="replace").split("\0", 3)
                )
            waiting.append(text)
        self._deliver(max(self._orders.reported, self._after_last_end), waiting)

    def _deliver(self, number: int, pieces: list[bytes | list[str]]) -> None:
        for piece in filter(None, pieces):
            if number != self._number:
                self._end_order()
                self._number = number
            if not self._job and (job := self._orders.job_of(number)):
                self._end_order()  # what the worker wrote while it was idle
                self._number, self._job = number, job
            if isinstance(piece, bytes):
                self._printed = self._printed or PrintedText(self._job)
                self._printed.write(piece)
            else:
                logged_at, level, logger, message = piece
                # A reload may have brought secrets that the worker does not know.
                node_log.log(self._job, float(logged_at), level, logger, redact(message))

    def _end_order(self) -> None:
        if self._printed:
            self._printed.end()
        self._number = self._job = self._printed = None
