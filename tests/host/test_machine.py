"""Reads made-up /proc and /sys trees. Nothing here touches a real cgroup."""

import os

import pytest

from lanes.host.cgroups import delegated_group
from lanes.host.machine import detect_machine

GIB = 2**30
V2 = "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"
SERVICE = "sys/fs/cgroup/system.slice/lanes.service"


def v1(controllers, shown="/"):
    return f"31 1 0:27 {shown} /sys/fs/cgroup/{controllers} rw - cgroup cgroup rw,{controllers}\n"


@pytest.fixture
def tree(tmp_path):
    def make(cgroup, mounts, files=None):
        standard = {
            "proc/meminfo": f"MemTotal: {16 * GIB // 1024} kB\n",
            "proc/self/status": "Cpus_allowed_list:\t0-7\n",
            "proc/self/cgroup": cgroup,
            "proc/self/mountinfo": "20 1 8:1 / / rw - ext4 /dev/sda rw\n" + mounts,
            "sys/devices/system/cpu/online": "0-7\n",
        }
        for name, text in (standard | (files or {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))
        return tmp_path

    return make


def amounts(root, **options):
    return [limit and limit.amount for limit in vars(detect_machine(root=root, **options)).values()]


def test_a_machine_with_no_cgroups(tree):
    assert amounts(tree("", "")) == [8, 16 * GIB, None, None]


def test_the_least_limit_of_any_ancestor_counts(tree):
    files = {
        f"{SERVICE}/cpu.max": "max 100000",
        f"{SERVICE}/memory.max": 6 * GIB,
        f"{SERVICE}/../cpu.max": "150000 100000",
        f"{SERVICE}/../memory.max": "max",
        f"{SERVICE}/../memory.high": 4 * GIB,
    }
    root = tree("0::/system.slice/lanes.service", V2, files)
    assert amounts(root) == [8, 16 * GIB, 1.5, 4 * GIB]
    assert detect_machine(root=root).own_cpus.source == "the CPU quota of system.slice"


def test_a_limit_over_the_database_too_is_shared(tree):
    files = {
        f"{SERVICE}/memory.max": 4 * GIB,
        f"{SERVICE}/../memory.max": 6 * GIB,
        "proc/77/comm": "postgres",
        "proc/77/cgroup": "0::/system.slice/postgresql.service",
        "proc/78/comm": "postgres",
        "proc/78/cgroup": "0::/system.slice/lanes.service",
    }
    root = tree("0::/system.slice/lanes.service", V2, files)
    assert amounts(root, local_database=True, backend=77) == [8, 6 * GIB, None, 4 * GIB]
    assert amounts(root, local_database=True, backend=78) == [8, 4 * GIB, None, None]


def test_a_container_is_the_machine_unless_the_database_is_beside_it(tree):
    root = tree("0::/", V2, {"sys/fs/cgroup/cpu.max": "50000 100000", "sys/fs/cgroup/memory.max": GIB})
    assert amounts(root) == [0.5, GIB, None, None]
    assert amounts(root, local_database=True, backend=77) == [8, 16 * GIB, 0.5, GIB]


def test_version_1_in_a_container_that_mounts_only_its_own_group(tree):
    files = {
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": -1,
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": 100000,
        "sys/fs/cgroup/cpuset/cpuset.effective_cpus": "0-1,5",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": 2 * GIB,
    }
    names = ("cpuset", "cpu,cpuacct", "memory")
    cgroup = "\n".join(f"{n}:{name}:/docker/a b" for n, name in enumerate(names, 1))
    root = tree(cgroup, "".join(v1(name, r"/docker/a\040b") for name in names), files)
    assert amounts(root) == [3, 2 * GIB, None, None]


def test_a_hybrid_host_has_its_limits_in_version_1(tree):
    files = {
        "sys/fs/cgroup/cpu/s/cpu.cfs_quota_us": 250000,
        "sys/fs/cgroup/cpu/s/cpu.cfs_period_us": 100000,
        "sys/fs/cgroup/memory/memory.limit_in_bytes": 9223372036854771712,
        "sys/fs/cgroup/memory/s/memory.limit_in_bytes": 3 * GIB,
    }
    mounts = V2.replace("cgroup rw shared", "cgroup/unified rw shared") + v1("cpu") + v1("memory")
    root = tree("2:cpu:/s\n1:memory:/s\n0::/s", mounts, files)
    assert amounts(root) == [8, 16 * GIB, 2.5, 3 * GIB]
    assert delegated_group(root) is None


def test_the_affinity_mask_counts(tree):
    assert amounts(tree("0::/", V2, {"proc/self/status": "Cpus_allowed_list:\t2,4-5\n"}))[2] == 3


@pytest.mark.parametrize(
    ("path", "owner", "members", "controllers", "delegated"),
    [
        ("system.slice/lanes.service", "us", "", "cpu memory", True),
        ("system.slice/lanes.service", "another", "", "cpu memory", False),
        ("system.slice/lanes.service", "us", "1", "cpu memory", False),
        ("system.slice/lanes.service", "us", "", "pids", False),
        ("user.slice/user@1000.service/app.slice/terminal.scope", "us", "", "cpu memory", False),
    ],
)
def test_only_a_group_handed_to_the_service_counts_as_delegated(
    tree, monkeypatch, path, owner, members, controllers, delegated
):
    group = f"sys/fs/cgroup/{path}"
    files = {f"{group}/cgroup.controllers": controllers, f"{group}/cgroup.procs": f"{os.getpid()}\n{members}"}
    root, user = tree(f"0::/{path}", V2, files), os.geteuid() or 4242
    os.chown(root / group, user, -1)
    monkeypatch.setattr(os, "geteuid", lambda: user + (owner != "us"))
    assert delegated_group(root) == (root / group if delegated else None)
