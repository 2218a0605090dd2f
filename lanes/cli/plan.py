"""`lanes plan`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lanes.cli.database import with_database
from lanes.cli.options import AsJson, ConfigPath
from lanes.cli.terminal import print_json
from lanes.model.config import Config, find_config, load_config
from lanes.model.errors import ConfigError, LanesError
from lanes.model.settings import read_toml

if TYPE_CHECKING:
    from lanes.planning.plan import Frame
    from lanes.planning.workload import Workload

_MOST_FILE_BYTES = 8_000_000


def _pairs(form: str, text: str) -> Any:
    return typer.Option(metavar=form, help=f"What if: {text}. May be repeated.")


def plan(
    workload: Annotated[Path | None, typer.Argument(help="A workload file. Else the live queue.")] = None,
    cpus: Annotated[float | None, typer.Option(help="What if: each node had these cores.")] = None,
    memory: Annotated[
        str | None, typer.Option(help="What if: each node had this memory, such as 16GB.")
    ] = None,
    nodes: Annotated[
        int | None, typer.Option(min=1, max=64, help="What if: there were this many nodes.")
    ] = None,
    workers: Annotated[list[str] | None, _pairs("LANE=N", "other workers or slots")] = None,
    max_workers: Annotated[list[str] | None, _pairs("LANE=N", "a lane could borrow up to this")] = None,
    count: Annotated[list[str] | None, _pairs("TASK=N", "another number of jobs")] = None,
    concurrency: Annotated[list[str] | None, _pairs("PARTNER=N", "other requests at a time")] = None,
    slower: Annotated[list[str] | None, _pairs("PARTNER=TIMES", "replies took longer")] = None,
    down: Annotated[list[str] | None, _pairs("PARTNER[=TIME]", "it were down from the start")] = None,
    arrival_order: Annotated[
        bool, typer.Option("--arrival-order", help="What if: jobs ran as they came, the longest last.")
    ] = False,
    start: Annotated[str | None, typer.Option(metavar="HH:MM", help="What if: the night began then.")] = None,
    sizes: Annotated[str | None, typer.Option(help="Machines to choose from, such as 4x8GB,8x16GB.")] = None,
    growth: Annotated[float | None, typer.Option(help="Per cent more jobs each month.")] = None,
    export: Annotated[bool, typer.Option("--export", help="Print the queue as a workload file.")] = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Say whether the queue will be empty by the deadline, what decides that, and what would help."""
    from dataclasses import replace

    from lanes.cli import plan_options
    from lanes.cli.plan_report import print_plan
    from lanes.planning import sizing
    from lanes.planning.past import past_needs
    from lanes.planning.plan import make_plan, with_advice
    from lanes.planning.wording import not_held
    from lanes.planning.workload_file import export_workload

    loaded, snapshot = _load_config(config, workload), None
    machines = plan_options.machine_sizes(sizes) if sizes else sizing.SIZES
    monthly = None if growth is None else plan_options.monthly_share(growth)
    if workload:
        night, frame = _read_file(workload, loaded)
    else:
        from lanes.runtime.forecasting.current import read_live

        counted = [pair.rpartition("=")[0].strip() for pair in count or ()]
        night, frame, snapshot = with_database(loaded, lambda session: read_live(session, loaded, counted))
    pairs = {"workers": workers, "max-workers": max_workers, "count": count, "concurrency": concurrency}
    frame = plan_options.starting_at(frame, loaded.window, start) if start else frame
    night = plan_options.changed(night, frame, cpus, memory, nodes, pairs | {"slower": slower, "down": down})
    night = replace(night, in_arrival_order=arrival_order)
    if export:
        print(export_workload(night), end="")
        return
    found = with_advice(make_plan(night, frame), night, machines)
    whole_night = loaded.window.fill * loaded.window.seconds
    if monthly is not None and not found.unknown:
        found = replace(found, outgrown_on=sizing.outgrown_by_rate(night, whole_night, monthly, frame.night))
    elif snapshot:
        needs = past_needs(night, snapshot, frame.night)
        found = replace(found, outgrown_on=sizing.outgrown_by_trend(needs, whole_night, frame.night))
    if snapshot and found.lanes and snapshot.now < frame.start and not (loaded.window.hold or start):
        found.notes.append(not_held(found, loaded.window.timezone))
    if snapshot and not snapshot.setups:
        found.notes.append("No node is live. The plan is for one on this machine.")
    if not loaded.window.declared:
        found.notes.append("The config has no [window], so the plan is for 23:00 to 07:00 UTC.")
    if as_json:
        print_json(found)
    else:
        print_plan(found, night)
    raise typer.Exit(int(found.verdict != "fits"))


def _load_config(named: Path | None, workload: Path | None) -> Config:
    try:
        path = find_config(named)
    except ConfigError:
        if not workload or not (path := workload.with_name("lanes.toml")).exists():
            raise
    return load_config(path)


def _read_file(path: Path, config: Config) -> tuple["Workload", "Frame"]:
    """A file is planned on the whole of the next window, so its answer does not depend on the time of day."""
    from datetime import UTC, datetime, timedelta

    from lanes.planning.plan import Frame
    from lanes.planning.workload_file import parse_workload

    if path.is_file() and path.stat().st_size > _MOST_FILE_BYTES:
        raise LanesError(f"{path}: is over the limit of 8 MB. Give like jobs one entry with a count.")
    table = read_toml(path)
    try:
        workload = parse_workload(table, config)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    window, now = config.window, datetime.now(UTC)
    night = window.night_of(now) + timedelta(days=window.is_open(now))
    return workload, Frame.at(window, window.opening_of(night))
