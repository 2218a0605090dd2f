"""Proof that no other node of the same name lives on this host."""

import errno
import hashlib
import os
import socket
from pathlib import Path


def host_identity() -> str:
    """Equal for two processes exactly when they would contend for the same lock."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{os.uname().nodename}/{boot}/{Path('/proc/self/ns/net').stat().st_ino}"


def try_lock(queue: str, node: str) -> socket.socket | None:
    """An abstract socket needs no folder, and the kernel frees it when its holders die."""
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind("\0lanes/" + hashlib.sha256(f"{queue}/{node}".encode()).hexdigest())
    except OSError as error:
        lock.close()
        if error.errno != errno.EADDRINUSE:
            raise
        return None
    return lock
