"""Tells systemd how the service is doing. Without systemd it does nothing."""

import os
import socket
from contextlib import suppress


class Notifier:
    """Takes its variables out of the environment, so that no task speaks for the service."""

    def __init__(self) -> None:
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        # Opened now, since the watchdog must be fed even while jobs hold every descriptor.
        self._channel = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) if address else None
        microseconds = int(os.environ.pop("WATCHDOG_USEC", 0))
        ours = int(os.environ.pop("WATCHDOG_PID", os.getpid())) == os.getpid()
        self.watchdog_seconds = microseconds / 1e6 if microseconds and ours else None

    @property
    def listening(self) -> bool:
        return bool(self._address)

    def send(self, **fields: object) -> None:
        if not self._channel:
            return
        lines = (f"{name}={' '.join(str(value).split())}" for name, value in fields.items())
        with suppress(OSError):
            self._channel.sendto(
                "\n".join(lines).encode(errors="replace"), socket.MSG_DONTWAIT, self._address
            )
