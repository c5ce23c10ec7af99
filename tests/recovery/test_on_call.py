"""Acknowledging, reminders, and channels that hear only of what needs a person."""

import pytest

from tests.recovery.channel import Channel, with_pager
from tests.workers.remote import Remote
from watchd.engine import controls
from watchd.errors import RefusedError
from watchd.notify.errors import UndeliveredError

REMIND = "remind: 5m\n"
FIXING = """
mode: recover
owner: pager
outcome: [{file: /out.md}]
recovery:
  approval_ttl: 12m
  false_success: {nudge: "Not done yet: {missing}"}
  failed: {command: [again], reversible: true}
  unreachable: {command: [wipe]}
"""
PAGER = with_pager("when: needs_person")


def acknowledge(t, by="oncall", run="r1"):
    return t.do(controls.acknowledge, t.view(run)["incident"]["id"], by)


def reminded_after(t, began):
    return [(notice.at - began) // 60 for notice in t.posted if notice.type == "incident.reminder"]


def test_reminders_stop_at_an_acknowledgement_and_stay_stopped_after_a_restart(timeline):
    t = timeline(REMIND)
    t.send("end", status="error")
    began = t.now
    t.wait("7m")
    t.restart()
    t.wait("4m")
    assert reminded_after(t, began) == [5, 10]
    last = t.notices()[-1]
    assert last["title"] == "job still needs you" and last["text"].startswith("It ended in error.")
    assert last["text"].endswith("Nobody has acknowledged this in 10m. To stop the reminders: watchd ack r1")
    assert acknowledge(t)["acknowledged_by"] == "oncall"
    t.wait("6m")
    t.restart(down="1h")
    t.wait("6m")
    assert (reminded_after(t, began), t.view()["incident"]["acknowledged_by"]) == ([5, 10], "oncall")


def test_the_first_to_acknowledge_keeps_it_and_the_next_incident_needs_its_own(timeline):
    t = timeline(REMIND)
    t.send("wait", dependency="input")
    first = acknowledge(t)
    assert acknowledge(t, by="lead") == first and t.trail().count("acknowledged") == 1
    t.send("resume")
    for name, status in (first["id"], 409), ("unknown", 404):
        with pytest.raises(RefusedError) as refused:
            t.do(controls.acknowledge, name, "oncall")
        assert refused.value.status == status
    t.send("wait", dependency="input")
    t.wait("6m")
    assert t.told() == ["run.waiting", "incident.resolved", "run.waiting", "incident.reminder"]


@pytest.mark.parametrize("task", ["", f"{REMIND}mode: observe", f"{REMIND}owner: null"])
def test_nobody_is_reminded_who_did_not_ask_for_it(timeline, task):
    t = timeline(task)
    t.send("end", status="error")
    t.wait("11m")
    assert "incident.reminder" not in t.told() and t.trail("notice").count("sent") == len(t.told())


@pytest.mark.parametrize(("before", "reminded"), [("mode: observe", ["lead"]), ("", ["ops", "lead"])])
def test_an_owner_that_a_reload_brings_is_reminded(timeline, before, reminded):
    t = timeline(before)
    t.send("end", status="error")
    t.wait("5m")
    t.reload(f"{REMIND}owner: lead")
    assert [notice["owner"] for notice in t.notices("incident.reminder")] == reminded


def test_a_silence_holds_reminders_downtime_owes_only_one_and_closing_ends_them(timeline):
    t = timeline(REMIND)
    t.send("end", status="error")
    began = t.now
    t.do(controls.add_silence, task="job", run=None, until=t.now + 12 * 60, reason="an upgrade", by="oncall")
    t.wait("13m")
    t.restart(down="1h")
    t.wait("1m")
    t.do(controls.close_run, "r1", "oncall")
    t.wait("6m")
    assert reminded_after(t, began) == [12, 73]


def test_nobody_is_reminded_of_what_watchd_is_fixing_and_an_escalation_starts_the_count(timeline):
    t = timeline(f"{FIXING}{REMIND}escalate_to: lead", PAGER)
    t.send("end", status="error")
    t.wait("6m")
    assert (t.verbs(), t.told()) == (["start"], ["run.failed"])
    t.finish("failed", "exit 1")
    began = t.now
    t.wait("6m")
    assert reminded_after(t, began) == [5, 5]
    assert [notice["owner"] for notice in t.notices("incident.reminder")] == ["lead", "pager"]


def test_a_reminder_of_an_approval_has_its_link_until_it_is_decided(timeline):
    t = timeline(FIXING + REMIND, PAGER)
    pager = Channel(t, "pager")
    t.send("start", pid=42)
    t.process("gone")
    pager.wait(6 * 60, step=3)
    request, reminder = pager.received
    assert (request.type, reminder.type) == ("approval.requested", "incident.reminder")
    assert f"Approve or deny: {request.data['approval']['url']}" in reminder.data["text"]
    t.decide()
    t.wait("6m")
    assert (t.verbs(), len(t.notices("incident.reminder"))) == (["start"], 1)


@pytest.mark.parametrize(
    ("acknowledged", "heard"), [(False, ["run.failed", "incident.reminder"]), (True, ["run.failed"])]
)
def test_reminders_do_not_pile_up_behind_a_dead_channel(timeline, acknowledged, heard):
    t = timeline(REMIND)
    (channel := Channel(t)).failure = UndeliveredError("HTTP 500")
    t.send("end", status="error")
    channel.wait(16 * 60, step=5)
    if acknowledged:
        acknowledge(t)
    t.reload("")
    channel.failure = None
    channel.wait(3600, step=300)
    assert (len(t.notices("incident.reminder")), channel.types()) == (3, heard)


def test_a_workers_run_is_reminded_of_as_the_daemons_task_says(timeline):
    t = timeline(REMIND)
    worker = Remote(t, "window: 1h")
    worker.send("end", status="error")
    t.wait("6m", "5s", worker.sync)
    assert t.told() == ["run.failed", "incident.reminder"]


def both_channels(t):
    return Channel(t, "pager", 0), Channel(t, "pager", 1)


def test_what_watchd_fixes_by_itself_reaches_only_the_channels_that_want_everything(timeline):
    t = timeline(FIXING, PAGER)
    pager, log = both_channels(t)
    t.send("claim")
    assert (pager.types(), log.types()) == ([], ["run.false_success"])
    t.outcome = "pass"
    t.send("claim")
    assert (pager.types(), log.types()) == ([], ["run.false_success", "incident.resolved"])
    last = t.view()["incidents"][0]["trail"][-1]
    assert last["text"] == "Sent incident.resolved to pager's channels with `when: always`."


def test_a_fix_that_fails_needs_a_person_who_then_hears_of_its_end_too(timeline):
    t = timeline(FIXING, PAGER)
    pager, log = both_channels(t)
    t.send("claim")
    t.send("claim")
    assert (pager.types(), log.types()) == (["incident.escalated"], ["run.false_success", "incident.escalated"])
    t.outcome = "pass"
    t.send("claim")
    assert pager.types() == ["incident.escalated", "incident.resolved"]


def test_an_action_that_is_held_after_all_needs_a_person(timeline):
    t = timeline(FIXING, PAGER)
    pager, log = both_channels(t)
    t.send("end", status="error")
    assert (pager.types(), log.types()) == ([], ["run.failed"])
    t.do(controls.pause, on=True, reason=None, by="oncall")
    t.wait("1m")
    t.restart()
    assert (pager.types(), log.types()) == (["run.failed"], ["run.failed"])
    assert "watchd is about to run `again`." in log.received[0].data["text"]
    assert "watchd did not run `again`, because recovery is paused." in pager.received[0].data["text"]


def test_an_owner_hears_of_a_failed_fix_that_is_escalated_to_another(timeline):
    t = timeline(f"{FIXING}escalate_to: lead", PAGER)
    t.send("claim")
    t.send("claim")
    assert (pager := Channel(t, "pager")).types() == ["run.false_success"]
    assert "watchd nudged it with a message. The action did not help." in pager.received[0].data["text"]


@pytest.mark.parametrize(
    ("task", "event", "heard"),
    [
        ("owner: pager", {"kind": "end", "status": "error"}, "run.failed"),
        (FIXING.replace("recover\n", "notify\n"), {"kind": "claim"}, "run.false_success"),
        (FIXING, {"kind": "wait", "dependency": "approval"}, "run.waiting"),
        (FIXING, {"kind": "usage", "cost_usd": 85}, "alert.spend_without_progress"),
    ],
)
def test_what_watchd_will_not_fix_needs_a_person_at_once(timeline, task, event, heard):
    t = timeline(task, PAGER)
    t.send(**event)
    assert Channel(t, "pager").types() == [heard]


def test_a_digest_leaves_out_the_same(timeline):
    t = timeline(FIXING + "  max_per_day: 100", PAGER + "brake: {runs: 1000}")
    pager, log = both_channels(t)
    for number in range(23):
        t.send("claim", f"r{number}")
    t.send("wait", "asking", dependency="input")
    t.wait("6s")
    assert pager.types() == ["digest"] and pager.received[0].data["types"] == {"run.waiting": 1}
    assert log.types()[-1] == "digest" and log.received[-1].data["types"] == {"run.false_success": 3, "run.waiting": 1}


def test_from_the_command_line_and_the_api(live):
    daemon = live('owners: {ops: [{webhook: "HOOK/ops"}]}\ntasks: {job: {owner: ops, remind: 1h}}')
    daemon.send("start", run="healthy")
    daemon.send("end", run="night-1", status="error")
    assert "no open incident" in daemon.cli("ack", "healthy").stderr
    assert daemon.cli("ack", "night").stdout.startswith("Acknowledged by local at ")
    incident = daemon.view("night-1")["incident"]
    assert daemon.http.post(f"/v1/incidents/{incident['id']}/ack").json() == incident
    assert "local has it." in daemon.cli("explain", "night-1").stdout
