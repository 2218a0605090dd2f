"""A job's route says which nodes take it. The night's own jobs have the empty one."""

ORDINARY = ""
# A node that a backfill runs for itself bears this before the usual name.
BACKFILL_NODE = "backfill@"
# The jobs of a sample have this route while `lanes measure` runs. They rank as urgent.
MEASURE = "measure"
MEASURE_NODE = "measure@"
# Both are followed by a node's name. Only that node takes a pinned job. A dealt one waits for it for a time.
PINNED = "node:"
DEALT = "near:"

_OF_BACKFILLS = ("backfill:", "shared:")


def is_held_for_window(route: str) -> bool:
    return route != MEASURE and not route.startswith(_OF_BACKFILLS)


def handed_down(route: str) -> str:
    """The route of a job's follow-ups."""
    return route if route.startswith(_OF_BACKFILLS) else ORDINARY


def backfill_route(backfill: int) -> str:
    """Its jobs rank below every job of the night."""
    return f"backfill:{backfill}"


def routes_of(backfill: int) -> tuple[str, str]:
    """The second is for jobs that the night wants too. They keep the night's rank, and outlive a cancel."""
    return backfill_route(backfill), f"shared:{backfill}"
