"""The list of commands, and how errors become exit statuses."""

import gc
import importlib
import io
import os
import signal
import sys
from pathlib import Path
from types import ModuleType
from typing import NoReturn

import click

from lanes.cli.completion import completion_options
from lanes.cli.options import config_path_option
from lanes.model.errors import LanesError
from lanes.model.redaction import hide_secrets_in
from lanes.model.version import VERSION

# Each command with its module and its summary, in the order of --help.
_COMMANDS = {
    "init": ("init", "Write a working config and task module."),
    "check": ("check", "Check the config, the tasks, the database and the budget."),
    "migrate": ("migrate", "Create or upgrade the lanes schema."),
    "run": ("run", "Run jobs until stopped."),
    "enqueue": ("enqueue", "Enqueue one job."),
    "status": ("status", "Show the forecast, job counts, live nodes and pauses."),
    "jobs": ("jobs", "List jobs, newest first."),
    "show": ("show", "Show one job, what it waits for, and its attempts."),
    "logs": ("logs", "Print what a job has logged and printed."),
    "debug": ("debug", "Run a job's task here, under pdb, and commit none of its writes."),
    "graph": ("graph", "Print the graph of tasks, as text, Mermaid or JSON."),
    "retry": ("actions", "Run failed, cancelled or uncertain jobs again, or end a back-off."),
    "rerun": ("rerun", "Run jobs again, with all that is downstream of them."),
    "waive": ("actions", "Let blocked jobs go on without what failed or is missing."),
    "cancel": ("actions", "Cancel waiting and running jobs."),
    "forget": ("actions", "Delete finished jobs, so that their keys can be used again."),
    "pause": ("pause", "Start no more jobs of some lanes or tasks. Running jobs go on."),
    "resume": ("pause", "Let paused lanes or tasks start jobs again."),
    "plan": ("plan", "Say whether the night fits, why, and what would help."),
    "stats": ("stats", "Show each task's compute, wait, write, memory and retries."),
    "measure": ("measure", "Run a sample of the waiting jobs, for real, to get timings."),
    "nodes": ("nodes", "List the nodes with their load, or drain one for maintenance."),
    "backfill": ("backfill", "Run many jobs from a file, a query or a range of dates."),
    "backfills": ("backfills", "List backfills, newest first."),
    "dashboard": ("dashboard", "Serve the dashboard and the metrics, and run no jobs."),
    "report": ("report", "Write a night as one HTML file."),
    "demo": ("demo", "Run a scaled-down night on a throw-away database."),
    "unit": ("unit", "Print the systemd unit for this installation."),
    "db": ("db", "Start or stop the embedded database, or open psql."),
}


class _LazyGroup(click.Group):
    """Holds a stand-in for each command, and imports only the one that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if name:
            module, summary = _COMMANDS[name]
            command = getattr(_import_quickly(f"lanes.cli.{module}"), name)
            command.help = summary
        return name, command, rest


def _import_quickly(name: str) -> ModuleType:
    """Modules are no garbage. Searching them for some, as they load and at exit, is a fifth of a short command."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


@click.group(
    cls=_LazyGroup,
    commands=[click.Command(name, short_help=summary) for name, (_, summary) in _COMMANDS.items()],
    context_settings={"show_default": True},
)
@config_path_option
@click.version_option(VERSION, message="lanes %(version)s", help="Print the version.")
@completion_options
def _lanes(config_path: Path | None) -> None:
    """Runs a night's batch of Python jobs on a PostgreSQL queue."""
    if config_path:
        os.environ["LANES_CONFIG"] = str(config_path)


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    hide_secrets_in(sys.stderr)
    try:
        try:
            sys.exit(_lanes(prog_name="lanes", standalone_mode=False) or 0)
        finally:
            print(end="", flush=True)
    except click.ClickException as error:
        error.show()
        sys.exit(2)
    except (click.Abort, KeyboardInterrupt) as error:
        # Click also aborts when the input ends at a question, which is a no.
        sys.exit(1 if isinstance(error.__context__, EOFError) else 128 + signal.SIGINT)
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except LanesError as error:
        _refuse(error)
    except Exception as error:
        from lanes.cli.database import interrupted_by
        from lanes.db.errors import DRIVER_ERRORS

        if not isinstance(error, DRIVER_ERRORS):
            raise
        _refuse(interrupted_by(error))


def _refuse(error: LanesError) -> NoReturn:
    from lanes.cli.terminal import error_text

    print(error_text(error), file=sys.stderr)
    sys.exit(2)
