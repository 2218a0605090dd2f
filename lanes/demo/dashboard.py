"""The demo's dashboard, and the report that it leaves."""

import asyncio
import select
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

from lanes.config.file import parse_config
from lanes.config.toml_file import read_toml
from lanes.config.web import DEFAULT_ADDRESS, WebConfig
from lanes.db.connect import command_connection
from lanes.model.errors import LanesError
from lanes.web.queries.night_record import read_night
from lanes.web.report import write_report

REPORT = Path("lanes-demo-report.html")


@asynccontextmanager
async def showing(
    path: Path, stream: TextIO, check_interrupt: Callable[[], None], dashboard: bool
) -> AsyncIterator[Callable[[], Awaitable[str | None]]]:
    """Gives a function that writes the report. At a terminal, the dashboard stays until the user has seen enough."""
    config = parse_config(read_toml(path), path)  # load_config would heed the user's LANES_DATABASE_URL
    night = config.window.night_of(datetime.now(UTC))

    async def leave_report() -> str | None:
        async with command_connection(config) as connection:
            record = await read_night(connection, config.window, night)
        try:
            write_report(config, record, REPORT)
        except LanesError as error:
            print(f"No report was written. {error}", file=stream)
            return None
        return str(REPORT.absolute())

    async with AsyncExitStack() as servers:
        if dashboard:
            from lanes.web.server import serving

            any_port = WebConfig(DEFAULT_ADDRESS._replace(port=0))
            url = await servers.enter_async_context(serving(replace(config, web=any_port)))
            print(f"The dashboard is at {url}", file=stream, flush=True)
        yield leave_report
        if dashboard and sys.stdin and sys.stdin.isatty():
            print(f"\nThe dashboard stays at {url} until you press Enter.", file=stream, flush=True)
            while not select.select([sys.stdin], [], [], 0)[0]:
                check_interrupt()
                await asyncio.sleep(0.1)
            sys.stdin.readline()
