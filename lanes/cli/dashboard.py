"""`lanes dashboard` and `lanes report`"""

from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from lanes.cli.database import with_database
from lanes.cli.options import AsJson, ConfigPath
from lanes.cli.terminal import plain, print_json
from lanes.model.config import load_config
from lanes.model.errors import LanesError
from lanes.model.web_config import DEFAULT_ADDRESS, address


def dashboard(
    listen: Annotated[
        str | None,
        typer.Option(help=f"An address and port, or a port. Else [web] listen, else {DEFAULT_ADDRESS}."),
    ] = None,
    config: ConfigPath = None,
) -> None:
    """Serve the dashboard and the metrics, and run no jobs."""
    import asyncio

    from lanes.runtime.logs import set_up_logging
    from lanes.web.server import serve_until_stopped

    settings = load_config(config)
    if listen is not None:
        try:
            settings = replace(settings, web=replace(settings.web, listen=address(listen)))
        except ValueError as error:
            raise LanesError(f"--listen: {error}") from None
    set_up_logging(settings.log, "dashboard")
    asyncio.run(serve_until_stopped(settings, lambda url: print(f"The dashboard is at {url}", flush=True)))


def report(
    night: Annotated[
        str | None, typer.Argument(metavar="[DATE]", help="On which its window opened. Else the last night.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file. Else lanes-report-DATE.html.")
    ] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Write a night as one HTML file."""
    from lanes.web.report import night_to_report, write_report
    from lanes.web.verdict import judge

    named, settings = None if night is None else _date(night), load_config(config)
    record = with_database(settings, lambda connection: night_to_report(connection, settings, named))
    path = output or Path(f"lanes-report-{record.night}.html")
    write_report(settings, record, path)
    verdict = judge(record, None, settings.window.timezone)
    if as_json:
        said = {
            "file": str(path),
            "night": record.night,
            "deadline": record.deadline,
            "verdict": verdict.word,
        }
        print_json(said | record.ending._asdict())
    else:
        print(plain(f"Night of {record.night}: {verdict.word}. {verdict.headline}"))
        print(plain(f"Wrote {path}"))


def _date(text: str) -> date:
    try:
        if 2000 <= (day := date.fromisoformat(text)).year < 3000:
            return day
    except ValueError:
        pass
    raise LanesError(f"{text!r} is not the date of a night. Write it as YEAR-MONTH-DAY, such as 2026-03-14.")
