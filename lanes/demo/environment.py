"""What the demo runs on: a database, a partner and a node, all gone afterwards."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lanes.db.embedded import EmbeddedServer
from lanes.demo.night import HEAVY_WORKERS
from lanes.testing.partner import Answer, FakePartner, Received

NODE_LOG = "node.log"
_STOP_SECONDS = 15
_STARTING_SECONDS = 10
_CONFIG = """\
app = "lanes.demo.tasks:app"
database = {{ url = {database}, write_sessions = 6 }}
node = {{ name = "demo", grace = "0s" }}
window = {{ opens = "{opens:%H:%M:%S}", deadline = "{deadline:%H:%M:%S}" }}
lanes.heavy = {{ kind = "process", workers = {heavy_workers} }}
lanes.light = {{ kind = "process", workers = 2 }}
lanes.external = {{ kind = "async", slots = 8 }}
partners.ledger = {{ url = "{partner}", concurrency = 6 }}
"""


@contextmanager
def throwaway_database() -> Iterator[tuple[Path, str]]:
    """A temporary folder, and the URL of a server inside it."""
    with tempfile.TemporaryDirectory(prefix="lanes-demo-") as folder:
        server = EmbeddedServer(Path(folder, "database"))
        try:
            yield Path(folder), server.start()
        finally:
            server.destroy()


def unreliable_partner(seconds: float) -> FakePartner:
    """One invoice in ten fails once: half are refused, and half are booked but lose their reply."""
    seen: set[int] = set()

    def answer(request: Received) -> Answer:
        doc = request.json()["doc"]
        fails = doc % 10 == 0 and doc not in seen
        seen.add(doc)
        if fails and doc % 20:
            return Answer(500, delay=seconds)
        return Answer(201, delay=seconds, drop=fails)

    return FakePartner(answer)


def write_config(folder: Path, database_url: str, partner_url: str, seconds: float) -> Path:
    """The window opens now, and has room for a night of about `seconds`."""
    path = folder / "lanes.toml"
    database = json.dumps(database_url, ensure_ascii=False)
    opens = datetime.now(UTC)
    deadline = opens + timedelta(seconds=2 * seconds + _STARTING_SECONDS)
    text = _CONFIG.format(
        database=database, partner=partner_url, heavy_workers=HEAVY_WORKERS, opens=opens, deadline=deadline
    )
    path.write_text(text, encoding="utf-8")
    return path


@contextmanager
def draining_node(config: Path) -> Iterator["subprocess.Popen[bytes]"]:
    # The user's own settings must not lead it to a real database.
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("LANES_", "PG"))}
    with (config.parent / NODE_LOG).open("wb") as log:
        node = subprocess.Popen(
            [sys.executable, "-m", "lanes", "run", "--drain", "--config", config],
            cwd=config.parent,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield node
    finally:
        node.terminate()
        try:
            node.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            node.kill()  # its guardian ends the workers
            node.wait()
