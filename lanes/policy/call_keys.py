"""Gives each call of an attempt an Idempotency-Key that the next attempt will give it too."""

import hashlib
import json
from collections import Counter, defaultdict, deque


class CallKeys:
    """Numbers the calls to each method and URL in the order in which the task makes them."""

    def __init__(self, operation: str, partner: str) -> None:
        self._scope = (operation, partner)
        self._made: Counter[tuple[str, str]] = Counter()
        self._failed: defaultdict[tuple[str, str, bytes], deque[str]] = defaultdict(deque)

    def named(self, method: str, target: str, call: str | int) -> str:
        return hashlib.sha256(json.dumps([*self._scope, method, target, call]).encode()).hexdigest()[:32]

    def take(self, method: str, target: str, body: bytes) -> str:
        if self._failed and (keys := self._failed.get((method, target, _digest(body)))):
            return keys.popleft()
        self._made[method, target] += 1
        return self.named(method, target, self._made[method, target])

    def give_back(self, method: str, target: str, body: bytes, key: str) -> None:
        """Keeps a failed call's key for its repeat.

        Only the same body is a repeat. The next item of a loop must not inherit the key, or the partner
        would take it for the failed one and drop it.
        """
        self._failed[method, target, _digest(body)].append(key)


def _digest(body: bytes) -> bytes:
    return hashlib.sha256(body).digest()
