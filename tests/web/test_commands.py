"""`lanes report`, `lanes status --watch`, and the page beside a node."""

import json
import os
import pty
import re
import select
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import lanes_command
from tests.support.nights import Night, dashboard_url, get, words
from tests.support.project import LANES
from tests.support.waiting import wait_for


@pytest.fixture
def last_night(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    night = Night(project, hours_ago=9)
    night.forecast("fits", 6, 7, made=-0.1)
    night.ran("recalculate", 0, 5 * 3600, key="giant")
    night.ran("short", 1, 1, key="<b>", error="ValueError: <i>")
    return night


def test_the_report_is_of_last_night_and_needs_nothing_else(last_night):
    ran = lanes_command("report")
    assert ran.status == 0
    assert ran.out.startswith(
        f"Night of {last_night.date}: Finished, 1 failed. Ended at {last_night.clock(5)}"
    )
    page = Path(f"lanes-report-{last_night.date}.html").read_text()
    assert "It ended 1 h sooner than forecast." in words(page, "verdict")
    assert "recalculate giant" in words(page, "longest")
    assert "ValueError: <i> key <b>" in words(page, "failures")
    assert re.search(r'class="stroke first" d="M', page)
    assert re.findall(r'(?:href|src|action)="([^"]*)"|<script|url\(', page) == ["data:,"]
    said = lanes_command("report", last_night.date, "--json").json
    assert (said["done"], said["failed"], said["late"]) == (1, 1, 0)


def test_a_report_of_tonight_does_not_trust_the_forecast_of_a_dead_node(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    night = Night(project, hours_ago=2)
    night.ran("recalculate", 0, 60)
    night.waiting("recalculate", 3)
    night.forecast("fits", 4, 5)
    assert "No node is running. 3 jobs to go" in lanes_command("report").out


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["31.12.2026"], "YEAR-MONTH-DAY"),
        (["2020-01-01"], "No job is on record for the night of 2020-01-01"),
        (["-o", "jobs.py"], "exists and is not a report"),
        (["-o", "absent/night.html"], "cannot be written"),
    ],
)
def test_a_report_that_cannot_be_written(last_night, arguments, complaint):
    before = Path("jobs.py").read_text()
    ran = lanes_command("report", *arguments)
    assert (ran.status, Path("jobs.py").read_text()) == (2, before)
    assert complaint in ran.err


def test_watch_redraws_a_terminal_and_shows_names_as_text(project):
    Night(project, hours_ago=2)
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120", "LINES": "40"}
    watch = subprocess.Popen(
        [*LANES, "status", "--watch"], cwd=project.folder, env=environment, stdout=terminal
    )
    shown = bytearray()

    def shows(text):
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 65_536))
        return text in shown

    try:
        wait_for(lambda: shows(b"Ctrl-C ends it."), describe=shown.decode)
        project.query("insert into lanes.tasks values (%s, 'light')", ["[red]new\x1b]0;title\x07"])
        wait_for(lambda: shows(rb"[red]new\x1b]0;title\x07"), describe=shown.decode)
        assert shows(b"\x1b[1A")  # the cursor went up, over the first answer
        watch.send_signal(signal.SIGINT)
        assert watch.wait(30) == 130
        assert shows(b"\x1b[?25h")  # and is visible again
    finally:
        watch.kill()
        watch.wait()
        os.close(screen)
        os.close(terminal)


def test_watch_as_json_goes_on_when_the_database_has_gone(project, monkeypatch):
    Night(project, hours_ago=2)
    config = project.folder / "lanes.toml"
    sound = config.read_text()
    configs = iter([sound.replace(project.url, f"postgresql:///x?host={project.folder}"), sound])

    def pause(_):
        if not (text := next(configs, None)):
            raise KeyboardInterrupt
        config.write_text(text)

    monkeypatch.setattr("lanes.cli.watch.sleep", pause)
    ran = lanes_command("status", "--watch", "--json", "--config", config)
    assert [json.loads(part)["jobs"]["done"] for part in re.findall(r"(?ms)^\{.*?^\}", ran.out)] == [0, 0]
    assert (ran.status, "database" in ran.err) == (130, True)


def test_a_taken_port_stops_a_dashboard_but_not_a_node(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        Night(project, hours_ago=2, web={"listen": taken.getsockname()[1]})
        alone = lanes_command("dashboard", "--config", project.folder / "lanes.toml")
        assert (alone.status, "address already in use" in alone.err) == (2, True)
        node = project.start()
        node.wait_for_log("The node runs without it")
        project.wait_for_state(project.enqueue("export", args={"n": 1}), "done")
    assert get(f"{dashboard_url(node)}/healthz") == "ok\n"
    assert node.stop() == 0
