"""A forecast in words. `lanes status` prints it, so this imports none of the simulation."""

from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, TypeAlias

from lanes.model.units import format_seconds

if TYPE_CHECKING:
    from lanes.planning.plan import Plan
    from lanes.planning.queries.forecasts import StoredForecast

Told: TypeAlias = "Plan | StoredForecast"


def headline(found: Told, zone: tzinfo) -> str:
    deadline = clock(found.deadline, found.starts_at, zone)
    spare = (found.deadline - found.finish_at).total_seconds()
    margin = f"{roughly(abs(spare))} {'before' if spare >= 0 else 'after'} the {deadline} deadline"
    ends = f"at {finish_time(found, zone)}, {margin}"
    others = f" The others end {ends}." if found.lanes else ""
    if found.verdict == "unknown":
        return f"UNKNOWN: some jobs cannot be forecast.{others}"
    if found.verdict == "misses" and spare >= 0:
        return f"MISSES: some jobs cannot start.{others}"
    if not found.lanes:
        return f"FITS: no job is waiting for the {deadline} deadline."
    return f"{found.verdict.upper()}: the queue ends {ends}."


def finish_time(found: Told, zone: tzinfo) -> str:
    likely, worst = (clock(end, found.starts_at, zone) for end in (found.finish_at, found.finish_p95_at))
    return likely + f" ({worst} at worst)" * (worst != likely)


def length(found: Told) -> str:
    likely, worst = (
        roughly((end - found.starts_at).total_seconds()) for end in (found.finish_at, found.finish_p95_at)
    )
    return likely + f" ({worst} at worst)" * (worst != likely)


def not_held(found: Told, zone: tzinfo) -> str:
    """For a forecast from before the window opens."""
    return (
        f"The times count {length(found)} from {clock(found.starts_at, found.starts_at, zone)}, when the window opens. "
        "Jobs are not held until then, so they may end sooner."
    )


def clock(moment: datetime, start: datetime, zone: tzinfo) -> str:
    """The nearest minute of the day, with the date if it is a day or more after `start`."""
    far = (moment - start).days >= 1
    return f"{(moment + timedelta(seconds=30)).astimezone(zone):{'%Y-%m-%d %H:%M' if far else '%H:%M'}}"


def roughly(seconds: float) -> str:
    return format_seconds(seconds if seconds < 600 else 60 * round(seconds / 60))
