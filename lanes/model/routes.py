"""A job's route says which nodes take it. The night's own jobs have the empty one."""

ORDINARY = ""
# A node that a backfill runs for itself bears this before the usual name.
BACKFILL_NODE = "backfill@"


def backfill_route(backfill: int) -> str:
    """Its jobs rank below every job of the night."""
    return f"backfill:{backfill}"


def routes_of(backfill: int) -> tuple[str, str]:
    """The second is for jobs that the night wants too. They keep the night's rank, and outlive a cancel."""
    return backfill_route(backfill), f"shared:{backfill}"
