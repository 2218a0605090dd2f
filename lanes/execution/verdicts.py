"""Gives an ended run its verdict, and says so in the log."""

import logging
import random

from lanes.execution.run import Run
from lanes.model.outcome import Outcome
from lanes.model.units import format_seconds
from lanes.policy.retry import DONE, judge

log = logging.getLogger("lanes.job")

# Quicker jobs come by the thousand, and are logged only at the debug level.
_NOTABLE_SECONDS = 10


def conclude(run: Run, outcome: Outcome) -> None:
    run.ended, run.args, run.outcome = True, "", outcome
    run.writes = writes = outcome.writes
    if writes:
        run.write_bytes = writes[0].weight if len(writes) == 1 else sum(write.weight for write in writes)
    else:
        run.write_bytes = len(outcome.result or outcome.traceback or "")
    if outcome.kind == "done":
        run.verdict = DONE
    else:
        run.verdict = judge(outcome, run.task.rules, run.failures, run.began, random.random())
        if run.verdict.state != "waiting" and outcome.calls and outcome.calls.reason != outcome.error:
            outcome.error = f"{outcome.error or 'It snoozed.'} {outcome.calls.reason}".rstrip()


def log_verdicts(runs: list[Run]) -> None:
    """Called once the verdicts have committed."""
    every = log.isEnabledFor(logging.DEBUG)
    for run in runs:
        if every or run.verdict is not DONE or run.outcome.elapsed >= _NOTABLE_SECONDS:
            _log_verdict(run)


def _log_verdict(run: Run) -> None:
    outcome, verdict = run.outcome, run.verdict
    if outcome.kind == "done":
        level = logging.INFO if outcome.elapsed >= _NOTABLE_SECONDS else logging.DEBUG
        log.log(level, "Done in %s.", format_seconds(outcome.elapsed), extra=run.log_extra())
    elif verdict.state != "waiting":
        state = verdict.state.capitalize()
        log.error("%s (lanes show %d): %s", state, run.id, outcome.error, extra=run.log_extra())
    elif verdict.charged:
        log.warning(
            "Retry in %s: %s", format_seconds(verdict.delay or 0), outcome.error, extra=run.log_extra()
        )
    elif outcome.kind == "memory":
        log.warning("%s It will run again with more.", outcome.error, extra=run.log_extra())
    elif outcome.kind != "unstarted":
        level = logging.INFO if outcome.kind == "interrupted" else logging.DEBUG
        log.log(level, "Back in the queue, uncharged: %s", outcome.error or "snoozed", extra=run.log_extra())
