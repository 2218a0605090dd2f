"""How one attempt ended."""

from collections.abc import Sequence
from datetime import time
from typing import Literal, TypeAlias

import msgspec

from lanes.model.packed import Packed

Kind: TypeAlias = Literal[
    "done",
    "error",
    "fail",
    "snooze",
    "held",
    "timeout",
    "crash",
    "memory",
    "write-error",
    "interrupted",
    "unstarted",
    # Not an end: a job reports writes, a checkpoint as its `result`, or progress, and goes on.
    "step",
]

# The message with which a node cancels an async job. It tells that apart from a timeout of the task's own.
STOPPED = "stopped by its node"


class CallReport(msgspec.Struct, array_like=True, gc=False):
    """What its partner calls say about an attempt that did not succeed.

    "halted": one could not be sent safely. "in doubt": one may have been applied, and the job must not end as
    if it had not. "unsent": it was waiting for a partner that is down, and had reached none.
    """

    finding: Literal["halted", "in doubt", "unsent"]
    reason: str


class Outcome(msgspec.Struct, array_like=True, gc=False):
    """Times are in seconds. `stalled` is the part of `elapsed` spent queuing for a core or a permit."""

    kind: Kind
    result: str | None = None
    writes: Sequence[Packed] = ()
    error: str | None = None
    traceback: str | None = None
    delay: float = 0.0
    permanent: bool = False
    reply_lost: bool = False
    elapsed: float = 0.0
    compute: float = 0.0
    stalled: float = 0.0
    peak_memory: int | None = None
    calls: CallReport | None = None
    # A snooze's last time: a moment in seconds since 1970, or a time of day within the job's night.
    give_up_at: float | time | None = None
    progress: float | None = None
    # What earlier attempts took to reach the checkpoint from which this one resumed.
    worked_before: float = 0.0

    @property
    def wait(self) -> float:
        wait = self.elapsed - self.compute - self.stalled
        return wait if wait > 0 else 0.0

    @property
    def duration(self) -> float:
        """How long the whole job would have taken with a core and a permit to itself."""
        return self.worked_before + (self.elapsed - self.stalled if self.elapsed > self.stalled else 0.0)


UNSTARTED = Outcome("unstarted")
