"""What `[window] hold` lets through while the window is closed, and how held jobs age."""

import math
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple

from lanes.model.streams import Stream
from lanes.model.window import Window

Passing = Literal["urgent", "urgent-or-overdue"]
_DAY_SECONDS = 86_400.0


class Ageing(NamedTuple):
    """A job is overdue once for each whole `period` from its being due to `until`."""

    until: datetime
    period: float
    # While jobs are held: the last night and its deadline. What missed it is overdue, and so may go on.
    missed_night: date | None = None
    missed_deadline: datetime | None = None


def may_pass(stream: Stream, rule: Passing | None) -> bool:
    unheld = rule is None or stream.urgent or stream.sampled or stream.backfill is not None
    return unheld or (stream.overdue and rule == "urgent-or-overdue")


def passing(window: Window, now: datetime) -> Passing | None:
    """None while nothing is held."""
    if not window.hold or window.is_open(now):
        return None
    return "urgent-or-overdue" if window.overflow == "run" else "urgent"


def held_until(window: Window, now: datetime) -> float:
    """In seconds since 1970. A job with a deadline or an `at_latest` by then cannot wait, and counts as urgent."""
    return -math.inf if passing(window, now) is None else window.next_change(now).timestamp()


def past_night(window: Window, tick: datetime, now: datetime) -> date | None:
    """The night that a tick closes, if that is over and later jobs are being held.

    A tick between two windows belongs to the nearer one.
    """
    if passing(window, now) is None:
        return None
    night = window.night_of(tick)
    if tick - window.deadline_of(night - timedelta(days=1)) < window.opening_of(night) - tick:
        night -= timedelta(days=1)
    return night if night < window.night_of(now) else None


def ageing(window: Window, now: datetime) -> Ageing:
    """Time spent held is not age: it then takes a day to wait through one whole window."""
    if not window.hold:
        return Ageing(now, window.seconds)
    if window.is_open(now):
        return Ageing(now, _DAY_SECONDS)
    last = window.night_of(now) - timedelta(days=1)
    return Ageing(window.next_change(now), _DAY_SECONDS, last, window.deadline_of(last))
