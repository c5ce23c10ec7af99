"""While a directory hangs, nothing is concluded about the runs in it, and nothing is done to them."""

from dataclasses import replace

from tests.recovery.test_unreadable_sources import LOST, SOURCE, read
from tests.tasks import RECOVER, RETRY, recovery
from watchd.engine import queries
from watchd.events import Sender
from watchd.orders import DIRECTORIES, SLOW, Evidence, LookResult

TASK = RECOVER + "match: {workdir: /srv}\nheartbeat: 1m\nstartup: 0s\n" + recovery(unreachable=RETRY)


def hang(t, *folders):
    errors = {folder: f"the directory {folder} does not answer" for folder in folders}
    t.report(LookResult([Evidence(Sender(DIRECTORIES, "1", local=True), [], errors=errors)], []))


def test_only_the_runs_in_it_are_uncertain_and_its_time_counts_against_none(timeline):
    t = timeline(TASK)
    t.send("start", workdir="/srv/nfs/repo")
    t.send("start", "r2", workdir="/srv/nfs2")
    hang(t, "/srv/nfs")
    t.wait("5m", "30s", lambda: t.send("progress", "r2", value=t.now))
    assert (t.verdict(), t.state("r2")) == (("uncertain", "source_unreadable"), "working")
    assert "the directory /srv/nfs does not answer" in t.view()["summary"]
    hang(t)
    t.wait("20s")
    assert ("unreachable" not in t.states(), t.verbs(), t.told()) == (True, [], ["source.unreadable"])


def test_each_directory_has_one_notice_through_a_reload_and_a_restart(timeline):
    t = timeline(TASK)
    hang(t, "/srv/a")
    t.reload(TASK)
    hang(t, "/srv/a")
    t.restart()
    hang(t, "/srv/a", "/srv/b")
    assert [each["summary"].split()[-4] for each in t.notices()] == ["/srv/a", "/srv/b"]


def test_an_owner_whose_tasks_work_elsewhere_is_not_told(timeline):
    t = timeline(TASK)
    hang(t, "/mnt/other")
    assert t.told() == []


def test_a_check_that_met_a_hang_is_soon_repeated_however_long_that_lasted(timeline):
    t = timeline("workdir: /srv\noutcome: [{file: out}]")

    def hung(order):
        result = order.answer(None, "the working directory does not answer")
        return replace(result, found=replace(result.found, hung=True))

    t.result_of = hung
    t.send("end")
    t.wait("2h")
    assert t.verdict() == ("uncertain", "outcome_error")
    t.result_of = lambda order: order.answer("pass")
    t.wait("61s")
    assert t.state() == "complete"


def test_a_slow_source_changes_no_state_and_is_told_of_only_when_it_is_lost(timeline):
    t = timeline("heartbeat: 10s\nstartup: 0s", SOURCE)
    read(t, {"kind": "heartbeat"})
    read(t, errors={"": SLOW})
    t.wait("25s")
    assert (set(t.states()), t.told(), t.read(queries.status)["source_errors"]) == ({"starting"}, [], {})
    for errors in (LOST, {"": SLOW}, LOST):  # a restart finds it slow again
        read(t, errors=errors)
    assert t.told() == ["source.unreadable"]


def test_a_slow_read_puts_off_an_action_until_it_returns(timeline):
    t = timeline(RECOVER + recovery(failed=RETRY), SOURCE)
    read(t, {"kind": "end", "status": "error"})
    read(t, errors={"": SLOW})
    t.wait("25s")
    assert t.verbs() == []
    read(t)
    assert t.verbs() == ["start"]


def test_a_wait_whose_end_is_in_a_slow_read_is_not_reported(timeline):
    t = timeline("wait_due: 10s", SOURCE)
    read(t, {"kind": "wait", "dependency": "rate_limit"})
    read(t, errors={"": SLOW})
    t.wait("25s")
    read(t, {"kind": "resume"})
    assert t.told() == []
