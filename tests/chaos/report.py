"""What a soak did and found, as text."""

from tests.chaos.checks import unexcused_visits
from tests.chaos.ledger import at_once

_EXAMPLES = 5


def describe(soak, broken):
    cluster, storm = soak.cluster, soak.storm
    refused = cluster.times_logged("no longer holds the job")
    clock = "one with its clock an hour ahead" if cluster.nodes[0].environment else "all with the right time"
    peak = max((present for _, present in at_once(unexcused_visits(soak))), default=0)
    lines = [
        f"{sum(soak.states.values()):,} jobs and {storm.landed.total()} faults in {soak.seconds:.0f} s, "
        f"on {len(cluster.nodes)} nodes ({clock}) that were started {len(cluster.lives)} times.",
        "",
        f"{'fault':<32}{'hit':>5}{'missed':>8}",
        *(f"{name:<32}{hits:>5}{storm.missed[name]:>8}" for name, hits in sorted(storm.landed.items())),
        "",
        f"Jobs: {_counts(soak.states)}.",
        f"Attempts: {_counts(soak.outcomes)}. The fence refused {refused:,} more.",
        f"Partner: {len(cluster.partner.requests):,} requests, {len(cluster.partner.applied):,} applied, "
        f"at most {peak} at once.",
        f"Locks: {len(cluster.noted('locked')):,} runs, {len(cluster.records('overlaps'))} overlaps.",
        f"Graphs: {soak.graphs.count:,}, of {len(soak.graphs.steps):,} jobs, which began "
        f"{len(cluster.records('starts')):,} times. Meddling: {_counts(soak.graphs.meddled)}.",
        f"After the faults, {soak.surveys[0]}. After the retries, {soak.surveys[1]}.",
        "",
    ]
    for promise, cases in broken.items():
        lines.append(f"FAILED  {promise}: {len(cases):,} cases" if cases else f"ok      {promise}")
        lines += [f"          {case!s:.600}" for case in cases[:_EXAMPLES]]
    return "\n".join(lines)


def _counts(counts):
    return ", ".join(f"{n:,} {name}" for name, n in sorted(counts.items(), key=lambda entry: -entry[1]))
