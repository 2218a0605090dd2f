"""The list of commands, and how errors become exit statuses."""

import io
import os
import signal
import sys
from typing import NoReturn

import typer

from lanes.cli.actions import cancel, forget, retry
from lanes.cli.backfill import backfill
from lanes.cli.backfills import backfills
from lanes.cli.check import check
from lanes.cli.dashboard import dashboard, report
from lanes.cli.database import interrupted_by
from lanes.cli.db import db
from lanes.cli.demo import demo
from lanes.cli.enqueue import enqueue
from lanes.cli.init import init
from lanes.cli.jobs import jobs
from lanes.cli.measure import measure
from lanes.cli.migrate import migrate
from lanes.cli.nodes import nodes
from lanes.cli.options import root_options
from lanes.cli.pause import pause, resume
from lanes.cli.plan import plan
from lanes.cli.run import run
from lanes.cli.show import show
from lanes.cli.stats import stats
from lanes.cli.status import status
from lanes.cli.terminal import plain_lines
from lanes.cli.unit import unit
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
for command in (init, check, migrate, run, enqueue, status, jobs, show, retry, cancel, pause, resume, forget):
    cli.command()(command)
for command in (plan, stats, measure):
    cli.command()(command)
cli.command()(nodes)
cli.command()(backfill)
cli.command()(backfills)
cli.command()(dashboard)
cli.command()(report)
cli.command()(demo)
cli.command()(unit)
cli.add_typer(db, name="db")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            cli(prog_name="lanes")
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
