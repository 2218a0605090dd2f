"""Progress on standard error: a bar on a terminal, and a plain line now and then elsewhere."""

import os
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from time import monotonic

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from lanes.cli.terminal import plain
from lanes.model.units import format_seconds

_LINE_SECONDS = 5.0
_RATE_SECONDS = 60.0
_STDERR = 2
_CHUNK_BYTES = 2**16
# A process that a task left behind may keep the pipe open.
_RELAY_SECONDS = 2.0


@contextmanager
def showing_progress() -> Iterator["Progress"]:
    """Meanwhile, what tasks print goes to standard error too."""
    with redirect_stdout(sys.stderr), _live_line() if sys.stderr.isatty() else nullcontext() as live:
        yield Progress(live)


@contextmanager
def _live_line() -> Iterator[Live]:
    """Workers write to the descriptor, not to `sys.stderr`, so that is what is led around the bar."""
    with os.fdopen(os.dup(_STDERR), "w", encoding=sys.stderr.encoding, errors="replace") as terminal:
        console = Console(file=terminal, soft_wrap=True)
        with Live(console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False) as live:
            reader, writer = os.pipe()
            relay = threading.Thread(target=_print_above, args=(console, reader), daemon=True)
            relay.start()
            os.dup2(writer, _STDERR)
            os.close(writer)
            try:
                yield live
            finally:
                sys.stderr.flush()
                os.dup2(terminal.fileno(), _STDERR)
                relay.join(_RELAY_SECONDS)


def _print_above(console: Console, descriptor: int) -> None:
    """Lines that come together are printed together, since each printing draws the bar again."""

    def show(lines: bytes) -> None:
        console.print(Text.from_ansi(lines.decode(errors="replace")))

    rest = b""
    with os.fdopen(descriptor, "rb", buffering=0) as pipe:
        while chunk := pipe.read(_CHUNK_BYTES):
            lines, newline, rest = (rest + chunk).rpartition(b"\n")
            if newline:
                show(lines)
            elif len(rest) > _CHUNK_BYTES:
                show(rest)
                rest = b""
    if rest:
        show(rest)


class Progress:
    def __init__(self, live: Live | None) -> None:
        self._live = live
        self._phase = ""
        self._samples: deque[tuple[float, int]] = deque()
        self._printed_at = 0.0

    def say(self, text: str) -> None:
        print(plain(text), file=sys.stderr, flush=True)

    def progress(self, phase: str, done: int, total: int, failed: int = 0) -> None:
        now, samples = monotonic(), self._samples
        if phase != self._phase:
            self._phase, self._printed_at = phase, now
            samples.clear()
        if not samples or samples[-1][1] != done:
            samples.append((now, done))
        while len(samples) > 2 and now - samples[1][0] > _RATE_SECONDS:
            samples.popleft()
        text = f"{done:,} of {total:,} {phase}" + (f", {failed:,} failed" if failed else "")
        since, before = samples[0]
        if done > before:
            rate = (done - before) / (now - since)
            text += f", {rate:,.0f}/s" if rate >= 10 else f", {rate:.2g}/s"
            if done < total:
                text += f", {format_seconds(max((total - done) / rate, 1))} left"
        if self._live:
            row = Table.grid(padding=(0, 1))
            row.add_row(ProgressBar(max(total, 1), done, width=24), Text(text))
            self._live.update(row, refresh=True)
        elif now - self._printed_at >= _LINE_SECONDS or (done == total and done > before):
            self._printed_at = now
            self.say(text)
