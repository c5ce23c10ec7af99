"""Claude Code's hooks: how many the daemon stores, and how long one holds its agent."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median, quantiles

from benchmarks.harness import Row, cpu_of, daemon, request, seconds_of, steps_counted
from benchmarks.samples import hook
from tests.live import Live, eventually, free_port

_CLIENTS, _EACH, _ROUNDS = 32, 80, 4
_EVENTS, _RUNS, _STOPS = 100_000, 200, 200
# Every Stop is a false claim, so neither the brake nor the daily limit may keep its nudge back.
_NUDGING = """
brake: {runs: 100000}
tasks:
  job:
    match: {workdir: FOLDER}
    mode: recover
    outcome: [{file: missing}]
    recovery: {false_success: {nudge: Not done}, max_per_day: 10000}
"""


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


def _events(count: int, name: str) -> bytes:
    tools = ({"run": f"{name}{i % _RUNS}", "kind": "tool", "name": "n", "args": i, "id": str(i)} for i in range(count))
    return json.dumps(list(tools)).encode()


def _post_events(live: Live, body: bytes, count: int) -> None:
    assert live.http.post("/v1/events?nudges=false", content=body, timeout=120).json()["accepted"] == count


def _stop_answers(live: Live) -> Row:
    """From the start of the installed script to its end: the claim, the check, and the nudge."""
    home, stops = live.folder / "claude", 0
    live.cli("connect", "claude-code", "--home", str(home)).check_returncode()
    shim = json.loads((home / "settings.json").read_text())["hooks"]["Stop"][0]["hooks"][0]["command"]
    env = live.env | {"CLAUDE_PID": str(os.getpid()), "CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}

    def call(name: str) -> bytes:
        payload = json.dumps({"session_id": f"stop{stops}", "hook_event_name": name, "cwd": str(live.folder)})
        return subprocess.check_output(["sh", "-c", shim], input=payload.encode(), env=env)

    def stop() -> float:
        nonlocal stops
        stops += 1
        call("SessionStart")
        began = time.perf_counter()
        assert b"Not done" in call("Stop"), "a nudge was lost"
        return time.perf_counter() - began

    quiet, loaded = [stop() for _ in range(_STOPS)], list[float]()
    with ThreadPoolExecutor(1) as pool:
        while len(loaded) < _STOPS:  # each request is sampled from its upload to its answer
            sending = pool.submit(_post_events, live, _events(_EVENTS, f"at{stops}-"), _EVENTS)
            while not sending.done():
                loaded.append(stop())
            sending.result()
    own, alone = (quantiles(each, n=100, method="inclusive")[98] * 1000 for each in (loaded, quiet))
    what = f"A Stop hook's answer while {_EVENTS:,} events arrive, p99"
    return Row(what, f"{own:.0f} ms", f"{alone:.0f} ms", own, at_most=250)


def _peak_megabytes(pid: int) -> float:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


def _growth() -> Iterator[Row]:
    costs = []
    for count in (_EVENTS // 10, _EVENTS):
        with daemon() as live:
            _post_events(live, _events(1, "first"), 1)
            before = _peak_megabytes(pid := live.process.pid)
            seconds = cpu_of(pid, _post_events, live, _events(count, "r"), count)
            costs.append((seconds, _peak_megabytes(pid) - before))
    (small_s, small_mb), (large_s, large_mb) = costs
    what = "10 times the events in one request"
    yield Row(f"{what}: CPU", f"{large_s:.2f} s", f"{small_s:.2f} s", large_s / small_s, at_most=12)
    yield Row(f"{what}: peak memory added", f"{large_mb:.0f} MB", f"{small_mb:.0f} MB", large_mb / small_mb, at_most=12)


def measure() -> Iterator[Row]:
    with daemon() as live, _bare() as (pid, port):
        yield _rate(live, pid, port)
        yield from _delay(live, port)
    with daemon(_NUDGING) as live:
        yield _stop_answers(live)
    yield from _growth()
