"""The threads behind `asyncio.to_thread`, shared out so that one job's slow calls keep no other job waiting."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ParamSpec, TypeVar

from lanes.host.logs import current_job
from lanes.host.threads import fill_future
from lanes.model.context import Context

P = ParamSpec("P")
T = TypeVar("T")

# As many as asyncio gives a whole program.
_THREADS_A_JOB = min(32, (os.cpu_count() or 1) + 4)


@dataclass
class _Share:
    threads: int = 0
    calls: deque[tuple[Future[Any], Callable[[], Any]]] = field(default_factory=deque)


class JobThreads(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__(sys.maxsize, "job")
        self._shares: dict[object, _Share] = {}
        self._sharing = threading.Lock()

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        job, answer = current_job.get(), Future[T]()
        with self._sharing:
            share = self._shares.setdefault(job, _Share())
            if share.threads < _THREADS_A_JOB:
                super().submit(self._work, job, share)
                share.threads += 1
            share.calls.append((answer, partial(function, *args, **kwargs)))
        return answer

    def _work(self, job: Context | None, share: _Share) -> None:
        current_job.set(job)  # `run_in_executor` passes on no context variables
        while True:
            with self._sharing:
                if not share.calls:
                    share.threads -= 1
                    if not share.threads:
                        self._shares.pop(job, None)
                    return
                answer, call = share.calls.popleft()
            fill_future(answer, call)
