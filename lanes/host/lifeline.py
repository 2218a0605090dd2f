"""Has the kernel kill a child when its parent dies, whatever the child is doing by then."""

import fcntl
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lanes.host import forks


@contextmanager
def lifeline() -> Iterator[int]:
    """One end of a pipe, to pass to one child. The other closes with this block, or with this process."""
    theirs, ours = os.pipe()
    forks.private_descriptors.add(ours)
    try:
        yield theirs
    finally:
        forks.private_descriptors.remove(ours)
        os.close(ours)
        os.close(theirs)


def end_with_parent(descriptor: int) -> None:
    """Nothing is ever written to the pipe, so the only event that it signals is its closing."""
    os.set_inheritable(descriptor, False)
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    with suppress(BlockingIOError):
        os.read(descriptor, 1)
        os._exit(0)  # it had closed already
