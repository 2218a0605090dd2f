"""`lanes db`: the embedded server, and psql on any configured database."""

import os
import signal
from collections.abc import Sequence
from pathlib import Path

import click

from lanes.cli.options import PATH, config_option
from lanes.config.file import Config, load_config
from lanes.db.embedded import EmbeddedServer, binaries
from lanes.db.location import database_url, split_password
from lanes.model.errors import ConfigError


@click.group()
def db() -> None: ...


@db.command()
@config_option
def start(config: Config) -> None:
    """Start the embedded database. Other commands do so when they need it."""
    server = _embedded_server(config)
    server.start()
    print(f"The embedded database in {click.format_filename(server.folder)} is running.")


@db.command()
@config_option
def stop(config: Config) -> None:
    """Stop the embedded database. Its data stays."""
    server = _embedded_server(config)
    state = "has stopped" if server.running else "was not running"
    server.stop()
    print(f"The embedded database in {click.format_filename(server.folder)} {state}.")


@db.command()
@config_option
def url(config: Config) -> None:
    """Print the database's URL, without its password."""

    print(split_password(database_url(config))[0])


@db.command(context_settings={"ignore_unknown_options": True})
# No short form: -c is psql's here.
@click.option("--config", "config_path", type=PATH, help="The config file.")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def shell(arguments: Sequence[str], config_path: Path | None) -> None:
    """Open psql on the database. Other arguments go to psql, such as -c 'select 1'."""

    psql = binaries.psql()
    address, password = split_password(database_url(load_config(config_path)))
    # Every local user can read a process's arguments, but not its environment.
    if password:
        os.environ["PGPASSWORD"] = password
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(psql, [str(psql), "--dbname", address, *arguments])


def _embedded_server(config: Config) -> EmbeddedServer:
    if not config.database.embedded:
        source = "LANES_DATABASE_URL" if os.environ.get("LANES_DATABASE_URL") else f"url in {config.path}"
        raise ConfigError(
            f'lanes starts and stops only its embedded database, and {source} is not "embedded". '
            "Use that server's own tools."
        )
    return EmbeddedServer(config.data_dir)
