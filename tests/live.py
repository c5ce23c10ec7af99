"""A real `watchd serve` process on loopback, and a webhook receiver for its notices."""

import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

WATCHD = [sys.executable, "-m", "watchd"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(condition, seconds=30):
    """The condition's first true value. The limit is generous: it is there to end a hang, not to measure."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


class Receiver(ThreadingHTTPServer):
    """Keeps each request as (path, headers, body), and answers with `status` once `answering` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.requests, self.status = f"http://127.0.0.1:{self.server_port}", [], 200
        self.answering = threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def notices(self, kind=None, path="/ops"):
        """Each once, as a receiver that drops repeated ids would see them."""
        bodies = {headers["webhook-id"]: json.loads(body) for where, headers, body in self.requests if where == path}
        return [body for body in bodies.values() if kind in (None, body["type"])]

    def types(self):
        return [notice["type"] for notice in self.notices()]

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(length := int(self.headers.get("content-length", 0)))
        if len(body) < length:  # its sender was killed
            return
        self.server.requests.append((self.path, {name.lower(): value for name, value in self.headers.items()}, body))
        self.server.answering.wait()
        self.send_response(self.server.status)
        self.send_header("content-length", "0")
        self.end_headers()

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass


class Live:
    """Unless the config has its own `owners`, the owner `ops` is `self.hook`. HOOK and FOLDER in it are filled in."""

    def __init__(self, folder, config="", env=None, token=None):
        self.folder, self.hook, self.process, self.port = folder, Receiver(), None, free_port()
        self.url, self.config, self.log = f"http://127.0.0.1:{self.port}", folder / "watchd.yaml", folder / "watchd.log"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder / "home"), "LANG": "C.UTF-8"} | (env or {})
        headers = {"authorization": f"Bearer {token}"} if token else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=70, trust_env=False, verify=False)
        self.configure(config)

    def configure(self, config):
        config = textwrap.dedent(config)
        owners = "" if "owners:" in config else 'owners: {ops: [{webhook: "HOOK/ops"}]}\n'
        whole = f"version: 1\nlisten: 127.0.0.1:{self.port}\n{owners}{config}"
        self.config.write_text(whole.replace("HOOK/", f"{self.hook.url}/").replace("FOLDER", str(self.folder)))

    def launch(self, *prefix):
        with self.log.open("a") as log:
            command = [*prefix, *WATCHD, "serve", "-c", self.config]
            self.process = subprocess.Popen(command, env=self.env, cwd=self.folder, stdout=log, stderr=log)

    def start(self):
        self.launch()
        eventually(lambda: self.answers("/readyz"), 60)
        return self

    def answers(self, path):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.http.get(path).is_success
        except httpx.TransportError:
            return False

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(30)

    def kill(self):
        self.stop(signal.SIGKILL)

    def close(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.stop()
        self.http.close()
        self.hook.close()

    def close_and_check_log(self, *secrets):
        self.close()
        log = self.log.read_text() if self.log.exists() else ""
        print(log[-20_000:])  # shown if the test fails
        assert not any(text in log for text in ("Traceback", *secrets))

    def send(self, kind, run="r1", **fields):
        reply = self.http.post("/v1/events", json={"run": run, "kind": kind, "task": "job"} | fields)
        assert reply.status_code == 200, reply.text
        return [nudge["text"] for nudge in reply.json()["nudges"]]

    def view(self, run="r1"):
        reply = self.http.get(f"/v1/runs/{run}")
        return reply.json() if reply.is_success else {"state": None, "history": [], "incidents": []}

    def until(self, state, run="r1", seconds=30):
        return eventually(lambda: (view := self.view(run))["state"] == state and view, seconds)

    def trail(self, stage=None, run="r1"):
        entries = [entry for incident in self.view(run)["incidents"] for entry in incident["trail"]]
        return [entry["code"] for entry in entries if stage in (None, entry["stage"])]

    def notice(self, kind):
        return eventually(lambda: self.hook.notices(kind))[0]["data"]

    def cli(self, *arguments, env=None):
        env = self.env | {"WATCHD_CONFIG": str(self.config)} | (env or {})
        return subprocess.run([*WATCHD, *arguments], env=env, cwd=self.folder, capture_output=True, text=True)
