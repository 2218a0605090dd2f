"""`lanes backfill`"""

import sys
from contextlib import closing, redirect_stdout
from typing import Annotated, Literal

import typer

from lanes.cli.options import AsJson, ConfigPath
from lanes.model import limits
from lanes.model.app_loading import load_app
from lanes.model.config import load_config

Text = str | None


def backfill(
    task: Annotated[str, typer.Argument(metavar="TASK", help="The task's name.")],
    file: Annotated[
        Text, typer.Argument(metavar="[FILE]", help="CSV or JSON Lines. - is standard input.")
    ] = None,
    query: Annotated[Text, typer.Option(metavar="SQL", help="Take the rows of this SELECT.")] = None,
    first: Annotated[Text, typer.Option("--from", metavar="DATE", help="Take dates, from this one.")] = None,
    last: Annotated[Text, typer.Option("--to", metavar="DATE", help="The last of the dates.")] = None,
    every: Annotated[Literal["day", "week", "month"], typer.Option(help="The step between dates.")] = "day",
    args: Annotated[str, typer.Option(metavar="JSON", help="Arguments that every job gets.")] = "{}",
    column: Annotated[
        list[str] | None, typer.Option(metavar="NAME=HEADING", help="Take an argument from this column.")
    ] = None,
    encoding: Annotated[Text, typer.Option(help="The file's encoding, if it is not UTF-8.")] = None,
    delimiter: Annotated[Text, typer.Option(help="What parts the cells, if not , ; | or a tab.")] = None,
    decimal: Annotated[Literal["point", "comma"] | None, typer.Option(help="The decimal mark.")] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="How to read 03/04/26.")
    ] = None,
    priority: Annotated[
        int,
        typer.Option(min=-limits.PRIORITY, max=limits.PRIORITY, help="Among backfills, higher goes first."),
    ] = 0,
    replace: Annotated[bool, typer.Option("--replace", help="Run keys that are taken anew.")] = False,
    enqueue_only: Annotated[bool, typer.Option("--enqueue-only", help="Do not wait for the jobs.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count and forecast.")] = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Run many jobs from a file, a query or a range of dates."""
    from lanes.cli import backfill_input, backfill_run
    from lanes.cli.enqueue import read_arguments
    from lanes.intake.columns import Spelling
    from lanes.intake.layout import Layout
    from lanes.runtime.backfill.request import Request

    settings = load_config(config)
    with redirect_stdout(sys.stderr):
        app = load_app(settings)
    found = app.find(task)
    layout = Layout(
        found, read_arguments(args), backfill_input.headings(column), Spelling(decimal, date_order)
    )
    given = backfill_input.Input(file, query, first, last, every, encoding, delimiter)
    rows = backfill_input.read(given, layout, settings)
    request = Request(settings, found, rows, replace, priority, query and f"{query}\n{args}\n{column}")
    with closing(rows.spool):
        if dry_run:
            backfill_run.rehearse(request, as_json)
        else:
            backfill_run.perform(request, app, not enqueue_only, as_json)
