import os

from witness import replay

import lanes


def app_of(tasks):
    app = lanes.App()

    def job(night: int, n: int, seconds: float):
        replay(n, seconds)

    for name in tasks:
        app.task(lane="places", key="{night}:{n}", size="seconds", name=name)(job)
    return app


app = app_of(os.environ.get("BENCH_TRACE_TASKS", "").split())
