"""Gives each call of a job its Idempotency-Key, and knows which calls the partner may have applied."""

import hashlib
import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

# "errored" is the partner's own 5xx, which may follow an effect. "lost" is an outcome that nobody heard.
CallState: TypeAlias = Literal["unsent", "unapplied", "errored", "lost", "applied"]
# A rejection is a 4xx that is about the call itself. One that says to come back later is "unapplied".
Result: TypeAlias = CallState | Literal["rejected"]
# What a request does, by its method or by `call=False`. Only a "write" must not be applied twice.
Effect: TypeAlias = Literal["write", "idempotent", "safe", "none"]

_EFFECTS: dict[str, Effect] = {
    **dict.fromkeys(("GET", "HEAD", "OPTIONS", "TRACE"), "safe"),
    **dict.fromkeys(("PUT", "DELETE"), "idempotent"),
}


@dataclass(eq=False, slots=True)
class Call:
    """One operation at the partner, however often it is sent. The first five are hashes."""

    key: str
    name: str | None
    path: str
    address: str  # the path with its query
    body: str
    label: str
    state: CallState = "unsent"
    # The first sending that may have been applied, on the caller's clock.
    sent_at: float | None = None
    from_earlier_attempt: bool = False
    effect: Effect = "write"
    sending: int = 0
    succeeded: bool = False
    # How many checkpoints the job had yielded when this attempt made it.
    step: int | None = None

    @property
    def may_be_applied(self) -> bool:
        """By the sendings that have ended."""
        return self.state not in ("unsent", "unapplied")


class Unaccounted(Exception):
    """The new call may be this earlier one with a changed body, or another. From outside they look alike."""


class CallKeys:
    """The calls of one attempt, and those that earlier attempts recorded.

    Keys are derived and not drawn, so that a job whose record is gone gives the same calls the same keys.
    The record of a job that resumes after `checkpoints` has only the calls that followed them.
    """

    def __init__(self, operation: str, checkpoints: int = 0) -> None:
        # By key: every write, and the other calls until they succeed.
        self.calls: dict[str, Call] = {}
        self._operation = operation
        self._step = checkpoints
        # It sets new keys apart from those of the calls that are no longer on record.
        self._resumed = (checkpoints,) if checkpoints else ()
        # This attempt's own among the unaccounted, since its last checkpoint.
        self._failed: list[Call] = []
        self._named: dict[str, Call] = {}
        self._addresses: set[str] = set()
        self._made: Counter[tuple[str, str]] = Counter()
        # Unnamed calls: those that wait for a repeat, and by path those of them that may have been applied.
        self._repeatable: defaultdict[tuple[str, str], deque[Call]] = defaultdict(deque)
        self._unaccounted: defaultdict[str, dict[str, Call]] = defaultdict(dict)
        # For a job that began under lanes 0.2, which did not record every call. It stands for those.
        self._unrecorded: Call | None = None

    def recall(self, calls: Iterable[Call]) -> None:
        for call in calls:
            call.from_earlier_attempt = True
            if not call.key:
                self._unrecorded = call
                continue
            self.calls[call.key] = call
            if call.name:
                self._named[call.name] = call
                continue
            self._repeatable[call.address, call.body].append(call)
            if call.may_be_applied:
                self._unaccounted[call.path][call.key] = call

    def advance_to(self, step: int) -> None:
        """By a checkpoint, the task says that it has dealt with the calls that it has seen fail."""
        if step != self._step:
            for call in self._failed:
                self._unaccounted[call.path].pop(call.key, None)
            self._step, self._failed = step, []

    def take(
        self,
        partner: str,
        method: str,
        target: str,
        body: bytes,
        label: str,
        name: str | Literal[False] | None = None,
        own_key: str | None = None,
    ) -> Call:
        """Raises Unaccounted. Call `finish` once for each call that it returns."""
        effect = "none" if name is False else _EFFECTS.get(method, "write")
        # A read has keys of its own, or it could take one that another attempt gave to a write.
        scope = (self._operation, partner, f"{method} that reads" if name is False else method)
        path = target.partition("?")[0]
        new = Call("", None, _hash(*scope, path), _hash(*scope, target), _digest(body), label, effect=effect)
        if own_key is not None:
            new.key = new.name = _hash(*scope, path, "key", own_key)
            call = self._named.get(new.name, new)
        elif isinstance(name, str):
            new.name = _hash(*scope, path, name)
            # lanes 0.2 made the query a part of a named call's key.
            new.key = _hash(*scope, target, name) if self._unrecorded else new.name
            call = self._named.get(new.name) or self._renamed(new)
        else:
            call = self._repeat(new) or self._add(new)
        unrecorded = self._unrecorded
        if unrecorded and call is new and effect == "write" and (call.name or call.key == call.address):
            call.state, call.sent_at, call.from_earlier_attempt = unrecorded.state, unrecorded.sent_at, True
        if new.name:
            call.name, self._named[new.name] = new.name, call
        call.path, call.label, call.effect, call.step = new.path, label, effect, self._step
        call.sending += 1
        self.calls[call.key] = call
        return call

    def finish(self, call: Call, result: Result) -> None:
        call.sending -= 1
        call.succeeded |= result == "applied"
        call.state = "applied" if call.succeeded else _next_state(call, result)
        if not call.may_be_applied and not call.sending:
            call.sent_at = None
        if call.succeeded and call.effect in ("safe", "none"):
            self.calls.pop(call.key, None)
        elif not call.succeeded and not call.name:
            self._repeatable[call.address, call.body].appendleft(call)
            if call.may_be_applied and call.effect == "write":
                self._unaccounted[call.path][call.key] = call
                self._failed.append(call)

    def _repeat(self, new: Call) -> Call | None:
        if not (alike := self._repeatable.get((new.address, new.body))):
            return None
        call = alike.popleft()
        self._unaccounted[call.path].pop(call.key, None)
        return call

    def _add(self, new: Call) -> Call:
        if new.effect == "write" and self._first_unaccounted(new):
            raise Unaccounted
        if (
            (first := self.calls.get(new.address))
            and first.state == "unsent"
            and not (first.sending or first.name)
        ):
            # The partner has never seen that key, so it is still free.
            self._repeatable[first.address, first.body].remove(self.calls.pop(first.key))
            self._addresses.discard(new.address)
        # The first call to an address is known by that alone, unless no record would notice another body.
        by_address = new.effect == "write" or new.body == _NO_BODY or self._unrecorded
        is_first = new.address not in self._addresses and not self._resumed
        new.key = new.address if by_address and is_first else ""
        self._addresses.add(new.address)
        while not new.key or new.key in self.calls:
            self._made[new.address, new.body] += 1
            new.key = _hash(new.address, new.body, self._made[new.address, new.body], *self._resumed)
        return new

    def _renamed(self, new: Call) -> Call:
        """A deploy between two attempts may have given a name to a call that had none."""
        earlier = self._first_unaccounted(new)
        if new.effect != "write" or not earlier or not earlier.from_earlier_attempt:
            return new
        if call := self._repeat(new):
            return call
        raise Unaccounted

    def _first_unaccounted(self, new: Call) -> Call | None:
        # lanes 0.2 recorded the address in the place of the path.
        calls = self._unaccounted.get(new.path) or self._unaccounted.get(new.address) or {}
        return next(iter(calls.values()), None)


def _next_state(call: Call, result: Result) -> CallState:
    if result == "rejected":
        # It says nothing of an earlier sending, whose effect may even be its cause.
        return "lost" if call.may_be_applied else "unapplied"
    if result == "unsent" or call.state == "lost" or (result == "unapplied" and call.may_be_applied):
        return call.state
    return result


def _hash(*parts: str | int) -> str:
    return _digest(json.dumps(parts).encode())


def _digest(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:32]


_NO_BODY = _digest(b"")
