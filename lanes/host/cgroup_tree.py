"""Finds a process's control groups, in version 1, version 2 or a mix of them. It only reads."""

import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

ROOT = Path("/")


class Ancestry(NamedTuple):
    # From the process's own group up to the highest that is visible from here.
    groups: list[Path]
    version: int


def read(path: Path) -> str:
    """Empty if there is no such file, as for a controller that is not enabled."""
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""


def ancestry(controller: str, pid: int | str = "self", root: Path = ROOT) -> Ancestry:
    entries = [line.split(":", 2) for line in read(root / f"proc/{pid}/cgroup").splitlines()]
    # A hybrid host lists a version 2 path too, but a controller is bound to only one hierarchy.
    old = [path for _, controllers, path in entries if controller in controllers.split(",")]
    paths, version = (old, 1) if old else ([path for number, _, path in entries if number == "0"], 2)
    for path in map(PurePosixPath, paths):
        for shown, mount in _mounts(controller, version, root):
            if path.is_relative_to(shown) and ".." not in path.parts:
                below = path.relative_to(shown)
                return Ancestry([mount / part for part in (below, *below.parents)], version)
    return Ancestry([], version)


def _mounts(controller: str, version: int, root: Path) -> list[tuple[str, Path]]:
    """The group that each mount shows, and where. The widest comes first, to see the most ancestors."""
    found = []
    for line in read(root / "proc/self/mountinfo").splitlines():
        mount, _, source = (part.split() for part in line.partition(" - "))
        kind, options = source[0], source[-1].split(",")
        if kind == "cgroup2" if version == 2 else kind == "cgroup" and controller in options:
            found.append((_unescape(mount[3]), root / _unescape(mount[4]).lstrip("/")))
    return sorted(found, key=lambda mount: len(mount[0]))


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), field)
