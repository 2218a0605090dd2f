"""`make bench-graphs TRACES=FOLDER`: how soon graphs of jobs finish."""

import argparse
from functools import partial
from pathlib import Path

from tests.benchmarks.graphs import chain, nights, no_edges, peers, scale, trace
from tests.benchmarks.speed import command


def main():
    traces = []
    parts = {
        "traces": partial(nights.second_nights, traces),
        "forecast": partial(nights.forecasts, traces),
        "peers": partial(peers.peers, traces),
        "chain": chain.chain,
        **{shape.__name__.replace("_", "-"): partial(scale.scale, shape) for shape in scale.SIZES},
        "no-edges": no_edges.no_edges,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=Path, help="a folder of CSV files, one for each run")
    parser.add_argument("--only", default="*", help="a pattern for the names of the traces, such as 'bwa*'")
    options = command.parse(parser, parts)
    if {"traces", "forecast", "peers"}.intersection(options.parts or parts):
        if not options.traces:
            parser.error("name the folder of traces: make bench-graphs TRACES=FOLDER")
        traces += map(trace.read, sorted(options.traces.glob(f"{options.only}.csv")))
        if not traces:
            parser.error(f"{options.traces} has no file {options.only}.csv")
        print(trace.CREDIT)
    command.run(parts, options, peers=("luigi", "dbos"))


if __name__ == "__main__":
    main()
