"""kill -9 again and again, with evidence, commands, nudges, approvals and notices in flight."""

import contextlib
import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.live import eventually

SENDERS, BATCH = 3, 20
OWNERS = 4  # of each kind of task, so that no digest is too long to list its runs
ACTIONS = {
    "retry": "failed: {command: [sh, act.sh, do], undo: [sh, act.sh, undo], reversible: true}",
    "gated": "failed: {command: [sh, act.sh, do]}",
    "nudged": "false_success: {nudge: Not done}",
}
SCRIPT = 'echo "$1 $WATCHD_RUN" >> began; sleep 0.2; echo "$1 $WATCHD_RUN" >> ended'


def config():
    tasks = {f"{kind}{number}": action for kind, action in ACTIONS.items() for number in range(OWNERS)}
    lines = ["brake: {runs: 1000000}", "owners:", *(f'  {name}: [{{webhook: "HOOK/ops"}}]' for name in tasks), "tasks:"]
    for name, action in tasks.items():
        keys = f"owner: {name}, mode: recover, workdir: ., outcome: [{{file: never}}]"
        lines.append(f"  {name}: {{{keys}, recovery: {{{action}, max_per_day: 100000}}}}")
    return "\n".join(lines)


class Load:
    """Every request is sent until it is answered, as a careful sender does."""

    def __init__(self, daemon):
        self.daemon, self.done = daemon, threading.Event()
        self.http = httpx.Client(base_url=daemon.url, trust_env=False, verify=False, timeout=60)
        self.acknowledged, self.nudges, self.interrupted = Counter(), Counter(), 0
        self.failed, self.approved = set(), set()

    def post(self, path, body, **options):
        for _ in range(3000):
            try:
                return self.http.post(path, json=body, **options)
            except httpx.TransportError as error:
                self.interrupted += not isinstance(error, httpx.ConnectError)
                time.sleep(0.02)
        raise AssertionError("the daemon never came back")

    def send(self, *events):
        reply = self.post("/v1/events", events).raise_for_status()
        self.nudges.update(nudge["run"] for nudge in reply.json()["nudges"])

    def report(self, run):
        while not self.done.wait(0.01):
            first = self.acknowledged[run]
            self.send(*({"run": run, "kind": "usage", "id": first + step, "input_tokens": 1} for step in range(BATCH)))
            self.acknowledged[run] += BATCH

    def fail(self, kind):
        for number in itertools.count():
            if self.done.wait(0.15):
                return
            event = {"run": f"{kind}-{number}", "task": f"{kind}{number % OWNERS}", "id": "stop"}
            self.send(event | ({"kind": "claim"} if kind == "nudged" else {"kind": "end", "status": "error"}))
            self.failed.add(event["run"])
            if kind == "nudged":  # it stops again with no result, and would take a second nudge
                for again in ("again", "once more"):  # after slow restarts, the nudge comes only at the second stop
                    self.send(event | {"kind": "claim", "id": again})

    def approve(self):
        """Every other request. The others must never run."""
        for notice in self.daemon.hook.notices("approval.requested"):
            run, approval = notice["data"]["run"], notice["data"]["approval"]
            if run not in self.approved and int(run.split("-")[1]) % 2:
                headers = {"authorization": f"Bearer {approval['token']}"}
                reply = self.post(f"/v1/approvals/{approval['id']}", {"decision": "approve"}, headers=headers)
                assert reply.status_code == 200 or "no longer pending" in reply.text  # the first reply was lost
                self.approved.add(run)

    def keep_approving(self):
        while not self.done.wait(0.2):
            self.approve()


def lines(path):
    with contextlib.suppress(FileNotFoundError):
        return path.read_text().splitlines()
    return []


def until_a_command_begins(began, kind):
    """How many kills would fall in a command by chance depends on the speed of the machine."""
    commands = len(lines(began))
    eventually(lambda: any(line.startswith(kind) for line in lines(began)[commands:]))


def until_well_into_recovery(load, began):
    """Five more nudges, then the start of an undo. On a slow machine, few lives of a fixed length get that far."""
    nudges = len(load.nudges)
    eventually(lambda: len(load.nudges) >= nudges + 5)
    until_a_command_begins(began, "undo")


def heard(daemon, *kinds):
    notices = daemon.hook.notices()
    digested = [each for notice in notices if notice["type"] == "digest" for each in notice["data"]["notices"]]
    alone = [{"type": notice["type"], "run": notice["data"]["run"]} for notice in notices]
    return Counter(each["run"] for each in [*alone, *digested] if each["type"] in kinds)


@pytest.mark.parametrize("cycles", [20, pytest.param(100, marks=pytest.mark.slow)])
def test_kills_lose_no_acknowledged_event_and_repeat_no_action(make, tmp_path, cycles):
    (tmp_path / "act.sh").write_text(SCRIPT)
    # Runs fail all the time here, and each action would wait half a minute for a pause in that.
    constants = {"watchd.recovery.gate.GATHER_S": 0, "watchd.engine.outbox._LONGEST_HOLD_S": 5}
    constants["watchd.runs.downtime.CATCH_UP_S"] = 0  # or no command would begin in a life of under 3 s
    daemon = make(config(), constants=constants)
    load, chance, during = Load(daemon), random.Random(9), 0
    with load.http, ThreadPoolExecutor(SENDERS + len(ACTIONS) + 1) as pool:
        work = [pool.submit(load.report, f"sender-{number}") for number in range(SENDERS)]
        work += [*(pool.submit(load.fail, kind) for kind in ACTIONS), pool.submit(load.keep_approving)]
        try:
            for cycle in range(cycles):
                if cycle % 10:
                    daemon.start()
                else:  # these kills fall in the start, the first of them while the database is made
                    daemon.launch()
                if cycle % 10 == 5:
                    until_well_into_recovery(load, tmp_path / "began")
                elif cycle % 10 in (2, 8):
                    until_a_command_begins(tmp_path / "began", "do")
                else:
                    time.sleep(chance.uniform(0, 0.4))
                daemon.kill()
                during += len(lines(tmp_path / "began")) > len(lines(tmp_path / "ended"))
        finally:
            load.done.set()
            daemon.start()
        for each in work:
            each.result()

        def everyone_has_heard():
            load.approve()
            asked = heard(daemon, "approval.requested")
            acted_on = {run for run in load.failed if not run.startswith("gated")} | load.approved
            return (
                heard(daemon, "run.failed", "run.false_success").keys() == load.failed
                and asked.keys() == {run for run in load.failed if run.startswith("gated")}
                and heard(daemon, "incident.escalated").keys() >= acted_on
            )

        eventually(everyone_has_heard, 60)

    for run, count in load.acknowledged.items():
        totals = daemon.view(run)["totals"]
        assert (totals["model_calls"], totals["input_tokens"]) == (count, count)
    began = Counter(lines(tmp_path / "began"))
    assert max(began.values()) == max(load.nudges.values()) == 1
    assert {line.split()[1] for line in began if "gated" in line} <= load.approved
    assert {line.removeprefix("un") for line in began} <= began.keys()  # nothing is undone that was not done
    for kinds in (["run.failed", "run.false_success"], ["approval.requested"], ["incident.escalated"]):
        assert max(heard(daemon, *kinds).values()) == 1

    seen = Counter(line.split("-")[0] for line in began) | Counter(nudges=len(load.nudges), during=during)
    seen |= Counter(events=load.acknowledged.total(), interrupted=load.interrupted, incidents=len(load.failed))
    print(dict(seen))
    assert min(seen["do retry"], seen["nudges"]) >= cycles / 2
    assert min(seen["do gated"], seen["undo retry"]) >= cycles / 10
    assert during >= (20 if cycles == 100 else 1) and load.interrupted >= cycles and seen["events"] >= 50 * cycles
