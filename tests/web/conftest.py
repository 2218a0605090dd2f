import sys
from functools import partial

import jinja2
import pytest


@pytest.fixture
def project(project, forker):
    project.launch = forker.start
    return project


@pytest.fixture(scope="session")
def compiled_templates(tmp_path_factory):
    return jinja2.FileSystemBytecodeCache(tmp_path_factory.mktemp("templates"))


@pytest.fixture(autouse=True)
def _compile_templates_once(monkeypatch, compiled_templates):
    """Tests make dozens of dashboards, and compiling is most of what each costs."""
    cached = partial(jinja2.Environment, bytecode_cache=compiled_templates)
    monkeypatch.setattr("lanes.web.pages.jinja2.Environment", cached)


@pytest.fixture(autouse=True)
def _forget_the_app(monkeypatch):
    """With no node, a dashboard in the test's process imports the project's app."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for module in ("jobs", "probes"):
        sys.modules.pop(module, None)
