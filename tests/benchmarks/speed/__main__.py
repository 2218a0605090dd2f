"""`make bench`: lanes beside its peers, on one PostgreSQL."""

import argparse
import os
import platform
import sys
from importlib.metadata import version

from tests.benchmarks.speed import costs, growth, latency, night, rates
from tests.benchmarks.speed.figures import Figures
from tests.benchmarks.speed.rig import Rig
from tests.support.postgres import query

PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (
        *(
            rates.upserts,
            rates.again,
            rates.async_noops,
            rates.process_noops,
            rates.enqueues,
            latency.latency,
            night.night,
        ),
        *(costs.lone_jobs, costs.many_tasks, costs.sessions),
        *(growth.backlog, growth.history, growth.statistics, growth.distance, growth.idle),
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(PARTS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()}")
    figures = Figures(options.rounds)
    with Rig() as rig:
        peers = ", ".join(f"{name} {version(name)}" for name in ("pgqueuer", "dramatiq", "celery"))
        ((postgres,),) = query(rig.server_url, "show server_version")
        print(
            f"{len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}, PostgreSQL {postgres}"
        )
        print(f"{peers}\nMedians of {options.rounds} interleaved rounds, with the least and the most.")
        for name in options.parts or PARTS:
            PARTS[name](rig, figures)
    if figures.missed:
        sys.exit(f"\nTargets missed: {'; '.join(figures.missed)}.")


if __name__ == "__main__":
    main()
