"""`lanes db`: the embedded server, and psql on any configured database."""

import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lanes.cli.options import ConfigPath
from lanes.model.config import load_config
from lanes.model.errors import ConfigError

if TYPE_CHECKING:
    from lanes.store.embedded import EmbeddedServer

db = typer.Typer(help="Start or stop the embedded database, or open psql.", no_args_is_help=True)


@db.command()
def start(config: ConfigPath = None) -> None:
    """Start the embedded database. Other commands do so when they need it."""
    server = _embedded_server(config)
    server.start()
    print(f"The embedded database in {typer.format_filename(server.folder)} is running.")


@db.command()
def stop(config: ConfigPath = None) -> None:
    """Stop the embedded database. Its data stays."""
    server = _embedded_server(config)
    state = "has stopped" if server.running else "was not running"
    server.stop()
    print(f"The embedded database in {typer.format_filename(server.folder)} {state}.")


@db.command()
def url(config: ConfigPath = None) -> None:
    """Print the database's URL, without its password."""
    from lanes.store.location import database_url, split_password

    print(split_password(database_url(load_config(config)))[0])


@db.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def shell(
    context: typer.Context,
    # No short form: -c is psql's here.
    config: Annotated[Path | None, typer.Option("--config", help="The config file.")] = None,
) -> None:
    """Open psql on the database. Other arguments go to psql, such as -c 'select 1'."""
    from lanes.store.embedded import binaries
    from lanes.store.location import database_url, split_password

    psql = binaries.psql()
    address, password = split_password(database_url(load_config(config)))
    # Every local user can read a process's arguments, but not its environment.
    if password:
        os.environ["PGPASSWORD"] = password
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(psql, [str(psql), "--dbname", address, *context.args])


def _embedded_server(path: Path | None) -> "EmbeddedServer":
    from lanes.store.embedded import EmbeddedServer

    config = load_config(path)
    if not config.database.embedded:
        source = "LANES_DATABASE_URL" if os.environ.get("LANES_DATABASE_URL") else f"url in {config.path}"
        raise ConfigError(
            f'lanes starts and stops only its embedded database, and {source} is not "embedded". '
            "Use that server's own tools."
        )
    return EmbeddedServer(config.data_dir)
