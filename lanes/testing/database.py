"""A throw-away database, and a config that leads everything in this process to it."""

import asyncio
import atexit
import os
import tempfile
import uuid
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from pathlib import Path

import msgspec

from lanes.config.file import Config, load_config
from lanes.db.connect import connected
from lanes.db.embedded import EmbeddedServer


@cache
def _server() -> EmbeddedServer:
    server = EmbeddedServer(Path(tempfile.mkdtemp(prefix="lanes-sandbox-")), {"fsync": "off"})
    atexit.register(server.destroy)
    return server


@asynccontextmanager
async def empty_database() -> AsyncIterator[str]:
    """Its URL, on a server that lasts as long as this process."""
    server_url, name = await asyncio.to_thread(_server().start), f"sandbox_{uuid.uuid4().hex}"
    async with connected(server_url, "sandbox") as connection:
        await connection.execute(f'create database "{name}"')
        try:
            yield f"{server_url.rpartition('/')[0]}/{name}"
        finally:
            await connection.execute(f'drop database if exists "{name}" with (force)')


@contextmanager
def configured_for(url: str, window: Mapping[str, str]) -> Iterator[Config]:
    """Code under test may call `lanes.connect()` or `lanes.database_url()`, and must not find the real config."""
    lines = ['app = "sandbox:app"', 'lanes.sandbox.kind = "process"']
    lines += [f"window.{key} = {msgspec.json.encode(value).decode()}" for key, value in window.items()]
    with tempfile.TemporaryDirectory(prefix="lanes-sandbox-") as folder:
        path = Path(folder, "lanes.toml")
        path.write_text("\n".join(lines), encoding="utf-8")
        variables = {"LANES_CONFIG": str(path), "LANES_DATABASE_URL": url}
        before = {name: os.environ[name] for name in variables if name in os.environ}
        os.environ.update(variables)
        try:
            yield load_config(path)
        finally:
            for name in variables:
                os.environ.pop(name, None)
            os.environ.update(before)
