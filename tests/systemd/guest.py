"""A throwaway Debian 12 machine with real systemd and cgroup v2. It has no network."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGES = "linux-image-cloud-amd64,systemd-sysv,udev,dbus,python3-venv,postgresql,adduser"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "lanes-test-systemd"
NEEDED = {"mmdebstrap": "mmdebstrap", "qemu-system-x86_64": "qemu-system-x86", "mke2fs": "e2fsprogs"}
_PATH = os.environ["PATH"] + ":/usr/sbin"

_RUNNER = """\
[Unit]
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force

[Service]
Type=oneshot
ExecStart=mount -o ro /dev/vdb /mnt
ExecStart=python3 -u /mnt/main.py
StandardOutput=file:/dev/ttyS1
StandardError=inherit

[Install]
WantedBy=graphical.target
"""


def image():
    """Built once, as root, and kept in the cache."""
    if missing := [package for tool, package in NEEDED.items() if not shutil.which(tool, path=_PATH)]:
        sys.exit(f"The guest needs more tools: apt install --no-install-recommends {' '.join(missing)}")
    built = CACHE / hashlib.sha256((PACKAGES + _RUNNER).encode()).hexdigest()[:12]
    if (built / "disk").exists():
        return built
    if os.geteuid():
        sys.exit("Building the guest's disk needs root.")
    built.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=built) as scratch:
        root = Path(scratch) / "root"
        _run("mmdebstrap", "--variant=minbase", f"--include={PACKAGES}", "bookworm", root)
        (root / "etc/hostname").write_text("guest\n")
        (root / "etc/resolv.conf").write_text("")
        (root / "etc/systemd/system/runner.service").write_text(_RUNNER)
        _run("chroot", root, "systemctl", "enable", "runner.service")
        _run("chroot", root, "systemctl", "mask", "serial-getty@.service", "getty-static.service")
        for name in ("vmlinuz", "initrd.img"):
            shutil.copy(root / name, built / name)
        _make_disk(root, Path(scratch) / "disk", "3G").rename(built / "disk")
    return built


def boot(payload, seconds):
    """Runs `payload`/main.py as root, and yields the lines that it prints. Nothing it changes is kept."""
    built = image()
    with tempfile.TemporaryDirectory() as scratch:
        second_disk = _make_disk(payload, Path(scratch) / "payload", "400M")
        command = [
            *("timeout", str(seconds), "qemu-system-x86_64", "-accel", "tcg", "-smp", "1", "-m", "1024"),
            *("-nodefaults", "-display", "none", "-no-reboot", "-device", "virtio-rng-pci"),
            *("-kernel", built / "vmlinuz", "-initrd", built / "initrd.img"),
            *("-append", "root=/dev/vda rw quiet console=ttyS0 panic=-1 mitigations=off"),
            *("-drive", f"if=virtio,format=raw,snapshot=on,file={built / 'disk'}"),
            *("-drive", f"if=virtio,format=raw,readonly=on,file={second_disk}"),
            *("-serial", f"file:{CACHE / 'console.log'}", "-serial", "stdio"),
        ]
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace"
        ) as qemu:
            yield from (line.rstrip() for line in qemu.stdout)


def _make_disk(folder, disk, size):
    _run("mke2fs", "-q", "-t", "ext4", "-d", folder, disk, size)
    return disk


def _run(*command):
    subprocess.run(command, check=True, env=os.environ | {"PATH": _PATH})
