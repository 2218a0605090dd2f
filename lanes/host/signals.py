"""Keeps a node's signals its own, although async jobs run in its process and may fork it."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable, Mapping

# Each would end the process. A job may have asked for one, and be gone when it comes.
_STRAY = (signal.SIGALRM, signal.SIGVTALRM, signal.SIGPROF, signal.SIGUSR1, signal.SIGUSR2)
_RENEW_SECONDS = 0.25


def take_signals(handlers: Mapping[signal.Signals, Callable[[], object]]) -> None:
    """For the rest of the process's life. Call it once, in the event loop."""
    loop, forking = asyncio.get_running_loop(), threading.local()

    def install() -> None:
        for number, handler in handlers.items():
            loop.add_signal_handler(number, handler)
        for number in _STRAY:
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, _ignore)
        loop.call_later(_RENEW_SECONDS, install)  # a library that a job uses may install its own

    # Until a child has let go of the loop's descriptor, a signal to the child would reach the parent's handler.
    def block() -> None:
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, handlers)

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def let_go() -> None:
        signal.set_wakeup_fd(-1)
        for number in (*handlers, *(n for n in _STRAY if signal.getsignal(n) is _ignore)):
            signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
        unblock()

    install()
    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=let_go)


def _ignore(*_: object) -> None:
    """Unlike SIG_IGN, this is not handed down to other programs."""
