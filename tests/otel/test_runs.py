"""Which run a span belongs to, and what begins and ends one."""

import json

import pytest

from tests.otel.otlp import ROOT, TRACE, chat, logs, metrics, root, span, tool, traces
from tests.timeline import START

SECOND = "b" * 32
SESSION = {"gen_ai.conversation.id": "s1"}
NAMED = {"watchd.run.id": "r1"}
FAILED = {"code": 2, "message": "CANARY"}


def test_a_declared_id_comes_before_the_session_and_the_session_before_the_trace(sender):
    sending = sender()
    sending.send(traces(chat(0, SESSION, trace=SECOND), resource=NAMED))
    sending.send(traces(chat(0, SESSION, trace="c" * 32)))
    sending.send(traces(chat(0)))
    assert sending.runs == ["r1", "s1", TRACE]


def test_spans_that_are_not_about_agents_start_no_run(sender):
    sending = sender()
    sending.send(traces(span(None, 1, SESSION), root(2, {"http.route": "/"}, None), resource=NAMED))
    sending.send(traces(root(1, operation="create_agent"), root(1, operation="chat", trace=SECOND)))
    sending.send(metrics(1, {"service.instance.id": "web"}))
    sending.send(logs(1, {"level": "info"}, NAMED))
    assert sending.runs == []


def test_old_names_count_as_new_ones_do_and_missing_usage_is_unknown(sender):
    sending = sender()
    old = {"gen_ai.usage.prompt_tokens": 7, "gen_ai.usage.completion_tokens": "3", "gen_ai.request.model": "own"}
    sending.send(traces(span("chat", 0, old), span("chat", 0, {"gen_ai.request.model": "gpt-4o"}, trace=SECOND)))
    known, unknown = (sending.timeline.view(run)["totals"] for run in (TRACE, SECOND))
    assert (known["input_tokens"], known["output_tokens"], known["cost_usd"]) == (7, 3, None)
    assert (unknown["model_calls"], unknown["input_tokens"], unknown["cost_usd"]) == (1, None, None)


@pytest.mark.parametrize("operation", ["ai.generateObject.doGenerate", "ai.streamObject.doStream"])
def test_vercels_structured_output_is_a_run(sender, operation):
    sending, both = sender(), {"ai.response.finishReason": "stop", "ai.usage.inputTokens": 1000}
    call = span(None, 1, both | {"ai.operationId": operation, "gen_ai.usage.input_tokens": 1000})
    whole = root(2, both | {"ai.operationId": operation.rpartition(".")[0]}, None, spanId=ROOT, took=2)
    sending.send(traces(call, whole, scope="ai"))
    assert sending.states() == ["false_success"]
    assert sending.totals("model_calls", "input_tokens") == {"model_calls": 1, "input_tokens": 1000}


def test_a_subagent_that_ends_or_fails_does_not_stop_the_run(sender):
    sending = sender()
    sending.send(traces(tool(1), span("invoke_agent", 2), span("invoke_agent", 3, status=FAILED)))
    assert sending.states() == ["working"]
    sending.send(traces(root(4)))
    assert sending.states() == ["false_success"]


@pytest.mark.parametrize(("status", "state"), [({}, "false_success"), (FAILED, "failed")])
def test_an_agent_under_a_web_request_stops_with_that_request(sender, status, state):
    sending = sender()
    sending.send(traces(tool(1), span("invoke_agent", 2, status=status)))
    sending.send(traces(root(3, operation=None), scope="flask"))
    assert sending.states() == [state]


@pytest.mark.parametrize(("status", "state"), [({}, "uncertain"), (FAILED, "working")])
def test_an_agent_that_another_process_called_is_never_blamed_for_the_whole_run(sender, status, state):
    sending = sender()
    sending.send(traces(tool(1), root(2, parent=ROOT, flags=0x300, status=status)))
    assert sending.states() == [state]


def test_a_root_dated_just_before_its_last_child_still_claims(sender):
    sending = sender()
    sending.send(traces(tool(1.001), root(1)))
    assert sending.states() == ["false_success"]


def test_an_unknown_framework_may_have_paused_unless_it_declares_its_claim(sender):
    sending = sender()
    sending.send(traces(root(1), root(1, {"watchd.claim": True}, trace=SECOND), scope="mine"))
    assert sending.states() == ["uncertain", "false_success"]


def test_a_new_request_in_a_session_is_a_turn_but_a_resume_is_not(sender):
    sending = sender(start=START + 10)
    asked = {"gen_ai.response.finish_reasons": "tool-calls"}

    def turns():
        return sending.timeline.open_runs["s1"].turn.number

    sending.send(traces(chat(1, SESSION | asked), root(2, asked)))
    assert (sending.states(), turns()) == (["waiting"], 1)
    sending.send(traces(chat(4, SESSION, trace=SECOND), root(5, trace=SECOND)))
    assert (sending.states(), turns()) == (["false_success"], 1)
    sending.send(traces(tool(7, SESSION, trace="c" * 32)))
    assert (sending.states(), turns()) == (["working"], 2)


def test_a_limit_on_steps_is_not_taken_for_a_wait(sender):
    sending, asked = sender(), {"gen_ai.response.finish_reasons": "tool-calls"}
    sending.send(traces(chat(1, asked), tool(2), root(3, asked)))
    assert sending.timeline.verdict(TRACE) == ("uncertain", "done_or_paused")


def test_an_interrupt_on_the_root_is_a_wait(sender):
    sending = sender()
    interrupted = root(1, {"error.type": "GraphInterrupt"}, status=FAILED)
    sending.send(traces(interrupted, scope="opentelemetry.instrumentation.langchain"))
    assert sending.states() == ["waiting"]


def test_results_alone_or_arguments_that_differ_make_no_loop_but_spacing_hides_none(sender):
    def alerts(trace, arguments):
        steps = [{"gen_ai.tool.call.result": "ok"} | arguments(n) for n in range(8)]
        sending.send(traces(*(tool(n, step, trace=trace) for n, step in enumerate(steps))))
        return sending.timeline.view(trace)["alerts"]

    sending, key = sender(), "gen_ai.tool.call.arguments"
    assert alerts("1" * 32, lambda n: {}) == []
    assert alerts("2" * 32, lambda n: {key: json.dumps({"page": n})}) == []
    assert alerts("3" * 32, lambda n: {key: json.dumps({"page": 1}, indent=n)}) == ["repeating"]


def test_under_a_wrapper_only_the_exit_claims_and_a_pause_outlives_the_process(sender):
    sending, wrapped = sender(start=START + 10), NAMED | {"watchd.claim": "false"}
    line, asked = sending.timeline, {"gen_ai.response.finish_reasons": "tool-calls"}
    line.send("start", pid=42, at=START)
    sending.send(traces(tool(1), root(2), resource=wrapped))
    sending.send(traces(root(3, trace=SECOND, status=FAILED), resource=wrapped))
    assert line.state() == "working"
    sending.send(traces(root(5, asked, trace="c" * 32), resource=wrapped))
    line.send("end")
    line.process("gone")
    assert line.state() == "waiting"


def test_declared_progress_replaces_the_guess_from_steps(sender):
    sending = sender()
    sending.send(traces(span(None, 1, {"watchd.progress": 2, "watchd.task": "job"}), resource=NAMED))
    sending.send(logs(2, {"watchd.progress": 5}, NAMED))
    view = sending.timeline.view()
    assert (view["window"]["progress_delta"], view["confidence"], view["versions"]["progress"]) == (3, "high", "events")


def test_a_declared_wait_holds_though_its_log_overtakes_the_spans_and_the_root_ends(sender):
    sending = sender(start=START + 10)
    wait = {"watchd.wait": "a review", "watchd.wait.owner": "lead", "watchd.wait.due": "2h"}
    sending.send(logs(3, wait | {"watchd.wait.dependency": "approval"}, NAMED))
    sending.send(traces(chat(1), tool(2), root(4), resource=NAMED))
    sending.timeline.wait("70s")
    dependency = sending.timeline.view()["window"]["dependency"]
    assert (dependency["kind"], dependency["owner"], sending.ever()) == ("approval", "lead", {"waiting"})
    sending.send(logs(80, {"watchd.resume": True, "watchd.claim": True}, NAMED))
    assert sending.states() == ["false_success"]


def test_a_wait_with_a_bad_due_time_is_still_a_wait(sender):
    sending = sender()
    export = sending.send(logs(0, {"watchd.wait": "a review", "watchd.wait.due": "soon", "watchd.progress": "x"}))
    assert (sending.states(), export.ignored) == (["waiting"], 2)


def test_metrics_are_a_heartbeat_only_for_the_unfinished_runs_of_their_process(sender):
    sending, one = sender(), {"service.instance.id": "one"}
    sending.send(traces(tool(0), root(0, trace=SECOND), resource=one))
    sending.send(traces(tool(0, trace="c" * 32), resource={"service.instance.id": "two"}))
    sending.timeline.wait("50s")
    sending.send(metrics(50, one))
    sending.timeline.wait("20s")
    assert sending.states() == ["stuck", "false_success", "uncertain"]
    assert sending.timeline.open_runs[SECOND].liveness.contact_at == START


def test_trace_silence_alone_is_uncertain_and_never_stuck(sender):
    sending = sender()
    sending.send(traces(tool(0)))
    sending.timeline.wait("10s")
    sending.send(traces(chat(10)))
    sending.timeline.wait("70s")
    assert (sending.timeline.states(TRACE), sending.timeline.told()) == (["working", "uncertain"], ["run.uncertain"])


def test_a_run_that_retries_another_says_so(sender):
    sending = sender()
    sending.send(traces(tool(0)))
    sending.send(traces(tool(1, trace=SECOND), resource=NAMED | {"watchd.retry_of": TRACE}))
    assert sending.timeline.view()["retry_of"] == TRACE
