"""The supervisor's end of one worker process: its channel, its life and its death."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence

import msgspec

from lanes.execution.workers.messages import (
    LENGTH,
    STOP,
    STOP_SIGNAL,
    TICKET,
    CallOrder,
    JobOrder,
    Report,
    Setup,
    frame,
)
from lanes.execution.workers.output_reader import Orders, OutputReader
from lanes.host import forks
from lanes.host.family import MARKER, kill_family
from lanes.host.guardian import Guardian
from lanes.host.lifeline import lifeline

# Writes to a pipe are atomic up to 4,096 bytes, and a pipe always holds that much.
MOST_TICKETS = 4096 // TICKET.size
_PIPE_BYTES = 2**16

_decode = msgspec.msgpack.Decoder(Report).decode
_length_at = LENGTH.unpack_from


class WorkerProcess:
    """`on_exit` is called once, when the whole family is dead and every report has been delivered."""

    def __init__(
        self,
        environment: Mapping[str, str],
        guardian: Guardian,
        on_reports: Callable[[list[Report]], None],
        on_exit: Callable[[int], None],
        orders: Orders,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._guardian = guardian
        self._marker = guardian.new_marker()
        self._on_reports = on_reports
        self._on_exit = on_exit
        self._inbox = bytearray()
        self._outbox = bytearray()
        self._is_held = self._is_dead = False
        self._kill_timer: asyncio.TimerHandle | None = None
        with contextlib.ExitStack() as opened, contextlib.ExitStack() as theirs:
            self._socket, their_socket = socket.socketpair()
            opened.enter_context(self._socket)
            theirs.enter_context(their_socket)
            self._tickets_out, self._tickets_in = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            forks.private_descriptors.add(self._tickets_in)
            opened.callback(os.close, self._tickets_out)
            opened.callback(self.dismiss)
            output, their_output = os.pipe()
            opened.callback(os.close, output)
            theirs.callback(os.close, their_output)
            self._output = OutputReader(output, orders, self._read)
            self._reports, their_reports = os.pipe()
            opened.callback(os.close, self._reports)
            theirs.callback(os.close, their_reports)
            their_stops, self._stops = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            opened.callback(os.close, self._stops)
            theirs.callback(os.close, their_stops)
            descriptors = [
                opened.enter_context(lifeline()),
                their_socket.fileno(),
                self._tickets_out,
                their_reports,
                their_stops,
            ]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "lanes.execution.workers.child", *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=their_output,
                stderr=their_output,
                pass_fds=descriptors,
                env={**environment, MARKER: self._marker},
                start_new_session=True,
            )
            self.pid = self._process.pid
            threading.Thread(target=self._await_death, name=f"worker {self.pid}", daemon=True).start()
            self._opened = opened.pop_all()
        guardian.adopt(self.pid)
        self._socket.setblocking(False)
        os.set_blocking(self._reports, False)
        self._loop.add_reader(self._reports, self._read)
        self._output.watch(True)

    def begin(self, setup: Setup) -> None:
        self._write(frame(setup))

    def send(self, orders: Sequence[JobOrder | CallOrder]) -> None:
        self._write(frame(orders))
        os.write(self._tickets_in, b"".join([TICKET.pack(order.ticket) for order in orders]))

    def recall(self) -> int:
        """Returns how many of the last orders will now never begin."""
        try:
            return len(os.read(self._tickets_out, MOST_TICKETS * TICKET.size)) // TICKET.size
        except BlockingIOError:
            return 0

    def dismiss(self) -> None:
        """Lets an idle worker exit by itself, so that its atexit handlers run."""
        if self._tickets_in >= 0:
            forks.private_descriptors.remove(self._tickets_in)
            os.close(self._tickets_in)
            self._tickets_in = -1

    def hold_reports(self, hold: bool) -> None:
        """A worker whose reports are not read comes to a halt."""
        if hold != self._is_held and not self._is_dead:
            self._is_held = hold
            self._output.watch(not hold)
            self._loop.remove_reader(self._reports) if hold else self._loop.add_reader(
                self._reports, self._read
            )

    def ask_to_stop(self, job_id: int, attempt: int) -> None:
        """The last word counts, so attempt 0 calls a stop off."""
        with contextlib.suppress(BlockingIOError, BrokenPipeError):
            os.write(self._stops, STOP.pack(job_id, attempt))

    def unwind(self, seconds: float) -> None:
        """Raises `Stopped` in its job. It is killed once that has ended, or else after `seconds`."""
        if not self._is_dead and not self._kill_timer:
            self._kill_timer = self._loop.call_later(seconds, self.kill)
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, STOP_SIGNAL)

    def kill(self) -> None:
        # Stopped first: were the worker to die now, children in other sessions would lose their trail.
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGSTOP)
        threading.Thread(target=kill_family, args=([self.pid], self._marker), daemon=True).start()

    def _await_death(self) -> None:
        # Left unreaped meanwhile, so that its pid and session cannot pass to a stranger.
        with contextlib.suppress(ChildProcessError):  # an async job has reaped it
            os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
        kill_family([self.pid], self._marker)
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._bury)

    def _bury(self) -> None:
        self._is_dead = True
        if self._kill_timer:
            self._kill_timer.cancel()
        while self._read():
            pass
        self._output.read_last()
        self._loop.remove_reader(self._reports)
        self._loop.remove_writer(self._socket.fileno())
        self._guardian.release(self.pid)
        with self._opened:
            self._on_exit(self._process.wait())

    def _read(self) -> bool:
        try:
            received = os.read(self._reports, _PIPE_BYTES)
        except BlockingIOError:
            return False
        if not received:
            self._loop.remove_reader(self._reports)
            if self._kill_timer and not self._is_dead:
                self.kill()
            return False
        self._inbox += received
        try:
            reports = self._take_reports()
        except msgspec.DecodeError:  # the task wrote to a descriptor that is not its own
            self._inbox.clear()
            self.kill()
            return False
        if reports:
            self._output.before_reports(sum([report.left_output for report in reports]))
            self._on_reports(reports)
            self._output.after_reports()
        return True

    def _take_reports(self) -> list[Report]:
        reports, start = [], 0
        with memoryview(self._inbox) as inbox:
            size = len(inbox)
            while (body := start + LENGTH.size) <= size and (
                end := body + _length_at(inbox, start)[0]
            ) <= size:
                reports.append(_decode(inbox[body:end]))
                start = end
        del self._inbox[:start]
        return reports

    def _write(self, data: bytearray) -> None:
        self._outbox += data
        if len(self._outbox) == len(data) and not self._flush():
            self._loop.add_writer(self._socket.fileno(), self._flush_rest)

    def _flush_rest(self) -> None:
        if self._flush():
            self._loop.remove_writer(self._socket.fileno())

    def _flush(self) -> bool:
        try:
            del self._outbox[: self._socket.send(self._outbox)]
        except BlockingIOError:
            pass
        except ConnectionError:
            self._outbox.clear()  # it is dead, and `_bury` is on its way
        return not self._outbox


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
    return f"was killed by {name} ({signal.strsignal(-status)})"
