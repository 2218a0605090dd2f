"""Progress for each lane: bars on a terminal, plain lines anywhere else."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from time import monotonic
from typing import TextIO, TypeAlias

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from lanes.demo.queries import Counts

Show: TypeAlias = Callable[[Mapping[str, Counts]], None]

_SECONDS_A_LINE = 3


@contextmanager
def lane_progress(stream: TextIO) -> Iterator[Show]:
    console = Console(file=stream)
    if not stream.isatty() or console.is_dumb_terminal:
        yield _lines(stream)
        return
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, "{task.fields[note]}", console=console, auto_refresh=False) as bars:
        yield _bars(bars)


def _bars(bars: Progress) -> Show:
    def show(lanes: Mapping[str, Counts]) -> None:
        rows = {row.description: row.id for row in bars.tasks}
        for lane, counts in lanes.items():
            row = rows[lane] if lane in rows else bars.add_task(lane, total=counts.jobs, note="")
            note = f"{counts.claimed:>2} claimed, {counts.retried:>2} retried"
            bars.update(row, completed=counts.done, note=note)
        bars.refresh()

    return show


def _lines(stream: TextIO) -> Show:
    started, last_time, last_line = monotonic(), 0.0, ""

    def show(lanes: Mapping[str, Counts]) -> None:
        nonlocal last_time, last_line
        now = monotonic() - started
        line = "  ".join(f"{lane} {counts.done}/{counts.jobs}" for lane, counts in lanes.items())
        finished = all(counts.done == counts.jobs for counts in lanes.values())
        if line != last_line and (finished or not last_line or now - last_time >= _SECONDS_A_LINE):
            print(f"{now:3.0f} s  {line}", file=stream, flush=True)
            last_time, last_line = now, line

    return show
