import re
from dataclasses import fields
from pathlib import Path

import pytest

from lanes.model import config

PAGE = Path(__file__).parents[2] / "docs" / "config.md"
TABLES = {
    "database": config.DatabaseConfig,
    "node": config.NodeConfig,
    "window": config.Window,
    "alerts": config.AlertsConfig,
    "lanes": config.LaneConfig,
    "partners": config.PartnerConfig,
    "schedules": config.Schedule,
    "web": config.WebConfig,
    "log": config.LogConfig,
}


@pytest.mark.parametrize("table", sorted({field.name for field in fields(config.Config)} - {"path", "app"}))
def test_every_key_is_listed(table):
    section = re.search(rf"^## \[{table}\b.*?(?=^## |\Z)", PAGE.read_text(), re.MULTILINE | re.DOTALL)[0]
    keys = {field.name for field in fields(TABLES[table]) if hasattr(field.type, "__metadata__")}
    assert keys and not keys - set(re.findall(r"`(\w+)`", section))
