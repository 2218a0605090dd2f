import sys

import pytest


@pytest.fixture(autouse=True)
def _forget_the_app(monkeypatch):
    """With no node, a dashboard in the test's process imports the project's app."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for module in ("jobs", "probes"):
        sys.modules.pop(module, None)
