"""`lanes pause` and `lanes resume`"""

from typing import TYPE_CHECKING, Annotated

import typer

from lanes.cli import filters
from lanes.cli.database import with_database
from lanes.cli.enqueue import find_task
from lanes.cli.options import AsJson, ConfigPath
from lanes.cli.terminal import plain, print_json
from lanes.model.config import Config, load_config
from lanes.model.errors import LanesError

if TYPE_CHECKING:
    from lanes.store.pauses import Target
    from lanes.store.types import Connection

Names = Annotated[list[str] | None, typer.Argument(metavar="[LANE]...", help="Lanes.", show_default=False)]
Lanes = Annotated[list[str] | None, typer.Option("--lane", help="A lane. May be repeated.")]
Tasks = Annotated[list[str] | None, typer.Option("--task", help="A task. May be repeated.")]


def pause(
    names: Names = None,
    lane: Lanes = None,
    task: Tasks = None,
    everything: Annotated[bool, typer.Option("--all", help="Every lane.")] = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Start no more jobs of some lanes or tasks. Running jobs go on."""
    from lanes.store import pauses, reports

    targets = _targets("pause", [*(names or ()), *(lane or ())], task or [], everything)
    settings = load_config(config)

    async def act(connection: "Connection") -> tuple[list["Target"], list["Target"], list["Target"]]:
        lanes = [*settings.lanes, *(await reports.task_lanes(connection)).values()] if everything else []
        wanted = targets or [pauses.Target("lane", name) for name in dict.fromkeys(lanes)]
        unseen = await _check_names(connection, settings, wanted)
        return wanted, unseen, [] if unseen else await pauses.pause(connection, wanted)

    wanted, unseen, changed = with_database(settings, act)
    if unseen:
        # Outside the event loop, where an app may start one of its own as it is imported.
        for target in unseen:
            find_task(settings, target.name)
        changed = with_database(settings, lambda connection: pauses.pause(connection, wanted))
    _report("paused", "was already paused", wanted, changed, as_json)


def resume(
    names: Names = None,
    lane: Lanes = None,
    task: Tasks = None,
    everything: Annotated[bool, typer.Option("--all", help="Every paused lane and task.")] = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Let paused lanes or tasks start jobs again."""
    from lanes.store import pauses

    targets = _targets("resume", [*(names or ()), *(lane or ())], task or [], everything)
    settings = load_config(config)

    async def act(connection: "Connection") -> tuple[list["Target"], list["Target"], list["Target"]]:
        paused = await pauses.paused(connection)
        others = [target.name for target in targets if target.kind == "lane" and target not in paused]
        await filters.require_lanes(connection, settings, others)
        wanted = targets or paused
        return wanted, await pauses.resume(connection, wanted), await pauses.paused(connection)

    wanted, changed, left = with_database(settings, act)
    _report("resumed", "was not paused", wanted, changed, as_json)
    if left and not as_json:
        print(plain(f"Still paused: {', '.join(' '.join(target) for target in left)}."))


def _targets(verb: str, lanes: list[str], tasks: list[str], everything: bool) -> list["Target"]:
    from lanes.store.pauses import Target

    if bool(lanes or tasks) == everything:
        raise LanesError(f"Say what to {verb}: either lanes and --task NAME, or --all.")
    filters.require_utf8([*lanes, *tasks])
    named = [*(Target("lane", name) for name in lanes), *(Target("task", name) for name in tasks)]
    return list(dict.fromkeys(named))


async def _check_names(connection: "Connection", config: Config, targets: list["Target"]) -> list["Target"]:
    """Refuses an unknown lane, and returns the tasks that the database has never heard of."""
    from lanes.store.reports import has_jobs, task_lanes

    await filters.require_lanes(connection, config, [name for kind, name in targets if kind == "lane"])
    known = await task_lanes(connection)
    return [
        target
        for target in targets
        if target.kind == "task" and target.name not in known and not await has_jobs(connection, target.name)
    ]


def _report(
    past: str, otherwise: str, wanted: list["Target"], changed: list["Target"], as_json: bool
) -> None:
    if as_json:
        unchanged = [target._asdict() for target in wanted if target not in changed]
        print_json({past: [target._asdict() for target in changed], "unchanged": unchanged})
        return
    for target in wanted:
        print(plain(f"The {target.kind} {target.name} {f'is {past}' if target in changed else otherwise}."))
    if not wanted:
        print("Nothing is paused.")
