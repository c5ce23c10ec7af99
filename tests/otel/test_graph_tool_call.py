import json

import pytest
from watchd.adapters.graph_tool_call.trace import TraceReading

from tests.otel.otlp import variants
from watchd.errors import BadInputError
from watchd.privacy.redactor import Redactor

STAGES = ["retrieval", "target_selection", "dependency_closure", "schema_admission", "plan", "runner"]


@pytest.fixture
def trace(captures):
    return json.loads((captures("graph_tool_call-working").folder / "trace.json").read_text())


def scan(cli, path):
    result = cli("scan", "--json", path)
    assert result.exit_code == 0 and "CANARY" not in result.output
    (run,) = map(json.loads, result.stdout.splitlines())
    return run


@pytest.mark.parametrize("form", ["trace.json", "trace.otlp.jsonl", "00-traces.pb", "."])
@pytest.mark.parametrize(("scenario", "state"), [("working", "ended"), ("error", "failed")])
def test_each_form_and_all_together_give_the_same_run(cli, captures, scenario, state, form):
    folder = captures(f"graph_tool_call-{scenario}").folder
    run, recorded = scan(cli, folder / form), json.loads((folder / "trace.json").read_text())
    assert recorded["status"] == "ok"
    assert (run["run"], run["state"], run["totals"]["tool_calls"]) == (recorded["trace_id"], state, 2)
    assert [(stage["name"], stage["ok"]) for stage in run["stages"]] == [
        (name, name != "runner" or state == "ended") for name in STAGES
    ]
    assert [stage["ms"] for stage in run["stages"]] == [
        pytest.approx(span["duration_ms"], abs=0.2) for span in recorded["spans"]
    ]
    assert run["stages"][4]["reasons"] == ["plan.step_order"]


@pytest.mark.parametrize("restart", [False, True])
def test_an_export_that_comes_in_pieces_never_hides_an_abort(playing, restart):
    sender, capture = playing("graph_tool_call-error")
    sender.timeline.outcome = "pass"
    for span in sender.decode(*capture.requests[0][1:]).spans:
        if restart and not span.parent:
            sender.timeline.restart()
        export = sender.decode("traces", b"{}")
        export.spans = [span]
        sender.take(export)
    expected = ("starting", "first_window") if restart else ("uncertain", "error_with_outcome")
    assert sender.timeline.verdict(sender.runs[0]) == expected


def test_a_plan_that_never_finished_is_an_error(cli, trace, tmp_path):
    trace["spans"][-1]["events"].pop()
    (tmp_path / "trace.json").write_text(json.dumps(trace))
    assert "its plan did not finish" in scan(cli, "trace.json")["summary"]


def test_a_malformed_stage_costs_only_itself_but_nothing_is_claimed(trace):
    trace["spans"][0] = "junk"
    reading = TraceReading(trace, Redactor(b""))
    assert (reading.skipped, [event.kind for event in reading.events]) == (1, ["start", "tool", "tool"])


def test_another_schema_or_half_a_file_is_refused_by_name(cli, trace, tmp_path):
    (tmp_path / "new.json").write_text(json.dumps(trace | {"schema_version": "2.0"}))
    (tmp_path / "half.json").write_text(json.dumps(trace)[:2000])
    result = cli("scan", "new.json", "half.json")
    assert result.exit_code == 2
    assert "new.json: watchd reads only" in result.stderr
    assert "half.json: the trace cannot be read: line 1: not valid JSON: it is cut off" in result.stderr


def test_junk_anywhere_is_read_around_or_refused(trace):
    trace["spans"] = [trace["spans"][-1] | {"decisions": trace["spans"][2]["decisions"]}]
    for variant in variants(trace):
        try:
            assert TraceReading(variant, Redactor(b"")).events[0].kind == "start"
        except BadInputError:
            assert not isinstance(variant, dict) or variant.get("spans") in (None, trace["spans"])
