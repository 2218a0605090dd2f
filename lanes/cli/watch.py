"""Shows a command's output again and again, until Ctrl-C."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from time import monotonic, sleep, strftime

from lanes.cli.terminal import error_text
from lanes.model.errors import DatabaseUnavailable

_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2.0, 60.0
# A large queue is asked less often: the pause is this many times what the answer took.
_REST = 10


def keep_showing(show: Callable[[], None], as_json: bool) -> None:
    """On a terminal each answer replaces the last."""
    if as_json or not sys.stdout.isatty():
        for answer in _answers(show, as_json):
            print(answer, end="" if as_json else "\n", flush=True)
    else:
        from rich.live import Live
        from rich.text import Text

        with Live(auto_refresh=False, redirect_stdout=False, redirect_stderr=False) as screen:
            for answer in _answers(show, as_json):
                screen.update(Text(f"{answer}\nAt {strftime('%H:%M:%S')}. Ctrl-C ends it."), refresh=True)


def _answers(show: Callable[[], None], as_json: bool) -> Iterator[str]:
    """Never ends. A database that is away is an error only the first time."""
    first = True
    while True:
        began, text = monotonic(), io.StringIO()
        try:
            with redirect_stdout(text):
                show()
        except DatabaseUnavailable as error:
            if first:
                raise
            print(error_text(error), file=sys.stderr if as_json else text)
        # The first answer also paid for imports.
        rest = 0 if first else min(_REST * (monotonic() - began), _LONGEST_PAUSE_SECONDS)
        yield text.getvalue()
        first = False
        sleep(max(_PAUSE_SECONDS, rest))
