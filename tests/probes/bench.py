"""Real probes, loaded from a real config, against real files, repositories and a server on loopback."""

import asyncio
import json
import os
import subprocess
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from watchd.config.load import load_config
from watchd.orders import ProbeOrder
from watchd.system.httpclient import Http
from watchd.worker.probes.dispatch import Prober


def run_probe(order, config):
    async def look():
        http = Http() if "http" in repr(config.catalog.tasks) else None  # a client is slow to build
        try:
            return await Prober(http).probe(order, config)
        finally:
            if http:
                await http.close()

    return asyncio.run(look())


class Bench:
    def __init__(self, folder):
        self.folder, self.work, self.pins = folder, folder / "work", None
        self.work.mkdir()
        self.since, self.values = time.time() - 1, {}

    def begin(self):
        """The run begins here: what is written already is older, and what comes next is newer, by any clock's tick."""
        time.sleep(0.025)
        self.since = time.time()
        time.sleep(0.025)

    def write(self, name, content):
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def git(self, *arguments, **env):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *map(str, arguments)]
        subprocess.run(command, cwd=self.work, env=os.environ | env, check=True, capture_output=True)

    def commit(self, name="a.txt", content="one", **env):
        self.write(name, content)
        self.git("add", ".")
        self.git("commit", "--allow-empty", "-m", name, **env)

    def look(self, kind, **keys):
        return self.result(kind, **keys).found

    def result(self, kind, directory=None, **keys):
        path = self.folder / "watchd.yaml"
        path.write_text(json.dumps({"version": 1, "tasks": {"job": {"workdir": str(self.work)} | keys}}))
        config = load_config(path)
        task = config.catalog.tasks["job"]
        times, pins = (time.time(), self.since, self.since), self.pins.digests if self.pins else {}
        order = ProbeOrder(kind, "r1", "job", task.version_for(kind), directory or task.workdir, *times, 1, pins)
        return run_probe(replace(order, values=self.values), config)

    def check(self, *predicates):
        check = self.look("outcome", outcome=predicates)
        return check.status, check.missing

    def progress(self, **definition):
        reading = self.look("progress", progress=definition)
        return reading.error or reading.content or reading.value


class Page(ThreadingHTTPServer):
    """Answers each GET with `status` and `body`, and keeps its headers and its path."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.status, self.body, self.asked = f"http://127.0.0.1:{self.server_port}/page", 200, "", []
        self.paths = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.headers)
        self.server.paths.append(self.path)
        self.send_response(self.server.status)
        self.send_header("location", "/elsewhere")
        self.end_headers()
        self.wfile.write(self.server.body.encode())

    def log_message(self, *_):
        pass
