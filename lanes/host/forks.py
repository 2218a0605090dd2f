"""What a copy of a supervisor or a worker must do, when a job forks it."""

import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

# Each is open so that another process can tell when this one closes it.
private_descriptors: set[int] = set()
hooks: list[Callable[[], None]] = []
# One more in each copy, so that code can tell that it has been forked since it last looked.
depth = 0


def end_copy(error: BaseException | None = None) -> NoReturn:
    """Ends a copy that has come out of the job's code, as the end of a program would."""
    code = (
        error.code if isinstance(error, SystemExit) else error and "".join(traceback.format_exception(error))
    )
    with suppress(OSError, ValueError):
        if not isinstance(code, int | None):
            print(code, file=sys.stderr)
        sys.stdout.flush()
    os._exit(code if isinstance(code, int) else int(code is not None))


def _after_fork() -> None:
    global depth
    depth += 1
    while hooks:
        hooks.pop()()
    # Their numbers stay taken, since objects in the copy still know them.
    while private_descriptors:
        os.dup2(nothing := os.open(os.devnull, os.O_RDWR), private_descriptors.pop(), inheritable=False)
        os.close(nothing)


os.register_at_fork(after_in_child=_after_fork)
