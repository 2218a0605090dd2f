import tomllib
from pathlib import Path

import pytest

from lanes.config.file import load_config
from lanes.planning.workload_file import parse_workload

FOLDER = Path(__file__).parents[2] / "config" / "reference-night"


@pytest.fixture
def folder():
    return FOLDER


@pytest.fixture
def reference():
    """Makes the reference night, after `edit` has changed each entry of its file."""

    def make(edit=lambda entry: None):
        table = tomllib.loads((FOLDER / "workload.toml").read_text())
        for entry in table["jobs"]:
            edit(entry)
        return parse_workload(table, load_config(FOLDER / "lanes.toml"))

    return make
