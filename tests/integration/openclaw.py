"""The real OpenClaw gateway, with a cleared environment and a scratch home, against a scripted model."""

import itertools
import json
import os
import signal
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from tests.live import eventually, free_port
from tests.openclaw.home import make_certificate

TOOLS = Path(__file__).parents[2] / ".tools/openclaw"
COMMAND = [str(TOOLS / "node/node_modules/node/bin/node"), str(TOOLS / "app/node_modules/openclaw/openclaw.mjs")]
COST_PER_CALL = 0.004
_USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
_PRICES = {"input": 2, "output": 20, "cacheRead": 0, "cacheWrite": 0}


def tool(name, **arguments):
    return {"name": name, "arguments": json.dumps(arguments)}


def deferred(name, **arguments):
    """One of the tools that OpenClaw keeps behind `tool_call`."""
    return tool("tool_call", id=name, args=arguments)


def shell(command, **options):
    return tool("exec", command=command, **options)


class Model(ThreadingHTTPServer):
    """Plays the script whose name is in the request, and once watchd's mark is there too, its second list.

    A step is text, which ends the turn; a `tool` call; or an HTTP status. The last step repeats.
    """

    def __init__(self, scripts):
        super().__init__(("127.0.0.1", 0), _Completions)
        self.scripts = {name: [list(steps) for steps in lists] for name, lists in scripts.items()}
        self.nudges, self.numbers = {}, itertools.count()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_step(self, request):
        said = json.dumps([each["content"] for each in request["messages"] if each["role"] == "user"])
        name = next((name for name in self.scripts if f"Script {name}." in said), None)
        if name is None or not request.get("tools"):
            return "Nothing to do."
        self.nudges[name] = [part[:200] for part in said.split("[watchd] ")[1:]]
        steps = self.scripts[name][-1 if self.nudges[name] else 0]
        return steps.pop(0) if len(steps) > 1 else steps[0]

    def handle_error(self, *_):
        pass  # an aborted turn hangs up


class _Completions(BaseHTTPRequestHandler):
    def do_POST(self):
        step = self.server.next_step(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        if isinstance(step, int):
            return self.send_error(step)
        number = next(self.server.numbers)
        if isinstance(step, str):
            choice = {"delta": {"content": step}, "finish_reason": "stop"}
        else:
            call = {"id": f"call{number}", "index": 0, "function": step}
            choice = {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
        chunk = {"id": f"reply{number}", "choices": [choice | {"index": 0}], "usage": _USAGE}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())
        return None

    def log_message(self, *_):
        pass


class OpenClaw:
    def __init__(self, folder, scripts, *, heartbeat=None, tls=False, store=None):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "mark the test `isolated`"
        self.model, self.port, self.process = Model(scripts), free_port(), None
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.home, self.output = folder / "home/.openclaw", folder / "gateway.out"
        self.work = self.home / "workspace"
        self.home.mkdir(parents=True, mode=0o700)
        (folder / "tmp").mkdir()
        if tls:  # the gateway cannot make its own when the path of TMPDIR is this long
            make_certificate(self.home)
        self.env = {
            "HOME": str(folder / "home"),
            "TMPDIR": str(folder / "tmp"),
            "PATH": f"{Path(COMMAND[0]).parent}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "OPENCLAW_NO_AUTO_UPDATE": "1",
        }
        provider = {
            "api": "openai-completions",
            "baseUrl": f"http://127.0.0.1:{self.model.server_port}/v1",
            "apiKey": "dummy",
            "models": [{"id": "script", "name": "Script", "contextWindow": 200_000, "cost": _PRICES}],
        }
        config = {
            "agents": {"defaults": {"model": "test/script", "skipBootstrap": True, "heartbeat": heartbeat or {}}},
            "discovery": {"mdns": {"mode": "off"}},
            "gateway": {
                "mode": "local",
                "bind": "loopback",
                "port": self.port,
                "auth": {"mode": "token", "token": "gateway-token"},
                "tls": {"enabled": tls},
            },
            "logging": {"file": str(folder / "gateway.log")},
            "models": {"mode": "replace", "catalogRefresh": {"enabled": False}, "providers": {"test": provider}},
            "session": {"store": store} if store else {},
            "skills": {"workshop": {"autonomous": {"mode": "off"}}},
            "telemetry": {"enabled": False},
            "update": {"checkOnStart": False},
        }
        (self.home / "openclaw.json").write_text(f"// JSON5\n{json.dumps(config)}")

    def start(self):
        with self.output.open("a") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.process = subprocess.Popen([*COMMAND, "gateway", "run"], env=self.env, process_group=0, **streams)
        eventually(self._is_ready, 300)

    def _is_ready(self):
        assert self.process.poll() is None, self.output.read_text()
        try:
            return httpx.get(f"{self.url}/readyz", verify=False).is_success
        except httpx.TransportError:
            return False

    def cli(self, *arguments):
        done = subprocess.run([*COMMAND, *arguments, "--json"], env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def begin(self, script):
        """Starts a turn in a session of the script's name, and does not wait for it."""
        request = {"sessionKey": f"agent:main:{script}", "message": f"Script {script}.", "idempotencyKey": script}
        self.cli("gateway", "call", "agent", "--params", json.dumps(request), "--timeout", "120000")

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def close(self):
        if self.process and self.process.poll() is None:
            self.kill()
        print(self.output.read_text()[-6000:])  # shown if the test fails
        self.model.shutdown()
        self.model.server_close()
