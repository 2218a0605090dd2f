"""What the checks do to the guest."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

PAYLOAD = Path(__file__).parent
CONFIG = Path("/etc/lanes/lanes.toml")
REPORTS = Path("/srv/reports")
GROUP = Path("/sys/fs/cgroup/system.slice/lanes.service")
# The guest has no network, and compiling every module would take minutes under emulation.
_OFFLINE = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(PAYLOAD / "wheels"), "PIP_COMPILE": "false"}
database = ["--dbname", "lanes"]


def sh(script):
    done = subprocess.run(
        ["bash", "-ec", script], cwd=PAYLOAD, env=os.environ | _OFFLINE, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return done.stdout.strip()


def follow_page(section):
    """The commands of one section of the manual, block by block."""
    text = (PAYLOAD / "service.md").read_text().partition(f"\n## {section}\n")[2].partition("\n## ")[0]
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    assert blocks, section
    return [block.replace("apt-get update\n", "") for block in blocks]


def sql(statement):
    command = ["/usr/lib/postgresql/15/bin/psql", "-AtX", *database, "-c", statement]
    return subprocess.check_output(command, user="lanes", cwd="/", text=True).strip()


def enqueue(task, **arguments):
    return int(sql(f"select id from lanes.enqueue('{task}', '{time.time()}', '{json.dumps(arguments)}')"))


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.5)
    return value


def ended(job):
    """Its state, its result or error, and the outcomes of its attempts."""
    statement = f"""
        select json_build_array(state, coalesce(result, to_jsonb(error)),
                                array(select outcome from lanes.attempts where job_id = id order by claim))
        from lanes.jobs where id = {job} and finished_at is not null"""
    return json.loads(wait_for(lambda: sql(statement)))


def start_holding(gate):
    job = enqueue("hold", gate=gate)
    wait_for((REPORTS / f"{gate}.began").exists)
    return job


def release(gate):
    (REPORTS / gate).touch()


def show(name, unit="lanes"):
    return sh(f"systemctl show --value --property {name} {unit}")


def journal(unit="lanes"):
    return sh(f"journalctl --output cat --unit {unit}")


def wait_for_successor(pid):
    wait_for(lambda: show("MainPID") not in (pid, "0") and show("ActiveState") == "active", 180)


def edit_config(old, new):
    assert old in CONFIG.read_text()
    CONFIG.write_text(CONFIG.read_text().replace(old, new, 1))
