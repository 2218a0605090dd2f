"""The supervisor's handle on the process that cleans up after its death."""

import contextlib
import itertools
import os
import subprocess
import sys

from lanes.host import family, forks


class Guardian:
    """It shares the node's lock, so that a successor starts only when the last worker is gone.

    It also ends the processes that async jobs have started.
    """

    def __init__(self, lock_descriptor: int) -> None:
        self._lock_descriptor = lock_descriptor
        self._marker = os.urandom(8).hex()
        self._serials = itertools.count(1)
        self._leaders: set[int] = set()
        self._environment = dict(os.environ)
        self._spawn()
        os.environ[family.MARKER] = self.new_marker()
        forks.hooks.append(self._tell_of_fork)
        forks.private_descriptors.add(lock_descriptor)

    def new_marker(self) -> str:
        return f"{self._marker}.{next(self._serials)}."

    def adopt(self, leader: int) -> None:
        self._leaders.add(leader)
        self._tell("worker", leader)

    def release(self, leader: int) -> None:
        self._leaders.discard(leader)
        self._tell("gone", leader)

    def revive(self) -> None:
        if self._process.poll() is not None:
            self._hang_up()
            self._spawn()
            for leader in self._leaders:
                self._tell("worker", leader)

    def close(self) -> None:
        os.environ.pop(family.MARKER, None)
        forks.hooks.remove(self._tell_of_fork)
        forks.private_descriptors.remove(self._lock_descriptor)
        self._hang_up()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)

    def _tell_of_fork(self) -> None:
        self._tell("fork", os.getpid())

    def _tell(self, news: str, pid: int) -> None:
        with contextlib.suppress(BrokenPipeError, ValueError):  # dead and soon revived, or closed
            self._pipe.write(f"{news} {pid}\n".encode())

    def _hang_up(self) -> None:
        if not self._pipe.closed:
            forks.private_descriptors.remove(self._pipe.fileno())
            self._pipe.close()

    def _spawn(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", family.__file__, self._marker],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            env=self._environment,
            pass_fds=[self._lock_descriptor],
            start_new_session=True,
        )
        assert self._process.stdin
        self._pipe = self._process.stdin
        forks.private_descriptors.add(self._pipe.fileno())
