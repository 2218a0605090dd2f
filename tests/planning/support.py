from datetime import UTC, datetime, timedelta

NAP = """
@app.task(lane="external", key="{n}")
async def nap(n: int):
    await hold_async("go") if n < 0 else await asyncio.sleep(0.01)
"""


def window(opens_in, closes_in, **more):
    now = datetime.now(UTC)
    opens, deadline = (f"{now + timedelta(seconds=seconds):%H:%M:%S}" for seconds in (opens_in, closes_in))
    return {"opens": opens, "deadline": deadline, **more}


def remember(project, task, seconds):
    """As if a hundred jobs had each waited so long on an earlier night."""
    project.query(
        """insert into lanes.timings
           values (%s, current_date - 2, 'x', false, 'done', -10000, 0, 100, 0, 0, %s, 0, 0, %s)""",
        [task, 100 * seconds, seconds],
    )


def add(project, task, key="k", **options):
    """Enqueues through SQL, with any of its options. Returns the id."""
    named = "".join(f", {name} => %s{'::bigint[]' * (name == 'after')}" for name in options)
    call = f"select id from lanes.enqueue(task => %s, key => %s, args => '{{}}'{named})"
    return project.value(call, [task, str(key), *options.values()])
