"""What the end of a request says about the partner, and about trying again."""

import re
from datetime import UTC
from email.utils import parsedate_to_datetime
from enum import Enum, auto

from lanes.policy.idempotency_keys import Result

SHORTEST_PAUSE = 0.25
LONGEST_PAUSE = 3600.0


class Sign(Enum):
    ALIVE = auto()  # it dealt with the request, if only to reject it
    BUSY = auto()  # it said when to come back
    UNREACHABLE = auto()  # no connection, so the request cannot be the cause
    UNAVAILABLE = auto()  # more often an outage than this request's fault
    ERROR = auto()  # more often this request's fault than an outage


class NoReply(Exception):
    """Says why, in words that hold nothing of the request."""

    def __init__(self, cause: str, sign: Sign) -> None:
        super().__init__(cause)
        self.sign = sign


def sign_of(status: int) -> Sign:
    if status == 503 or _hides_outcome(status):
        return Sign.UNAVAILABLE
    return Sign.ERROR if status >= 500 else Sign.ALIVE


def is_retryable(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def result_of(status: int) -> Result:
    if status >= 500:
        return "lost" if _hides_outcome(status) else "errored"
    if status < 300 or status in (302, 303):  # these two are how a server points to what it has made
        return "applied"
    return "unapplied" if status in (408, 429) else "rejected"


def _hides_outcome(status: int) -> bool:
    """A proxy's way of saying that it passed the request on and lost the reply. CDNs use codes from 520."""
    return status in (502, 504) or status >= 520


def asked_pause(status: int, retry_after: str, now: float) -> float | None:
    """The seconds that a `Retry-After` asks for, if it is usable. `now` is Unix time."""
    if status not in (429, 503):
        return None
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after.strip()):
        seconds = float(retry_after)
    else:
        try:
            moment = parsedate_to_datetime(retry_after)
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now
        except (ValueError, OverflowError):
            return None
    return min(max(seconds, SHORTEST_PAUSE), LONGEST_PAUSE)
