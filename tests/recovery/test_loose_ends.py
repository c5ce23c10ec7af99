"""No incident, approval or wait is left without its answer."""

from tests.tasks import OUT, RECOVER, RETRY, beat, recovery
from watchd.engine import controls, queries


def test_a_pending_approval_is_not_overtaken_by_its_own_action(timeline):
    t = timeline(RECOVER + recovery(stuck=RETRY))
    t.repeat("140s")
    assert len(t.notices("approval.requested")) == 1
    t.send("progress", value=0)  # a baseline, which is no gain
    t.wait("3s")
    t.send("progress", value=5)
    t.wait("5s")
    assert t.view()["incident"] is None
    assert (t.verbs(), t.read(queries.status)["approvals"]) == ([], [])


def test_a_wait_that_falls_due_after_expire_still_escalates(timeline):
    t = timeline("expire: 2m\nescalate_to: lead")  # by default: any wait that is due in 24h or more
    t.send("wait", dependency="approval", due="3m")
    t.wait("4m")
    assert "incident.escalated" in t.told()


def test_a_nudge_for_an_overdue_declared_tool_wait_escalates(timeline):
    t = timeline(RECOVER + recovery(stuck="{nudge: hello}", max_duration="2m"))
    t.send("wait", dependency="tool", due="30s")
    beat(t, "10m")
    assert (t.state(), t.nudges) == ("stuck", ["hello"])
    assert "incident.escalated" in t.told()


def test_a_heartbeat_does_not_undo_a_close_and_ask_a_denied_approval_again(timeline):
    t = timeline(RECOVER + recovery(stuck="{command: [/bin/true]}"))
    t.send("progress", value=1)
    beat(t, "130s")
    t.decide(approve=False)
    t.do(controls.close_run, "r1", "oncall")
    beat(t, "20s")
    assert len(t.notices("approval.requested")) == 1


def test_a_second_declared_wait_in_an_open_incident_is_told(timeline):
    t = timeline(RECOVER + OUT + recovery(false_success="{nudge: hello}"))
    t.send("claim")
    t.send("tool", name="edit", args=1)
    t.send("wait", dependency="approval", reason="first")
    t.send("resume")
    t.wait("10s")
    t.send("wait", dependency="approval", reason="second", owner="lead")
    t.wait("5m")
    assert [each["owner"] for each in t.notices("run.waiting")] == ["ops", "lead"]


def test_closing_a_retry_does_not_leave_its_parent_without_an_answer(timeline):
    t = timeline(RECOVER + OUT + recovery(failed=RETRY))
    t.send("end", status="error")
    t.wait("3s")
    t.send("start", run="r2", retry_of="r1")
    t.finish()
    t.do(controls.close_run, "r2", "oncall")
    t.wait("15m")
    assert "incident.escalated" in t.told()


def test_a_retry_does_not_outlive_the_shared_attempts(timeline):
    t = timeline(RECOVER + recovery(stuck=RETRY, max_attempts=2))
    t.send("progress", value=1)
    beat(t, "130s")
    t.send("progress", run="r2", retry_of="r1", value=1)
    t.finish()
    t.send("progress", value=2)
    t.wait("140s", "10s", lambda: (t.send("heartbeat"), t.send("heartbeat", run="r2")))
    assert [(order.run, order.verb) for order in t.orders] == [("r1", "start")] * 2
    assert (t.state("r2"), t.trail("decision", "r2")) == ("stuck", ["attempts_spent"])


def test_a_task_that_is_not_monotonic_is_never_stuck(timeline):
    t = timeline(RECOVER + "monotonic: false\ntool_timeout: 3m\n" + recovery(stuck="{nudge: hello}"))
    t.send("tool_start", name="search", call="a")
    beat(t, "4m")
    assert (t.state(), t.nudges) == ("uncertain", [])
