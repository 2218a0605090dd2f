"""A config, tasks and ready-made rows for tests of the client and the commands."""

import lanes
from tests.support.postgres import query

app = lanes.App()


@app.task(lane="heavy", key="{doc}", size="pages")
def render(doc: int, pages: int = 1) -> None: ...


@app.task(lane="light", key="{name}")
def note(name: str, text: str = "") -> None: ...


@app.task(lane="light", key="all", once_per="window")
def nightly() -> None: ...


def write_config(folder, url, app="tests.support.producers:app"):
    path = folder / "lanes.toml"
    path.write_text(f"""
        app = "{app}"
        database.url = "{url}"
        window.timezone = "Asia/Tokyo"
        lanes.heavy.kind = "process"
        lanes.light.kind = "process"
    """)
    return path


def add_node(url, name, tasks=(), silent="0s", stopped=None):
    ((node_id,),) = query(
        url,
        """insert into lanes.nodes (name, host, pid, version, tasks, lease, heartbeat_at, stopped_at)
           values (%s, 'host', 7, '0', %s, '1h', now() - %s::interval, now() - %s::interval) returning id""",
        (name, list(tasks), silent, stopped),
    )
    return node_id
