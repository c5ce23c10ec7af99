"""Tells systemd how the service is doing. Without systemd it does nothing."""

import contextlib
import os
import socket
import time


class Systemd:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self._watchdog_s = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6
        self._fed_at = 0.0

    def notify(self, *lines: str) -> None:
        if self._address:
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.setblocking(False)
                sender.sendto("\n".join(lines).encode(errors="replace"), self._address)

    def reloading(self) -> None:
        self.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def ready(self, status: str) -> None:
        self.notify("READY=1", f"STATUS={status.splitlines()[0]}")

    def feed_watchdog(self) -> None:
        if self._watchdog_s and time.monotonic() - self._fed_at >= self._watchdog_s / 4:
            self._fed_at = time.monotonic()
            self.notify("WATCHDOG=1")
