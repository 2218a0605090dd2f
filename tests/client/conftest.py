import pytest

import lanes
from tests.support.producers import write_config


@pytest.fixture
def config(tmp_path, database_url):
    return write_config(tmp_path, database_url)


@pytest.fixture
def unreachable_config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nowhere")
    return write_config(folder, f"postgresql://user:hunter22@/db?host={folder}")


@pytest.fixture
async def queue(config):
    async with lanes.connect(config) as queue:
        yield queue
