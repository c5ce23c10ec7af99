"""What is stored reads back the same, today and after a change to the classes."""

from dataclasses import asdict, replace

from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from tests.compatibility import history
from watchd.events import Event, ModelCall, Stage
from watchd.runs.record import RunRecord
from watchd.store.encoding import decode, decode_events, encode, encode_events


def test_the_defaults_that_stored_events_leave_out_never_change():
    """A new field needs a line here only if its default is not None. To change one, migrate the stored events."""
    _, [event] = decode_events('[1.0,[{"run":"r","kind":"tool"}]]')
    assert {name: value for name, value in asdict(event).items() if value is not None} == {
        "run": "r",
        "kind": "tool",
        "reports_steps": False,
        "new_turn": "never",
        "ok": True,
        "calls": 1,
        "estimated": False,
        "key": "",
        "dependency": "external",
        "outlasts_error": False,
        "status": "ok",
        "leaves": False,
        "maybe_paused": False,
    }


def test_an_event_is_stored_without_its_defaults_and_its_ids():
    event = Event(run="r", kind="usage", id="private", origin="private", calls=0, input_tokens=0)
    assert encode_events(1.0, [event]) == '[1.0,[{"run":"r","kind":"usage","calls":0,"input_tokens":0}]]'


@settings(max_examples=50)
@given(st.text(), st.floats(allow_nan=False, allow_infinity=False), st.integers())
def test_an_event_reads_back_the_same(text, number, count):
    event = Event(run=text, kind="usage", at=number, calls=count, ok=False, labels={text: text})
    event = replace(event, stages=[Stage(text, number)], recount=[(ModelCall(text, input_tokens=count), -1)])
    assert decode_events(encode_events(number, [event])) == (number, [event])


def test_an_adapter_may_give_values_that_are_only_like_their_types():
    class Name(str): ...

    class Dollars(float): ...

    event = Event(run="r", kind="usage", model=Name("m"), cost_usd=Dollars(0.5), input_tokens=3.0, ok=1)
    assert decode_events(encode_events(1, [event])) == (1, [event])


def test_a_record_reads_back_the_same_and_so_does_one_that_pydantic_wrote(timeline):
    history.play(t := timeline(history.TASK, history.MORE))
    with t.store.transaction():
        runs = list(t.store.runs.updated_since(0))
    assert any(run.incident and run.incident.action for run in runs)
    for run in runs:
        earlier = TypeAdapter(RunRecord).dump_json(run).decode()
        assert decode(earlier) == decode(encode(run)) == TypeAdapter(RunRecord).validate_json(earlier)
