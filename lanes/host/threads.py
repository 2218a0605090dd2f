"""Blocking work of the node's own, kept out of the thread pool that jobs use and may fill."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Args = TypeVarTuple("Args")


async def in_thread(function: Callable[[*Args], T], *args: *Args) -> T:
    """The thread is a daemon, so one that hangs does not hold up the exit."""
    answer: Future[T] = Future()

    threading.Thread(target=fill_future, args=(answer, lambda: function(*args)), daemon=True).start()
    return await asyncio.wrap_future(answer)


def fill_future(answer: Future[T], call: Callable[[], T]) -> None:
    if answer.set_running_or_notify_cancel():
        try:
            answer.set_result(call())
        except BaseException as error:
            answer.set_exception(error)
