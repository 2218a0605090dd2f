"""A job that this node has claimed, from the claim to the commit."""

from collections.abc import Callable, Sequence
from datetime import date

import msgspec

from lanes.model.context import Context, Services
from lanes.model.outcome import Outcome
from lanes.model.packed import Packed
from lanes.model.task import AnyTask
from lanes.policy.order import OrderKey
from lanes.policy.retry import BACK_IN_LINE, Verdict

UNSTARTED = Outcome("unstarted")


class Run(msgspec.Struct, eq=False, gc=False):
    """Moments are on the monotonic clock."""

    id: int
    claim: int
    task: AnyTask
    key: str
    args: str
    generation: int
    attempt: int
    failures: int
    size: float | None
    suspect: bool
    rerun_id: int
    night: date
    order: OrderKey
    cost: float | None
    due_at: float
    claimed_at: float
    on_settled: Callable[[list["Run"]], None]
    # The most memory that has been too little for it.
    killed_at: int | None = None
    backfill: int | None = None
    yields: bool = False
    is_join: bool = False
    lock: str | None = None
    started_at: float = 0.0
    began: bool = False
    # It is a suspect that has the node to itself, and has committed that a death now is its doing.
    proves_guilt: bool = False
    worker: int | None = None
    # Set when the node ends the attempt from outside: the outcome that it is to have.
    stopped_as: Outcome | None = None
    ended: bool = False
    outcome: Outcome = msgspec.field(default_factory=lambda: UNSTARTED)
    verdict: Verdict = BACK_IN_LINE
    writes: Sequence[Packed] = ()
    # Of its writes, result or traceback.
    write_bytes: int = 0
    write_estimate: float = 0.0
    write_seconds: float = 0.0
    write_tries: int = 0
    dropped_connections: int = 0

    def context(self, services: Services | None = None) -> Context:
        task = self.task
        return Context(
            task.name,
            self.key,
            self.attempt,
            self.generation,
            self.id,
            self.night,
            task.rules.at_most_once,
            services,
        )

    def log_extra(self) -> dict[str, object]:
        return {"lanes_job": self.context()}
