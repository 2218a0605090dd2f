"""Makes a process leave the cores to others."""

import os
from contextlib import suppress
from pathlib import Path

# About a tenth of a core that one other process wants.
_NICE = 10


def be_nice() -> None:
    """For a process that is alone in its session. It cannot be undone."""
    os.nice(_NICE)
    # Where the kernel shares the cores among sessions first, a process's own value counts only within its session.
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text(str(_NICE))
