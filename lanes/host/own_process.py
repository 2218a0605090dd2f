"""What a child of the supervisor asks of the kernel for itself."""

import ctypes
import os
import signal
from contextlib import suppress
from pathlib import Path

# About a tenth of a core that one other process wants.
_NICE = 10
_PR_SET_PDEATHSIG = 1


def end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def be_nice() -> None:
    """For a process that is alone in its session. It cannot be undone."""
    os.nice(_NICE)
    # Where the kernel shares the cores among sessions first, a process's own value counts only within its session.
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text(str(_NICE))
