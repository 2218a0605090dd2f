"""Gives each call of an attempt an Idempotency-Key that the next attempt will give it too."""

import hashlib
import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

_TIME = re.compile(
    rb"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?)|\b(\d{10})(?:\d{3}){0,3}(?:\.\d+)?\b"
)
_JUST_NOW_SECONDS = 60
# Searching a larger body for time stamps would hold up the event loop.
_SEARCHED_BYTES = 2**18


class Call(NamedTuple):
    """What is kept of a call. All four are hashes, and `unstamped` leaves the current time out of the body."""

    address: str
    key: str
    body: str
    unstamped: str


class UnknownCall(Exception):
    """It may be an earlier attempt's call with a new body, or a new call in the place of one that was skipped."""


class CallKeys:
    """A lone call to a method and URL is known by those alone. Several are told apart by their bodies."""

    def __init__(self, operation: str, partner: str) -> None:
        self._scope = (operation, partner)
        self._firsts: dict[str, Call] = {}
        self._made: Counter[tuple[str, str]] = Counter()
        self._failed: defaultdict[tuple[str, str], deque[Call]] = defaultdict(deque)
        # The calls of earlier attempts, by address and either hash, each with its place at that address.
        self._earlier: defaultdict[tuple[str, str], deque[tuple[int, Call]]] = defaultdict(deque)
        self._recorded: Counter[str] = Counter()
        self._reached: Counter[str] = Counter()
        self._given: set[str] = set()

    def named(self, method: str, target: str, call: str) -> str:
        return _hash(*self._scope, method, target, call)

    def recall(self, calls: Iterable[Call]) -> None:
        for call in calls:
            self._recorded[call.address] += 1
            for body in {call.body, call.unstamped}:
                self._earlier[call.address, body].append((self._recorded[call.address], call))

    def take(self, method: str, target: str, body: bytes, now: float) -> tuple[Call, list[Call]]:
        """Returns the call, and those that must be on record before it is sent."""
        address, digest = _hash(*self._scope, method, target), _digest(body)
        if failed := self._failed.get((address, digest)):
            return failed.popleft(), []
        searched = len(body) <= _SEARCHED_BYTES
        unstamped = _digest(_TIME.sub(lambda found: _unstamp(found, now), body)) if searched else digest
        call = Call(address, address, digest, unstamped)
        if earlier := self._find_earlier(call):
            return call._replace(key=earlier.key), []
        if self._reached[address] < self._recorded[address]:
            raise UnknownCall
        if self._recorded[address] or address in self._firsts:
            while call.key == address or call.key in self._given:
                self._made[address, call.unstamped] += 1
                call = call._replace(key=_hash(address, call.unstamped, self._made[address, call.unstamped]))
        first = self._firsts.setdefault(address, call)
        if call.key == address:
            return call, []
        return call, [first, call] if body or first.body != digest else []

    def give_back(self, call: Call) -> None:
        """Keeps a failed call's key for its repeat.

        Only the same body is a repeat. The next item of a loop must not inherit the key, or the partner
        would take it for the failed one and drop it.
        """
        self._failed[call.address, call.body].append(call)

    def _find_earlier(self, call: Call) -> Call | None:
        for body in (call.body, call.unstamped):
            alike = self._earlier.get((call.address, body))
            while alike:
                place, earlier = alike.popleft()
                if earlier.key not in self._given:
                    self._given.add(earlier.key)
                    self._reached[call.address] = max(self._reached[call.address], place)
                    return earlier
        return None


def _unstamp(found: re.Match[bytes], now: float) -> bytes:
    """A time with no zone may be local or UTC."""
    if found[2]:
        readings = [float(found[2])]
    else:
        try:
            moment = datetime.fromisoformat(found[1].decode())
            readings = [moment.timestamp(), moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()]
        except (ValueError, OverflowError):
            readings = []
    return b"\0" if any(abs(reading - now) < _JUST_NOW_SECONDS for reading in readings) else found[0]


def _hash(*parts: str | int) -> str:
    return _digest(json.dumps(parts).encode())


def _digest(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:32]
