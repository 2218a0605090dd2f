"""Installs lanes away from the checkout. Its dependencies are those of the running interpreter."""

import json
import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    copy = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "lanes", copy / "lanes", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


def wheel(source, folder):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=source)
    return next(folder.glob("*.whl"))


def git_url(source, folder):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    alone = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    for command in (["init"], ["add", "."], ["commit", "--message", "Test"]):
        run(*git, *command, env=alone)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("make", [wheel, git_url])
def test_it_runs_outside_the_checkout(make, source, tmp_path, empty_database_url):
    installed, home = tmp_path / "installed", tmp_path / "home"
    run(*PIP, "install", *OFFLINE, "--no-compile", "--target", installed, make(source, tmp_path))
    assert files_in(installed / "lanes") == files_in(source / "lanes")

    # Without `site`, the editable install of the checkout is not on the path.
    path = os.pathsep.join([str(installed), *site.getsitepackages()])
    environment = os.environ | {"PYTHONPATH": path, "LANES_DATABASE_URL": empty_database_url}
    home.mkdir()

    def lanes(*arguments):
        return run(sys.executable, "-S", installed / "bin" / "lanes", *arguments, cwd=home, env=environment)

    lanes("init")
    lanes("migrate")
    lanes("enqueue", "count_primes", "--args", '{"below": 100}')
    if make is wheel:
        assert json.loads(lanes("run", "--drain", "--json"))["done"] == 1
