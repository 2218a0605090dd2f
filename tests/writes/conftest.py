import pytest

from tests.support.writing import committer


@pytest.fixture
async def commit(db):
    return await committer(db)
