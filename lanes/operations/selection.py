"""Which jobs a command is about."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from lanes.model.job import STATES, State

_OWN = "backfill = {0}::bigint and yields"
_OWN_OR_SHARED = """(backfill = {0}::bigint or exists (
    select from lanes.backfill_shares s where s.backfill = {0}::bigint and s.job_id = jobs.id))"""


@dataclass(frozen=True)
class Selection:
    """A job must pass every field that is set. Ages are seconds since it finished, or else was enqueued."""

    ids: Sequence[int] = ()
    tasks: Sequence[str] = ()
    lanes: Sequence[str] = ()
    states: Sequence[State] = ()
    key: str | None = None
    error: str | None = None
    newer_than: float | None = None
    older_than: float | None = None
    backfill: int | None = None
    # Leaves out the backfill's jobs that the night or another backfill holds.
    unshared: bool = False

    @property
    def is_everything(self) -> bool:
        return self == Selection()

    def condition(self, states: Collection[State], *, pruned: bool) -> tuple[str, list[Any]]:
        """SQL over the columns of lanes.jobs, and its parameters from $1."""
        age = "coalesce(finished_at, enqueued_at)"
        tests = [
            ("id = any({}::bigint[])", self.ids or None),
            ("task = any({}::text[])", self.tasks or None),
            (
                "task = any(array(select name from lanes.tasks where lane = any({}::text[])))",
                self.lanes or None,
            ),
            ("key = {}", self.key),
            ("strpos(error, {}) > 0", self.error),
            (age + " >= now() - make_interval(secs => {})", self.newer_than),
            (age + " < now() - make_interval(secs => {})", self.older_than),
            (_OWN if self.unshared else _OWN_OR_SHARED, self.backfill),
        ]
        given = [(test, value) for test, value in tests if value is not None]
        parts = [test.format(f"${place}") for place, (test, _) in enumerate(given, start=1)]
        named = ", ".join(f"'{state}'" for state in STATES if state in states) or "null"
        parts += [f"state in ({named})", *([] if pruned else ["args is not null"])]
        if not (self.ids or self.key is not None or pruned or "done" in states):
            # So that a rare state is found without reading every job.
            parts.append(f"""id in (select id from lanes.unfinished where {bool({"waiting", "running"} & {*states})}
                                    union all
                                    select job_id from lanes.history where is_final and state in ({named}))""")
        return " and ".join(parts), [value for _, value in given]
