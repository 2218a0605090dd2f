import os
import time

from celery import Celery
from witness import note

app = Celery(broker=f"redis+socket://{os.environ['BENCH_REDIS']}")
app.conf.task_ignore_result = True


@app.task(name="noop")
def noop(n):
    note(n)


@app.task(name="sleep")
def sleep(n, seconds):
    note(n)
    time.sleep(seconds)
