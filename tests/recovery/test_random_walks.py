"""Seeded walks over events, probe results, approvals and restarts."""

import random

import pytest

from tests.tasks import OUT, RETRY, UNDOABLE, recovery
from watchd.daemon import evidence, operations
from watchd.daemon.engine import RefusedError

ACTIONS = [RETRY, UNDOABLE, "{command: [/bin/true, '{pid}']}", "{http: 'http://127.0.0.1:9/x'}"]
MESSAGES = ["{nudge: hi}", "{interrupt: hi}"]


@pytest.mark.parametrize("seed", range(8))
def test_nothing_runs_twice_and_nothing_is_left_hanging(timeline, seed):  # noqa: C901
    r = random.Random(seed)

    def config():
        optional = [OUT, OUT, "progress: {git: commits}\nworkdir: /tmp\n", "heartbeat: 15s\n", "settle: 4s\n"]
        return (
            "mode: recover\nwindow: 10s\nwait_due: 20s\ntool_timeout: 20s\nnotify_after: 3s\nexpire: 100s\n"
            + "".join(sorted({each for each in optional if r.random() < 0.5}))
            + recovery(
                stuck=r.choice(ACTIONS + MESSAGES),
                false_success=r.choice(ACTIONS + MESSAGES),
                failed=r.choice(ACTIONS + MESSAGES),
                unreachable=r.choice(ACTIONS),
                max_duration="15s",
                approval_ttl="20s",
                max_per_day=50,
            )
        )

    t, finished = timeline(config()), 0

    def finish():
        nonlocal finished
        for order in t.orders[finished:]:
            run = t.engine.fleet.runs.get(order.run)
            if order.verb in ("start", "undo", "adopt") and run and run.incident and run.incident.executing:
                t.do(evidence.take_result, order, r.choice(["done", "done", "failed", "not_started"]), None)
            finished += 1

    for _ in range(70):
        run, x = r.choice(["r1", "r1", "r1", "r2"]), r.random()
        more = {"retry_of": "r1"} if run == "r2" else {}
        more |= {"at": t.now + r.choice([-5, -1, 0, 3])} if r.random() < 0.15 else {}
        try:
            if x < 0.5:
                kind, fields = r.choice([
                    ("start", {"pid": 42}), ("turn", {}), ("heartbeat", {}), ("claim", {}), ("claim", {}),
                    ("tool", {"name": "a", "args": r.randrange(3), "call": r.choice("abc")}),
                    ("tool_start", {"name": "a", "call": r.choice("abc")}), ("usage", {"cost_usd": 1.1}),
                    ("progress", {"value": r.randrange(9)}), ("resume", {}), ("resume", {}),
                    ("wait", {"dependency": r.choice(["approval", "background"])}),
                    ("end", {"status": r.choice(["ok", "error", "error", "cancelled"])}),
                ])  # fmt: skip
                t.send(kind, run, **fields, **more)
            elif x < 0.7:
                t.wait(r.choice([1, 3, 3, 12]))
            elif x < 0.76:
                t.outcome, t.progress = r.choice(["pass", "fail", "fail", "error", None]), r.choice([0, 1, 2, 5, "x"])
            elif x < 0.84:
                finish()
            elif x < 0.91:
                for each in t.do(operations.status)["approvals"]:
                    t.decide(r.random() < 0.8, each["id"])
            elif x < 0.94:
                t.restart(config() if r.random() < 0.3 else None, down=r.choice(["0s", "30s"]))
            elif x < 0.97:
                t.process(r.choice(["gone", "stopped", "alive"]), run=run)
            elif x < 0.98:
                t.do(operations.close_run, run, "me")
            else:
                t.do(operations.pause, on=r.random() < 0.4, reason=None, by="me")
        except RefusedError:
            pass
    t.outcome = t.outcome or "fail"
    t.do(operations.pause, on=False, reason=None, by="me")
    for _ in range(16):
        finish()
        t.wait(5)
    for verb in ("start", "undo"):
        names = [each.incident for each in t.orders if each.verb == verb]
        assert len(names) == len(set(names))
    for run in t.engine.fleet.runs.values():
        incident = run.incident
        if incident and incident.action and incident.turn == run.turn.number:
            assert incident.escalated or t.now - incident.action.execution.started_at < 60, t.trail(run=run.id)
    for each in t.do(operations.status)["approvals"]:
        incident = t.engine.find(each["run"]).incident
        assert incident and incident.id == each["incident"] and not incident.action, "a pending approval is stale"
