"""A file that all processes map, in which each job notes when it began. It costs every queue the same."""

import mmap
import os
from time import sleep, time

MOST_JOBS = 1_000_000
# A job that is replayed notes its end this many places after its start.
ENDS = MOST_JOBS // 2

with open(os.environ["BENCH_WITNESS"], "r+b") as _file:  # noqa: PTH123
    _file.truncate(8 * MOST_JOBS)
    starts = memoryview(mmap.mmap(_file.fileno(), 0)).cast("d")


def note(n):
    starts[n] = time()


def replay(n: int, seconds: float = 0):
    note(n)
    if seconds:
        sleep(seconds)
    note(ENDS + n)


def nap_seconds(n):
    """0.2 on average, and uneven, so that no two jobs end together."""
    return 0.15 + 0.1 * (n * 0.618034 % 1)
