import pytest

from tests.support.commands import lanes_command


@pytest.fixture
def cli(project):
    """Runs a command on the project's queue, inside the test's process."""
    return lambda *arguments: lanes_command(*arguments, "--config", project.folder / "lanes.toml")
