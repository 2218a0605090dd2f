"""Shows a command's output again and again, until Ctrl-C."""

import io
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Annotated, NoReturn

import typer

from lanes.cli.terminal import plain_lines
from lanes.model.errors import DatabaseUnavailable

Watch = Annotated[bool, typer.Option("--watch", help="Show it again every few seconds, until Ctrl-C.")]

_PAUSE_SECONDS = 2.0
# A large queue is asked less often: the pause is this many times what the answer took.
_REST = 10
_HOME, _CLEAR_LINE, _CLEAR_REST = "\x1b[H", "\x1b[K", "\x1b[J"


def keep_showing(show: Callable[[], None], as_json: bool) -> NoReturn:
    """An error ends it only the first time. On a terminal each answer replaces the last."""
    first = True
    while True:
        began, text = time.monotonic(), io.StringIO()
        try:
            with redirect_stdout(text):
                show()
        except DatabaseUnavailable as error:
            if first:
                raise
            print(plain_lines(str(error)), file=sys.stderr if as_json else text)
        pause = _PAUSE_SECONDS if first else min(max(_PAUSE_SECONDS, _REST * (time.monotonic() - began)), 60)
        if as_json:
            print(text.getvalue(), end="", flush=True)
        elif sys.stdout.isatty():
            _redraw(f"{text.getvalue()}\nAt {time.strftime('%H:%M:%S')}. Ctrl-C ends it.")
        else:
            print(text.getvalue(), flush=True)
        first = False
        time.sleep(pause)


def _redraw(text: str) -> None:
    from rich.cells import chop_cells

    width, height = shutil.get_terminal_size()
    lines = [part for line in text.split("\n") for part in chop_cells(line, width - 1) or [""]]
    if len(lines) >= height:
        lines[max(height - 2, 1) :] = ["The rest needs a taller window."]
    print(_HOME + "".join(f"{line}{_CLEAR_LINE}\n" for line in lines) + _CLEAR_REST, end="", flush=True)
