"""A steady trickle of runs that come and go, by every way in and to every kind of end."""

import itertools
import json
import os
import signal
import time
import uuid

from tests.live_worker import TOKEN
from tests.otel import otlp
from tests.timeline import START

OPERATOR, SENDER = "token-of-the-operator", "token-of-the-senders"
TASKS = """
defaults: {owner: ops, mode: recover, window: 4s, startup: 0s, expire: 15s, hold: 5s, recovery: {max_per_day: 1000000}}
tasks:
  checked: {workdir: ., outcome: [{command: [test, -e, "out/{run}"]}]}
  nudged: {workdir: ., outcome: [{file: "out/{run}"}], recovery: {false_success: {nudge: true}}}
  retried:
    workdir: .
    outcome: [{file: "out/{run}"}]
    recovery: {failed: {command: [touch, "out/{run}"], reversible: true}}
  asked: {recovery: {failed: {command: ["true"]}}}
  plain: {}
"""
DAEMON = f"""{TASKS}
auth: {{ingest_token: {SENDER}, operators: {{me: {OPERATOR}}}, workers: {{ci: {TOKEN}}}}}
sources: {{native: {{files: ["logs/*.ndjson"]}}}}
brake: {{runs: 1000}}
heartbeat: {{url: "HOOK/ping", every: 5s}}
"""
PAGES = ["/runs", "/tasks/nudged", "/report", "/v1/status", "/v1/runs", "/metrics", "/metrics/tasks"]


class Fleet:
    """Each `turn` begins one run of each kind. `nudges` counts those that reached an agent."""

    def __init__(self, daemon, worker):
        self._daemon, self._worker, self._turns, self.nudges = daemon, worker, itertools.count(), 0
        for host in (daemon, worker):
            (host.folder / "out").mkdir()
        (daemon.folder / "logs").mkdir()

    def turn(self):
        number, daemon = next(self._turns), self._daemon
        for name, host in (("here", daemon), ("afar", self._worker)):
            [self._checked, self._retried, self._nudged][number % 3](host, f"{name}-{number}")
        [self._hooks, self._spans, self._lines, self._left_to_a_person][number % 4](number)
        # The first page at every turn, or its bounded cache of drawings would still be filling at the end.
        for page in ("/", PAGES[number % len(PAGES)], f"/runs/here-{number}"):
            assert daemon.http.get(page).is_success
        if number % 30 == 29:
            for host in (daemon, self._worker):
                host.process.send_signal(signal.SIGHUP)

    def _work(self, host, run, task):
        usage = {"kind": "usage", "model": "gpt-4o", "input_tokens": 900, "output_tokens": 50}
        steps = [{"kind": "tool", "name": "edit", "args": [run, step], "result": step} for step in range(4)]
        events = [{"run": run, "task": task} | each for each in [{"kind": "start"}, *steps, usage]]
        assert host.http.post("/v1/events", json=events).is_success

    def _checked(self, host, run):
        self._work(host, run, "checked")
        (host.folder / "out" / run).touch()
        host.send("end", run, task="checked")

    def _retried(self, host, run):
        self._work(host, run, "retried")
        host.send("end", run, task="retried", status="error")

    def _nudged(self, host, run):
        self._work(host, run, "nudged")
        nudges, deadline = host.send("claim", run, task="nudged"), time.monotonic() + 2
        while not nudges and time.monotonic() < deadline:
            time.sleep(0.1)
            nudges = host.send("heartbeat", run, task="nudged")
        self.nudges += len(nudges)
        (host.folder / "out" / run).touch()
        host.send("end", run, task="nudged")

    def _left_to_a_person(self, number):
        """One waits for an approval, and one goes silent. Both expire."""
        self._daemon.send("end", f"asked-{number}", task="asked", status="error")
        self._work(self._daemon, f"silent-{number}", "plain")

    def _hooks(self, number):
        headers = {"x-watchd-pid": str(os.getpid()), "x-watchd-task": "plain", "x-watchd-entrypoint": "sdk-cli"}
        session = {"session_id": str(uuid.uuid4()), "cwd": str(self._daemon.folder)}
        tool = {"tool_name": "Bash", "tool_input": {"command": f"make {number}"}, "tool_use_id": f"call-{number}"}
        hooks = {"SessionStart": {}, "UserPromptSubmit": {"prompt": "Build it"}, "PreToolUse": tool}
        hooks |= {"PostToolUse": tool | {"tool_response": "built"}, "Stop": {}, "SessionEnd": {}}
        for name, fields in hooks.items():
            payload = session | fields | {"hook_event_name": name}
            assert self._daemon.http.post("/v1/claude-code/hooks", json=payload, headers=headers).is_success

    def _spans(self, number):
        at, trace = time.time() - START, uuid.uuid4().hex
        steps = [otlp.chat(at - 1, {"gen_ai.request.model": "gpt-4o"}, trace=trace), otlp.tool(at - 0.5, trace=trace)]
        request = otlp.traces(*steps, otlp.root(at, trace=trace, spanId=otlp.ROOT, took=2))
        assert self._daemon.http.post("/v1/traces", json=request).is_success

    def _lines(self, number):
        """The file is replaced now and then, as a rotated log is."""
        logs, batch = self._daemon.folder / "logs", number // 40
        with (logs / f"{batch}.ndjson").open("a") as file:
            for kind in ("start", "usage", "end"):
                print(json.dumps({"run": f"filed-{number}", "task": "plain", "kind": kind}), file=file)
        (logs / f"{batch - 2}.ndjson").unlink(missing_ok=True)
