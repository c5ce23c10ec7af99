"""A scheduled report covers the time since the previous firing, and is sent once."""

import json

import pytest

from tests.reports.figures import result
from watchd.config.document import ConfigError
from watchd.engine.report_schedules import due_reports, forget_removed, send_report
from watchd.recovery.response import Notice
from watchd.store.database import read_report
from watchd.units import parse_time

ENTRY = '{cron: "0 9 * * 1", timezone: Europe/Berlin, owner: lead}'
WEEKLY = f"reports: [{ENTRY}]"


def read_due(t):
    return [(due, read_report(t.config.settings.database, due.period)) for due in t.do(due_reports)]


def send_due(t):
    for each in read_due(t):
        t.do(send_report, *each)


def go_to(t, moment):
    """Returns the periods of all the reports so far."""
    t.now = parse_time(moment) - 5
    t.wait("5s")
    send_due(t)
    return [(each["since"][5:16], each["until"][5:16]) for each in t.notices("report")]


@pytest.fixture
def scheduled(timeline):
    def make(keys=WEEKLY, start="2026-10-21T12:00Z"):
        send_due(t := timeline(more=keys, start=parse_time(start)))
        return t

    return make


def test_each_report_begins_where_the_last_one_ended_also_when_the_clocks_change(scheduled):
    t = scheduled()
    assert go_to(t, "2026-10-26T07:59:50Z") == []
    assert go_to(t, "2026-10-26T08:00:00Z") == [("10-19T07:00", "10-26T08:00")]
    assert go_to(t, "2026-11-02T08:00:03Z")[1:] == [("10-26T08:00", "11-02T08:00")]


@pytest.mark.parametrize(("day", "hours"), [("2026-10-25", ["00:30"]), ("2026-03-29", ["01:00"])])
def test_a_time_of_day_that_comes_twice_or_not_at_all_gives_one_report(scheduled, day, hours):
    t = scheduled(WEEKLY.replace("0 9 * * 1", "30 2 * * *"), f"{day}T00:00Z")
    for minutes in range(10, 300, 10):
        sent = go_to(t, f"{day}T{minutes // 60:02}:{minutes % 60:02}Z")
    assert [until[-5:] for _, until in sent] == hours


def test_no_restart_reload_step_of_the_clock_or_second_entry_repeats_it(scheduled):
    t = scheduled(keys := f"reports: [{ENTRY}, {ENTRY}]")
    sent = go_to(t, "2026-10-26T08:00Z")
    t.restart()
    t.reload("window: 1m", keys)
    t.do(forget_removed)
    assert go_to(t, "2026-10-26T07:00Z") == go_to(t, "2026-10-26T08:01Z") == sent and len(sent) == 1


def test_a_crash_before_its_notice_is_committed_loses_nothing(scheduled):
    t = scheduled()
    t.now = parse_time("2026-10-26T08:00Z")
    t.wait("5s")
    assert read_due(t)
    t.restart()
    assert go_to(t, "2026-10-26T08:01Z") == [("10-19T07:00", "10-26T08:00")]


def test_after_downtime_one_late_report_covers_all_that_were_missed(scheduled):
    t = scheduled()
    t.restart(down="21d")
    assert read_due(t) == []  # until the sources have been read
    assert go_to(t, "2026-11-11T12:01Z") == [("10-19T07:00", "11-09T08:00")]


def test_a_clock_that_was_a_year_ahead_does_not_stop_the_reports(scheduled):
    t = scheduled()
    go_to(t, "2027-10-21T12:00Z")
    go_to(t, "2026-10-21T13:00Z")
    assert go_to(t, "2026-10-26T08:00Z")[1:] == [("10-19T07:00", "10-26T08:00")]


def test_an_entry_that_was_removed_owes_nothing_when_it_comes_back(scheduled):
    t = scheduled()
    t.reload("", "")
    t.do(forget_removed)
    go_to(t, "2026-11-11T12:00Z")
    t.reload("", WEEKLY)
    assert go_to(t, "2026-11-11T12:01Z") == go_to(t, "2026-11-11T12:02Z") == []


def test_each_owner_gets_its_own_and_no_digest_swallows_it(scheduled):
    t = scheduled(f"reports: [{ENTRY}, {ENTRY.replace('lead', 'ops')}]")
    go_to(t, "2026-10-26T07:59:50Z")
    t.do(lambda engine: engine.post([Notice("run.failed", "lead", {"title": "job failed", "summary": ""})] * 30))
    go_to(t, "2026-10-26T08:00Z")
    assert [each["owner"] for each in t.notices("report")] == ["lead", "ops"]


def test_its_text_is_plain_sentences(scheduled):
    t = scheduled()
    turns = [
        result(t.now, task="fix", cost_usd=4, actions=["nudge"]),
        result(t.now, "false_success", task="fix", cost_usd=1.5),
        result(t.now, "ended", task=None, cost_usd=None),
    ]
    t.do(lambda engine: engine.store.results.save(turns))
    go_to(t, "2026-10-26T08:00Z")
    (notice,) = t.notices("report")
    assert notice["title"] == "watchd report, 2026-10-19 09:00 to 2026-10-26 09:00 (Europe/Berlin)"
    assert notice["text"].splitlines() == [
        "1 of 3 turns complete. At least $5.50 spent, $1.50 of it on work that was not done. "
        "1 action recovered 1 turn.",
        "",
        "fix: 1 of 2 complete, 1 false success. 1 action recovered 1. Cost $5.50, wasted $1.50.",
        "(no task): 0 of 1 complete, 1 unverified. Cost unknown.",
        "",
        "Costliest failures:",
        f"fix, run {turns[1].run}, 2026-10-21 14:00, $1.50: It is false_success.",
    ]


def test_a_plus_after_an_amount_is_explained(scheduled):
    t = scheduled()
    t.do(lambda engine: engine.store.results.save([result(t.now, cost_usd=4), result(t.now, cost_usd=None)]))
    go_to(t, "2026-10-26T08:00Z")
    assert t.notices("report")[0]["text"].endswith(
        "Cost $4.00+.\n\nThe cost of 1 turn is not fully known, so amounts with + may be higher."
    )


def test_a_report_of_many_tasks_stays_short(scheduled):
    t = scheduled()
    turns = [result(t.now, "failed", task=f"nightly-documentation-{number}") for number in range(500)]
    t.do(lambda engine: engine.store.results.save(turns))
    go_to(t, "2026-10-26T08:00Z")
    (notice,) = t.notices("report")
    assert "And 490 more tasks." in notice["text"] and len(notice["text"]) < 2000 and len(json.dumps(notice)) < 20_000


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lead", "leed", "there is no owner `leed`.*lead"),
        (", owner: lead", "", "owner"),
        ("0 9 * * 1", "mondays", "not a cron line"),
        ("Europe/Berlin", "Berlin", "there is no time zone"),
        ("owner:", "grace: 1m, owner:", "grace"),
    ],
)
def test_a_bad_entry_is_refused_with_its_line(timeline, old, new, message):
    with pytest.raises(ConfigError, match=rf"watchd.yaml:\d+.*reports.*{message}"):
        timeline(more=WEEKLY.replace(old, new))
