"""The parts of the waiting line that the database can read in claim order."""

from typing import NamedTuple, TypeAlias

# A node that a backfill or `lanes measure` runs for itself bears this before the usual name.
BACKFILL_NODE = "backfill@"
MEASURE_NODE = "measure@"

# A job's rank, shortness and id, which is its place in its stream.
Cursor: TypeAlias = tuple[int, float, int]


class Stream(NamedTuple):
    """The fields after `key` are what it stands for: see `lanes.unfinished` in schema.sql."""

    task: str
    key: str = ""
    # Its jobs are in the order of their paths through a graph.
    in_graph: bool = False
    urgent: bool = False
    overdue: bool = False
    sampled: bool = False
    backfill: int | None = None
    node: str | None = None
    pinned: bool = False
