"""An `always_on` task: idle is healthy, and each death is one incident."""

import pytest

from tests.tasks import OUT, RETRY, recovery
from watchd.engine import controls, queries
from watchd.errors import RefusedError

SERVICE, ON = "job:service", "always_on: true\nwindow: 30s\nstartup: 10s\n"
PROBED = "reachable: {command: [ping]}\n"
RESTART = "mode: recover\n" + recovery(unreachable=RETRY)
DOWN, BACK = "run.unreachable", "incident.resolved"


def work(t, run="r1"):
    t.outcome = "pass"
    t.send("turn", run)
    t.send("tool", run, name="fetch", args=t.now)
    t.send("claim", run)
    t.send("idle", run)
    t.wait("1s")


def poll(t, duration, run="r1"):
    t.wait(duration, "5s", lambda: t.send("idle", run))


def open_runs(t):
    return {each["run"] for each in t.read(queries.list_runs, limit=100)["runs"]}


@pytest.mark.parametrize("first", [{"kind": "start", "pid": 42}, {"kind": "start"}, {"kind": "heartbeat"}])
def test_a_service_that_has_never_had_work_is_left_alone(timeline, first):
    t = timeline(ON + OUT + RESTART + "expire: 1m\ncap: {duration: 20s}")
    t.send(**first)
    t.wait("3m")
    assert (t.states(), t.results(), t.told(), t.orders) == (["ended"], [], [], [])
    assert t.verdict(SERVICE) == (("working", "service_up") if "pid" in first else ("waiting", "service_silent"))


def test_a_living_instance_does_not_expire_so_its_death_still_shows(timeline):
    t = timeline(ON + OUT + "expire: 1m")
    t.send("start", pid=42)
    work(t)
    t.wait("3m")
    assert (open_runs(t), t.told()) == ({"r1", SERVICE}, [])
    t.process("gone")
    t.wait("4m")
    assert (t.verdict(SERVICE), t.told(), open_runs(t)) == (("unreachable", "service_down"), [DOWN], {SERVICE})
    assert (t.results(), t.results(SERVICE)) == (["complete"], [])


@pytest.mark.parametrize("keys", ["", "heartbeat: 20s\n", PROBED, PROBED + "heartbeat: 20s\n"])
@pytest.mark.parametrize("in_a_turn", [False, True])
@pytest.mark.parametrize("death", ["killed", "crashed"])
@pytest.mark.parametrize("successor", ["r1", "r2"])
def test_one_death_gives_one_notice_and_one_restart(timeline, keys, in_a_turn, death, successor):
    t = timeline(ON + OUT + RESTART + keys)
    t.send("start", pid=42)
    work(t)
    if in_a_turn:
        t.send("turn")
        t.send("tool", name="fetch")
    t.reachable, t.outcome = False, "fail"
    if death == "crashed":
        t.send("end", status="error")
    t.process("gone")
    t.wait("25s")
    assert (t.told(), t.verbs()) == ([DOWN], ["start"])
    t.reachable = True
    t.send("start", successor, pid=43)
    t.finish()
    poll(t, "70s", successor)
    lost = ["failed" if death == "crashed" else "unreachable"] * in_a_turn
    assert (t.told(), t.verbs(), sorted(t.results())) == ([DOWN, BACK], ["start"], ["complete", *lost])
    assert t.verdict(successor) == ("ended", "idle")


def test_a_second_death_is_a_new_incident_with_its_own_action(timeline):
    t = timeline(ON + RESTART)
    t.send("start", "p1", pid=1)
    for pid in (1, 2):
        t.process("gone", pid, f"p{pid}")
        t.wait("20s")
        t.finish()
        t.send("start", f"p{pid + 1}", pid=pid + 1)
        t.wait("15s")
    assert (t.told(), t.verbs()) == ([DOWN, BACK] * 2, ["start"] * 2)
    assert len({notice["incident"] for notice in t.notices()}) == 2


def test_a_restart_that_does_not_help_is_escalated_and_not_repeated(timeline):
    t = timeline(ON + RESTART + "expire: 1m")
    t.send("start", pid=42)
    t.process("gone")
    t.wait("20s")
    t.finish()
    t.wait("2m")
    t.restart(down="48h")
    t.wait("2m")
    assert (t.told(), t.verbs()) == ([DOWN, "incident.escalated"], ["start"])


def test_what_the_action_starts_with_its_environment_has_turns_of_its_own(timeline):
    t = timeline(ON + OUT + RESTART)
    t.send("start", pid=42)
    t.process("gone")
    t.wait("20s")
    t.outcome = "pass"
    for kind in ("start", "turn", "claim", "turn", "claim"):
        t.send(kind, SERVICE, retry_of=SERVICE, **{"pid": 43} if kind == "start" else {})
        t.wait("1s")
    t.finish()
    t.wait("15s")
    assert (t.told(), t.results(f"{SERVICE}@daemon")) == ([DOWN, BACK], ["complete"] * 2)


@pytest.mark.parametrize("start", [{}, {"pid": 42}])
def test_a_hang_shows_by_the_heartbeat(timeline, start):
    t = timeline(ON + OUT + "heartbeat: 20s")
    t.send("start", **start)
    work(t)
    poll(t, "1m")
    t.wait("19s")
    assert t.told() == []
    t.wait("3s")
    assert (t.told(), t.view(SERVICE)["window"]["down_reason"]) == ([DOWN], "heartbeat_missed")
    poll(t, "20s")
    assert (t.told(), t.results()) == ([DOWN, BACK], ["complete"])


def test_a_probe_alone_watches_a_service_once_it_has_been_seen(timeline):
    t = timeline(ON)
    t.reachable = False
    t.reload(ON + PROBED)
    t.wait("1m")
    assert (t.verdict(SERVICE), t.told()) == (("starting", "service_unseen"), [])
    for reachable, duration in ((True, "10s"), (False, "7s"), (True, "30s")):
        t.reachable = reachable
        t.wait(duration)
    assert t.told() == []
    t.reachable = False
    t.wait("30s")
    assert t.told() == [DOWN]


def test_a_probe_that_cannot_run_is_uncertain_and_restarts_nothing(timeline):
    t = timeline(ON + PROBED + RESTART)
    t.reachable = "no such command"
    t.wait("1m")
    assert (t.verdict(SERVICE), t.told(), t.orders) == (("uncertain", "service_probe_error"), ["run.uncertain"], [])


@pytest.mark.parametrize("successor", ["r1", "r2"])
def test_a_restart_within_moments_pages_nobody_even_in_mid_turn(timeline, successor):
    t = timeline(ON + RESTART)
    t.send("start", pid=42)
    t.send("tool", name="fetch")
    t.process("gone")
    t.wait("5s")
    t.send("start", successor, pid=43)
    t.wait("2m")
    assert (t.told(), t.orders, t.results(), t.state(SERVICE)) == ([], [], ["unreachable"], "working")


def test_a_crash_loop_is_one_incident(timeline):
    t = timeline(ON)
    for pid in range(1, 20):
        t.send("start", f"p{pid}", pid=pid)
        t.wait("3s")
        t.process("gone", pid, f"p{pid}")
        t.wait("3s")
    assert t.told() == [DOWN]


@pytest.mark.parametrize("status", ["ok", "cancelled"])
@pytest.mark.parametrize("has_worked", [False, True])
def test_a_deliberate_end_pages_nobody_and_claims_nothing(timeline, status, has_worked):
    t = timeline(ON + OUT + RESTART + PROBED + "heartbeat: 20s")
    t.send("start", pid=42)
    if has_worked:
        work(t)
    t.reachable, t.outcome = False, "fail"
    t.send("end", status=status)
    t.process("gone")
    t.wait("2m")
    assert (t.verdict(SERVICE), t.told(), t.orders) == (("ended", "service_stopped"), [], [])
    assert t.results() == ["complete"] * has_worked
    t.reachable = True
    t.send("start", pid=43)
    t.process("gone", 43)
    t.wait("15s")
    assert t.told() == [DOWN]


def test_an_orderly_restart_of_a_service_that_is_down_resolves_its_incident(timeline):
    t = timeline(ON + PROBED)
    t.send("start", pid=42)
    t.reachable = False
    t.wait("30s")
    t.send("end")
    t.wait("3s")
    t.reachable = True
    t.send("start", "r2", pid=43)
    t.wait("30s")
    assert t.told() == [DOWN, BACK]


def test_a_service_lives_while_any_instance_does(timeline):
    t = timeline(ON)
    t.send("start", "a", pid=1)
    t.send("start", "b", pid=2)
    t.process("gone", 1, "a")
    t.wait("1m")
    assert t.told() == []
    t.process("gone", 2, "b")
    t.wait("1m")
    assert t.told() == [DOWN]


def test_many_instances_that_die_in_mid_turn_do_not_put_the_brake_on(timeline):
    t = timeline(ON + RESTART + "heartbeat: 10s", "brake: {runs: 3}")
    for pid in range(1, 7):
        t.send("start", f"p{pid}", pid=pid)
        t.send("tool", f"p{pid}", name="fetch")
    t.wait("25s")
    assert (t.told(), t.verbs()) == ([DOWN], ["start"])


def test_a_heartbeat_that_was_lost_in_watchds_downtime_is_no_death(timeline):
    t = timeline(ON + "heartbeat: 20s")
    t.send("heartbeat")
    t.wait("15s")
    t.restart(down="1h")
    t.wait("15s")
    t.send("heartbeat")
    t.wait("15s")
    assert t.told() == []
    t.restart(down="1h")
    t.wait("30s")
    assert t.told() == [DOWN]
    t.restart(down="1h")
    t.wait("30s")
    assert t.told() == [DOWN]


def test_turns_are_judged_as_usual_and_empty_ones_leave_no_result(timeline):
    t = timeline(ON + OUT + "mode: recover\n" + recovery(false_success="{nudge: Not done}"))
    t.send("start", pid=42)
    for _ in range(3):
        t.send("turn")
        t.send("idle")
        t.wait("1s")
    t.send("turn")
    assert t.send("claim") == ["Not done"]
    t.outcome = "pass"
    t.send("claim")
    poll(t, "1m")
    t.send("turn")
    t.repeat("50s", every="15s")
    assert (t.state(), t.told()) == ("stuck", ["run.false_success", BACK, "run.stuck"])
    assert t.results() == ["complete"]


def test_each_turn_has_a_whole_cap_and_what_a_cap_stops_is_not_restarted(timeline):
    t = timeline(ON + RESTART + "cap: {run_usd: 1, duration: 20s}")
    t.send("start", pid=42)
    for _ in range(3):
        t.send("turn")
        t.send("usage", cost_usd=0.6)
        t.wait("15s")
        t.send("idle")
        t.wait("30s")
    assert t.orders == []
    t.send("turn")
    t.send("usage", cost_usd=1.2)
    t.process("gone")
    t.wait("1m")
    assert (t.told(), t.verbs(), t.state(SERVICE)) == (["cap.reached"], ["terminate"], "ended")


def test_closing_a_living_instance_ends_its_incident_and_not_the_watch(timeline):
    t = timeline(ON + OUT)
    t.send("start", pid=42)
    t.send("claim")
    t.do(controls.close_run, "r1", "oncall")
    t.wait("1m")
    assert (t.verdict(), t.results()) == (("ended", "idle"), ["false_success"])
    t.process("gone")
    t.wait("15s")
    assert t.told() == ["run.false_success", DOWN]


def test_a_dead_service_that_is_closed_is_forgotten_until_it_is_seen_again(timeline):
    t = timeline(ON + PROBED)
    for _ in range(2):
        t.reachable = True
        t.wait("15s")
        t.reachable = False
        t.wait("30s")
        t.do(controls.close_run, SERVICE, "oncall")
        t.wait("1m")
    assert (t.told(), t.verdict(SERVICE), t.results(SERVICE)) == ([DOWN] * 2, ("starting", "service_unseen"), [])


def test_the_key_can_be_added_and_removed_by_a_reload(timeline):
    t = timeline(OUT)
    t.send("start", "old", pid=41)
    work(t, "old")
    t.process("gone", 41, "old")
    t.reload(ON + OUT)
    t.wait("1m")
    assert open_runs(t) == {"old"}
    t.send("start", pid=42)
    t.reload(OUT)
    t.process("gone")
    t.wait("1m")
    assert (SERVICE in open_runs(t), t.told()) == (False, [])


def test_without_the_key_idle_means_nothing(timeline):
    t = timeline("window: 30s")
    t.send("tool", name="fetch")
    poll(t, "40s")
    assert t.state() == "stuck"
    with pytest.raises(RefusedError):
        t.view(SERVICE)


def test_a_policy_that_knows_nothing_of_services_still_serves(timeline, tmp_path):
    (tmp_path / "old.yaml").write_text("""
        name: old
        version: 1
        rules:
          - {when: "!finished && reachability == 'down' && in_startup && !process_died", state: starting, reason: grace}
          - {when: "!finished && reachability == 'down'", state: unreachable, reason: down}
          - {when: idle, state: ended, reason: idle}
          - {when: "true", state: uncertain, reason: unknown}
    """)
    t = timeline(ON + "policy: old.yaml")
    t.send("start", pid=42)
    t.wait("1m")
    t.process("gone")
    t.wait("1m")
    t.send("start", pid=43)
    t.wait("1m")
    assert t.told() == [DOWN, BACK]


@pytest.mark.parametrize(("keys", "seconds"), [("", 60), ("window: 10s", 2), ("heartbeat: 90s\nevery: 5s", 5)])
def test_the_time_for_a_restart_follows_the_tasks_pace(timeline, keys, seconds):
    t = timeline(f"always_on: true\n{keys}")
    t.send("start", pid=42)
    t.process("gone")
    t.wait(seconds - 1)
    assert t.told() == []
    t.wait(1)
    assert t.told() == [DOWN]


def test_the_dead_run_and_its_service_name_each_other_and_the_result_stays_as_it_was(timeline):
    t = timeline(ON + OUT)
    t.send("start", pid=42, host="watchd-host", workdir="/srv/inbox")
    work(t)
    results = t.view()["results"]
    t.process("gone")
    t.wait("15s")
    said = f"The outcome check passed. But now its process is gone. For the state of its service, see {SERVICE}."
    assert (t.view()["summary"], t.view()["results"]) == (said, results)
    (notice,) = t.notices()
    assert (notice["host"], notice["folder"]) == ("watchd-host", "inbox") and "Its last run was r1." in notice["text"]


@pytest.mark.parametrize("keys", [PROBED, "heartbeat: 20s\n"])
def test_a_service_that_does_not_answer_is_not_restarted_while_its_work_goes_on(timeline, keys):
    t = timeline(ON + RESTART + keys + "progress: {command: [count]}")
    t.send("turn")
    t.reachable = False
    t.wait("2m", "1s", lambda: setattr(t, "progress", t.progress + 1))
    assert (t.told(), t.orders) == (["run.uncertain"], [])
    t.wait("1m")
    assert (t.told(), t.verbs()) == (["run.uncertain", DOWN], ["start"])
