"""One malformed record never costs the rest."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from watchd.adapters.otel.receiver import decode

from tests.otel.otlp import TRACE, chat, logs, metrics, root, signal_of, tool, traces, variants
from watchd.errors import BadInputError


def test_a_malformed_attribute_costs_only_itself(sender):
    sending, bad = sender(), chat(2, {"gen_ai.usage.output_tokens": {"intValue": "many"}})
    bad["attributes"].insert(0, "not a pair")
    export = sending.send(traces(chat(1), bad, tool(3)))
    assert (export.rejected, export.ignored) == (0, 2)
    assert sending.totals("model_calls", "input_tokens") == {"model_calls": 2, "input_tokens": 200}


@pytest.mark.parametrize(
    "fault",
    [{"traceId": "0" * 32}, {"spanId": "qqqqqqqqqqo="}, {"spanId": None}, {"endTimeUnixNano": "0"}, {"status": "ok"}],
)
def test_a_malformed_or_unfinished_span_is_rejected_and_claims_nothing(sender, fault):
    sending = sender()
    export = sending.send(traces(tool(1), root(2) | fault, "not a span"))
    assert (export.rejected, sending.states()) == (2, ["working"])


def test_ids_in_capitals_name_the_same_span(sender):
    sending, step = sender(), tool(1)
    sending.send(traces(step, step | {"traceId": TRACE.upper()}))
    assert (sending.runs, sending.totals("tool_calls")) == ([TRACE], {"tool_calls": 1})


def test_text_that_is_not_utf8_costs_only_its_attribute_in_protobuf(playing):
    sender, capture = playing("pydantic-working")
    ignored = 0
    for _, signal, body, protobuf in capture.requests:
        export = sender.post(signal, body.replace(b"three facts", b"three \xff\xfects"), protobuf)
        ignored += export.ignored
        assert not export.rejected
    assert ignored and sender.totals(*capture.truth) == capture.truth


@pytest.mark.parametrize(
    "request_",
    [
        traces(chat(1, {"gen_ai.request.model": "gpt-4o"}), resource={"watchd.run.id": "r1"}),
        traces(tool(1, {"gen_ai.tool.call.arguments": "{}"}, events=[{"name": "exception"}], status={"code": 2})),
        traces(root(1, {"pydantic_ai.all_messages": "[]", "watchd.wait": "x"}), scope="pydantic-ai"),
        metrics(1, {"watchd.run.id": "r1"}),
        logs(1, {"watchd.progress": 1}),
    ],
)
def test_junk_anywhere_in_one_resource_leaves_the_next_alone(sender, request_):
    sending, ((key, (resource,)),) = sender(), request_.items()
    events = []
    for variant in variants(resource):
        export = decode(signal_of(request_), json.dumps({key: [variant, resource]}).encode(), protobuf=False)
        assert export.spans or export.beats or export.logs
        events += [event for each in sending.translate(export).values() for event in each]
    for event in events:
        event.id = event.origin = None  # or most would be dropped as repeats, unread
    assert sending.timeline.ingest(events, "otel") == len(events)


def test_damaged_protobuf_is_read_in_part_or_refused(playing):
    sender, capture = playing("openai_agents-approval")
    body = capture.requests[0][2]
    whole = len(decode("traces", body, protobuf=True).spans)

    @settings(max_examples=150)
    @given(st.integers(0, len(body) - 1), st.binary(min_size=1, max_size=3))
    def check(position, junk):
        with contextlib.suppress(BadInputError):
            export = decode("traces", body[:position] + junk + body[position + len(junk) :], protobuf=True)
            sender.translate(export)
            assert len(export.spans) <= whole

    check()


def test_scan_passes_over_a_bad_line_and_counts_it(cli, tmp_path):
    lines = [json.dumps(traces(tool(1))), '{"resourceSpans": [{"CANARY', json.dumps(traces(tool(2), root(3)))]
    (tmp_path / "spans.jsonl").write_text("\n".join(lines))
    result = cli("scan", "--json", "spans.jsonl")
    assert (result.exit_code, json.loads(result.stdout)["totals"]["tool_calls"]) == (0, 2)
    assert result.stderr == "Skipped malformed OTLP records or attributes: 1\n"
