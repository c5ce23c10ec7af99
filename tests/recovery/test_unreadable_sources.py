"""While a source cannot be read, nothing is concluded about its runs, and nothing is done to them."""

import pytest
from watchd.adapters.native.schema import to_event

from tests.tasks import RECOVER, RETRY, UNDOABLE, recovery
from watchd.adapter import Batch
from watchd.engine import queries

SOURCE = "sources: {native: {files: [agent.ndjson]}}"
LOST = {"": "Permission denied"}


def read(t, *events, errors=None):
    events = [to_event({"run": "r1", "task": "job"} | each, t.hasher) for each in events]
    t.look(t.adapters["native"], Batch(events, errors=errors or {}))


@pytest.mark.parametrize(
    "last", [{"kind": "tool_start", "name": "build"}, {"kind": "wait", "dependency": "rate_limit"}]
)
def test_a_dependency_whose_end_cannot_be_read_is_not_overdue(timeline, last):
    t = timeline(RECOVER + "tool_timeout: 3m\nwait_due: 3m\n" + recovery(stuck="{http: 'http://127.0.0.1:9/'}"), SOURCE)
    read(t, {"kind": "progress", "value": 1}, last)
    read(t, errors=LOST)
    t.wait("4m")
    assert (t.verdict(), t.told()) == (("uncertain", "source_unreadable"), ["source.unreadable"])


def test_a_tool_is_not_charged_for_the_time_that_its_source_was_lost(timeline):
    t = timeline("window: 1m\ntool_timeout: 3m", SOURCE)
    read(t, {"kind": "tool_start", "name": "build"})
    t.wait("70s")
    read(t, errors=LOST)
    t.wait("3m")
    read(t)
    t.wait("100s")
    assert (t.state(), t.told()) == ("waiting", ["source.unreadable"])
    t.wait("20s")
    assert t.verdict() == ("stuck", "tool_overdue")


def test_a_stopped_run_gets_its_action_only_when_its_source_is_back(timeline):
    t = timeline(RECOVER + recovery(failed=RETRY), SOURCE)
    read(t, {"kind": "end", "status": "error"})
    read(t, errors=LOST)  # it may have been started again since
    t.wait("1m")
    assert t.verbs() == []
    read(t)
    assert t.verbs() == ["start"]


def test_a_command_is_not_undone_while_its_effect_cannot_be_read(timeline):
    t = timeline(RECOVER + recovery(failed=UNDOABLE), SOURCE)
    read(t, {"kind": "end", "status": "error"})
    t.wait("3s")
    read(t, errors=LOST)
    t.finish()
    t.wait("3m")
    read(t, {"kind": "progress", "value": 1}, {"kind": "progress", "value": 2})
    assert (t.verbs(), t.trail("closed")) == (["start"], ["resolved"])


def test_a_firing_that_may_be_in_a_lost_source_is_not_run_again(timeline):
    t = timeline(RECOVER + 'schedule: {cron: "1 * * * *", grace: 1m}\n' + recovery(unreachable=RETRY), SOURCE)
    read(t, errors=LOST)
    t.wait("3m")
    read(t, {"kind": "start"})
    t.wait("5s")
    assert (t.verbs(), t.told()) == ([], ["source.unreadable"])


def test_a_source_that_leaves_the_config_takes_its_error_along(timeline):
    t = timeline(task := 'schedule: {cron: "1 * * * *", grace: 1m}', SOURCE)
    read(t, errors=LOST)
    t.restart(task)
    t.wait("3m")
    assert (t.read(queries.status)["source_errors"], t.told()) == ({}, ["source.unreadable", "run.unreachable"])


def test_the_loss_of_a_source_is_told_although_one_of_its_files_was_bad_before(timeline):
    t = timeline("", SOURCE)
    bad_file = {"file old.ndjson": "old.ndjson is not in UTF-8"}
    for errors in (bad_file, bad_file | LOST, LOST):
        read(t, errors=errors)
    assert ["Permission denied" in notice["summary"] for notice in t.notices()] == [False, True]
