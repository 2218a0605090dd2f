"""Runs measurements in turn, and prints their medians and ratios."""

import operator
import statistics
from collections import defaultdict

_TESTS = {"at least": operator.ge, "at most": operator.le}


class Figures:
    def __init__(self, rounds):
        self.rounds = rounds
        self.missed = []

    def interleave(self, runs):
        """Each run returns a number, or a dict of them. Gives the lists of numbers by run, or by (run, key)."""
        taken = defaultdict(list)
        for number in range(self.rounds):
            for name, run in list(runs.items())[:: -1 if number % 2 else 1]:
                result = run()
                for key, value in result.items() if isinstance(result, dict) else [(None, result)]:
                    taken[name if key is None else (name, key)].append(value)
        return taken

    def show(self, title, series, digits=0):
        print(f"\n{title}")
        for name, values in series.items():
            print(f"  {name:<44} {_spread(values, digits)}", flush=True)

    def judge(self, name, values, bound, target, digits=2):
        met = _TESTS[bound](statistics.median(values), target)
        print(
            f"  {name:<44} {_spread(values, digits):<28} {bound} {target:g}: {'met' if met else 'MISSED'}",
            flush=True,
        )
        if not met:
            self.missed.append(name)

    def compare(self, name, ours, theirs, bound, target):
        """By the ratio within each round, since a machine's speed drifts."""
        self.judge(name, [a / b for a, b in zip(ours, theirs, strict=True)], bound, target)


def _spread(values, digits):
    low, median, high = (f"{pick(values):,.{digits}f}" for pick in (min, statistics.median, max))
    return f"{median:>8} ({low} to {high})" if len(values) > 1 else f"{median:>8}"
