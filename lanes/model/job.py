"""A job before it is enqueued, and what became of enqueuing it."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any, Literal, TypeAlias, TypedDict, Unpack, get_args

import msgspec

from lanes.model import limits
from lanes.model.errors import InvalidJob, suggest
from lanes.model.units import Duration, to_seconds
from lanes.model.window import Window

State: TypeAlias = Literal["waiting", "running", "done", "failed", "cancelled", "uncertain"]
STATES: tuple[State, ...] = get_args(State)
_NODE_NAME_CHARACTERS = 255


class EnqueueOptions(TypedDict, total=False):
    priority: int
    run_at: datetime | timedelta | None
    estimate: Duration | None
    urgent: bool
    replace: bool
    node: str | None


class Job(msgspec.Struct, frozen=True, omit_defaults=True):
    """Made by `task.job(...)`. As JSON, it is one entry of `lanes.enqueue_jobs` in SQL."""

    task: str
    key: str
    args: msgspec.Raw
    size: float | None = None
    once_per_window: bool = False
    # These three are None until they are given, so that a job's own 0 or False holds against its parent's.
    priority: int | None = None
    urgent: bool | None = None
    replace: bool | None = None
    run_at: datetime | None = None
    delay: float | None = None
    estimate: float | None = None
    night: date | None = None
    rerun_id: int = 0
    node: str | None = None
    backfill: int | None = None
    yields: bool = False
    # See signature_json.py.
    signature: str | None = None

    def __repr__(self) -> str:
        return f"<Job {self.task} {self.key!r} {bytes(self.args).decode()}>"

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments as they are stored."""
        return msgspec.json.decode(self.args, type=dict[str, Any])

    def options(self, **options: Unpack[EnqueueOptions]) -> "Job":
        """This job with other enqueue options, for a follow-up or one job among many."""
        return msgspec.structs.replace(self, **option_fields(options))

    def in_night(self, window: Window, now: datetime, inherited: date | None = None) -> "Job":
        """Fixes the night that the job belongs to, which a `once_per="window"` key ends in."""
        if self.run_at or self.delay:
            night = window.night_of(self.run_at or now + timedelta(seconds=self.delay or 0))
        else:
            night = inherited or window.night_of(now)
        key = f"{self.key}@{night}" if self.once_per_window else self.key
        return msgspec.structs.replace(self, key=key, night=night, once_per_window=False)


def option_fields(options: EnqueueOptions) -> dict[str, Any]:
    """Checks enqueue options, and returns the fields of `Job` that they set."""
    fields: dict[str, Any] = {}
    for name, value in options.items():
        try:
            fields |= _option(name, value)
        except ValueError as error:
            raise InvalidJob(f"Enqueue option {name}: {error}") from None
    return fields


def _option(name: str, value: Any) -> dict[str, Any]:
    match name, value:
        case "priority", int() if abs(value) <= limits.PRIORITY:
            return {name: int(value)}
        case "priority", _:
            raise ValueError(f"must be a whole number within ±{limits.PRIORITY:,}, not {value!r}.")
        case "run_at", timedelta():
            return {name: None, "delay": to_seconds(max(value, timedelta()))}
        case "run_at", _ if value is None or (isinstance(value, datetime) and value.tzinfo):
            return {name: value, "delay": None}
        case "run_at", _:
            raise ValueError(f"must be a datetime with a time zone, or a timedelta, not {value!r}.")
        case "estimate", _:
            return {name: None if value is None else to_seconds(value)}
        case "urgent" | "replace", bool():
            return {name: value}
        case "urgent" | "replace", _:
            raise ValueError(f"must be True or False, not {value!r}.")
        case "node", None:
            return {name: None}
        case "node", str() if 0 < len(value) <= _NODE_NAME_CHARACTERS and value.isprintable():
            return {name: value}
        case "node", _:
            raise ValueError(f"must be a node's name, as `lanes nodes` lists it, not {value!r:.60}.")
    raise ValueError(f"there is no such option. {suggest(name, EnqueueOptions.__annotations__)}")


@dataclass(frozen=True)
class Enqueued:
    """`state` and `finished_at` describe the job that holds the key."""

    id: int
    task: str
    key: str
    outcome: Literal["new", "duplicate", "conflict", "replaced"]
    state: State
    finished_at: datetime | None

    def describe_conflict(self) -> str:
        return (
            f"{self.task} {self.key!r} is already job {self.id} ({self.state}) with other arguments. "
            "Put what differs into the key, or enqueue it with replace."
        )


class Conflict(Exception):
    """The key is taken by a job with other arguments, so nothing was enqueued."""

    def __init__(self, existing: Enqueued) -> None:
        super().__init__(existing)
        self.existing = existing

    def __str__(self) -> str:
        return self.existing.describe_conflict()


class JobFailed(Exception):
    """The job whose result was asked for ended as failed, cancelled or uncertain."""

    def __init__(self, job_id: int, task: str, key: str, state: State, error: str | None) -> None:
        super().__init__(job_id, task, key, state, error)
        self.job_id, self.task, self.key, self.state, self.error = job_id, task, key, state, error

    def __str__(self) -> str:
        ending = f": {self.error}" if self.error else "."
        return f"{self.task} {self.key!r} (job {self.job_id}) ended as {self.state}{ending}"


@dataclass
class EnqueueReport:
    """Counts for many jobs. `examples` holds the first 100 conflicts and the first 100 duplicates."""

    new: int = 0
    duplicates: int = 0
    conflicts: int = 0
    replaced: int = 0
    examples: list[Enqueued] = field(default_factory=list, repr=False)

    def add(self, jobs: int, known: list[Enqueued]) -> None:
        """Counts `jobs` more, of which `known` had a key that was in the queue."""
        self.new += jobs - len(known)
        for entry in known:
            if entry.outcome == "replaced":
                self.replaced += 1
                continue
            conflict = entry.outcome == "conflict"
            self.conflicts += conflict
            self.duplicates += not conflict
            if (self.conflicts if conflict else self.duplicates) <= 100:
                self.examples.append(entry)
