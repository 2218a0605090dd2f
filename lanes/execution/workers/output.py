"""The pipe that is a worker's standard output and error, and the worker's end of it.

Text from Python, C code and subprocesses goes in as it is. Between it the worker puts frames, each in one atomic
write: its log records, and the end of an order that has left something unread. So the supervisor can tell whose
text it reads although tiny jobs follow each other without waiting for it, and a silent job puts nothing in the pipe.
"""

import fcntl
import os
import select
import struct
import sys
import termios
from contextlib import suppress

from lanes.host.log_routing import STDERR
from lanes.host.logs import node_log, write_all

# After the mark: the kind, the number of an order or the pid of a record's writer, and the length of the body.
HEADER = struct.Struct("=cqH")
END_OF_ORDER, RECORD, PART_OF_RECORD = b"E", b"R", b"P"
_BODY_BYTES = select.PIPE_BUF - 64
_LONGEST_MESSAGE = 2**20


def mark_of(pipe: int) -> bytes:
    """Both ends know it, and no text holds it by chance."""
    return b"\xff\0lanes" + os.fstat(pipe).st_ino.to_bytes(8)


def has_unread(pipe: int, answer: bytearray) -> bool:
    fcntl.ioctl(pipe, termios.FIONREAD, answer)
    return any(answer)


class OutputWriter:
    """It has a descriptor of its own, since a job may point the standard ones elsewhere."""

    def __init__(self) -> None:
        self._pipe = os.dup(STDERR)
        self._mark = mark_of(self._pipe)
        self._unread = bytearray(4)
        # The worker's start counts as the order before the first.
        self._next_order = -1
        node_log.forward = self._send_record

    def end_order(self) -> bool:
        """Call it before the order's report, which must say whether this has left a frame."""
        with suppress(Exception):  # the app may have put streams with buffers there, or anything else
            sys.stdout.flush()
            sys.stderr.flush()
        self._next_order += 1
        if left := has_unread(self._pipe, self._unread):
            self._send(END_OF_ORDER, self._next_order - 1, b"")
        return left

    def _send_record(self, logged_at: float, level: str, logger: str, message: str) -> None:
        fields = repr(logged_at), level, logger, message[:_LONGEST_MESSAGE]
        body = "\0".join(fields).encode(errors="backslashreplace")
        for start in range(0, len(body), _BODY_BYTES):
            end = start + _BODY_BYTES
            self._send(PART_OF_RECORD if end < len(body) else RECORD, os.getpid(), body[start:end])

    def _send(self, kind: bytes, number: int, body: bytes) -> None:
        write_all(self._pipe, self._mark + HEADER.pack(kind, number, len(body)) + body)
