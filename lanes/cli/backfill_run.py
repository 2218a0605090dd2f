"""Carries out a backfill, or a dry run of one, and reports on it."""

import signal
import sys

from lanes.backfill import rehearsal
from lanes.backfill.dry_run import Preview, preview
from lanes.backfill.records import Backfill
from lanes.backfill.request import Request
from lanes.backfill.runner import Ending, Session
from lanes.cli.backfills import as_document
from lanes.cli.database import with_database
from lanes.cli.progress import showing_progress
from lanes.cli.run import print_leftovers
from lanes.cli.terminal import plain, print_json
from lanes.db.connect import command_connection
from lanes.host.logs import set_up_logging
from lanes.host.signals import take_signals
from lanes.model.app import App
from lanes.model.units import counted, format_seconds
from lanes.node import backfill_handover
from lanes.node.launch import exit_soon, run_loop
from lanes.operations.stale import describe_stale

_BAD_STATES = ("failed", "cancelled", "uncertain")


def rehearse(request: Request, as_json: bool) -> None:
    found = with_database(request.config, preview, request)
    if as_json:
        print_json(found)
    else:
        print(f"Dry run of {counted(found.rows, 'row')}: {_outcomes(found)}. Nothing was enqueued.")
        for remark in found.remarks:
            print(plain(remark))
        if found.seconds is not None:
            print(
                f"Forecast: about {format_seconds(found.seconds)} for {counted(found.to_run, 'job')}, "
                f"{found.at_a_time} at a time, with no other work. Decided by {found.cause}."
            )
            if found.left_out:
                print(f"That leaves out jobs of {', '.join(found.left_out)}, with no timings yet.")
        elif found.to_run:
            print(
                f"No forecast: {request.task.name} has no history. Run a few jobs, or give the task estimate=."
            )
    sys.exit(int(found.conflicts > 0))


def perform(request: Request, app: App, follow: bool, as_json: bool) -> None:
    async def main() -> int:
        async with command_connection(request.config) as connection:
            remarks = (await rehearsal.rehearse(connection, request)).remarks()
        with showing_progress() as progress:
            for remark in remarks:
                progress.say(remark)
            set_up_logging(request.config.log, backfill_handover.backfill_node_name())
            session = Session(request, app, progress)
            take_signals({signal.SIGTERM: session.stop, signal.SIGINT: session.stop})
            ending = await session.run(follow)
        if as_json:
            left = [leftover._asdict() for leftover in ending.left]
            print_json(
                as_document(ending.backfill, ending.jobs)
                | {"left": left, "interrupted": ending.interrupted, "forgotten": ending.forgotten}
                | {"waits_for": ending.outside and ending.outside._asdict(), "stale": ending.stale}
            )
        else:
            _report(ending, follow)
        sys.stdout.flush()
        if sentence := describe_stale(ending.stale):
            print(sentence, file=sys.stderr)
        await session.close(reported=not (ending.interrupted or ending.forgotten))
        return _status(ending, follow)

    exit_soon(run_loop(main()))


def _status(ending: Ending, follow: bool) -> int:
    if ending.interrupted:
        return 128 + signal.SIGINT
    undone = follow and (
        ending.forgotten > 0
        or ending.outside is not None
        or any(ending.jobs[state] for state in _BAD_STATES)
        or any(leftover.reason not in ("later", "upstream") for leftover in ending.left)
    )
    return int(undone or ending.backfill.conflicts > 0 or ending.backfill.cancelled)


def _outcomes(counts: Backfill | Preview) -> str:
    replaced = f", {counts.replaced:,} replaced" if counts.replaced else ""
    return f"{counts.new:,} new, {counts.duplicates:,} duplicate, {counts.conflicts:,} conflicting{replaced}"


def _report(ending: Ending, follow: bool) -> None:
    backfill, jobs = ending.backfill, ending.jobs
    states = ["done", "failed", *(s for s in ("waiting", "running", "cancelled", "uncertain") if jobs[s])]
    print(f"Backfill {backfill.id}: {_outcomes(backfill)}.")
    print(f"Jobs: {', '.join(f'{jobs[state]:,} {state}' for state in states)}.")
    print_leftovers(ending.left)
    if ending.outside:
        print(plain(ending.outside.describe()))
    if ending.forgotten:
        print(
            f"Forgotten meanwhile, and perhaps never run: {counted(ending.forgotten, 'job')}. "
            "The same command enqueues them again."
        )
    if backfill.conflicts:
        print("A conflicting key was already there with other arguments. --replace runs it with these.")
    if backfill.cancelled:
        print("It was cancelled.")
    elif ending.interrupted:
        print("Interrupted. Nothing is lost: the same command goes on from here.")
    elif not follow and jobs["waiting"]:
        print("A node will run them. So will the same command without --enqueue-only.")
    for state in _BAD_STATES:
        if jobs[state]:
            chosen = f"--backfill {backfill.id} --state {state}"
            print(f"To list the {state} jobs: lanes jobs {chosen}\nTo retry them: lanes retry {chosen}")
    if any(jobs[state] for state in _BAD_STATES) and not backfill.cancelled:
        print("If no node is running, give this command again after the retry.")
