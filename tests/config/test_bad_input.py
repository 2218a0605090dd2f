"""Each mistake gets one line with its cause and its mend, and exit status 2."""

import sys

import pytest

from lanes.config.file import load_config
from lanes.db import schema
from tests.support.commands import lanes_command

CONFIG = """\
app = "bad_input_jobs:app"
[database]
url = "postgresql:///queue?host=NOWHERE"
[lanes.heavy]
kind = "process"
"""
JOBS = """\
import lanes
app = lanes.App()
@app.task(lane="heavy", key="{doc}")
def render(doc: int): ...
"""


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def refuse(*command, config=CONFIG, jobs=JOBS):
        (tmp_path / "lanes.toml").write_text(config.replace("NOWHERE", str(tmp_path)))
        (tmp_path / "bad_input_jobs.py").write_text(jobs)
        try:
            ran = lanes_command(*command)
        finally:
            sys.modules.pop("bad_input_jobs", None)
        assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1), ran
        return ran.err

    return refuse


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    ("config", "said"),
    [
        (CONFIG + "wokers = 2", "[lanes.heavy] has an unknown key 'wokers'. Did you mean workers?"),
        (CONFIG + "[windw]", "Did you mean window?"),
        (CONFIG + 'memory = "2 gigs"', "memory: '2 gigs' is not a size"),
        (CONFIG + "workers = true", "must be a whole number"),
        (CONFIG + 'workers = "2"', "not '2'. Write it with no quotes."),
        (CONFIG + "slots = 2", "workers, not slots"),
        (CONFIG + "[node]\nlease = 30", "lease: '30' is not a duration"),
        (CONFIG + '[window]\nopens = "11pm"', "24-hour clock"),
        (CONFIG + '[window]\ntimezone = "Europe"', "IANA name"),
        (CONFIG + "[window]\nfill = nan", "fill: must be a number"),
        (CONFIG + "[lanes.light]", "needs the key kind"),
        (CONFIG + '[lanes."a\\u0000"]', "Rename it"),
        (CONFIG + "workers =", "not valid TOML"),
        (CONFIG + "workers =\N{NO-BREAK SPACE}2", "There is a no-break space there"),
        pytest.param(CONFIG + "workers = " + "9" * 5000, "not valid TOML", id="digits"),
        (CONFIG.replace("url =", "# url ="), "has no url"),
        (CONFIG.replace("url =", 'data_dir = "~no-one/db"\nurl ='), "the home of no known user"),
        (CONFIG.replace("bad_input_jobs", "no_such_jobs"), "there is no module no_such_jobs"),
        (CONFIG.replace(":app", ".py:app"), 'Write "bad_input_jobs:app"'),
        (CONFIG.replace(":app", ":ap"), "no lanes.App named ap"),
    ],
    ids=lambda value: value.splitlines()[-1],
)
def test_a_bad_config(refusal, command, config, said):
    message = refusal(command, config=config)
    assert message.startswith("lanes.toml: ")
    assert said in message


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"heavy"', '"hevy"', "Did you mean heavy?"),
        ("def ", "async def ", "Move it to an async lane"),
        ("key=", 'partner="ledger", key=', "[partners.ledger]"),
        ("{doc}", "{dok}", "at bad_input_jobs.py:3"),
        ("import lanes", "import absent_library", "bad_input_jobs.py:1: ModuleNotFoundError"),
    ],
)
def test_a_bad_app(refusal, command, old, new, said):
    assert said in refusal(command, jobs=JOBS.replace(old, new))


def test_wrong_arguments(refusal):
    assert "It takes doc: int" in refusal("enqueue", "render", "--args", '{"doc": "seven"}')


@pytest.mark.parametrize("command", ["check", "migrate", "status"])
def test_an_unreachable_database(refusal, command):
    assert "Check that PostgreSQL is running" in refusal(command)


def test_an_old_schema(refusal, database_url, monkeypatch):
    known = schema.migrations()
    monkeypatch.setattr(schema, "migrations", lambda: known | {max(known) + 1: None})
    monkeypatch.setenv("LANES_DATABASE_URL", database_url)
    for command in ("check", "status"):
        assert "Run `lanes migrate`" in refusal(command)


def test_a_config_saved_on_windows_is_not_bad_input(tmp_path):
    (tmp_path / "lanes.toml").write_text(CONFIG + 'memory = "1.2 GB"', encoding="utf-8-sig", newline="\r\n")
    assert load_config(tmp_path / "lanes.toml").lanes["heavy"].memory == 1_200_000_000
