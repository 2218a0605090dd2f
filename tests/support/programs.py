"""Programs that a machine may lack."""

import os
import shutil

import pytest


def program(*names):
    """Skips the test if none is on the path, except in CI, where that is a failure."""
    for name in names:
        if found := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin"):
            return found
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f"{names[0]} is not installed. .ci/run shows how to get it.")
