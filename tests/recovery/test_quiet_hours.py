from datetime import datetime

import pytest
from pydantic import ValidationError

from tests.recovery.channel import Channel, with_pager
from watchd.config.quiet_hours import QuietHours
from watchd.engine import controls
from watchd.notify.errors import UndeliveredError
from watchd.recovery.response import Notice

NIGHT = with_pager("quiet_hours: {from: 22:00, to: 7:00, timezone: Europe/Berlin}")
TASK = """
owner: pager
mode: recover
remind: 2h
wait_due: 20h
recovery: {approval_ttl: 20h, unreachable: {command: [wipe]}}
"""


def at(text):
    return datetime.fromisoformat(text).timestamp()


def go_to(t, text):
    t.now = at(text) - 1
    t.wait(1)


@pytest.mark.parametrize(
    ("hours", "now", "start", "end"),
    [
        ("22:00 07:00", "2027-01-10T21:59+01", "2027-01-09T22:00+01", "2027-01-10T07:00+01"),
        ("22:00 07:00", "2027-01-10T22:00+01", "2027-01-10T22:00+01", "2027-01-11T07:00+01"),
        ("22:00 07:00", "2027-01-11T00:00+01", "2027-01-10T22:00+01", "2027-01-11T07:00+01"),
        ("12:00 13:30", "2027-01-10T13:00+01", "2027-01-10T12:00+01", "2027-01-10T13:30+01"),
        ("18:00 24:00", "2027-01-10T23:59+01", "2027-01-10T18:00+01", "2027-01-11T00:00+01"),
        # The clocks go forward at 02:00 on 28 March, and back at 03:00 on 31 October.
        ("22:00 07:00", "2027-03-28T06:30+02", "2027-03-27T22:00+01", "2027-03-28T07:00+02"),
        ("22:00 07:00", "2027-10-31T06:30+01", "2027-10-30T22:00+02", "2027-10-31T07:00+01"),
        ("22:00 02:30", "2027-03-28T01:59+01", "2027-03-27T22:00+01", "2027-03-28T03:00+02"),
        ("02:30 07:00", "2027-03-28T03:00+02", "2027-03-28T03:00+02", "2027-03-28T07:00+02"),
        ("22:00 02:30", "2027-10-31T02:10+01", "2027-10-30T22:00+02", "2027-10-31T02:30+02"),
        ("02:30 07:00", "2027-10-31T02:10+01", "2027-10-31T02:30+02", "2027-10-31T07:00+01"),
    ],
)
def test_they_follow_the_local_clock(hours, now, start, end):
    quiet = QuietHours(**dict(zip(("from", "to"), hours.split(), strict=True)), timezone="Europe/Berlin")
    assert quiet.latest(at(now)) == (at(start), at(end))


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"from": "10pm"}, "24-hour clock"), ({"to": "22:00"}, "are the same"), ({"timezone": "Berlin"}, "no time zone")],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(ValidationError, match=message):
        QuietHours(**{"from": "22:00", "to": "07:00"} | keys)


@pytest.mark.parametrize(
    ("evening", "morning"),
    [
        ("2027-01-10T21:50+01", "2027-01-11T07:00+01"),
        ("2027-03-27T21:50+01", "2027-03-28T07:00+02"),
        ("2027-10-30T21:50+02", "2027-10-31T07:00+01"),
    ],
)
def test_what_still_matters_in_the_morning_comes_as_one_digest(timeline, evening, morning):
    t = timeline(TASK, NIGHT, start=at(evening))
    pager, log = Channel(t, "pager"), Channel(t, "pager", 1)
    t.send("wait", "answered", dependency="input")
    assert pager.types() == ["run.waiting"]
    t.wait("11m")
    t.send("resume", "answered")
    t.send("claim", "answered")
    t.send("end", "broken", status="error", reason="the disk is full")
    t.send("start", "dead", pid=42)
    t.process("gone", run="dead")
    t.send("wait", "brief", dependency="input")
    t.send("end", "dismissed", status="error")
    assert len(log.types()) == 5
    t.wait("1m")
    t.send("resume", "brief")
    t.send("claim", "brief")
    t.do(controls.close_run, "dismissed", "oncall")
    t.restart()
    pager.wait(at(morning) - t.now - 1, step=1800)
    assert (pager.types(), pager.serve()) == (["run.waiting"], 1)

    pager.wait(1)
    assert pager.types() == ["run.waiting", "digest"]
    digest = pager.received[-1].data
    assert {(each["run"], each["type"]) for each in digest["notices"]} == {
        ("answered", "incident.resolved"),
        ("broken", "run.failed"),
        ("broken", "incident.reminder"),
        ("dead", "run.unreachable"),
        ("dead", "approval.requested"),
        ("dead", "incident.reminder"),
    }
    assert digest["text"].count("the disk is full") == 1
    (approval,) = digest["approvals"]
    assert digest["text"].endswith(f"Approve or deny for job: {approval['url']}") and "?token=" in approval["url"]
    t.send("end", "by-day", status="error")
    assert pager.types() == ["run.waiting", "digest", "run.failed"]


def test_a_night_in_which_all_was_put_right_sends_nothing(timeline):
    t = timeline(TASK, NIGHT, start=at("2027-01-10T23:00+01"))
    t.send("wait", dependency="input")
    t.send("resume")
    t.send("claim")
    go_to(t, "2027-01-11T07:00+01")
    assert ((pager := Channel(t, "pager")).types(), pager.serve()) == ([], None)


def test_a_burst_in_the_night_joins_the_digest_which_is_retried_under_one_id_and_before_any_news(timeline):
    t = timeline("owner: pager\nwait_due: 20h", NIGHT, start=at("2027-01-10T23:00+01"))
    pager, ids = Channel(t, "pager"), set()
    for number in range(30):
        t.send("wait", f"r{number}", dependency="input")
    t.wait("6s")
    t.do(
        lambda engine: engine.post([Notice("report", "pager", {"text": "", "since": "", "until": "", "timezone": ""})])
    )
    go_to(t, "2027-01-11T07:00+01")
    pager.failure = lambda notice: notice.type == "digest" and (ids.add(notice.id) or UndeliveredError("HTTP 500"))
    pager.wait(30)
    t.send("end", "r25", status="error")
    pager.serve()
    pager.failure = None
    pager.wait(120)
    assert pager.types() == ["report", "digest", "run.failed"]
    assert (pager.received[1].data["count"], {pager.received[1].id}) == (29, ids)
    assert "- job is waiting for you, and 28 more like it" in pager.received[1].data["text"]
