"""A private PostgreSQL on a Unix socket, for `url = "embedded"` and for tests."""

from lanes.db.embedded.server import EmbeddedServer

__all__ = ["EmbeddedServer"]
