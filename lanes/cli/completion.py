"""`lanes --install-completion` and `lanes --show-completion`"""

import os
import shlex
from collections.abc import Callable
from pathlib import Path

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from lanes.model.errors import LanesError

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


def completion_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, callback, text in (
        ("--show-completion", _show, "Print the completion script for $SHELL."),
        ("--install-completion", _install, "Install completion for $SHELL."),
    ):
        command = click.option(name, is_flag=True, expose_value=False, callback=callback, help=text)(command)
    return command


def _script(context: click.Context) -> tuple[str, str]:
    """The user's shell, and the script for it."""
    shell = Path(os.environ.get("SHELL", "")).name
    if shell not in _SHELLS:
        raise LanesError(
            f"Completion is for bash, zsh or fish, and SHELL names {shell or 'none'}. "
            "Put SHELL=bash, or one of the others, before the command."
        )
    return shell, _SHELLS[shell](context.command, {}, "lanes", "_LANES_COMPLETE").source()


def _show(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked and not context.resilient_parsing:
        print(_script(context)[1])
        context.exit()


def _install(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if not asked or context.resilient_parsing:
        return
    shell, script = _script(context)
    folder = "fish/completions" if shell == "fish" else "lanes"
    path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", folder, f"lanes.{shell}")
    source = f"source {shlex.quote(str(path))}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(script)
        if shell == "bash":
            _add_line(Path.home() / ".bashrc", source)
        elif shell == "zsh":
            compinit = "(( $+functions[compdef] )) || { autoload -Uz compinit; compinit; }"
            _add_line(Path(os.environ.get("ZDOTDIR") or Path.home(), ".zshrc"), f"{compinit}; {source}")
    except OSError as error:
        raise LanesError(
            f"Cannot write {error.filename or path}: {error.strerror}. --show-completion prints the script."
        ) from None
    print(f"Wrote {path}. Completion works in each new {shell}.")
    context.exit()


def _add_line(path: Path, line: str) -> None:
    with path.open("a+", errors="surrogateescape") as file:
        file.seek(0)
        if line not in file.read():
            file.write(f"\n{line}\n")
