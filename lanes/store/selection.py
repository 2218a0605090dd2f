"""Which jobs a command is about."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from lanes.model.job import STATES, State

_OWN = "route <> '' and route = 'backfill:' || {0}::bigint"
_OWN_OR_SHARED = """(route in ('backfill:' || {0}::bigint, 'shared:' || {0}::bigint) or exists (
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
        return " and ".join([*parts, _in_states(states, pruned)]), [value for _, value in given]


def _in_states(states: Collection[State], pruned: bool) -> str:
    """Spelt as the partial indexes are, so that a rare state is found without reading the table."""
    kept = "" if pruned else " and finished_at is not null and args is not null"
    spelt = {state: f"state = '{state}'{kept}" for state in STATES} | {
        "waiting": "state = 'waiting' and ready or state = 'waiting' and not ready",
        "running": "state = 'running'",
    }
    return f"({' or '.join(test for state, test in spelt.items() if state in states) or 'false'})"
