"""Puts off Ctrl-C to a point from which everything can be cleaned up."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def deferred_interrupts() -> Iterator[Callable[[], None]]:
    """Gives a function that raises KeyboardInterrupt once a signal has come. Leaving the block calls it too."""
    received: list[int] = []

    def check() -> None:
        if received:
            raise KeyboardInterrupt

    before = {number: signal.signal(number, lambda got, _: received.append(got)) for number in _SIGNALS}
    try:
        yield check
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        # Also in place of an error, since the terminal's Ctrl-C may have ended initdb.
        check()
