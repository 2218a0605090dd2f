"""Imports the app that a config names, and checks the two against each other."""

import importlib
import os
import sys
import traceback
from contextlib import nullcontext, redirect_stdout, suppress
from pathlib import Path

from lanes.config.file import Config
from lanes.config.schedules import tick_jobs
from lanes.config.secret_files import read_secret
from lanes.model.app import App
from lanes.model.errors import ConfigError, LanesError, suggest
from lanes.model.redaction import keep_secret, keep_url_secret

_PACKAGE = Path(__file__).parents[1]
# An app may wrap sys.stdout anew, and a wrapper that is collected closes the stream under it.
_wrappers: set[object] = set()


def load_app(config: Config, *, keep_stdout: bool = False) -> App:
    """What the app prints as it is imported goes to standard error, so that it does not end up in a report."""
    _keep_secrets(config)
    try:
        with nullcontext() if keep_stdout else redirect_stdout(sys.stderr):
            try:
                app = import_app(config.app, config.folder)
            finally:
                _wrappers.add(sys.stdout)
        check_app(app, config)
    except ConfigError as error:
        raise ConfigError(f"{config.path.name}: {error}") from None
    return app


def import_app(reference: str, folder: Path) -> App:
    module_name, _, attribute = reference.partition(":")
    if not attribute.isidentifier() or not all(part.isidentifier() for part in module_name.split(".")):
        raise ConfigError(f'app = "{reference}" must name a module and a variable, such as "jobs:app".')
    if module_name.endswith(".py") and (folder / module_name).is_file():
        raise ConfigError(f'app = "{reference}" names a file. Write "{module_name[:-3]}:{attribute}".')
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            raise ConfigError(
                f'app = "{reference}": there is no module {error.name} in {folder} or among the installed '
                "packages. Correct the name, or move the module there."
            ) from None
        cause = str(error) if isinstance(error, LanesError) else f"{type(error).__name__}: {error}"
        raise ConfigError(f"importing {module_name} failed{_place(error, folder)}: {cause}") from None
    app = getattr(module, attribute, None)
    if not isinstance(app, App):
        raise ConfigError(
            f'app = "{reference}": {getattr(module, "__file__", module_name)} has no lanes.App named '
            f"{attribute}. Add `{attribute} = lanes.App()`, or correct the name."
        )
    return app


def check_app(app: App, config: Config) -> None:
    tick_jobs(config.schedules, app.tasks, config.window)
    for task in app.for_tags(config.node.tags).tasks.values():
        lane = config.lanes.get(task.lane)
        if lane is None:
            raise ConfigError(
                f"task {task.name} is on the lane {task.lane!r}, which has no [lanes.{task.lane}] table. "
                f"Add one, or move the task. {suggest(task.lane, config.lanes)}"
            )
        if task.is_async and lane.kind == "process":
            raise ConfigError(
                f"task {task.name} is an async function, but {lane.name} is a process lane. "
                "Move it to an async lane, or make it a plain def."
            )
        if not task.is_async and lane.kind == "async":
            raise ConfigError(
                f"task {task.name} is a plain function, which would block the async lane {lane.name}. "
                "Move it to a process lane, or make it an async def."
            )
        if task.rules.partner and task.rules.partner not in config.partners:
            raise ConfigError(
                f"task {task.name} names the partner {task.rules.partner!r}, which has no "
                f"[partners.{task.rules.partner}] table. Add one. {suggest(task.rules.partner, config.partners)}"
            )


def _keep_secrets(config: Config) -> None:
    """The app may show one as it is imported. One that is missing is refused later, by what needs it."""
    keep_url_secret(config.database.url)
    with suppress(ConfigError):
        config.alerts.webhook_url(config.folder)
    for source in (source for partner in config.partners.values() for source in partner.headers):
        with suppress(ValueError):
            keep_secret(
                read_secret(config.folder / source.file)
                if source.file
                else os.environ.get(source.env or "", "").strip()
            )


def _place(error: BaseException, folder: Path) -> str:
    """The user's own line nearest to the error."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        installed = "site-packages" in path.parts or path.is_relative_to(_PACKAGE)
        if path.is_relative_to(folder) and not installed:
            return f" at {path.relative_to(folder)}:{frame.lineno}"
    return ""
