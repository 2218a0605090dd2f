"""`lanes measure`"""

import sys
from contextlib import closing, redirect_stdout
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from lanes.cli.database import with_database
from lanes.cli.options import AsJson, ConfigPath
from lanes.cli.stats import print_stats, read_nights
from lanes.cli.terminal import counted, print_json, print_table, shorten
from lanes.model.app import App
from lanes.model.app_loading import load_app
from lanes.model.config import Config, load_config
from lanes.model.errors import LanesError, suggest
from lanes.model.units import format_seconds

if TYPE_CHECKING:
    from lanes.store.sampling import Drawn
    from lanes.store.types import Connection
    from lanes.store.write_trial import Step

_KEYS_SHOWN = 3


def measure(
    jobs: Annotated[int, typer.Option(min=1, max=100_000, help="How many jobs of each task.")] = 20,
    task: Annotated[list[str] | None, typer.Option(help="Only this task. May be repeated.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    write_sessions: Annotated[
        bool,
        typer.Option("--write-sessions", help="Run no jobs: find where more write sessions stop helping."),
    ] = False,
    seconds: Annotated[
        float, typer.Option(min=0.01, max=60, help="For each number of write sessions.")
    ] = 2.0,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Run a sample of the waiting jobs, for real, to give the planner timings."""
    loaded = load_config(config)
    if write_sessions:
        _try_write_sessions(loaded, seconds, as_json)
        return
    app, sample = with_database(loaded, lambda connection: _draw(connection, loaded, task or [], jobs))
    if not sample:
        raise LanesError(
            "No job is waiting that could run now. Enqueue the night's jobs, or resume, and then measure."
        )
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        _show(sample, own=app is not None)
        if not yes and not sys.stdin.isatty():
            raise LanesError(
                "Nothing was run, since there is no terminal to ask on. Add --yes to run these jobs."
            )
        if not yes and not typer.confirm("Run them?", err=as_json):
            raise typer.Exit(1)
    _run(loaded, app, sample, as_json)


async def _draw(
    connection: "Connection", config: Config, wanted: list[str], jobs: int
) -> tuple[App | None, list["Drawn"]]:
    """The app is loaded only if no live node can take the sample."""
    from lanes.runtime.forecasting.measuring import served_tasks
    from lanes.store import sampling

    served = await served_tasks(connection)
    app = load_app(config).for_tags(config.node.tags) if served is None else None
    known = set(app.tasks if app else served or ())
    for name in wanted:
        if name not in known:
            raise LanesError(f"There is no task {name!r} to measure. {suggest(name, known)}")
    return app, await sampling.draw(connection, wanted or sorted(known), jobs)


def _show(sample: list["Drawn"], own: bool) -> None:
    rows = [["task", "jobs", "sizes", "keys"]]
    for name, group in groupby(sample, lambda job: job.task):
        jobs = list(group)
        sizes = [job.size for job in jobs if job.size is not None]
        keys = ", ".join(shorten(job.key, 24) for job in jobs[:_KEYS_SHOWN]) + ", ..." * (
            len(jobs) > _KEYS_SHOWN
        )
        ends = sorted({min(sizes), max(sizes)}) if sizes else []
        rows.append([name, f"{len(jobs):,}", " to ".join(f"{size:,.10g}" for size in ends), keys])
    print_table(rows, right=(1,))
    where = "here, at the configured lane sizes" if own else "on the running service, ahead of its other jobs"
    print(f"{counted(len(sample), 'job')} will run {where}. Writes and requests are real.", flush=True)


def _run(config: Config, app: App | None, sample: list["Drawn"], as_json: bool) -> None:
    import asyncio
    import signal

    from lanes.cli.progress import Progress
    from lanes.runtime.forecasting.measuring import run_sample
    from lanes.runtime.launch import exit_soon, run_loop
    from lanes.runtime.logs import set_up_logging
    from lanes.store import sampling
    from lanes.store.connect import command_connection

    async def main() -> int:
        ids, stop = [job.id for job in sample], asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with command_connection(config) as connection:
            with closing(Progress()) as bar, redirect_stdout(sys.stderr):
                set_up_logging(config.log, "measure")
                await run_sample(
                    connection, config, app, ids, lambda n: bar.progress("run", n, len(ids)), stop
                )
            states = await sampling.states(connection, ids)
            tonight, found = await read_nights(connection, config.window, 1)
        found = {name: found[name] for name in sorted({job.task for job in sample}) if name in found}
        if as_json:
            print_json({"sample": [job._asdict() for job in sample], "jobs": states, "tasks": found})
        else:
            print()
            print_stats(found, tonight)
            print(f"\nOf the sample: {', '.join(f'{n:,} {state}' for state, n in states.items())}.")
            if unknown := [name for name, task in found.items() if not task.jobs]:
                print(
                    f"Still no timings for {', '.join(unknown)}. `lanes jobs --task {unknown[0]}` shows why."
                )
            else:
                print("`lanes plan` now forecasts the rest.")
        return 128 + signal.SIGINT if stop.is_set() else int("failed" in states or "uncertain" in states)

    exit_soon(run_loop(main()))


def _try_write_sessions(config: Config, seconds: float, as_json: bool) -> None:
    from lanes.store.location import database_url
    from lanes.store.write_trial import enough_sessions, try_sessions

    url = database_url(config)
    steps: list[Step] = with_database(config, lambda connection: try_sessions(connection, url, seconds))
    enough = enough_sessions(steps)
    if as_json:
        print_json({"write_sessions": enough, "steps": [step._asdict() for step in steps]})
        return
    print(
        f"Writes gain little beyond {counted(enough, 'session')}. "
        f"[database] write_sessions is {config.database.write_sessions}.\n"
    )
    rows = [[str(s.sessions), f"{s.rows_per_second:,.0f}", format_seconds(s.commit_seconds)] for s in steps]
    print_table([["sessions", "rows/s", "a commit"], *rows], right=(0, 1, 2))
