from pathlib import Path

import pytest

from lanes import Context
from lanes.model.partner_config import PartnerConfig
from lanes.model.settings import build
from lanes.runtime.meter import Meter
from lanes.runtime.partners.call_record import CallRecord
from lanes.runtime.partners.registry import Partners
from lanes.testing.partner import FakePartner


class Kept(dict):
    """In the place of a link to the table of calls."""

    async def insist(self, _work, _job_id, calls=()):
        self.update({call.key: call for call in calls})
        return list(self.values())


class Node(Partners):
    """One partner, named ledger, and a record of what `held_tasks` said at each change."""

    def __init__(self, table, folder=Path()):
        self.changes, self.record = [], CallRecord(Kept())
        self.config = build(PartnerConfig, table, "partners.ledger", name="ledger", folder=folder)
        super().__init__({"ledger": self.config}, lambda: self.changes.append(self.held_tasks()))

    def attempt(self, key="job", meter=None, **context):
        return self.client("ledger", Context("export", key, **context), meter or Meter(), self.record)


@pytest.fixture
def fake():
    with FakePartner() as partner:
        yield partner


@pytest.fixture
async def start(fake, tmp_path):
    nodes = []

    def start(**table):
        nodes.append(Node({"url": fake.url, **table}, tmp_path))
        return nodes[-1]

    yield start
    for node in nodes:
        await node.close()
