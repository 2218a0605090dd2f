from pathlib import Path

import pytest

from lanes import Context
from lanes.config.partners import PartnerConfig
from lanes.model.meter import Meter
from lanes.model.parsing import build
from lanes.partners.attempt_calls import AttemptCalls
from lanes.partners.registry import Partners
from lanes.testing.partner import FakePartner


class NoRecord:
    """For tests of first attempts, which never read the record."""

    async def write(self, _context, _calls):
        return True


class Node(Partners):
    """One partner, named ledger, and a record of what `held_tasks` said at each change."""

    def __init__(self, table, folder=Path()):
        self.changes = []
        self.config = build(PartnerConfig, table, "partners.ledger", name="ledger", folder=folder)
        super().__init__({"ledger": self.config}, lambda: self.changes.append(self.held_tasks()))

    def attempt(self, key="job", meter=None, **context):
        return self.client_for(Context("export", key, **context), meter or Meter())

    def client_for(self, context, meter):
        return self.client("ledger", context, meter, AttemptCalls(context, meter, NoRecord()))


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
