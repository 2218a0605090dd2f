"""A file that all processes map, in which each job notes when it began. It costs every queue the same."""

import mmap
import os
from time import time

MOST_JOBS = 1_000_000

with open(os.environ["BENCH_WITNESS"], "r+b") as _file:  # noqa: PTH123
    _file.truncate(8 * MOST_JOBS)
    starts = memoryview(mmap.mmap(_file.fileno(), 0)).cast("d")


def note(n):
    starts[n] = time()


def nap_seconds(n):
    """0.2 on average, and uneven, so that no two jobs end together."""
    return 0.15 + 0.1 * (n * 0.618034 % 1)
