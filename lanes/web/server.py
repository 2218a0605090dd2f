"""Serves the dashboard, in a supervisor's loop or alone."""

import asyncio
import errno
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from lanes.model.config import Config
from lanes.model.errors import ConfigError
from lanes.model.web_config import Address
from lanes.store.connect import command_connection
from lanes.web.site import Site

log = logging.getLogger("lanes.web")

_MENDS = {
    errno.EADDRINUSE: "If a node or another dashboard serves there, open that one. Else choose another port",
    errno.EADDRNOTAVAIL: "Choose an address of this machine",
    errno.EACCES: "Choose a port above 1023",
}


@asynccontextmanager
async def serving(config: Config, node: str | None = None) -> AsyncIterator[str]:
    """Gives the page's URL. It opens no database session until someone asks for a page."""
    token = config.web.read_token(config.folder)
    with _listen(config.web.listen) as listener:
        site = Site(config, token, node)
        runner = web.AppRunner(site.app, access_log=None, shutdown_timeout=0.2)
        await runner.setup()
        watch = asyncio.create_task(site.readings.database.watch())
        try:
            url = f"http://{Address(*listener.getsockname()[:2])}/"
            await web.SockSite(runner, listener).start()
            if node:
                log.info("The dashboard is at %s", url)
            yield url
        finally:
            watch.cancel()
            await runner.cleanup()
            await site.close()


async def serve_until_stopped(config: Config, announce: Callable[[str], None]) -> None:
    stopped = asyncio.Event()
    config.web.read_token(config.folder)
    async with command_connection(config):
        pass  # a wrong URL or schema is told at the terminal, not first on the page
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with serving(config) as url:
        announce(url)
        await stopped.wait()


def _listen(address: Address) -> socket.socket:
    try:
        return socket.create_server(
            address, family=socket.AF_INET6 if ":" in address.host else socket.AF_INET
        )
    except OSError as error:
        mend = _MENDS.get(error.errno or 0, "Choose another address")
        raise ConfigError(
            f"The dashboard cannot listen on {address}: {os.strerror(error.errno or 0).lower()}. "
            f"{mend}, with [web] listen or `lanes dashboard --listen`."
        ) from None
