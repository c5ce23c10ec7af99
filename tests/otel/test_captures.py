"""What real frameworks sent, each request twice, at the times at which it arrived."""

import json

import pytest

from tests.otel.conftest import capture_names

NAMES = capture_names()
KILLED = [name for name in NAMES if name.endswith(("-kill", "-term", "-beacon"))]
PAUSING = [name for name in NAMES if "-approval" in name or name.endswith("-wrapped")]
# In both scenarios a tool raises, which aborts a run in these frameworks.
ABORTED = [
    f"{framework}-{scenario}"
    for framework in ("pydantic", "langgraph", "adk", "graph_tool_call")
    for scenario in ("error", "nocontent")
]
# With no session key, each invocation is a run of its own.
TWO_RUNS = ["strands-approval", "strands-approval_nocontent", "strands-twoturns", "vercel-approval"]


def last_state(name):
    """With an outcome that fails."""
    if name in KILLED:
        return "working"
    if name in ABORTED:
        return "failed"
    if name == "openai_agents-approval":  # nothing at all is exported after its resume
        return "waiting"
    return "uncertain" if name.startswith(("adk", "openai_agents")) else "false_success"


@pytest.mark.parametrize("name", NAMES)
def test_totals_states_and_privacy(playing, name):
    sender, capture = playing(name)
    sender.play(capture.requests, times=2)
    for key, total in sender.totals(*capture.truth).items():
        assert abs(total - capture.truth[key]) <= abs(capture.plain_count[key] - capture.truth[key]), key
    if name in PAUSING and name != "openai_agents-approval":
        assert sender.totals("tool_calls") == {"tool_calls": capture.truth["tool_calls"]}
    assert len(sender.runs) == 1 + (name in TWO_RUNS)
    assert sender.states()[-1] == last_state(name)
    assert not any(b"CANARY" in path.read_bytes() for path in sender.timeline.folder.glob("watchd.db*"))


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith(("-loop", "-widelimit"))])
def test_a_loop_is_repeating_where_content_is_sent(playing, name):
    sender, capture = playing(name)
    sender.play(capture.requests, times=2)
    assert sender.ever("alerts") == (set() if name == "adk-loop" else {"repeating"})


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("-nocontent")])
def test_placeholders_are_not_fingerprints(playing, name):
    sender, capture = playing(name)
    exports = [sender.decode(*request) for _, *request in capture.requests]
    events = [event for export in exports for each in sender.translate(export).values() for event in each]
    assert [(event.args, event.result) for event in events if event.kind == "tool"] == [(None, None)] * 5


@pytest.mark.parametrize("name", PAUSING)
def test_an_approval_pause_is_no_false_success(playing, name):
    sender, capture = playing(name)
    requests = iter(capture.requests)
    for request in requests:
        sender.play([request], times=2)
        if any(
            not span.parent and span.attributes.get("gen_ai.operation.name") != "create_agent"
            for span in sender.decode(*request[1:]).spans
        ):
            break
    paused = ("uncertain", "done_or_paused") if name.startswith("adk") else ("waiting", "dependency")
    assert sender.timeline.verdict(sender.runs[0]) == paused
    sender.timeline.outcome = "pass"
    sender.play(requests, times=2)
    assert "false_success" not in sender.ever()
    assert sender.states()[-1] == ("waiting" if name == "openai_agents-approval" else "complete")


@pytest.mark.parametrize("name", KILLED)
def test_a_killed_run_whose_spans_never_finish_is_uncertain_even_if_its_outcome_passes(playing, name):
    sender, capture = playing(name)
    sender.timeline.outcome = "pass"
    sender.play(capture.requests, times=2)
    sender.timeline.wait("62s")
    assert sender.timeline.verdict(sender.runs[0]) == ("uncertain", "reachability_unknown")
    assert sender.ever() <= {"starting", "working", "uncertain"}


def test_metrics_keep_a_promised_heartbeat_until_the_kill(playing):
    sender, capture = playing("pydantic-kill", "heartbeat: 5s\nstartup: 0s")
    sender.play(capture.requests)
    assert capture.requests[-1][1] == "metrics"
    assert sender.timeline.view(sender.runs[0])["window"]["contact_age_s"] == 0
    sender.timeline.wait("7s")
    assert sender.states() == ["unreachable"]


def test_estimated_dollars_agree_with_those_that_a_framework_sends(sender, captures):
    sending = sender()
    for name in ("pydantic", "strands", "langgraph", "vercel"):
        for _, *request in captures(f"{name}-loop").requests:
            sending.post(*request)
    sent, *estimated = (sending.timeline.view(run)["totals"] for run in sending.runs)
    assert not sent["cost_estimated"]
    assert [(each["cost_usd"], each["cost_estimated"]) for each in estimated] == [
        (pytest.approx(sent["cost_usd"]), True)
    ] * 3


def test_a_resend_after_a_restart_counts_once(playing):
    sender, capture = playing("adk-loop")
    for request in capture.requests:
        sender.play([request])
    before = sender.totals(*capture.truth)
    sender.timeline.restart()
    sender.play(reversed(capture.requests))
    assert sender.totals(*capture.truth) == before


@pytest.mark.parametrize("name", ["adk-approval", "openai_agents-wrapped", "langgraph-approval"])
def test_a_request_that_could_not_be_committed_reads_the_same_when_it_comes_again(playing, name):
    sender, capture = playing(name)
    for _, *request in capture.requests:
        assert sender.translate(sender.decode(*request)) == sender.translate(sender.decode(*request))


def test_claude_code_counts_by_its_logs_alone(playing):
    sender, capture = playing("claude_code")
    calls = 0
    for _, signal, body, _ in capture.requests:
        request = json.loads(body)
        next(iter(request.values()))[0]["resource"]["attributes"] += [
            {"key": "watchd.run.id", "value": {"stringValue": "wrapper"}}
        ] * (signal != "logs")
        sender.send(request)
        calls += body.count(b'"claude_code.api_request"')
    (run,) = sender.runs
    assert sender.timeline.view(run)["runtime"] == "claude_code"
    assert sender.totals("model_calls", "tool_calls") == {"model_calls": calls, "tool_calls": 0} and calls


@pytest.mark.parametrize("name", ["pydantic-loop", "vercel-working", "adk-working"])
def test_scan_replays_a_folder_of_requests(cli, captures, name):
    capture = captures(name)
    (run,) = map(json.loads, cli("scan", "--json", capture.folder).stdout.splitlines())
    assert {key: run["totals"][key] for key in capture.truth} == capture.plain_count
    assert (run["runtime"], run["state"]) == ("otel", "ended")
    assert any("repeating" in entry["alerts"] for entry in run["history"]) == name.endswith("loop")
