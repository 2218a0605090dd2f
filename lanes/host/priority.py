"""Lets a helper process give way to the others for the CPU."""

import os
from contextlib import suppress
from pathlib import Path

# About a tenth of a core that one other process wants.
_NICE = 10


def give_way() -> None:
    """For a process that is alone in its session. It cannot be undone."""
    os.nice(_NICE)
    # Where the kernel shares the cores among sessions first, a process's own value counts only within its session.
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text(str(_NICE))
