"""A job's route says which nodes take it. The night's own jobs have the empty one."""

ORDINARY = ""
# A node that a backfill runs for itself bears this before the usual name.
BACKFILL_NODE = "backfill@"
# The jobs of a sample have this route while `lanes measure` runs. They rank as urgent.
MEASURE = "measure"
MEASURE_NODE = "measure@"


def is_held_for_window(route: str) -> bool:
    return route != MEASURE and not route.startswith(("backfill:", "shared:"))


def backfill_route(backfill: int) -> str:
    """Its jobs rank below every job of the night."""
    return f"backfill:{backfill}"


def routes_of(backfill: int) -> tuple[str, str]:
    """The second is for jobs that the night wants too. They keep the night's rank, and outlive a cancel."""
    return backfill_route(backfill), f"shared:{backfill}"
