"""The list of commands, and how errors become exit statuses."""

import sys

import typer

from lanes.cli.db import db
from lanes.cli.options import root_options
from lanes.model.errors import LanesError
from lanes.model.redaction import redact

cli = typer.Typer(
    help="Runs a night's batch of Python jobs on a PostgreSQL queue.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
cli.callback()(root_options)

# A command imports what is slow to load inside its function, so that --help stays quick.
cli.add_typer(db, name="db")


def main() -> None:
    try:
        cli(prog_name="lanes")
    except LanesError as error:
        print(redact(str(error)), file=sys.stderr)
        sys.exit(2)
