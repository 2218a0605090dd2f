"""The command line of a benchmark that has parts."""

import os
import platform
import sys
from importlib.metadata import version

from tests.benchmarks.speed.figures import Figures
from tests.benchmarks.speed.rig import Rig
from tests.support.postgres import query


def parse(parser, parts):
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(parts)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_intermixed_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    return options


def run(parts, options, peers):
    figures = Figures(options.rounds)
    with Rig() as rig:
        ((postgres,),) = query(rig.server_url, "show server_version")
        print(
            f"{len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}, PostgreSQL {postgres}"
        )
        print(", ".join(f"{name} {version(name)}" for name in peers))
        print(f"Medians of {options.rounds} interleaved rounds, with the least and the most.")
        for name in options.parts or parts:
            parts[name](rig, figures)
    if figures.missed:
        sys.exit(f"\nTargets missed: {'; '.join(figures.missed)}.")
