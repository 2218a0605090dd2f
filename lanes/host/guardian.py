"""The supervisor's handle on the process that cleans up after its death."""

import contextlib
import itertools
import os
import subprocess
import sys

from lanes.host import family


class Guardian:
    """It shares the node's lock, so that a successor starts only when the last worker is gone."""

    def __init__(self, lock_descriptor: int) -> None:
        self._lock_descriptor = lock_descriptor
        self._marker = os.urandom(8).hex()
        self._serials = itertools.count(1)
        self._leaders: set[int] = set()
        self._process = self._spawn()

    def new_marker(self) -> str:
        return f"{self._marker}.{next(self._serials)}."

    def adopt(self, leader: int) -> None:
        self._leaders.add(leader)
        self._tell(leader)

    def release(self, leader: int) -> None:
        self._leaders.discard(leader)
        self._tell(-leader)

    def revive(self) -> None:
        if self._process.poll() is not None:
            self._process = self._spawn()
            for leader in self._leaders:
                self._tell(leader)

    def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)

    def _tell(self, number: int) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError, ValueError):  # dead and soon revived, or closed
            self._process.stdin.write(b"%d\n" % number)

    def _spawn(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [sys.executable, "-I", "-S", family.__file__, self._marker],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            pass_fds=[self._lock_descriptor],
            start_new_session=True,
        )
