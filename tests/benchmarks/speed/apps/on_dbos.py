"""Runs the graph in graph.json, stage by stage, and writes the seconds that it took.

Only a queue spreads work over processes. It is polled every 10 ms in place of every second, and so are its results.
In one process, the jobs are concurrent steps of one workflow, which costs far less.
"""

import asyncio
import json
import os
import sys
import time
from graphlib import TopologicalSorter
from pathlib import Path
from urllib.parse import urlencode

from dbos import DBOS
from psycopg.conninfo import conninfo_to_dict
from witness import replay

POLL_SECONDS = 0.01


def stages():
    sorter = TopologicalSorter(dict(enumerate(json.loads(Path("graph.json").read_text()))))
    sorter.prepare()
    while stage := sorter.get_ready():
        yield stage
        sorter.done(*stage)


@DBOS.workflow()
def job(n):
    replay(n)


@DBOS.workflow()
def through_queue():
    for stage in stages():
        for handle in [DBOS.enqueue_workflow("jobs", job, n) for n in stage]:
            handle.get_result(polling_interval_sec=POLL_SECONDS)


@DBOS.step()
async def step(n):
    replay(n)


@DBOS.workflow()
async def as_steps():
    for stage in stages():
        await asyncio.gather(*map(step, stage))


role = sys.argv[1]
# SQLAlchemy takes the folder of a socket only as a parameter.
settings = conninfo_to_dict(os.environ["BENCH_DATABASE"])
url = f"postgresql://{settings.pop('user')}@/{settings.pop('dbname')}?{urlencode(settings)}"
DBOS(config={"name": "bench", "system_database_url": url, "executor_id": role, "log_level": "ERROR"})
DBOS.launch()
DBOS.register_queue("jobs", polling_interval_sec=POLL_SECONDS)
if role == "worker":
    Path("ready").touch()
else:
    time.sleep(1.5)  # it looks for new queues once a second
    began = time.time()
    through_queue() if role == "queue" else asyncio.run(as_steps())
    Path("seconds").write_text(str(time.time() - began))
time.sleep(3600)
