"""Where a config's database is."""

import re
from urllib.parse import unquote

from lanes.model.config import Config
from lanes.model.errors import ConfigError

UNREADABLE_URL = (
    "The database URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
    "with any of @ : / ? # % in the password percent-encoded."
)
_URL = re.compile(
    r"""(?P<scheme>\w+://)
        (?: (?P<user>[^:/?]*) (?: :(?P<password>[^/]*) )? @ )?
        (?P<place>[^?@]*)
        (?: \? (?P<query>\w+=.*)? )?""",
    re.VERBOSE | re.DOTALL,
)


def database_url(config: Config) -> str:
    """A URL that asyncpg, psycopg and psql accept. Blocks while it starts an embedded server that is down."""
    if config.database.embedded:
        from lanes.store.embedded import EmbeddedServer  # slow to import, for those who have a server

        return EmbeddedServer(config.data_dir).start()
    return config.database.url


def split_password(url: str) -> tuple[str, str]:
    """A URL that is safe to show and otherwise the same, and the password that it held."""
    if not (parts := _URL.fullmatch(url)):
        raise ConfigError(UNREADABLE_URL)
    password, kept = parts["password"] or "", []
    for parameter in filter(None, (parts["query"] or "").split("&")):
        name, _, value = parameter.partition("=")
        if unquote(name) == "password":
            password = value
        elif unquote(name) != "sslpassword":
            kept.append(parameter)
    user = f"{parts['user']}@" if parts["user"] else ""
    query = f"?{'&'.join(kept)}" if kept else ""
    return f"{parts['scheme']}{user}{parts['place']}{query}", unquote(password)
