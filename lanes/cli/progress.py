"""Progress on standard error: a bar on a terminal, and a plain line now and then elsewhere."""

import sys
from collections import deque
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


class Progress:
    def __init__(self) -> None:
        self._live = None
        if sys.stderr.isatty():
            self._live = Live(console=Console(stderr=True), auto_refresh=False, redirect_stdout=False)
            self._live.start()
        self._phase = ""
        self._samples: deque[tuple[float, int]] = deque()
        self._printed_at = 0.0

    def say(self, text: str) -> None:
        if self._live:
            self._live.console.print(Text(plain(text)))
        else:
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

    def close(self) -> None:
        if self._live:
            self._live.stop()
