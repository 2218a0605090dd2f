"""What a job may change in its process and forget to change back, and the next job must not meet."""

import os
import resource
import signal
import sys
import threading
from contextlib import suppress

# Handlers of other signals act only when a job asks for the signal, and libraries install them at first use.
_SIGNALS = (signal.SIGCHLD, signal.SIGPIPE)
_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE)
_MOST_THREADS_LEFT = 500
_MOST_DESCRIPTORS = 65_536


def working_folder() -> str:
    try:
        return os.getcwd()  # noqa: PTH109
    except FileNotFoundError:
        return "/"


def allow_more_descriptors() -> None:
    """The usual 1,024 is too few for all of a node's async jobs together."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MOST_DESCRIPTORS)), hard))


class ProcessState:
    """Make it in the main thread, once the app has set the process up."""

    def __init__(self) -> None:
        self._folder = working_folder()
        os.umask(umask := os.umask(0o077))
        self._umask = umask
        self._has_timer = any(signal.getitimer(signal.ITIMER_REAL))
        self._handlers = [(number, signal.getsignal(number)) for number in _SIGNALS]
        self._streams = sys.stdout, sys.stderr
        self._limits = list(map(resource.getrlimit, _LIMITS))
        self._threads = threading.active_count()
        self._lowest_free = 0

    def restore_folder(self) -> None:
        if working_folder() != self._folder:
            with suppress(OSError):
                os.chdir(self._folder)

    def restore(self) -> None:
        self.restore_folder()
        os.umask(self._umask)
        if not self._has_timer:
            signal.alarm(0)
        for number, handler in self._handlers:
            if handler is not None and signal.getsignal(number) is not handler:
                signal.signal(number, handler)

    def restore_streams(self) -> bool:
        """False if a job has closed one."""
        sys.stdout, sys.stderr = self._streams
        return not (getattr(sys.stdout, "closed", False) or getattr(sys.stderr, "closed", False))

    def is_worn_out(self) -> bool:
        """Whether jobs have leaked or given up what only a new process would have again."""
        try:
            os.close(lowest_free := os.dup(2))
        except OSError:
            return True
        has_leaked, self._lowest_free = lowest_free > self._lowest_free, lowest_free
        return (
            (has_leaked and lowest_free > resource.getrlimit(resource.RLIMIT_NOFILE)[0] / 2)
            or threading.active_count() > self._threads + _MOST_THREADS_LEFT
            or list(map(resource.getrlimit, _LIMITS)) != self._limits
        )
