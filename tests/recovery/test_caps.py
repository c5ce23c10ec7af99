"""Caps, as timelines: what counts, what holds a stop, the ways of stopping, and who is told."""

from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.hooks import claude_events
from tests.timeline import Timeline
from tests.workers.remote import Remote
from watchd.engine import controls
from watchd.events import STOPPABLE, Event
from watchd.orders import MessageRequest

CAPPED = ("failed", "cap_reached")
RETRY = "recovery: {failed: {command: [again], reversible: true}, false_success: {nudge: true}}"
TASK = f"mode: recover\ncap: {{run_usd: 1}}\noutcome: [{{file: /out.md}}]\n{RETRY}"
DAY = "mode: recover\nmax_idle_cost_usd: 100\ncap: {day_usd: 10}"


def signals(t):
    return [(order.verb, order.run, order.target[0]) for order in t.orders]


def spend(t, dollars, run="r1"):
    t.send("usage", run, cost_usd=dollars)


def hook(t, name, entrypoint="sdk-cli", **payload):
    """Returns the kinds of the messages in the reply."""
    events = claude_events(t, {"hook_event_name": name, "session_id": "r1"} | payload, entrypoint, task="job", pid=42)
    for event in events:
        event.born = 1.0 if event.pid else None
    t.ingest(events, "claude_code")
    return [message.kind for message in t.report(MessageRequest(["r1"]))[0]]


def cost(t, dollars, **sender):
    t.ingest([Event(run="r1", kind="usage", task="job", cost_usd=dollars, at=sender.pop("at", None))], **sender)


class TestAProcess:
    @pytest.fixture
    def t(self, timeline):
        (t := timeline(TASK)).send("start", pid=42)
        return t

    def test_it_is_signalled_at_the_cap_fails_once_it_has_left_and_is_not_retried(self, t):
        spend(t, 0.99)
        assert t.orders == []
        spend(t, 0.01)
        assert (signals(t), t.told()) == ([("terminate", "r1", 42)], [])
        t.process("gone")
        t.wait("20m")
        assert (t.verdict(), t.results(), t.verbs(), t.told()) == (CAPPED, ["failed"], ["terminate"], ["cap.reached"])
        (notice,) = t.notices()
        assert (notice["limit"], notice["stopped"]) == ("run_usd", True)
        assert "It has spent $1.00, and `run_usd` is $1.00." in notice["text"]

    @pytest.mark.parametrize("last", [("end", {}), ("claim", {}), ("end", {"status": "cancelled"})])
    def test_whatever_it_reports_on_its_way_out_it_is_capped(self, t, last):
        t.outcome = "pass"
        spend(t, 2)
        t.send(last[0], **last[1])
        t.send("tool", name="cleanup")
        t.send("end")
        t.wait("1m")
        assert (t.verdict(), t.verbs(), t.told()) == (CAPPED, ["terminate"], ["cap.reached"])

    def test_one_that_stays_is_killed_and_then_handed_to_its_owner(self, t):
        spend(t, 2)
        t.wait("9s")
        assert t.verbs() == ["terminate"]
        t.restart()
        t.wait("1m")
        assert (t.verbs(), t.told()) == (["terminate", "kill"], ["cap.reached"])
        assert "has not stopped" in t.notices()[0]["summary"] and t.notices()[0]["stopped"] is False
        t.outcome = "pass"
        t.send("end")
        assert t.state() == "complete"

    def test_two_more_calls_do_not_wait_for_the_grace(self, t):
        for _ in range(3):
            spend(t, 2)
        assert t.verbs() == ["terminate", "kill"]

    def test_a_process_that_another_run_needs_is_left_alone(self, t):
        t.send("start", "r2", pid=42)
        spend(t, 2)
        assert t.orders == [] and "no way to stop it" in t.notices("cap.reached")[0]["summary"]
        t.send("end", "r2", status="cancelled")
        spend(t, 1)
        assert signals(t) == [("terminate", "r1", 42)]

    def test_a_new_execution_has_a_whole_cap(self, t):
        spend(t, 2)
        t.process("gone")
        t.wait("1s")
        t.send("start", pid=43)
        spend(t, 0.9)
        t.wait("1m")
        assert (t.state(), t.verbs()) == ("starting", ["terminate"])
        spend(t, 0.1)
        assert signals(t)[-1] == ("terminate", "r1", 43)

    def test_turns_in_a_row_add_up_and_a_rest_starts_the_count_again(self, t):
        t.outcome = "pass"
        for pause in ("10m", "1s", "1s"):
            t.send("turn")
            spend(t, 0.6)
            assert t.orders == [] or pause == "1s"
            if t.orders:
                break
            t.send("claim")
            t.wait(pause)
        assert (t.verbs(), t.results()) == (["terminate"], ["complete", "complete"])

    def test_a_run_that_finished_with_the_call_that_passed_the_cap_keeps_its_result(self, t):
        t.outcome = "pass"
        t.ingest([Event(run="r1", kind="usage", cost_usd=2), Event(run="r1", kind="claim")])
        t.wait("1m")
        assert (t.state(), t.orders, t.told()) == ("complete", [], ["cap.reached"])

    def test_one_that_claims_and_goes_on_calling_is_stopped(self, t):
        t.outcome = "pass"
        for _ in range(4):
            assert t.orders == []
            spend(t, 0.3)
            t.send("claim") if not t.orders else t.process("gone")
            t.wait("2s")
        assert (t.verdict(), t.verbs(), t.told()) == (CAPPED, ["terminate"], ["cap.reached"])

    def test_usage_that_is_summed_up_after_the_claim_is_no_further_work(self, t):
        t.outcome = "pass"
        t.send("claim")
        for _ in range(3):
            spend(t, 1)
        t.wait("1m")
        assert (t.state(), t.orders) == ("complete", [])

    def test_past_its_cap_a_false_claim_gets_no_nudge(self, t):
        t.ingest([Event(run="r1", kind="usage", cost_usd=2), Event(run="r1", kind="claim")])
        assert (t.collect(), t.state(), t.trail("decision")) == ([], "false_success", ["cap_reached"])


class TestWhatHoldsIt:
    @pytest.mark.parametrize(("mode", "told"), [("observe", []), ("notify", ["cap.reached"])])
    def test_other_modes_only_report(self, timeline, mode, told):
        t = timeline(TASK.replace("recover\n", f"{mode}\n"))
        hook(t, "UserPromptSubmit", prompt="go")
        for _ in range(5):
            cost(t, 2)
            t.wait("1m")
            assert hook(t, "PostToolUse", tool_name="Bash") == []
        assert (t.orders, t.told(), t.state() == "failed") == ([], told, False)

    def test_a_pause_does_until_it_ends(self, timeline):
        t = timeline(TASK)
        t.do(controls.pause, on=True, reason=None, by="oncall")
        t.send("start", pid=42)
        spend(t, 2)
        t.wait("1m")
        assert t.orders == [] and "paused" in t.notices("cap.reached")[0]["summary"]
        t.do(controls.pause, on=False, reason=None, by="oncall")
        t.process("gone")
        assert (t.verdict(), t.told()) == (CAPPED, ["cap.reached", "run.failed"])

    def test_a_pause_takes_back_a_halt_that_was_not_collected(self, timeline):
        t = timeline(TASK)
        hook(t, "UserPromptSubmit", prompt="go")
        cost(t, 2)
        t.do(controls.pause, on=True, reason=None, by="oncall")
        assert hook(t, "PostToolUse", tool_name="Bash") == []

    def test_the_brake_a_silence_and_spent_attempts_do_not(self, timeline):
        t = timeline(TASK.replace("recovery: {", "recovery: {max_attempts: 0, max_per_day: 0, "))
        for number in range(6):
            t.send("end", f"other-{number}", status="error")
        t.do(controls.add_silence, task="job", run=None, until=t.now + 3600, reason="deploy", by="oncall")
        t.send("start", pid=42)
        spend(t, 2)
        assert t.engine.world.brake.is_on and signals(t) == [("terminate", "r1", 42)]

    def test_a_wait_for_a_person_does_until_the_run_goes_on(self, timeline):
        t = timeline(TASK)
        t.send("start", pid=42)
        t.send("wait", dependency="approval")
        spend(t, 2)
        t.wait("2m")
        assert t.orders == []
        t.send("resume")
        assert t.verbs() == ["terminate"] and len(t.notices("cap.reached")) == 1

    def test_a_reload_that_raises_the_cap_calls_the_halt_off(self, timeline):
        t = timeline(TASK)
        hook(t, "UserPromptSubmit", prompt="go")
        cost(t, 2)
        t.reload(TASK.replace("run_usd: 1", "run_usd: 5"))
        assert hook(t, "PostToolUse", tool_name="Bash") == []

    def test_a_new_cap_says_nothing_of_runs_that_are_over(self, timeline):
        t = timeline("mode: recover")
        spend(t, 2)
        t.send("end")
        t.wait("20m")
        t.reload("mode: recover\ncap: {run_usd: 1, day_usd: 1}")
        assert t.told() == []

    def test_history_from_a_source_is_neither_stopped_nor_counted_as_todays(self, timeline):
        t = timeline(DAY.replace("{", "{run_usd: 1, "))
        cost(t, 50, at=t.now - 2 * 86400, followed=True)
        t.send("start", "r2", pid=42)
        assert (t.orders, t.told()) == ([], [])


def test_what_a_resumed_session_spent_earlier_does_not_count(timeline):
    t = timeline(TASK)
    hook(t, "UserPromptSubmit", prompt="go on")
    cost(t, 3, at=t.now - 60, followed=True)
    t.wait("5s")
    cost(t, 0.5, at=t.now - 1, followed=True)
    assert hook(t, "PostToolUse", tool_name="Bash") == []
    cost(t, 0.5, at=t.now - 1, followed=True)
    assert hook(t, "PostToolUse", tool_name="Bash") == ["halt"]


class TestDuration:
    def test_only_time_at_work_counts(self, timeline):
        t = timeline("mode: recover\ncap: {duration: 100s}")
        t.send("start", pid=42)
        t.wait("40s")
        t.send("wait", dependency="input")
        t.wait("5m")
        t.send("resume")
        t.send("wait", dependency="external", due="30s")
        t.wait("50s")
        t.send("resume")
        t.send("wait", dependency="rate_limit")
        t.wait("39s")
        assert t.orders == []
        t.wait("1s")
        assert t.verbs() == ["terminate"]

    def test_a_hung_tool_is_signalled_when_the_halt_is_not_collected(self, timeline):
        t = timeline("mode: recover\ncap: {duration: 60s}")
        hook(t, "PreToolUse", tool_name="Bash")
        t.wait("69s")
        assert t.orders == []
        t.wait("1s")
        assert t.verbs() == ["terminate"]


class TestHooks:
    def test_the_next_tool_is_halted_also_each_subagents_and_a_resume_goes_on(self, timeline):
        t = timeline(TASK)
        hook(t, "UserPromptSubmit", prompt="go")
        cost(t, 2)
        assert hook(t, "PostToolUse", tool_name="Bash", agent_id="a") == ["halt"]
        assert hook(t, "PostToolUse", tool_name="Task") == ["halt"]
        hook(t, "SessionEnd")
        t.wait("5m")
        assert (t.verdict(), t.orders, t.told()) == (CAPPED, [], ["cap.reached"])
        hook(t, "SessionStart", source="resume")
        cost(t, 0)
        cost(t, 0)
        hook(t, "UserPromptSubmit", prompt="go on")
        cost(t, 0.5)
        assert (hook(t, "PostToolUse", tool_name="Bash"), t.orders, t.results()) == ([], [], ["failed"])

    @pytest.mark.parametrize(("entrypoint", "verbs"), [("sdk-cli", ["terminate"]), ("cli", [])])
    def test_one_that_goes_on_spending_is_signalled_unless_a_person_uses_it(self, timeline, entrypoint, verbs):
        t = timeline(TASK)
        hook(t, "UserPromptSubmit", entrypoint, prompt="go")
        for _ in range(3):
            cost(t, 1)
        assert t.verbs() == verbs
        assert hook(t, "PostToolUse", entrypoint, tool_name="Bash") == ["halt"]
        assert (t.verdict(), t.told()) == (CAPPED, ["cap.reached"])


class TestDay:
    def test_runs_add_up_and_live_and_new_ones_are_stopped_until_the_spending_is_a_day_old(self, timeline):
        t = timeline(DAY)
        spend(t, 6, "early")
        t.send("end", "early")
        t.restart(down="12h")
        t.send("start", "live", pid=1)
        t.send("start", "idle", pid=2)
        spend(t, 4, "live")
        t.process("gone", 1, "live")
        t.send("heartbeat", "idle")
        t.process("gone", 2, "idle")
        t.restart(down="11h58m")
        t.send("start", "new", pid=3)
        t.process("gone", 3, "new")
        t.wait("3m")
        t.send("start", "tomorrow", pid=4)
        assert [run for _, run, _ in signals(t)] == ["live", "idle", "new"]
        assert [each["limit"] for each in t.notices()] == ["day_usd"] * 3

    def test_another_tasks_spending_and_a_repeated_event_do_not_count(self, timeline):
        t = timeline(DAY)
        t.send("usage", "other", task="another", cost_usd=50)
        t.send("start", pid=42)
        for _ in range(3):
            t.send("usage", id="call-1", cost_usd=6)
        assert t.orders == []

    def test_dollars_count_by_their_date_and_for_the_task_that_the_run_turns_out_to_have(self, timeline):
        t = timeline(DAY)
        t.send("usage", "last-week", cost_usd=50, at=t.now - 7 * 86400)
        t.send("usage", "unnamed", task=None, cost_usd=7)
        t.send("end", "unnamed")
        assert [t.read(lambda it, name: it.store.spending.of_the_day(name, t.now), name) for name in ("job", "")] == [
            7,
            0,
        ]

    def test_many_stops_are_no_outage(self, timeline):
        t = timeline(DAY)
        spend(t, 10)
        for pid in range(2, 10):
            t.send("start", f"r{pid}", pid=pid)
            t.process("gone", pid, f"r{pid}")
        assert t.verdict("r9") == CAPPED and "brake.on" not in t.told()

    def test_where_it_only_reports_the_owner_hears_once_a_day(self, timeline):
        t = timeline(DAY.replace("recover", "notify"))
        for day in range(2):
            for run in "abc":
                spend(t, 10, f"{run}{day}")
                t.send("end", f"{run}{day}")
            t.restart(down="24h")
        assert t.told() == ["cap.reached"] * 2

    def test_no_retry_starts_past_it_nor_a_day_later(self, timeline):
        t = timeline(f"{DAY}\nexpire: 3d\n{RETRY}")
        t.ingest([Event(run="r1", kind="usage", task="job", cost_usd=10), Event(run="r1", kind="end", status="error")])
        t.restart(down="25h")
        t.wait("1m")
        assert (t.orders, t.trail("decision")) == ([], ["cap_reached"])


class TestUnknownCost:
    def test_an_unpriced_model_is_named_once_a_day(self, timeline):
        t = timeline(TASK)
        for run in ("r1", "r2"):
            t.send("usage", run, model="in-house-7", input_tokens=10**9, output_tokens=1)
        t.wait("1m")
        assert t.told() == ["cap.cost_unknown"] and "in-house-7 has no price" in t.notices()[0]["summary"]

    def test_so_are_steps_without_tokens(self, timeline):
        t = timeline(TASK)
        t.send("tool", name="search")
        t.wait("59s")
        assert t.told() == []
        t.wait("1s")
        assert "no tokens" in t.notices("cap.cost_unknown")[0]["summary"]

    def test_a_cap_on_time_needs_no_cost(self, timeline):
        t = timeline("cap: {duration: 1h}")
        t.send("tool", name="search")
        t.wait("2m")
        assert t.told() == []


class TestOnAWorker:
    @pytest.fixture
    def born(self, monkeypatch):
        monkeypatch.setattr("watchd.system.processes.born", lambda _: 1.0)

    @pytest.mark.parametrize(
        ("daemon", "worker"), [("cap: {run_usd: 1}", "cap: {run_usd: 9}"), ("", "cap: {run_usd: 1}")]
    )
    def test_it_signals_the_process_and_the_daemons_limit_wins(self, timeline, born, daemon, worker):
        remote = Remote(t := timeline(f"mode: recover\n{daemon}"), worker)
        remote.send("start", pid=42)
        remote.send("usage", cost_usd=1)
        remote.wait("5s")
        assert ([(it.verb, it.target) for it in remote.actions], t.orders) == ([("terminate", (42, 1.0))], [])

    def test_it_signals_no_process_that_it_has_not_reported(self, timeline, born):
        remote = Remote(t := timeline("mode: recover\ncap: {run_usd: 1}"), "window: 1m")
        remote.send("start", pid=42)
        processes = t.open_runs["r1"].liveness.processes
        processes[1] = processes.pop(42)
        remote.send("usage", cost_usd=1)
        assert remote.actions == []

    def test_it_passes_a_halt_on(self, timeline):
        remote = Remote(t := timeline("mode: recover\ncap: {run_usd: 1}"), "window: 1m")
        remote.send("start")
        t.open_runs["r1"].identity.route[STOPPABLE] = "yes"
        assert remote.send("usage", cost_usd=1) == ["The run has reached its cap."]


STEPS = ["spend", "spend", "tool", "claim", "wait", "resume", "pause", "unpause", "restart", "time", "die", "fail"]


@settings(max_examples=25)
@given(st.sampled_from(["recover", "recover", "notify", "observe"]), st.lists(st.sampled_from(STEPS), min_size=10))
def test_whatever_happens_only_a_run_past_its_cap_is_signalled_and_none_is_acted_on(tmp_path_factory, mode, steps):
    t = Timeline(tmp_path_factory.mktemp("caps"), TASK.replace("recover\n", f"{mode}\n"))
    t.send("start", pid=42)
    spent, paused = 0, False
    for step in steps:
        spent, paused = spent + 0.5 * (step == "spend"), {"pause": True, "unpause": False}.get(step, paused)
        orders, nudges = len(t.orders), len(t.nudges)
        {
            "spend": lambda: spend(t, 0.5),
            "tool": lambda: t.send("tool", name="edit", args=len(t.probed)),
            "wait": lambda: t.send("wait", dependency="approval"),
            "pause": lambda: t.do(controls.pause, on=True, reason=None, by="oncall"),
            "unpause": lambda: t.do(controls.pause, on=False, reason=None, by="oncall"),
            "restart": t.restart,
            "time": lambda: t.wait("11s"),
            "die": lambda: t.process("gone"),
            "fail": lambda: t.send("end", status="error"),
        }.get(step, partial(t.send, step))()
        new, run = set(t.verbs()[orders:]), t.open_runs["r1"]
        if new & {"terminate", "kill"}:
            assert (mode, spent >= 1, paused, run.is_waiting) == ("recover", True, False, False)
        assert spent < 1 or not ("start" in new or t.nudges[nudges:])
        if mode == "recover" and spent >= 1 and not (paused or run.is_waiting or run.stopped or run.gone):
            assert "terminate" in t.verbs() or not run.liveness.processes
    assert max(map(t.verbs().count, ("terminate", "kill"))) <= 1 and len(t.notices("cap.reached")) <= 1
    t.store.close()
