"""Runs a supervisor as the whole of a process: its loop, its signals and its logs."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, NoReturn, TypeVar

import uvloop

from lanes.model.app import App
from lanes.model.config import Config
from lanes.runtime.drain import Summary
from lanes.runtime.logs import set_up_logging
from lanes.runtime.mode import Mode
from lanes.runtime.supervisor import Supervisor

T = TypeVar("T")

_EXIT_SECONDS = 2.0


def run_node(
    config: Config,
    app: App,
    mode: Mode,
    name: str | None,
    beside: Callable[[Config, str], AbstractAsyncContextManager[object]] | None = None,
) -> Summary:
    """`beside` is given the node's name, and entered before the node joins."""

    async def main() -> Summary:
        supervisor = Supervisor(config, app, mode, name)
        set_up_logging(config.log, supervisor.name)
        _stop_on_signals(supervisor)
        _reload_on_hangup(supervisor)
        async with beside(config, supervisor.name) if beside else nullcontext():
            return await supervisor.run()

    return run_loop(main())


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    """Unlike asyncio.run, it does not wait at the end for a job that ignores cancellation."""
    # Thousands of jobs are alive at a time, and each collection would read them and every module again.
    gc.freeze()
    gc.set_threshold(20_000)
    return uvloop.new_event_loop().run_until_complete(main)


def _stop_on_signals(supervisor: Supervisor) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, supervisor.stop)


def _reload_on_hangup(supervisor: Supervisor) -> None:
    had_terminal = os.isatty(2)

    def on_hangup() -> None:
        # The same signal comes when a terminal closes, which must not leave a node running unseen.
        if had_terminal and not os.isatty(2):
            supervisor.stop()
        else:
            supervisor.reload_asked.set()

    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, on_hangup)


def exit_soon(status: int) -> NoReturn:
    """Exits in the usual way, or by force if a thread that a job left behind stands in the way."""
    sys.stdout.flush()
    timer = threading.Timer(_EXIT_SECONDS, os._exit, [status])
    timer.daemon = True
    timer.start()
    sys.exit(status)
