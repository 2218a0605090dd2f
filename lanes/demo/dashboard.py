"""The demo's dashboard."""

import asyncio
import select
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TextIO

from lanes.config.file import Config
from lanes.config.web import DEFAULT_ADDRESS, WebConfig
from lanes.web.server import serving


@asynccontextmanager
async def showing(config: Config, stream: TextIO, check_interrupt: Callable[[], None]) -> AsyncIterator[None]:
    """At a terminal, it stays until the user has seen enough."""
    async with serving(replace(config, web=WebConfig(DEFAULT_ADDRESS._replace(port=0)))) as url:
        print(f"The dashboard is at {url}", file=stream, flush=True)
        yield
        if sys.stdin and sys.stdin.isatty():
            print(f"\nThe dashboard stays at {url} until you press Enter.", file=stream, flush=True)
            while not select.select([sys.stdin], [], [], 0)[0]:
                check_interrupt()
                await asyncio.sleep(0.1)
            sys.stdin.readline()
