"""Runs the graph in graph.json on two workers, and writes the seconds that it took.

The scheduler is local, which saves an HTTP request for each step. Nothing is logged, no worker sleeps, and upstream
tasks are not checked a second time.
"""

import json
import tempfile
import time
from pathlib import Path

import luigi
from witness import replay

UPSTREAM = json.loads(Path("graph.json").read_text())
OUTPUTS = Path(tempfile.mkdtemp(dir="."))


class Job(luigi.Task):
    n = luigi.IntParameter()

    def requires(self):
        return [Job(n) for n in UPSTREAM[self.n]]

    def output(self):
        return luigi.LocalTarget(OUTPUTS / str(self.n))

    def run(self):
        replay(self.n)
        Path(self.output().path).touch()


for name, value in {"wait_interval": "0.01", "wait_jitter": "0", "check_unfulfilled_deps": "false"}.items():
    luigi.configuration.get_config().set("worker", name, value)
began = time.time()
last = set(range(len(UPSTREAM))).difference(*UPSTREAM)
assert luigi.build(list(map(Job, last)), workers=2, local_scheduler=True, log_level="ERROR")
Path("seconds").write_text(str(time.time() - began))
