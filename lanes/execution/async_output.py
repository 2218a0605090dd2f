"""Catches what async jobs print. They share the supervisor's streams, so the context variable says whose it is.

What goes straight to descriptor 1 or 2, as from C code or `os.system`, bears no sign of its job and is not caught.
"""

import asyncio
import io
import os
import select
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from time import sleep, thread_time
from typing import Any

from lanes.host.log_routing import STDERR, STDOUT, in_app_handler
from lanes.host.logs import current_job, node_log
from lanes.host.printed_text import PrintedText, rest_after
from lanes.model.context import Context

_PIPE_BYTES = 2**16
# Where `stdout` and `stderr` stand among Popen's positional arguments.
_POPEN_PLACES = {"stdout": 4, "stderr": 5}

_making = threading.RLock()


class JobOutput:
    """Made when a job first prints or starts a subprocess."""

    def __init__(self, job: Context) -> None:
        self.printed = PrintedText(job)
        self.pipes: set[_SubprocessPipe] = set()

    def end(self) -> None:
        for pipe in list(self.pipes):
            pipe.read()
        self.printed.end()


class _SubprocessPipe:
    """A thread reads it, since the job may block the event loop while it waits for the subprocess."""

    def __init__(self, job: Context, reading_end: int) -> None:
        self._descriptor: int | None = reading_end
        self._printed = PrintedText(job)
        self._pipes = _output_of(job).pipes
        self._reading = threading.Lock()
        os.set_blocking(reading_end, False)
        self._arrival = select.poll()
        self._arrival.register(reading_end, select.POLLIN)
        self._pipes.add(self)

    def keep_reading(self) -> None:
        while self._descriptor is not None:
            self._arrival.poll(1000)
            began = thread_time()
            self.read()
            sleep(rest_after(thread_time() - began))

    def read(self) -> None:
        """Twice, which takes all of a subprocess that has exited, and its end."""
        with self._reading, suppress(BlockingIOError):
            for _ in range(2):
                if self._descriptor is None:
                    return
                if data := os.read(self._descriptor, _PIPE_BYTES):
                    self._printed.write(data)
                else:
                    self._printed.end()
                    os.close(self._descriptor)
                    self._descriptor = None
                    self._pipes.discard(self)


def catch_output(loop: asyncio.AbstractEventLoop) -> None:
    streams: list[Any] = [sys.__stdout__, sys.__stderr__, sys.stdout, sys.stderr]
    for stream in streams:
        if _is_standard(stream):
            stream.reconfigure(write_through=True)  # or a job's flush would pass on what others have written
            _catch_writes(stream, str)
            _catch_writes(stream.buffer, bytes)
    _catch_popen()
    # uvloop starts subprocesses without Popen.
    for name in ("subprocess_exec", "subprocess_shell"):
        setattr(loop, name, _with_job_pipe(getattr(loop, name)))


def _is_standard(stream: object) -> bool:
    """The app may have detached or closed the first ones, and made its own."""
    try:
        return type(stream) is io.TextIOWrapper and stream.fileno() in (STDOUT, STDERR)
    except ValueError:
        return False


def _running_job() -> Context | None:
    return current_job.get() if node_log.backlog and not in_app_handler.get() else None


def _output_of(job: Context) -> JobOutput:
    with _making:
        if not isinstance(output := job._output, JobOutput):
            output = job._output = JobOutput(job)
        return output


@cache
def _catch_writes(stream: Any, kind: type[str] | type[bytes]) -> None:
    """The stream is changed in place, since others may hold it already."""
    write = stream.write

    @wraps(write)
    def write_to_job(data: Any) -> Any:
        if not (job := _running_job()) or isinstance(data, str) != (kind is str):
            return write(data)
        printed = data if kind is str else memoryview(data).tobytes()
        for start in range(0, len(printed), _PIPE_BYTES):
            _output_of(job).printed.write(printed[start : start + _PIPE_BYTES])
        return len(printed)

    stream.write = write_to_job


@cache
def _catch_popen() -> None:
    start: Callable[..., None] = subprocess.Popen.__init__

    @wraps(start)
    def start_with_job_pipe(process: Any, *args: Any, **options: Any) -> None:
        given = {name: None for name, place in _POPEN_PLACES.items() if len(args) <= place} | options
        with _redirected(given) as redirected:
            start(process, *args, **redirected)

    subprocess.Popen.__init__ = start_with_job_pipe  # type: ignore[method-assign, assignment]


def _with_job_pipe(start: Callable[..., Any]) -> Callable[..., Any]:
    async def start_with_job_pipe(*args: Any, **options: Any) -> Any:
        with _redirected(options) as redirected:
            return await start(*args, **redirected)

    return start_with_job_pipe


@contextmanager
def _redirected(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A subprocess's options, with a pipe to its job in place of the supervisor's own streams."""
    own = (None, STDOUT, STDERR, sys.__stdout__, sys.__stderr__)
    names = [name for name in _POPEN_PLACES if name in options and options[name] in own]
    if not (names and (job := _running_job())):
        yield options
        return
    reading_end, writing_end = os.pipe()
    try:
        with ExitStack() as unread:
            unread.callback(os.close, reading_end)
            pipe = _SubprocessPipe(job, reading_end)
            unread.callback(_output_of(job).pipes.discard, pipe)
            threading.Thread(target=pipe.keep_reading, name="subprocess output", daemon=True).start()
            unread.pop_all()
        yield options | dict.fromkeys(names, writing_end)
    finally:
        os.close(writing_end)
