"""`make bench`: lanes beside its peers, on one PostgreSQL."""

import argparse

from tests.benchmarks.speed import command, costs, growth, latency, night, rates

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


if __name__ == "__main__":
    options = command.parse(argparse.ArgumentParser(description=__doc__), PARTS)
    command.run(PARTS, options, peers=("pgqueuer", "dramatiq", "celery"))
