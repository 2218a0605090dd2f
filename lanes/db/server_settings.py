"""What the database server may take of the machine, and whether that is this machine."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from lanes.db.types import Connection


class ServerSettings(NamedTuple):
    local: bool
    backend: int
    # In bytes, with hash_mem_multiplier counted in.
    work_mem: int
    shared_buffers: int


async def read_server_settings(connection: Connection, url: str) -> ServerSettings:
    (row,) = await connection.fetch(
        """
        select host(inet_server_addr()), host(inet_client_addr()), pg_backend_pid(),
               (pg_size_bytes(current_setting('work_mem'))
                * current_setting('hash_mem_multiplier')::float8)::bigint,
               pg_size_bytes(current_setting('shared_buffers'))
        """
    )
    server, client, backend, work_mem, shared_buffers = row
    # The server may see a proxy's address or a container's, so the URL has a say too.
    host = unquote(url.partition("://")[2].rpartition("@")[2])
    by_url = re.match(r"[/?]|$|(localhost|127\.[\d.]+|\[::1\])([:/?]|$)", host) and not re.search(
        r"host=\w", host
    )
    local = bool(by_url) or server is None or server == client
    return ServerSettings(local, backend, work_mem, shared_buffers)
