"""What the receiver leaves out in order to be fast changes nothing."""

import asyncio
import json
from contextlib import suppress

import pytest
from watchd.adapters.otel import Otel, declared, dialects, wire_protobuf
from watchd.adapters.otel.translator import Translator

from tests.otel.conftest import capture_names
from tests.otel.otlp import chat, span, tool, traces
from watchd.errors import TooManyRunsError, UnavailableError
from watchd.privacy.redactor import Redactor

SESSION = {"gen_ai.conversation.id": "s1"}


class Watched(dict):
    """Attributes that fail when asked for a key that may not have been decoded."""

    def __contains__(self, key):
        assert key in dialects.KEYS | declared.KEYS
        return super().__contains__(key)

    def __getitem__(self, key):
        return super().__getitem__(key) if key in self else {}[key]

    def get(self, key, default=None):
        return self[key] if key in self else default  # noqa: SIM401


@pytest.mark.parametrize("name", capture_names())
def test_the_translator_reads_only_the_attributes_that_are_always_decoded(sender, captures, name):
    sending, whole, lean = sender(), Translator(Redactor(b"")), Translator(Redactor(b""))
    for _, signal, body, protobuf in captures(name).requests:
        export = sending.decode(signal, body, protobuf)
        for each in export.spans:
            each.attributes = Watched(each.attributes)
        events = whole.events(export)
        assert not protobuf or lean.events(wire_protobuf.decode(signal, body, whole_scopes=())) == events


def test_prompts_are_decoded_only_for_an_adapter_that_reads_their_scope(captures):
    body = next(body for _, signal, body, _ in captures("pydantic-working").requests if signal == "traces")
    keys = [
        {key for each in wire_protobuf.decode("traces", body, scopes).spans for key in each.attributes}
        for scopes in (["another"], ["pydantic-ai"])
    ]
    assert keys[1] - keys[0] >= {"gen_ai.input.messages"} and "gen_ai.operation.name" in keys[0]


def kinds(sending, request):
    export = sending.read(request)
    events = [event for own in sending.translate(export).values() for event in own]
    export.note_stored()
    return [event.kind for event in events]


@pytest.mark.parametrize("failure", [UnavailableError("cannot commit"), TooManyRunsError(1, 1)])
def test_a_traces_first_events_come_with_each_request_until_one_is_stored(failure):
    receiver, given = Otel("otel", None, Redactor(b"")).receiver(), []

    class Intake:
        async def accept(self, _, events, **__):
            given.append([event.kind for event in events])
            if len(given) == 1:
                raise failure

    for step in (chat(1, SESSION), tool(2), tool(3)):
        with suppress(UnavailableError):
            body = json.dumps(traces(step)).encode()
            asyncio.run(receiver.receive(Intake(), "traces", body, protobuf=False, local=True))
    assert given == [["start", "turn", "usage"], ["start", "turn", "tool"], ["tool"]]


def test_they_come_again_after_a_minute(sender):
    sending = sender()
    assert [len(kinds(sending, traces(tool(at, SESSION)))) for at in (1, 50, 70, 80)] == [3, 1, 3, 1]


def test_a_turn_is_not_lost_when_the_first_request_could_not_tell_that_it_is_one(sender):
    sending = sender()
    assert kinds(sending, traces(span(None, 1, SESSION | {"watchd.progress": 1}))) == ["start", "progress"]
    assert kinds(sending, traces(chat(2))) == ["start", "turn", "usage"]


def test_each_request_still_names_its_hosts_so_that_it_cannot_pass_for_a_local_one(sender):
    sending, resource = sender(), {"host.name": "elsewhere"}
    for at in (1, 2):
        assert "start" in kinds(sending, traces(tool(at, SESSION), resource=resource))
