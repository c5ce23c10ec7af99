import pytest

from watchd.engine import controls
from watchd.errors import RefusedError

WIPE = """
mode: recover
outcome: [{file: /out.md}]
recovery:
  approval_ttl: 5m
  failed: {command: [wipe, "{run}"]}
"""


@pytest.fixture
def asking(timeline):
    t = timeline(WIPE)
    t.send("end", status="error")
    t.wait("3s")
    assert (t.told(), t.verbs()) == (["run.failed", "approval.requested"], [])
    return t


def refusal(t, **options):
    with pytest.raises(RefusedError) as refused:
        t.decide(**options)
    return refused.value.status, str(refused.value)


def test_an_approval_survives_a_restart_works_once_and_records_who_decided(asking):
    t = asking
    t.restart(down="1m")
    assert t.decide()["decided_by"] == "oncall"
    assert refusal(t)[0] == 409
    t.wait("10s")
    assert [order.work.command for order in t.orders] == [["wipe", "r1"]]
    assert t.trail("approval") == ["requested", "approved"]


@pytest.mark.parametrize("end", ["denied", "expired"])
def test_denial_or_expiry_escalates_and_is_not_asked_again(asking, end):
    t = asking
    if end == "denied":
        t.decide(approve=False)
    t.wait("20m")
    assert end in refusal(t)[1]
    assert (t.told()[2:], t.verbs()) == (["incident.escalated"], [])


def test_an_approval_expires_while_watchd_is_away(asking):
    asking.now += 301
    assert "expired" in refusal(asking)[1]


def test_the_evidence_is_looked_at_again_before_an_approved_action(asking):
    t = asking
    t.outcome = "pass"
    t.decide()
    t.wait("10s")
    assert (t.state(), t.verbs(), t.trail("approval")[-1]) == ("uncertain", [], "void")


def test_an_approved_action_waits_out_a_pause_but_not_past_its_expiry(asking):
    t = asking
    t.do(controls.pause, on=True, reason=None, by="oncall")
    t.decide()
    t.wait("6m")
    t.do(controls.pause, on=False, reason=None, by="oncall")
    t.wait("10s")
    assert (t.verbs(), t.trail("escalation")) == ([], ["approval_expired"])


@pytest.mark.parametrize("change", [{"kind": "tool", "name": "edit", "args": 1}, {"kind": "claim"}, {"kind": "turn"}])
def test_an_approval_is_void_when_its_incident_closes_or_changes(asking, change):
    asking.send(**change)
    assert "void" in refusal(asking)[1]
    assert asking.verbs() == []


def test_a_changed_action_needs_a_new_approval(asking):
    t = asking
    first = t.notices("approval.requested")[0]["approval"]["id"]
    t.restart(WIPE.replace("[wipe,", "[wipe, --all,"))
    assert "void" in refusal(t, name=first)[1]
    assert t.decide()["action"] == "wipe --all r1"


def test_an_unknown_approval_is_not_found(asking):
    assert refusal(asking, name="nothing")[0] == 404


@pytest.mark.parametrize(
    ("action", "measured", "asks"),
    [
        ("{nudge: Hello}", False, False),
        ("{command: [x]}", True, True),
        ("{command: [x], reversible: true}", True, False),
        ("{command: [x], reversible: true}", False, True),
        ("{interrupt: Stop}", True, True),
        ("{interrupt: Stop, reversible: true}", True, False),
        ("{http: 'http://127.0.0.1:9/x'}", True, True),
    ],
)
def test_what_needs_approval(timeline, action, measured, asks):
    t = timeline(f"mode: recover\nwindow: 1m\nrecovery: {{stuck: {action}}}\n" + "progress: {git: commits}" * measured)
    t.repeat("90s")
    assert (bool(t.notices("approval.requested")), bool(t.nudges or t.orders)) == (asks, not asks)


def test_an_action_is_shown_without_its_secrets_or_the_runs_directory(timeline, monkeypatch):
    monkeypatch.setenv("DEPLOY_KEY", "very-private")
    keys = 'mode: recover\nmatch: {workdir: /srv}\nrecovery: {failed: {command: [x, "${DEPLOY_KEY}", "{workdir}/out"]}}'
    t = timeline(keys)
    t.send("start", workdir="/srv/client-name")
    t.send("end", status="error")
    t.wait("3s")
    assert t.decide()["action"] == "x '${DEPLOY_KEY}' ./out"
    assert t.orders[0].work.command == ["x", "very-private", "/srv/client-name/out"]
    assert not any(private in str([t.notices(), t.view()]) for private in ("very-private", "/srv"))
