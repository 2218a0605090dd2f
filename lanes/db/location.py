"""Where a config's database is."""

import re
from itertools import cycle
from urllib.parse import unquote

from lanes.config.file import Config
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
        from lanes.db.embedded import EmbeddedServer  # slow to import, for those who have a server

        return EmbeddedServer(config.data_dir).start()
    return config.database.url


def one_for_each_host(url: str) -> list[str]:
    """The URL itself, unless it lists several hosts, before the path or as `host=`."""
    if not (parts := _URL.fullmatch(url)):
        return [url]
    start = parts.start("place")
    if hosts := parts["place"].partition("/")[0]:
        return [url[:start] + host + url[start + len(hosts) :] for host in hosts.split(",")]
    pairs = [parameter.partition("=")[::2] for parameter in (parts["query"] or "").split("&")]
    lists = {name: re.split("(?i),|%2C", value) for name, value in pairs if name in ("host", "port")}
    names, ports = lists.get("host", []), lists.get("port", [""])
    if len(names) < 2 or len(ports) not in (1, len(names)):
        return [url]
    rest = "".join(f"&{name}={value}" for name, value in pairs if name not in lists)
    return [
        f"{url[: parts.start('query')]}host={name}{port and f'&port={port}'}{rest}"
        for name, port in zip(names, cycle(ports))
    ]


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
