"""Services that do not follow the manual's example, and configs that change under them."""

import pytest

from tests.services.test_life_and_death import BACK, DOWN, ON, PROBED, RESTART, SERVICE, poll, work
from tests.tasks import OUT, RETRY, beat, recovery

HEARTBEAT = "heartbeat: 20s\n"


def test_a_loop_that_is_silent_in_a_wait_is_restarted_only_once_it_is_known_dead(timeline):
    t = timeline(ON + RESTART + HEARTBEAT)
    t.send("start", pid=42)
    t.send("turn")
    t.send("wait", dependency="approval", due="10m")
    t.wait("2m")
    assert (t.told(), t.orders, t.trail("decision", SERVICE)) == (["run.waiting", DOWN], [], ["run_is_waiting"])
    t.process("gone")
    t.wait("15s")
    assert t.verbs() == ["start"]


def test_a_wait_of_an_earlier_instance_holds_no_restart(timeline):
    t = timeline(ON + RESTART + HEARTBEAT)
    t.send("wait", dependency="approval", due="10m")
    t.wait("1m")
    poll(t, "30s", "r2")
    assert t.orders == []
    t.wait("30s")
    assert t.verbs() == ["start"]


def test_polls_that_are_reported_as_steps_do_not_add_up_to_a_loop(timeline):
    t = timeline(ON)
    for _ in range(30):
        t.send("tool", name="poll", args="queue", result="empty")
        t.wait("2s")
        t.send("idle")
        t.wait("2s")
    assert t.told() == []


@pytest.mark.parametrize("rest", [poll, beat])
def test_each_piece_of_work_has_its_own_cap_and_result_without_turn(timeline, rest):
    t = timeline(ON + OUT + "cap: {run_usd: 1}")
    t.outcome = "pass"
    for number in range(4):
        t.send("tool", name="fetch", args=number)
        t.send("usage", cost_usd=0.6)
        t.send("claim")
        rest(t, "20s")
    assert (t.told(), t.results()) == ([], ["complete"] * 4)


def test_a_claim_after_idle_is_checked_anew_from_when_it_was_last_idle(timeline):
    t = timeline(ON + OUT)
    work(t)
    poll(t, "20s")
    idle_at, t.outcome = t.now, "fail"
    t.wait("3s")
    t.send("claim")
    assert (t.told(), t.results()) == (["run.false_success"], ["complete", "false_success"])
    assert t.open_runs["r1"].turn.at == idle_at


def test_idle_between_a_nudge_and_its_answer_earns_no_second_nudge(timeline):
    t = timeline(ON + OUT + "mode: recover\n" + recovery(false_success="{nudge: Not done}"))
    for _ in range(3):
        t.send("tool", name="fetch", args=t.now)
        t.send("claim")
        poll(t, "10s")
    assert t.nudges == ["Not done"]


def test_only_the_first_of_many_idles_is_stored(timeline):
    t = timeline(ON)
    t.send("start", pid=42)
    poll(t, "1m")
    assert t.read(lambda engine: [event.kind for _, event in engine.store.runs.events_of("r1")]) == ["start", "idle"]


@pytest.mark.parametrize(("lives", "told"), [(True, []), (False, [DOWN])])
def test_a_loop_that_goes_on_after_its_pid_lives_but_one_last_idle_does_not_show_that(timeline, lives, told):
    t = timeline(ON)
    t.send("start", pid=42)
    t.process("gone")
    t.wait("1s")
    t.send("idle")
    poll(t, "25s") if lives else t.wait("25s")
    assert t.told() == told


@pytest.mark.parametrize("overlap", [False, True])
def test_a_turn_that_crashes_is_reported_if_its_service_has_no_incident(timeline, overlap):
    t = timeline(ON + "mode: recover\n" + recovery(failed=RETRY, unreachable=RETRY))
    t.send("start", pid=42)
    t.send("turn")
    if overlap:
        t.send("start", "r2", pid=43)
    t.send("end", status="error")
    t.wait("2s")
    t.send("start", "r2", pid=43)
    t.wait("1m")
    assert ([(it["type"], it["run"]) for it in t.notices()], t.orders) == ([("run.failed", "r1")], [])
    assert "The service is not down" in t.notices()[0]["text"]


def test_a_later_turn_does_not_put_right_the_work_of_an_earlier_one(timeline):
    t = timeline(ON + OUT)
    t.send("start", pid=42)
    for t.outcome in ("fail", "pass"):
        t.send("turn")
        t.send("claim")
        t.wait("2s")
    assert (t.told(), t.results()) == (["run.false_success"], ["false_success", "complete"])
    assert t.view()["incidents"][0]["resolution"] == "superseded"


def test_the_probe_goes_on_after_one_of_two_instances_has_stopped(timeline):
    t = timeline(ON + PROBED)
    t.send("start", "old")
    t.send("start", "new")
    t.send("end", "old")
    t.wait("1m")
    t.reachable = False
    t.wait("30s")
    assert t.told() == [DOWN]


def test_a_service_that_answers_while_it_shuts_down_has_still_stopped(timeline):
    t = timeline(ON + PROBED)
    t.send("start", pid=42)
    t.send("end")
    t.wait("20s")
    t.reachable = False
    t.wait("2m")
    assert (t.told(), t.state(SERVICE)) == ([], "ended")


def test_adding_the_key_ends_the_doubt_about_a_loop_that_sends_only_heartbeats(timeline):
    t = timeline("window: 30s")
    t.send("start", pid=42)
    beat(t, "50s")
    t.reload(ON)
    beat(t, "20s")
    assert (t.told(), t.verdict()) == (["run.uncertain", BACK], ("ended", "idle"))


def test_work_is_judged_after_the_key_is_removed_from_an_idle_service(timeline):
    t = timeline(ON)
    t.send("start", pid=42)
    t.reload("window: 30s")
    t.repeat("1m")
    assert t.state() == "stuck"


def test_removing_the_key_does_not_restart_a_hung_service_again(timeline):
    t = timeline(ON + RESTART + HEARTBEAT)
    t.send("start", pid=42)
    t.send("turn")
    t.wait("30s")
    t.finish()
    t.reload(RESTART + HEARTBEAT + "window: 30s")
    t.wait("2m")
    assert (t.told(), t.verbs()) == ([DOWN], ["start"])


def test_a_service_whose_task_is_renamed_after_a_turn_is_still_watched(timeline):
    t = timeline(keys := ON + OUT + "match: {runtime: native}")
    t.outcome = "pass"
    t.send("start", pid=42, task=None)
    t.send("claim", task=None)
    t.reload(keys, name="new")
    t.wait("1m")
    t.process("gone")
    t.wait("15s")
    assert ([(it["type"], it["run"]) for it in t.notices()], t.results()) == ([(DOWN, "new:service")], ["complete"])
