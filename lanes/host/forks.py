"""What a copy of the supervisor must do first, when an async job forks it."""

import os
from collections.abc import Callable

# Each is open so that another process can tell when this one closes it.
private_descriptors: set[int] = set()
hooks: list[Callable[[], None]] = []


def _leave_supervisor() -> None:
    while hooks:
        hooks.pop()()
    # Their numbers stay taken, since objects in the copy still know them.
    while private_descriptors:
        os.dup2(nothing := os.open(os.devnull, os.O_RDWR), private_descriptors.pop(), inheritable=False)
        os.close(nothing)


os.register_at_fork(after_in_child=_leave_supervisor)
