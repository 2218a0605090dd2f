"""A trace on lanes, with a task for each of its kinds of job and a sleep for each job."""

import importlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.benchmarks.graphs.trace import check_order
from tests.benchmarks.speed.contenders import PYTHON, Lanes
from tests.support.postgres import migrate

_CONFIG = """
app = "on_traces:app"
database.url = "{url}"
lanes.places = {{kind = "process", workers = {places}}}
"""


class Replay(Lanes):
    def __init__(self, rig, trace, places):
        super().__init__(rig)
        self.trace, self._places, self._nights = trace, places, 0

    def set_up(self):
        migrate(self.url)
        self.config = Path(tempfile.mkdtemp(dir=self.rig.folder), "lanes.toml")
        self.config.write_text(_CONFIG.format(url=self.url, places=self._places))
        names = sorted(set(self.trace.tasks))
        self.tasks = importlib.import_module("on_traces").app_of(names).tasks
        self._environment = {"LANES_CONFIG": str(self.config), "BENCH_TRACE_TASKS": " ".join(names)}

    def workers(self):
        return super().workers(**self._environment)

    def enqueue_night(self, queue):
        self._nights += 1
        jobs, trace = [], self.trace
        for n, (task, seconds, upstream) in enumerate(
            zip(trace.tasks, trace.seconds, trace.upstream, strict=True)
        ):
            job = self.tasks[task].job(self._nights, n, seconds)
            jobs.append(job.after(*(jobs[other] for other in upstream)) if upstream else job)
        queue.enqueue_many(jobs)

    def forecast(self):
        command = PYTHON, "-m", "lanes", "plan", "--json"
        ran = subprocess.run(command, env=os.environ | self._environment, capture_output=True, text=True)
        assert ran.stdout, ran.stderr
        return json.loads(ran.stdout)["finish_seconds"]

    def last_commit(self):
        return self.end_of(None, self._nights * len(self.trace), None)

    def watch(self):
        """The night's first start and last commit. It fails if a job began too early."""
        starts = self.rig.wait_for_starts(len(self.trace))
        end = self.last_commit()
        check_order(self.trace.upstream, starts, self.rig.ends(len(self.trace)))
        return min(starts), end
