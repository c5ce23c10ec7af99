"""Scripted agents, one to a process: python agents.py URL NAME. They use only the standard library."""

import itertools
import json
import os
import signal
import sys
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol


class Emit(Protocol):
    def __call__(self, kind: str, **fields: Any) -> list[Any]: ...


def _step(send: Emit, name: str, args: object, result: object) -> None:
    time.sleep(0.4)
    send("usage", input_tokens=2000, output_tokens=100, cost_usd=0.01)
    send("tool", name=name, args=args, result=result)


def publisher(send: Emit) -> None:
    """Says that it is done without writing the article, and writes it when nudged."""
    send("start", task="publish", pid=os.getpid())
    for source in range(18):
        _step(send, "read", source, f"notes on source {source}")
    if send("claim"):
        _step(send, "outline", "article.md", "three sections")
        Path("article.md").write_text("# The article\n")
        send("claim")


def indexer(send: Emit) -> None:
    send("start", pid=os.getpid())
    for count in itertools.count():
        send("progress", value=count)
        _step(send, "index", "next page", "ok")


def looper(send: Emit) -> None:
    send("start", pid=os.getpid())
    while True:
        _step(send, "login", "admin", "try again")


def deployer(send: Emit) -> None:
    send("start", pid=os.getpid())
    _step(send, "build", "site", "built")
    send("wait", dependency="approval", reason="deploy to production", due="2h")
    signal.pause()


def crasher(send: Emit) -> None:
    send("start", pid=os.getpid())
    _step(send, "load", "big.csv", "loading")
    os.kill(os.getpid(), signal.SIGKILL)


def importer(send: Emit) -> None:
    send("start")
    time.sleep(1.5)
    send("end", status="error", reason="disk full")


def chatter(send: Emit) -> None:
    send("start")
    time.sleep(2)
    send("claim")


def silent(send: Emit) -> None:
    send("start")


AGENTS: dict[str, Callable[[Emit], None]] = {
    agent.__name__: agent for agent in (publisher, indexer, looper, deployer, crasher, importer, chatter, silent)
}


def main(url: str, name: str) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send(kind: str, **fields: Any) -> list[Any]:
        with opener.open(f"{url}/v1/events", json.dumps({"run": name, "kind": kind, **fields}).encode()) as reply:
            return list(json.load(reply)["nudges"])

    AGENTS[name](send)


if __name__ == "__main__":
    main(*sys.argv[1:])
