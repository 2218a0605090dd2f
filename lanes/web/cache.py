"""One reading for all viewers, renewed the less often the more it costs."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Generic, TypeVar

K = TypeVar("K")
T = TypeVar("T")

# A reading rests for this many times what it took, so that it takes a fiftieth of one core.
_REST = 50
_LONGEST_REST_SECONDS = 900.0
# A viewer waits this long for a new reading, and then gets the last one, unless that is long overdue.
_PATIENCE_SECONDS = 0.3
_OVERDUE_SECONDS = 120.0
_SHELF_SIZE = 4


class Cached(Generic[T]):
    """`read` returns the value and the seconds that it cost. Nothing is read while nobody asks.

    With `may_lag`, viewers get the last value while a slow reading is under way.
    """

    def __init__(
        self, read: Callable[[], Awaitable[tuple[T, float]]], least_seconds: float, may_lag: bool = True
    ) -> None:
        self._may_lag = may_lag
        self._read = read
        self._least_seconds = least_seconds
        self._last: asyncio.Task[T] | None = None
        self._next: asyncio.Task[T] | None = None
        self._due = 0.0

    async def get(self) -> T:
        """A failed reading is shared like any other, so old figures never pass for new."""
        if self._last and monotonic() < self._due:
            return self._last.result()
        coming = self._next = self._next or self._begin()
        last = self._last
        usable = (
            self._may_lag and last and not last.exception() and monotonic() < self._due + _OVERDUE_SECONDS
        )
        await asyncio.wait([coming], timeout=_PATIENCE_SECONDS if usable else None)
        return (last if last and not coming.done() else coming).result()

    def close(self) -> None:
        if self._next:
            self._next.cancel()

    def _begin(self) -> "asyncio.Task[T]":
        task = asyncio.create_task(self._renew())
        task.add_done_callback(self._arrived)
        return task

    async def _renew(self) -> T:
        began = monotonic()
        try:
            value, cost = await self._read()
        except Exception:
            self._rest(max(self._least_seconds, monotonic() - began))
            raise
        self._rest(max(self._least_seconds, _REST * cost))
        return value

    def _rest(self, seconds: float) -> None:
        self._due = monotonic() + min(seconds, _LONGEST_REST_SECONDS)

    def _arrived(self, task: "asyncio.Task[T]") -> None:
        self._next = None
        if not task.cancelled():
            task.exception()  # or asyncio would log one that no viewer came back for
            self._last = task


class Shelf(Generic[K, T]):
    """A `Cached` for each of the few keys that were last asked for."""

    def __init__(self, make: Callable[[K], Cached[T]]) -> None:
        self._make = make
        self._kept: dict[K, Cached[T]] = {}

    async def get(self, key: K) -> T:
        cached = self._kept.pop(key) if key in self._kept else self._make(key)
        self._kept[key] = cached
        if len(self._kept) > _SHELF_SIZE:
            del self._kept[next(iter(self._kept))]
        return await cached.get()

    def close(self) -> None:
        for cached in self._kept.values():
            cached.close()
