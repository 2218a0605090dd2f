"""A job's rank, as the database works it out: urgency, then priority, then being overdue. The lowest goes first."""

_URGENT = 2**22
_OVERDUE_STEPS = 2**16
_YIELDS = 2**40


def rank_of(priority: int, urgent: bool = False, overdue: int = 0, yields: bool = False) -> int:
    return yields * _YIELDS - ((urgent * _URGENT + priority) * _OVERDUE_STEPS + overdue)


def priority_of(rank: int) -> int:
    """Urgency counts as a priority above all others."""
    return -rank // _OVERDUE_STEPS


def is_urgent(rank: int) -> bool:
    return priority_of(rank) > _URGENT // 2


def is_yielding(rank: int) -> bool:
    """Whether it is a backfill's, which comes after every job of the night."""
    return rank > _YIELDS // 2
