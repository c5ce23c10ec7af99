"""Claude Code's hooks: how many the daemon stores, and how long one holds its agent."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from statistics import median

from benchmarks.harness import Row, cpu_of, daemon, request, seconds_of, steps_counted
from benchmarks.samples import hook
from tests.live import Live, eventually, free_port

_CLIENTS, _EACH, _ROUNDS = 32, 80, 4


@contextmanager
def _bare() -> Iterator[tuple[int, int]]:
    """Its pid and port."""
    port = free_port()

    def answers() -> bool:
        with suppress(OSError):
            return request(port, "/", {}) == b""
        return False

    with subprocess.Popen([sys.executable, "-m", "benchmarks.bare", str(port)]) as process:
        try:
            eventually(answers)
            yield process.pid, port
        finally:
            process.terminate()


def _post_all(port: int, sessions: list[list[bytes]]) -> None:
    head = f"POST /v1/claude-code/hooks HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Type: application/json\r\n"
    head += f"X-Watchd-Pid: {os.getpid()}\r\nX-Watchd-Host: localhost\r\nX-Watchd-Entrypoint: cli\r\n"

    async def client(bodies: list[bytes]) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in bodies:
            writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
        writer.close()

    async def everyone() -> None:
        await asyncio.gather(*map(client, sessions))

    asyncio.run(everyone())


def _rate(live: Live, bare_pid: int, bare_port: int) -> Row:
    spent = bare = 0.0
    for first in range(0, _ROUNDS * _EACH, _EACH):
        sessions = [[hook(f"s{client}", first + number) for number in range(_EACH)] for client in range(_CLIENTS)]
        spent += cpu_of(live.process.pid, _post_all, live.port, sessions)
        bare += cpu_of(bare_pid, _post_all, bare_port, sessions)
    count = _CLIENTS * _EACH * _ROUNDS
    assert steps_counted(live.port) == count
    return Row("Hooks a CPU-second, 32 clients", f"{count / spent:,.0f}", f"{count / bare:,.0f}", bare / spent, 0.15)


def _delay(live: Live, bare_port: int) -> Iterator[Row]:
    home = live.folder / "claude"
    live.cli("connect", "claude-code", "--home", str(home)).check_returncode()
    shim = json.loads((home / "settings.json").read_text())["hooks"]["PostToolUse"][0]["hooks"][0]["command"]
    curl = ["curl", "-q", "--silent", "--fail", "--data-binary", "@-", f"http://127.0.0.1:{bare_port}/"]

    def run(command: list[str], number: int) -> None:
        env = live.env | {"CLAUDE_PID": str(os.getpid())}
        subprocess.run(command, input=hook("timed", number), env=env, check=True)

    pairs = [(seconds_of(run, ["sh", "-c", shim], number), seconds_of(run, curl, number)) for number in range(100)]
    assert live.view("timed")["totals"]["tool_calls"] == len(pairs)
    own, bare = (median(each) * 1000 for each in zip(*pairs, strict=True))
    yield Row("One hook, whole process, median", f"{own:.1f} ms", f"{bare:.1f} ms", own / bare, at_most=3)
    live.process.send_signal(signal.SIGSTOP)
    hung = max(seconds_of(run, ["sh", "-c", shim], number) for number in range(3))
    yield Row("The same with the daemon hung, longest", f"{hung:.2f} s", "", hung, at_most=1)


def measure() -> Iterator[Row]:
    with daemon() as live, _bare() as (pid, port):
        yield _rate(live, pid, port)
        yield from _delay(live, port)
