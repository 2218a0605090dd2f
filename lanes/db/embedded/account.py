"""Who runs the server. An ordinary user does so directly; PostgreSQL refuses root."""

import os
import pwd
import re
import shutil
from pathlib import Path

from lanes.model.errors import DatabaseUnavailable

# Neither the distributions nor systemd hand these ids out.
_SPARE_IDS = range(65520, 65534)
_NOBODY = 65534
_CAP_DAC_READ_SEARCH = 2


def for_initdb() -> int:
    """initdb insists on an id that has a name."""
    return os.geteuid() or _NOBODY


def for_server() -> int:
    """For root, an id of no account, so that no other user can signal or trace the server."""
    return os.geteuid() or next(filter(_has_no_account, _SPARE_IDS), _NOBODY)


def command_prefix(user: int) -> list[str]:
    """Runs a program as `user`, still able to pass closed folders such as /root."""
    if user == os.geteuid():
        return []
    if not (setpriv := shutil.which("setpriv")):
        raise DatabaseUnavailable(
            "As root, the embedded database needs the setpriv command. "
            "Install util-linux, or run lanes as an ordinary user."
        )
    # Docker withholds the narrower of the two.
    capability = "dac_read_search" if _holds(_CAP_DAC_READ_SEARCH) else "dac_override"
    return [
        setpriv,
        f"--reuid={user}",
        f"--regid={user}",
        "--clear-groups",
        "--no-new-privs",
        f"--inh-caps=+{capability}",
        f"--ambient-caps=+{capability}",
        # Without this, access(2) ignores the capability, and PostgreSQL cannot find its own programs.
        "--securebits=+no_setuid_fixup",
    ]


def hand_over(tree: Path, user: int) -> None:
    if user == os.geteuid() or tree.stat().st_uid == user:
        return
    # The top comes last, so that an interrupted run is done again.
    for path in [*tree.rglob("*"), tree]:
        os.lchown(path, user, user)


def environment() -> dict[str, str]:
    """Nothing else is passed on: PG* would steer the server, and LANES_* mark it as a job's process."""
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    return {**kept, "LC_ALL": "C"}


def _has_no_account(user: int) -> bool:
    try:
        pwd.getpwuid(user)
    except KeyError:
        return True
    return False


def _holds(capability: int) -> bool:
    (mask,) = re.findall(rb"^CapEff:\s*(\w+)", Path("/proc/self/status").read_bytes(), re.MULTILINE)
    return bool(int(mask, 16) >> capability & 1)
