"""The list of commands, and how errors become exit statuses."""

import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import typer

from lanes.cli.database import interrupted_by
from lanes.cli.options import root_options
from lanes.cli.terminal import plain_lines
from lanes.model.errors import LanesError
from lanes.model.redaction import redact

# Each command's module, in the order of --help. What is slow to load is imported inside the command's function.
_COMMANDS = {
    **{name: name for name in ("init", "check", "migrate", "run", "enqueue", "status", "jobs", "show")},
    **dict.fromkeys(("retry", "cancel", "forget"), "actions"),
    **dict.fromkeys(("pause", "resume"), "pause"),
    **{name: name for name in ("plan", "stats", "measure", "nodes", "backfill", "backfills")},
    **dict.fromkeys(("dashboard", "report"), "dashboard"),
    **{name: name for name in ("demo", "unit", "db")},
}


def command_line(arguments: Sequence[str]) -> typer.Typer:
    """It has only the command that the arguments start with, if any, since Typer is slow to set up each."""
    cli = typer.Typer(
        help="Runs a night's batch of Python jobs on a PostgreSQL queue.",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    cli.callback()(root_options)
    for name in [word for word in arguments[:1] if word in _COMMANDS] or _COMMANDS:
        command = getattr(importlib.import_module(f"lanes.cli.{_COMMANDS[name]}"), name)
        if isinstance(command, typer.Typer):
            cli.add_typer(command, name=name)
        else:
            cli.command()(command)
    return cli


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            command_line(sys.argv[1:])(prog_name="lanes")
        finally:
            print(end="", flush=True)
    except LanesError as error:
        _refuse(error)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        from lanes.store.client_errors import DRIVER_ERRORS

        if not isinstance(error, DRIVER_ERRORS):
            raise
        _refuse(interrupted_by(error))


def _refuse(error: LanesError) -> NoReturn:
    print(plain_lines(redact(str(error))), file=sys.stderr)
    sys.exit(2)
