"""Turns what a job prints, in whatever pieces, into whole lines for its log and the node's."""

import codecs
import threading
from time import monotonic, time

from lanes.host.logs import node_log
from lanes.model.context import Context
from lanes.model.redaction import cut_between_secrets, redact
from lanes.model.units import counted

# A line with no end is broken after about this many characters.
_LONGEST_LINE = 65_536
# The node's own log takes this many lines at once, and then so many a second. A long line counts as several.
_BURST_LINES, _LINES_A_SECOND, _LINE_CHARACTERS = 10_000, 1000, 200

_Decoder = codecs.getincrementaldecoder("utf-8")


def rest_after(seconds: float) -> float:
    """How long to leave a pipe unread after reading it took `seconds`. A job that floods it waits, and not the node."""
    return 2 * seconds if seconds > 0.002 else 0.0


class PrintedText:
    """One stream. Secrets are looked for in whole lines, since a write or a read may end in the middle of one."""

    def __init__(self, job: Context | None) -> None:
        self._job = job
        self._decoder = _Decoder("backslashreplace")
        self._unended = ""
        self._after_return = False
        self._allowance, self._allowed_at = float(_BURST_LINES), monotonic()
        self._left_out = 0
        self._lock = threading.RLock()

    def write(self, printed: str | bytes) -> None:
        with self._lock:
            if not (text := printed if isinstance(printed, str) else self._decoder.decode(printed)):
                return
            # A progress bar ends its lines with a carriage return.
            skipped = self._after_return and text[0] == "\n"
            self._after_return = text[-1] == "\r"
            text = text[skipped:].replace("\r\n", "\n").replace("\r", "\n")
            lines, ended, rest = text.rpartition("\n")
            if ended:
                lines, self._unended = self._unended + lines, rest
                self._pass_on(lines)
            else:
                self._unended += rest
            if len(self._unended) > _LONGEST_LINE:
                cut = cut_between_secrets(self._unended)
                line, self._unended = self._unended[:cut], self._unended[cut:]
                self._pass_on(line)

    def end(self) -> None:
        with self._lock:
            line, self._unended = self._unended + self._decoder.decode(b"", final=True), ""
            if line:
                self._pass_on(line)
            self._report_left_out()

    def _pass_on(self, lines: str) -> None:
        lines, now = redact(lines), time()
        node_log.keep(self._job, now, None, None, lines)
        refill = _LINES_A_SECOND * (monotonic() - self._allowed_at)
        self._allowance, self._allowed_at = min(self._allowance + refill, _BURST_LINES), monotonic()
        count = lines.count("\n") + 1
        # Once it has run out, it waits for a second's worth, so that the lines that show belong together.
        room = int(self._allowance) if self._allowance >= (_LINES_A_SECOND if self._left_out else 1) else 0
        if room:
            self._report_left_out()
            shown = lines.split("\n", room)[:room]
            node_log.write_printed(self._job, now, shown)
            self._allowance -= len(shown) + sum(map(len, shown)) // _LINE_CHARACTERS
        self._left_out += max(0, count - room)

    def _report_left_out(self) -> None:
        if self._left_out:
            message = f"Too much was printed, so this log leaves out {counted(self._left_out, 'line')}."
            self._left_out = 0
            node_log.write(self._job, time(), "warning", "lanes.job", message)
