"""What an operator changes: once, however often it is asked for, and never from a page that is out of date."""

import pytest

from tests.tasks import OUT, RETRY, UNDOABLE, recovery
from tests.workers.remote import Remote
from watchd.engine import actions, controls, form_jobs, queries, signed_out
from watchd.errors import RefusedError
from watchd.views import running_action

ASKS = "mode: recover\n" + OUT + recovery(failed="{command: [wipe]}")


def seen(t):
    return t.read(lambda engine: engine.store.operator_log.position())


def log(t, run="", task=""):
    lines = t.read(lambda engine: engine.store.operator_log.latest(run=run, task=task, before=None, limit=50))
    return [f"{line['by']}: {line['text']}" for line in reversed(lines)]


def fail(t, run="r1"):
    t.send("end", run, status="error")
    t.wait("5s")


def approval(t):
    def query(engine):
        latest = engine.store.incidents.approvals(limit=1)[0]
        return actions.view_of(engine, latest, queries.run_of(engine, latest))

    return t.read(query)


def pause(t, on, by, seen):
    return t.do(form_jobs.pause, on=on, reason=None, by=by, seen=seen)


def silence(t, seconds, seen, by="ann"):
    return t.do(form_jobs.silence, task="job", run=None, seconds=seconds, reason="upgrade", by=by, seen=seen)


def close(t, seen, turn=None, stop=None):
    return t.do(form_jobs.close, "r1", turn=turn, stop=stop, by="ann", seen=seen)


def test_a_second_pause_changes_nothing_and_a_stale_form_undoes_no_later_decision(timeline):
    t = timeline()
    assert [pause(t, True, "ann", 0), pause(t, True, "bob", 0)] == [None, "already_paused"]
    drawn = seen(t)
    assert [pause(t, False, "bob", drawn), pause(t, False, "bob", drawn)] == [None, "already_unpaused"]
    assert pause(t, True, "ann", 0) == "pause_changed"
    t.do(controls.pause, on=True, reason="deploy", by="cat")
    t.restart()
    assert pause(t, False, "bob", drawn) == "pause_changed"
    assert t.read(queries.status)["paused"]["by"] == "cat"
    assert log(t) == ["ann: Paused recovery.", "bob: Unpaused recovery.", "cat: Paused recovery: deploy"]


def test_a_change_to_something_else_makes_no_form_stale(timeline):
    t = timeline()
    t.send("start")
    assert [silence(t, 60, 0), pause(t, True, "ann", 0), close(t, 0)] == [None, None, None]


def test_one_silence_comes_of_two_forms_and_only_a_fresh_longer_one_replaces_it(timeline):
    t = timeline()
    assert silence(t, 3600, 0) is None
    t.wait(1)
    assert {silence(t, 7200, 0, "bob"), silence(t, 3600, None), silence(t, 60, seen(t))} == {"already_silenced"}
    assert silence(t, 7200, drawn := seen(t), "bob") is None
    (only,) = t.read(queries.status)["silences"]
    assert [t.do(form_jobs.unsilence, only["id"], by="cat") for _ in "12"] == [None, "silence_over"]
    assert (only["by"], silence(t, 7200, drawn), t.read(queries.status)["silences"]) == ("bob", "silence_changed", [])
    assert log(t, task="job")[2:] == ["cat: Ended the silence of the task job: upgrade"]


def test_a_stale_form_closes_no_later_turn_and_no_run_that_was_reopened(timeline):
    t = timeline()
    t.send("turn")
    t.send("claim")
    turn = t.view()["turn"]
    t.wait(1)
    t.send("turn")
    assert close(t, 0, turn) == "later_turn"
    assert [close(t, 0, turn + 1), close(t, 0, turn + 1), t.view()["closed_by"]] == [None, "already_closed", "ann"]
    drawn = seen(t)
    assert [t.do(form_jobs.reopen, "r1", by="bob", seen=drawn) for _ in "12"] == [None, "already_open"]
    assert (close(t, 0, turn + 1), t.view()["closed"], t.view()["closed_by"]) == ("closing_changed", False, None)
    assert close(t, seen(t), turn + 1) is None
    assert t.do(form_jobs.reopen, "r1", by="bob", seen=drawn) == "closing_changed"
    assert log(t, run="r1") == ["ann: Closed the run.", "bob: Reopened the run.", "ann: Closed the run."]


def test_a_warning_of_the_action_does_not_cover_its_undo(timeline):
    t = timeline("mode: recover\n" + OUT + recovery(failed=UNDOABLE))
    fail(t)
    warned_of = running_action(t.view())["started_at"]
    assert close(t, 0) == "action_running"
    t.wait(1)
    t.finish()
    t.wait("1m")
    assert (close(t, 0, stop=warned_of), t.verbs()) == ("action_running", ["start", "undo"])
    assert (close(t, 0, stop=running_action(t.view())["started_at"]), t.verbs()[-1]) == (None, "stop")
    assert log(t) == ["ann: Closed the run, which stopped its running action."]


def test_the_first_to_acknowledge_keeps_it(timeline):
    t = timeline()
    fail(t)
    name = t.view()["incident"]["id"]
    answers = [t.do(form_jobs.acknowledge, name, by=by) for by in ("ann", "ann", "bob")]
    assert (answers, log(t)) == ([None, None, "already_acknowledged"], ["ann: Acknowledged the incident."])
    t.do(controls.close_run, "r1", "ann")
    assert t.do(form_jobs.acknowledge, name, by="bob") == "incident_closed"


@pytest.mark.parametrize("before", ["running", "finished", "denied", "approved and held", "pending"])
def test_a_reopened_failure_is_reported_and_gets_no_action(timeline, before):
    t = timeline(ASKS + "  max_attempts: 5\n")
    fail(t)
    t.do(controls.pause, on=before == "approved and held", reason=None, by="ann")
    if before != "pending":
        t.decide(approve=before != "denied")
    if before == "finished":
        t.finish()
    t.do(controls.close_run, "r1", "ann")
    t.do(controls.pause, on=False, reason=None, by="ann")
    orders = t.verbs()
    t.do(controls.reopen_run, "r1", "bob")
    t.restart()
    t.wait("3m")
    assert t.view()["incident"]["decision"] == "reopened"
    assert (t.verbs(), len(t.notices("approval.requested")), t.view()["closed"]) == (orders, 1, False)
    t.send("turn")
    fail(t)
    assert len(t.notices("approval.requested")) == 2  # a new turn's failure is another


def test_a_healthy_run_that_is_reopened_has_no_result_yet_and_can_still_be_helped(timeline):
    t = timeline("mode: recover\n" + recovery(failed=RETRY))
    t.send("tool", name="edit")
    t.do(controls.close_run, "r1", "ann")
    assert t.results() == ["ended"]
    t.do(controls.reopen_run, "r1", "ann")
    assert t.results() == []
    fail(t)
    assert t.verbs() == ["start"]


@pytest.mark.parametrize(("another", "state"), [(False, "complete"), (True, "false_success")])
def test_a_reopened_run_gets_no_credit_for_one_that_came_and_went_meanwhile(timeline, another, state):
    t = timeline("window: 2m\n" + OUT)
    t.send("claim")
    t.wait("1m")
    t.do(controls.close_run, "r1", "ann")
    if another:
        t.send("tool", "r2", name="edit")
        t.do(controls.close_run, "r2", "ann")
    t.outcome = "pass"
    t.do(controls.reopen_run, "r1", "ann")
    t.wait("3m")
    assert t.state() == state


@pytest.mark.parametrize("why", ["no operator closed it", "silent for longer", "a later run"])
def test_a_run_that_would_close_again_at_once_is_not_reopened(timeline, why):
    t = timeline("expire: 2m\n" + OUT)
    fail(t)
    if why != "no operator closed it":
        t.do(controls.close_run, "r1", "ann")
    if why == "a later run":
        t.outcome = "pass"
        t.send("end", "r2")
    else:
        t.wait("3m")
    with pytest.raises(RefusedError, match=why):
        t.do(controls.reopen_run, "r1", "ann")
    assert t.view()["closed"]


def test_the_log_and_ended_sessions_are_kept_only_while_they_matter(timeline):
    t = timeline(more="retention: 2d")
    pause(t, True, "ann", 0)
    t.do(signed_out.add, "session", t.now + 7 * 86400)
    drawn = seen(t)
    for down, is_kept in (("3d", True), ("6d", False)):
        t.restart(down=down)
        while t.do(controls.sweep):
            pass
        assert (log(t), t.read(signed_out.has, "session")) == ([], is_kept)
    pause(t, False, "bob", seen(t))
    assert pause(t, True, "ann", drawn) == "pause_changed"  # its number is not used again


def test_the_holder_of_a_link_decides_as_the_owner_who_was_sent_it(timeline):
    t = timeline(ASKS)
    fail(t)
    t.reload("owner: lead\n" + ASKS)
    name = approval(t)["id"]
    answers = [t.do(form_jobs.decide, name, approve=approve, by=None) for approve in (True, True, False)]
    assert (answers, t.verbs(), approval(t)["decided_by"]) == ([None, None, "decided_otherwise"], ["start"], "ops")
    assert log(t) == ["ops: Approved, through the link in the notice: wipe"]


@pytest.mark.parametrize(
    ("action", "command", "undo"),
    [
        ("{command: [a, 'x (undo: y)']}", "a 'x (undo: y)'", None),
        (
            """{command: [a, "it's (undo: y)"], undo: [b, ' (undo: z)']}""",
            """a 'it'"'"'s (undo: y)'""",
            "b ' (undo: z)'",
        ),
    ],
)
def test_the_undo_is_told_from_the_command_whatever_their_arguments(timeline, action, command, undo):
    t = timeline("mode: recover\n" + recovery(failed=action))
    fail(t)
    assert [approval(t)[key] for key in ("command", "undo", "reversible")] == [command, undo, False]


def test_an_approved_action_that_the_brake_held_starts_as_soon_as_the_probes_have_looked_again(timeline):
    t = timeline(ASKS)
    fail(t)
    for name in "abcd":
        fail(t, name)
    assert "brake" in t.decide(name=t.view()["incident"]["approval"]["id"])["held"]
    t.wait("7s")
    assert [(each["run"], bool(each["held"])) for each in t.read(actions.shown)["actions"]] == [("r1", True)]
    t.outcome = None
    t.do(controls.close_run, "a", "ann")
    assert (t.verbs(), t.read(actions.shown)["actions"][0]["held"]) == ([], None)
    t.outcome = "fail"
    t.do(lambda engine: None)  # the probe answers, and no time passes
    assert t.verbs() == ["start"]


def test_an_action_is_held_while_its_worker_is_away(timeline):
    task = "match: {workdir: /srv/*}\nrecovery: {failed: {command: [wipe]}}"
    worker = Remote(t := timeline("mode: recover"), task)
    worker.send("end", status="error", workdir="/srv/a")
    worker.wait("5s")
    assert [approval(t)[key] for key in ("held", "directory", "folder")] == [None, "/srv/a", "a"]
    t.wait("1m")
    assert "worker" in approval(t)["held"] and "worker" in t.decide()["held"]


def test_an_approval_that_expires_while_it_is_held_runs_nothing(timeline):
    t = timeline(ASKS + "  approval_ttl: 1m\n")
    fail(t)
    silence(t, 120, 0)
    assert "silenced" in approval(t)["held"]
    t.decide()
    t.wait("3m")
    assert (approval(t)["status"], approval(t)["held"], t.verbs()) == ("expired", None, [])
    assert t.read(actions.shown) == {"approvals": [], "actions": []}


def test_an_approval_for_a_run_that_has_recovered_says_so_and_blames_nobody(timeline):
    t = timeline(ASKS.replace("failed", "false_success"))
    t.send("claim")
    t.wait("1m")
    t.outcome = "pass"
    t.wait(1)
    t.decide()
    with pytest.raises(RefusedError, match=r"it is void, as the run recovered, so nothing ran$"):
        t.decide()
    assert t.verbs() == []


@pytest.mark.parametrize(
    ("end", "code"), [("stopped", "interrupted"), ("crash", "interrupted"), ("failed", "no_recovery")]
)
def test_a_command_that_a_restart_stopped_is_not_said_not_to_have_helped(timeline, end, code):
    t = timeline("mode: recover\n" + OUT + recovery(failed=RETRY))
    fail(t)
    if end == "crash":
        t.restart()
    t.finish("unknown" if end == "crash" else end, None)
    t.restart(down="5s")
    t.wait("1m")
    assert (t.trail("escalation"), t.verbs().count("start")) == ([code], 1)
