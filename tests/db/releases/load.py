"""Sets up the databases that make.py has saved."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lanes.db import schema
from tests.db.releases.app import EFFECTS
from tests.support.postgres import query

VERSIONS = (1, 2)
FOLDER = Path(__file__).parent
_START = """create schema lanes;
            create table lanes.migrations (version integer primary key,
                                           applied_at timestamptz not null default now())"""
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d:\d\d")


def load_release(url, version, ago=timedelta()):
    """Returns what the release's commands said. All times are moved, as if that had been `ago`."""
    said, rows = ((FOLDER / f"{version}.{kind}").read_text(encoding="utf-8") for kind in ("json", "sql"))
    age = datetime.now(UTC) - ago - datetime.fromisoformat(json.loads(said)["made_at"])

    def moved(match):
        moment = datetime.fromisoformat(match[0]) + timedelta(age.days, age.seconds)
        return moment.isoformat(match[1])

    folders = [schema.migrations()[number] for number in range(1, version + 1)]
    scripts = [path.read_text(encoding="utf-8") for folder in folders for path in sorted(folder.iterdir())]
    emptied = "truncate lanes.queue, lanes.forecast_turn"
    query(url, ";\n".join([_START, *scripts, EFFECTS, emptied, _MOMENT.sub(moved, rows)]))
    return json.loads(_MOMENT.sub(moved, said))
