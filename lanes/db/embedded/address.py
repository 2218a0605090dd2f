"""The server's socket: its URL, and what answers on it."""

import hashlib
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from lanes.model.errors import DatabaseUnavailable

PORT = 5432  # Only a part of the socket's name.
SOCKET = f".s.PGSQL.{PORT}"
_LONGEST_SOCKET_PATH = 107
_PROTOCOL_3 = 3 << 16
_LOGIN = b"user\0postgres\0database\0postgres\0\0"
_HELLO_AND_GOODBYE = struct.pack("!ii", 8 + len(_LOGIN), _PROTOCOL_3) + _LOGIN + b"X\0\0\0\4"
_CANNOT_CONNECT_NOW = b"C57P03\0"


def url(data: Path) -> str:
    host = data if _clients_can_name(data) else _make_link(data)
    return f"postgresql://postgres@{quote(str(host), safe='')}:{PORT}/postgres"


def remove_link(data: Path) -> None:
    with suppress(FileNotFoundError, PermissionError):
        _link(data).unlink()


def accepts_sessions(data: Path) -> bool:
    """False also while the server starts, recovers or stops."""
    try:
        with _connect(data) as connection, connection.makefile("rb") as replies:
            connection.sendall(_HELLO_AND_GOODBYE)
            reply = b""
            # A server that refuses the login leaves the goodbye unread, which resets the connection.
            with suppress(ConnectionResetError):
                while part := replies.read1():
                    reply += part
    except OSError:
        return False
    return bool(reply) and _CANNOT_CONNECT_NOW not in reply


def listener(data: Path) -> int | None:
    """The id of the process behind the socket; 0 if that is in another container."""
    try:
        with _connect(data) as connection:
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
    except OSError:
        return None
    return int(struct.unpack("3i", credentials)[0])


@contextmanager
def _connect(data: Path) -> Iterator[socket.socket]:
    folder = os.open(data, os.O_PATH)
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(5)
            connection.connect(f"/proc/self/fd/{folder}/{SOCKET}")  # Short, however long the real path is.
            yield connection
    finally:
        os.close(folder)


def _clients_can_name(data: Path) -> bool:
    # To libpq, a comma starts the next host.
    plain = str(data).isprintable() and "," not in str(data)
    return plain and len(bytes(data / SOCKET)) <= _LONGEST_SOCKET_PATH


def _link(data: Path) -> Path:
    # Not TMPDIR, which may be long itself, and differs between the processes that share a URL.
    return Path(f"/tmp/lanes-{os.geteuid()}-{hashlib.sha256(bytes(data)).hexdigest()[:20]}")


def _make_link(data: Path) -> Path:
    link = _link(data)
    with suppress(FileExistsError):
        link.symlink_to(data)
    if link.lstat().st_uid != os.geteuid() or not link.is_symlink() or link.readlink() != data:
        raise DatabaseUnavailable(
            f"The embedded database needs {link} as a short name for its socket, but something else is there. "
            "Remove that, or set [database] data_dir to a short path with no comma."
        )
    return link
